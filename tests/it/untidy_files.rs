//! Files as people and Windows save them give the same result as clean ones.

use crate::manifests::MANIFEST;
use crate::support::{Folder, KERNELS};

/// `text` in each encoding and with each line ending, after a comment that is not ASCII.
fn saved_forms(text: &str, comment_mark: &str) -> Vec<Vec<u8>> {
    let text = format!("{comment_mark} Größe\n{text}");
    let windows = format!("\u{feff}{}", text.replace('\n', "\r\n"));
    vec![
        windows.encode_utf16().flat_map(u16::to_le_bytes).collect(),
        windows.encode_utf16().flat_map(u16::to_be_bytes).collect(),
        windows.into(),
        text.chars().map(|latin_1| latin_1 as u8).collect(),
        text.replace("    ", "\t").replace('\n', " \n").trim_end().into(),
    ]
}

#[test]
fn ptx_manifests_and_models_are_read_in_any_saved_form() {
    let folder = Folder::new();
    let model = folder.run("list --gpu h100").stdout;
    let forms = saved_forms(KERNELS, "//").into_iter().zip(saved_forms(MANIFEST, "#")).zip(saved_forms(&model, "#"));
    for ((kernels, manifest), model) in forms {
        folder.write("kernels.ptx", kernels);
        folder.write("JOB.TOML", manifest);
        folder.write("gpu.toml", model);
        folder.run("run JOB.TOML --gpu gpu.toml").status(0).says(&["check of x passed"]);
        let faulting = "run kernels.ptx --kernel add --grid 1 --block 2 --arg x=u32[1] --arg u32:1";
        folder.run(faulting).status(3).says(&["kernels.ptx:23"]);
    }
}
