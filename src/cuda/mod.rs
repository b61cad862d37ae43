//! The CUDA driver and runtime APIs, as `warpline exec` offers them to programs.
//!
//! The two APIs share their state, their handles and most of their error codes, so one function often serves both.
//! Work that is put on a stream runs at once, on the calling thread.

mod abi;
mod api;
mod graph;
mod image;
mod operation;
mod process;
mod record;
mod settings;
mod tools;

pub use abi::on_load;
pub(crate) use record::Records;
pub(crate) use settings::Settings;

/// Every call that is implemented, by area.
fn implemented() -> abi::Calls {
    let mut calls = abi::Calls::default();
    for &(area, register) in api::AREAS.iter().chain(graph::AREAS) {
        calls.area = area;
        register(&mut calls);
    }
    calls
}
