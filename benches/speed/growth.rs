//! Preparing and running awkward kernels at two sizes, of which the larger should take ten times as long.

use criterion::{BenchmarkId, Criterion, SamplingMode};
use warpline::{Device, Engine, Launch};

const SIZES: [u32; 2] = [2_000, 20_000];

/// A name, and the parts of a kernel. Each is written once for every `#`, counting up; the last part counts down.
const SHAPES: [(&str, [&str; 3]); 5] = [
    ("straight code", ["mad.lo.u32 %x, %x, %t, #;", "", ""]),
    ("branches", ["@%p bra A#; add.u32 %x, %x, 1; bra B#; A#: add.u32 %x, %x, 2; B#:", "", ""]),
    ("a ladder", ["@%p bra A#;", "A#: add.u32 %x, %x, 1;", ""]),
    ("nested loops", ["A#: add.u32 %x, %x, 1;", "", "@%p bra A#;"]),
    ("live registers", ["@%p ld.global.u32 %r#, [%out];", "", "add.u32 %x, %x, %r#;"]),
];

fn kernel([first, second, last]: [&str; 3], size: u32) -> String {
    let line = |part: &str, number: u32| part.replace('#', &number.to_string()) + "\n";
    let rising = [first, second].into_iter().flat_map(|part| (0..size).map(move |number| line(part, number)));
    let body: String = rising.chain((0..size).rev().map(|number| line(last, number))).collect();
    format!(
        ".version 8.0\n.target sm_80\n.address_size 64
        .visible .entry k(.param .u64 out) {{
            .reg .b32 %t, %x, %r<{size}>; .reg .b64 %out; .reg .pred %p;
            ld.param.u64 %out, [out]; mov.u32 %t, %tid.x; setp.eq.u32 %p, %t, 1000;
            {body}
            st.global.u32 [%out], %x;
        }}"
    )
}

pub fn kernels(criterion: &mut Criterion) {
    let device = Device::builder().engine(Engine::Simd).build().unwrap();
    let out = device.zeroed::<u32>(1).unwrap();
    let launch = Launch::new([1, 1, 1], [32, 1, 1]).arg(&out);
    let mut group = criterion.benchmark_group("growth");
    group.sampling_mode(SamplingMode::Flat);
    for (name, parts) in SHAPES {
        for size in SIZES {
            group.bench_function(BenchmarkId::new(name, size), |b| {
                let text = kernel(parts, size);
                b.iter(|| device.load("k.ptx", &text).unwrap().kernel("k").unwrap().launch(&launch).unwrap());
            });
        }
    }
}
