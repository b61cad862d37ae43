//! The calls, one file per area. Each has the area's objects, and a `register` function that names their C faces.

mod allocation;
mod array;
mod attributes;
mod batch_copy;
mod context;
mod copy;
mod device;
mod entry_points;
mod errors;
mod event;
mod fill;
mod function;
mod interprocess;
mod launch;
mod link;
mod module;
mod nvrtc;
mod pointer_query;
pub(super) mod pool;
mod properties;
mod registration;
mod shared_pages;
mod staged_launch;
mod stream;
mod texture;
mod transfer;
mod virtual_memory;

pub(super) use allocation::note_leaks;
pub(super) use context::Context;
pub(super) use copy::{Copy3d, Direction, DriverCopy3d};
pub(super) use event::Event;
pub(super) use fill::Fill;
pub(super) use function::Function;
pub(super) use launch::{AttributeValue, Dim3, KernelLaunch};
pub(super) use registration::Symbol;
pub(super) use stream::{Resolved, StreamArg, StreamId};
pub(super) use transfer::Transfer;

use super::abi::Area;

pub(super) const AREAS: &[Area] = &[
    ("Errors", errors::register),
    ("Versions and entry points", entry_points::register),
    ("Devices", device::register),
    ("Contexts", context::register),
    ("Memory", allocation::register),
    ("Memory", pointer_query::register),
    ("Memory pools", pool::register),
    ("Virtual memory", virtual_memory::register),
    ("Sharing between processes", interprocess::register),
    ("Copies and fills", copy::register),
    ("Copies and fills", batch_copy::register),
    ("Copies and fills", fill::register),
    ("Arrays and textures", array::register),
    ("Arrays and textures", texture::register),
    ("Streams and events", stream::register),
    ("Streams and events", event::register),
    ("Modules and linking", module::register),
    ("Modules and linking", link::register),
    ("Modules and linking", registration::register),
    ("Modules and linking", nvrtc::register),
    ("Kernels", function::register),
    ("Kernels", launch::register),
    ("Kernels", staged_launch::register),
];
