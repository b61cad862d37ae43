//! The engines. Each runs a basic block's instructions in its own way; `simt` does the rest.

pub(crate) mod jit;
pub(crate) mod reference;
pub(crate) mod simd;
