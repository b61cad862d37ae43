//! The types that loads and stores move.

use bytemuck::Pod;

/// A type in memory, and how it stands in a register.
pub(crate) trait Element: Pod {
    type Word: Pod + Into<u64>;
    const BYTES: u32 = size_of::<Self>() as u32;

    fn into_word(self) -> Self::Word;
    fn from_word(word: Self::Word) -> Self;
    /// Takes the low bits.
    fn from_bits(bits: u64) -> Self;
}

macro_rules! elements {
    ($($element:ty: $word:ty),*) => {$(
        impl Element for $element {
            type Word = $word;

            #[inline(always)]
            fn into_word(self) -> $word {
                self as _
            }

            #[inline(always)]
            fn from_word(word: $word) -> Self {
                word as _
            }

            #[inline(always)]
            fn from_bits(bits: u64) -> Self {
                bits as _
            }
        }
    )*};
}

elements!(u8: u32, i8: u32, u16: u32, i16: u32, u32: u32, u64: u64);
