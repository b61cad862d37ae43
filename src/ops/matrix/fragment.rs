//! How a matrix lies in registers.
//!
//! Nearly every layout in the ISA is a grid of *tiles*. A tile has eight *lines*, each held by four neighbouring lanes,
//! and each lane holds a *run* of consecutive elements of its line. Lines are the rows of A and C and the columns of B.

use crate::ops::{Form, Type, WARP_SIZE};

pub(crate) const LINES: usize = 8;
pub(crate) const LANES_PER_LINE: usize = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Element {
    B1,
    U4,
    S4,
    U8,
    S8,
    E4m3,
    E5m2,
    F16,
    Bf16,
    Tf32,
    F32,
    S32,
    F64,
}

impl Element {
    /// The element types that an instruction names, in order.
    pub(crate) fn all_of(form: &Form) -> Vec<Element> {
        let named = |word| {
            Some(match word {
                "b1" => Element::B1,
                "u4" => Element::U4,
                "s4" => Element::S4,
                "u8" => Element::U8,
                "s8" => Element::S8,
                "e4m3" => Element::E4m3,
                "e5m2" => Element::E5m2,
                "f16" => Element::F16,
                "bf16" => Element::Bf16,
                "tf32" => Element::Tf32,
                "f32" => Element::F32,
                "s32" => Element::S32,
                "f64" => Element::F64,
                _ => return None,
            })
        };
        form.words().filter_map(named).collect()
    }

    pub(crate) const fn bits(self) -> usize {
        match self {
            Element::B1 => 1,
            Element::U4 | Element::S4 => 4,
            Element::U8 | Element::S8 | Element::E4m3 | Element::E5m2 => 8,
            Element::F16 | Element::Bf16 => 16,
            Element::Tf32 | Element::F32 | Element::S32 => 32,
            Element::F64 => 64,
        }
    }

    /// The type of the registers that hold such elements.
    pub(crate) const fn register_type(self) -> Type {
        match self {
            Element::F32 => Type::F32,
            Element::S32 => Type::S32,
            Element::F64 => Type::F64,
            _ => Type::B32,
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Role {
    A,
    B,
    /// C or D.
    Accumulator,
}

/// One matrix of a product.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Fragment {
    pub role: Role,
    pub element: Element,
    pub lines: usize,
    /// The elements in a whole line of the matrix.
    pub length: usize,
}

impl Fragment {
    /// The matrix with this role in the instruction's shape, such as `m16n8k16`.
    pub(crate) fn of(form: &Form, role: Role, element: Element) -> Fragment {
        let sizes = |word: &str| word.strip_prefix('m')?.split(['n', 'k']).map(|size| size.parse().ok()).collect();
        let shape: Option<Vec<usize>> = form.words().find_map(sizes);
        let Some(&[m, n, k]) = shape.as_deref() else { panic!("the syntax of `{form}` requires a shape") };
        let (lines, length) = match role {
            Role::A => (m, k),
            Role::B => (n, k),
            Role::Accumulator => (m, n),
        };
        Fragment { role, element, lines, length }
    }

    /// The elements in a run: two of an accumulator, and otherwise those that fill a register.
    pub(crate) fn run(self) -> usize {
        if self.role == Role::Accumulator { 2 } else { 32usize.div_ceil(self.element.bits()) }
    }

    /// How many tiles lie across the lines, and how many along them.
    pub(super) fn grid(self) -> (usize, usize) {
        (self.lines / LINES, self.length / (LANES_PER_LINE * self.run()))
    }

    /// The first line and the first element of each tile, in the order of the registers.
    pub(crate) fn tiles(self) -> impl Iterator<Item = (usize, usize)> {
        let (across, along) = self.grid();
        (0..across * along).map(move |tile| {
            let (line, start) =
                if self.role == Role::B { (tile / along, tile % along) } else { (tile % across, tile / across) };
            (line * LINES, start * LANES_PER_LINE * self.run())
        })
    }

    /// The 32-bit words that each lane holds.
    pub(super) fn words(self) -> usize {
        self.lines * self.length * self.element.bits() / (32 * WARP_SIZE)
    }

    /// The registers that hold the matrix.
    pub(crate) fn registers(self) -> usize {
        self.words() * 32 / self.element.register_type().bits() as usize
    }

    /// The registers that a `wmma` instruction lists: those of an `f16` factor are repeated until there are eight.
    pub(crate) fn wmma_registers(self) -> usize {
        if self.element == Element::F16 && self.role != Role::Accumulator { 8 } else { self.registers() }
    }
}
