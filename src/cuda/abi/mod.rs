//! The boundary with C: exported names, argument types, error codes, and the way into programs that link statically.

mod calls;
mod exports;
mod handle;
mod pointer;
mod redirect;
mod status;
mod thread_stack;

pub(super) use calls::{Area, Calls, last_error, null_stream_is_per_thread, take_last_error};
pub use exports::on_load;
pub(super) use exports::{Export, ExportIndex};
pub(super) use handle::{Handle, Object, destroy_owned_by};
pub(super) use pointer::{Address, Callback, In, Out, Text};
pub(super) use status::{Code, Status, require};
pub(super) use thread_stack::ThreadStack;
