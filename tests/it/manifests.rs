//! Manifests, run from another folder than their own.

use crate::support::{Folder, KERNELS, Outcome};

pub const MANIFEST: &str = r#"version = 1
module = "kernels.ptx"
repeat = 2
times = 2

[buffers]
x = { type = "i32", values = [1, 2, 3] }

[variables]
stride = { type = "u32", values = [5] }

[[launch]]
kernel = "add"
grid = 1
block = [2, 1]
args = ["x", "i32:10"]
times = 3

[[launch]]
kernel = "visit"
grid = 1
block = 1
args = ["count=u32[1]"]

[expect]
x = { type = "i32", values = [61, 62, 3] }

[save]
count = "count.npy"
"#;

fn run(manifest: &str, options: &str) -> (Folder, Outcome) {
    let folder = Folder::new();
    folder.write("job/kernels.ptx", KERNELS);
    folder.write("job/a.toml", manifest);
    let outcome = folder.run(&format!("run job/a.toml {options}"));
    (folder, outcome)
}

#[test]
fn launches_run_in_order_on_shared_buffers() {
    let (folder, outcome) = run(MANIFEST, "--json --save x=x.npy");
    let document = outcome.status(0).json();
    let kernels: Vec<_> = document["launches"].as_array().unwrap().iter().map(|launch| &launch["kernel"]).collect();
    assert_eq!(kernels, ["add", "add", "add", "visit"].repeat(2));
    assert_eq!(document["repeats"], 2);
    assert_eq!(folder.read_npy::<u32>("job/count.npy").1, [10]);
    assert_eq!(folder.read_npy::<i32>("x.npy").1, [61, 62, 3]);
}

#[test]
fn an_unexpected_result_fails() {
    run(&MANIFEST.replace("62", "63"), "").1.status(1).says(&["x[1] is 62, expected 63"]);
}

#[test]
fn a_bad_later_launch_stops_the_earlier_ones() {
    let faulting_first = MANIFEST.replace("[2, 1]", "4");
    run(&faulting_first, "").1.status(3);
    run(&faulting_first.replace("block = 1", "block = 2000"), "").1.status(2).says(&["launch 2", "block"]);
}

#[test]
fn mistakes_are_named() {
    run(&MANIFEST.replace("i32:10", "i32:ten"), "").1.status(2).says(&["a.toml:16", "`ten`", "^"]);
    run(&MANIFEST.replace("stride", "strides"), "").1.status(2).says(&["strides"]);
    run(&MANIFEST.replace("[5]", "[5, 6]"), "").1.status(2).says(&["stride", "4 bytes"]);
    run(MANIFEST, "--grid 2").1.status(2).says(&["its own launches"]);
}

#[test]
fn a_texture_takes_its_type_and_shape_from_its_buffer() {
    let ptx = ".version 8.0\n.target sm_80\n.address_size 64
        .entry sample(.param .u64 picture, .param .u64 out) {
            .reg .b64 at; .reg .v4 .f32 texel;
            ld.param.u64 at, [picture]; tex.a2d.v4.f32.f32 texel, [at, {1, 1.0, 0.5, 0.0}];
            ld.param.u64 at, [out]; st.v2.f32 [at], {texel.r, texel.g};
        }";
    let manifest = r#"version = 1
        module = "sample.ptx"
        buffers.texels = { type = "u8[2,1,2,2]", values = [9, 9, 9, 9, 0, 255, 255, 255] }
        launch = [{ grid = 1, block = 1, args = ["picture", "out=f32[2]"] }]
        expect.out = { type = "f32", values = [0.5, 1] }
        [textures.picture]
        buffer = "texels"
        channels = 2
        layered = true
        address = ["wrap", "clamp"]
        filter = "linear"
        normalized_coordinates = true
        normalized_values = true"#;
    let run = |old, new| {
        let folder = Folder::new();
        folder.write("sample.ptx", ptx);
        folder.write("a.toml", manifest.replacen(old, new, 1));
        folder.run("run a.toml")
    };
    run("", "").status(0);
    run("\"wrap\"", "\"clamp\"").status(1).says(&["out[0] is 1"]);
    run("\"texels\"", "\"other\"").status(2).says(&["no buffer named `other`"]);
    run("channels = 2", "channels = 4").status(2).says(&["texture `picture`", "last dimension"]);
    run("u8[", "f64[").status(2).says(&["not f64[2,1,2,2]"]);
}
