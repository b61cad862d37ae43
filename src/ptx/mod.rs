//! PTX text to a syntax tree. The grammar knows no opcode: an instruction is a guard, a dotted name and operands.
//!
//! [`parse_items`] only skims the bodies of functions, so that a large module opens quickly; [`parse_body`] reads one
//! when it is needed. The tree names things by their [`Span`] in the text.

mod body;
mod declaration;
mod expression;
mod input;
mod item;
mod literal;
mod token;
mod tree;

pub(crate) use body::{parse_body, static_variables};
pub(crate) use item::parse_items;
pub(crate) use literal::Literal;
pub(crate) use tree::*;

/// How deeply brackets and operators may nest in one operand or initialiser.
const MAX_NESTING: u32 = 64;
/// The longest text, in bytes.
const MAX_TEXT_BYTES: usize = 1 << 30;
