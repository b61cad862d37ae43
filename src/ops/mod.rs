//! The table of operations: what each PTX instruction computes, as a pure function of bits.
//!
//! An [`Op`] works on one lane and a [`WarpOp`] on the lanes that meet in a warp. Nothing here knows registers,
//! memory or control flow.

mod op;
mod primitive;
mod types;
mod warp_op;

pub(crate) use op::{Lane, MAX_OPERANDS, Op};
pub(crate) use primitive::{Comparison, Kind, Primitive, Rounding};
pub(crate) use types::{Class, F32_NAN, F64_NAN, Type, Unit};
pub(crate) use warp_op::{ShuffleMode, WarpOp, WarpPrimitive, WarpWords};

/// Lanes in a warp.
pub(crate) const WARP_SIZE: usize = 32;
