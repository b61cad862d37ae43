//! Facts about a program, kept as side tables, and the one pass that rewrites it.

mod control;
mod liveness;
mod loops;
mod polling;
mod reconvergence;
mod simplify;
mod slots;

pub(crate) use control::ControlFlow;
pub(crate) use liveness::Liveness;
pub(crate) use loops::{Loop, Nesting};
pub(crate) use simplify::simplify;
pub(crate) use slots::Slots;
