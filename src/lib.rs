//! A SIMT emulator that runs NVIDIA PTX on the CPU.
#![allow(dead_code, unused_imports)]

mod diag;
mod ir;
mod lower;
mod ops;

mod arch;
mod text;

pub use arch::{GpuModel, ModelError};
