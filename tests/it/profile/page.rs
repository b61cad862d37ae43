//! The page, as text and in a browser.

use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use crate::support::{Folder, Outcome};

const HOSTILE: &str = "</script><img src=x onerror=alert(1)>";

/// Profiles a kernel whose source, and that file's name, look like markup.
fn hostile_page(folder: &Folder, options: &str) -> String {
    folder.write("<b>.cu", format!("{HOSTILE}\n"));
    let body = ".loc 1 1 0\n setp.lt.u32 %p, %t, 40; @%p bra END; mov.u32 %r0, 0; END:";
    folder.write("k.ptx", super::kernel(body) + ".file 1 \"<b>.cu\"\n");
    folder.run(&format!("profile k.ptx --arg d=u32[1] --grid 500 --block 64 --html page.html {options}")).status(0);
    fs::read_to_string(folder.path("page.html")).unwrap()
}

#[test]
fn the_page_is_self_contained_and_users_text_stays_text() {
    let page = hostile_page(&Folder::new(), "");
    assert!(page.contains("&lt;/script&gt;&lt;img") && page.contains("&lt;b&gt;.cu:1"));
    for markup in ["<img", "<b>", "<link", "src=\"", "http:", "https:", "url("] {
        assert!(!page.contains(markup), "{markup}");
    }
}

#[test]
fn the_page_draws_the_chosen_warp_or_else_one_that_diverges() {
    assert!(hostile_page(&Folder::new(), "").contains("24 lanes for 1 instruction from &lt;b&gt;.cu:1"));
    let chosen = hostile_page(&Folder::new(), "--warp 499,0");
    assert!(chosen.contains("Warp 0 of block 499") && chosen.contains("32 lanes for 6 instructions"));
    assert!(hostile_page(&Folder::new(), "--warp 499,2").contains("no such warp"));
}

fn browser() -> Option<PathBuf> {
    let folders: Vec<PathBuf> = env::split_paths(&env::var_os("PATH")?).collect();
    let names = ["chromium", "chromium-browser", "google-chrome"];
    names.iter().flat_map(|name| folders.iter().map(move |folder| folder.join(name))).find(|path| path.is_file())
}

#[test]
fn the_page_loads_in_chromium_without_a_script_error() {
    let Some(browser) = browser() else {
        assert!(env::var_os("CI").is_none(), "CI must test the page, but Chromium is not on PATH");
        // Straight to the stream, since the test harness hides what a passing test prints.
        return std::io::Write::write_all(
            &mut std::io::stderr(),
            b"SKIPPED the page's test: Chromium is not on PATH\n",
        )
        .unwrap();
    };
    let folder = Folder::new();
    folder.run("profile bitonic_sort --size 2048 --html page.html").status(0);
    // The probe uses the page as a reader would, and shows that the console's messages reach this test.
    let probe = "<script>
        for (const target of ['.ranking a', '.pane tr[data-lines]']) document.querySelector(target).click();
        console.log('marked', document.querySelectorAll('.chosen').length > 1);
        </script>";
    folder.write("probed.html", fs::read_to_string(folder.path("page.html")).unwrap() + probe);

    let mut command = Command::new(browser);
    let offline =
        "--disable-quic --no-first-run --disable-background-networking --disable-component-update --disable-sync";
    command.args(["--headless", "--disable-gpu", "--enable-logging=stderr", "--dump-dom"]).args(offline.split(' '));
    // Chromium does not start as root with its sandbox.
    command.args((fs::metadata(folder.path("page.html")).unwrap().uid() == 0).then_some("--no-sandbox"));
    command.arg(format!("--user-data-dir={}", folder.path("browser").display())).arg(folder.path("probed.html"));
    let outcome = Outcome::from(command.output().unwrap());
    outcome.status(0).says(&["Source and PTX", "One warp over time", "What if", "SM model"]);
    let console: Vec<&str> = outcome.stderr.lines().filter(|line| line.contains(":CONSOLE")).collect();
    assert!(matches!(console[..], [only] if only.contains("marked true")), "{console:#?}");
}
