//! Bad input gives status 2 and a kernel's fault status 3, each with its cause.

use std::fs;

use crate::support::{Folder, KERNELS};

const ADD: &str = "run kernels.ptx --kernel add --grid 1 --block 6";

#[test]
fn impossible_launches_are_refused() {
    let folder = Folder::with_kernels();
    let arguments = "--arg x=u32[32] --arg u32:1";
    for (options, cause) in [
        (format!("--grid 1 --block 1 {arguments}"), "add, visit, greet"),
        (format!("--kernel add_up --grid 1 --block 1 {arguments}"), "add_up"),
        (format!("--kernel add --block 1 {arguments}"), "--grid"),
        (format!("--kernel add --grid 4,0 --block 1 {arguments}"), "grid"),
        (format!("--kernel add --grid 1 --block 32,33 {arguments}"), "block"),
        (format!("--kernel add --grid 1 --block 1 --shared 1073741824 {arguments}"), "shared"),
        (format!("--kernel add --grid 1 --block 1 {arguments} --arg u32:1"), "add"),
        ("--kernel add --grid 1 --block 1 --arg x=u32[1]".to_owned(), "add"),
        ("--kernel add --grid 1 --block 1 --arg x=u32[1] --arg f64:5".to_owned(), "amount"),
        ("--kernel nothing --grid 1 --block 128 --arg u64:0".to_owned(), "96"),
    ] {
        folder.run(&format!("run kernels.ptx {options}")).status(2).says(&[cause]);
    }
}

#[test]
fn bad_options_are_refused_before_anything_runs() {
    let folder = Folder::with_kernels();
    folder.write_npy("floats.npy", &[1], [0f32]);
    for (options, cause) in [
        ("--arg x=missing.npy", "missing.npy"),
        ("--arg x=kernels.ptx", "not a .npy file"),
        ("--arg x=f64[1000000000000]", "too large"),
        ("--arg x=u32[1] --arg x=u32[2]", "two buffers named `x`"),
        ("--arg x=u32[1] --save y=y.npy", "the buffers are x"),
        ("--arg x=u32[1] --save x=nowhere/x.npy", "folder does not exist"),
        ("--arg x=u32[1] --save x=.", "directory"),
        ("--arg x=u32[1] --expect x=floats.npy", "the expected values are f32[1]"),
        ("--arg x=u32[1] --rtol nan", "tolerance"),
        ("--arg x=u32[1] --timeout -1", "timeout"),
        ("--arg x=u32[1] --repeat 0", "--repeat"),
        ("--arg x=u32[1] --threads 0", "--threads"),
        ("--arg x=u32[1] --size 5", "built-in workloads only"),
        ("--arg x=u32[1] -D N=4", ".cu files only"),
        ("--arg x=u32[1] --gpu b200", "a100"),
        ("--arg x=u32[1] --gpu missing.toml", "missing.toml"),
    ] {
        // With two threads on a buffer of one, the kernel would fault if it ran.
        folder
            .run(&format!("run kernels.ptx --kernel add --grid 1 --block 2 {options} --arg u32:1"))
            .status(2)
            .says(&[cause]);
    }
}

#[test]
fn bad_files_are_refused_with_their_line() {
    let folder = Folder::new();
    for (text, phrases) in [
        (KERNELS.replace("mul.wide.u32", "frobnicate.u32"), &["kernels.ptx:20", "frobnicate", "^"][..]),
        (KERNELS.replace("%r2, %tid.x", "%r9, %tid.x"), &["kernels.ptx:19", "%r9"]),
        (KERNELS[..KERNELS.find("ret;").unwrap()].to_owned(), &["kernels.ptx"]),
        (String::new(), &["kernels.ptx"]),
    ] {
        folder.write("kernels.ptx", text);
        folder.run(&format!("{ADD} --arg x=u32[6] --arg u32:1")).status(2).says(phrases);
    }
    folder.run("run missing.ptx --grid 1 --block 1").status(2).says(&["missing.ptx"]);
    folder.write("a.cubin", b"\x7fELF\x02\x01\x01\0");
    folder.run("inspect a.cubin").status(2).says(&["binary file"]);
    folder.run("run saxpi").status(2).says(&["neither a file nor a workload"]);
    fs::File::create(folder.path("huge.ptx")).unwrap().set_len(1 << 30).unwrap();
    folder.run("inspect huge.ptx").status(2).says(&["limit"]);
}

#[test]
fn a_very_long_name_is_cut_in_a_message() {
    let folder = Folder::new();
    folder.write("kernels.ptx", KERNELS.replace("greet", &"g".repeat(100_000)));
    assert!(folder.run("inspect kernels.ptx --kernel absent").status(2).says(&["ggg..."]).stderr.len() < 1000);
}

#[test]
fn a_fault_says_where_it_happened_and_saves_nothing() {
    let folder = Folder::with_kernels();
    folder.write("old.npy", "kept");
    let outcome = folder.run(&format!("{ADD} --arg x=u32[5] --arg u32:1 --save x=old.npy --save x=new.npy"));
    outcome.status(3).says(&["bounds", "add", "5", "kernels.ptx:22"]);
    assert_eq!(fs::read(folder.path("old.npy")).unwrap(), b"kept");
    assert_eq!(fs::read_dir(folder.path("")).unwrap().count(), 2);
}

#[test]
fn a_timeout_ends_an_endless_launch() {
    let launch = "run kernels.ptx --kernel greet --grid 1 --block 1 --arg u32:2 --timeout 0.05";
    Folder::with_kernels().run(launch).status(3).says(&["time", "greet"]);
}
