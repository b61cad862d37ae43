//! `cargo bench`, or `cargo bench -- sgemm/` for some of it.

mod overheads;
mod workloads;

use std::time::Duration;

use criterion::{Criterion, criterion_group, criterion_main};
use warpline::Engine;

fn engines() -> impl Iterator<Item = Engine> {
    [Engine::Simd, Engine::Jit, Engine::Reference].into_iter().filter(|engine| engine.is_available())
}

criterion_group! {
    name = benches;
    config = Criterion::default()
        .sample_size(10)
        .warm_up_time(Duration::from_millis(300))
        .measurement_time(Duration::from_secs(2));
    targets = workloads::every_side, overheads::large_module, overheads::empty_kernel
}
criterion_main!(benches);
