//! What `warpline check` prints, and how it ends.

use serde_json::json;

use crate::support::Folder;

/// Each thread stores to its own word and, twice on one source line, loads its neighbour's. It traps if asked to.
const SWAP: &str = r#".version 8.0
.target sm_80
.address_size 64
.file 1 "swap.cu"
.visible .entry swap(.param .u64 data, .param .u32 traps) {
    .reg .pred %p; .reg .b32 %t, %v, %w; .reg .b64 %base, %own, %other;
    mov.u32 %t, %tid.x;
    ld.param.u64 %base, [data];
    mad.wide.u32 %own, %t, 4, %base;
    xor.b32 %t, %t, 32;
    mad.wide.u32 %other, %t, 4, %base;
    .loc 1 7 3
    st.global.u32 [%own], %t;
    // barrier
    .loc 1 9 3
    ld.global.u32 %v, [%other];
    ld.global.u32 %w, [%other];
    ld.param.u32 %v, [traps];
    setp.ne.u32 %p, %v, 0;
    @%p trap;
    ret;
}
"#;

const CHECK: &str = "check swap.ptx --grid 1 --block 64 --arg data=u32[64] --engine simd --arg";

fn folder(ptx: &str) -> Folder {
    let folder = Folder::new();
    folder.write("swap.ptx", ptx);
    folder
}

#[test]
fn a_finding_gives_both_parties_and_is_counted_by_source_line() {
    let want = "\
race in global memory between warps in kernel `swap`, 128 times
  for example at offset 128 of `data`
  block (0, 0, 0), thread (32, 0, 0) writes
    at swap.ptx:13: st.global.u32 [%own], %t;
    from swap.cu:7
  block (0, 0, 0), thread (0, 0, 0) reads
    at swap.ptx:16: ld.global.u32 %v, [%other];
    from swap.cu:9
";
    folder(SWAP).run(&format!("{CHECK} u32:0 --repeat 2")).status(1).says(&[want, "check has 1 finding"]);
}

#[test]
fn the_document_has_launches_and_findings() {
    let document = folder(SWAP).run(&format!("{CHECK} u32:0 --json")).status(1).json();
    assert_eq!(document["launches"][0]["kernel"], "swap");
    let finding = &document["findings"][0];
    assert_eq!(json!([finding["kind"], finding["count"], finding["memory"]["buffer"]]), json!(["race", 128, "data"]));
    let writer = &finding["parties"][0];
    assert_eq!(json!([writer["action"], writer["thread"], writer["line"]]), json!(["write", [32, 0, 0], 13]));
    assert_eq!(writer["source"], json!([{"file": "swap.cu", "line": 7}]));
}

#[test]
fn a_right_kernel_passes_in_any_order() {
    let folder = folder(&SWAP.replace("// barrier", "bar.sync 0;"));
    folder.run(&format!("{CHECK} u32:0")).status(0).says(&["check has no findings"]);
    assert_eq!(folder.run(&format!("{CHECK} u32:0 --json --schedule-seed 5")).status(0).json()["findings"], json!([]));
}

#[test]
fn findings_come_before_a_fault() {
    folder(SWAP).run(&format!("{CHECK} u32:1")).status(3).says(&["race in global memory", "trap"]);
    let document = folder(SWAP).run(&format!("{CHECK} u32:1 --json")).status(3).json();
    assert_eq!(json!([document["findings"][0]["kind"], document["error"]["status"]]), json!(["race", 3]));
}
