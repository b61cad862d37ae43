//! Damaged PTX is refused or lowers to a sound program, and never panics. For a longer search, set `PROPTEST_CASES` and
//! `PROPTEST_RNG_SEED`.

use std::sync::Arc;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::diag::{Diagnostic, Source};
use crate::lower::{Module, Placement};

const EVERY_FORM: &str = include_str!("every_form.ptx");

const ODD_WORDS: &str = "0 -1 3 255 4294967296 0x8000000000000000 0xffffffffffffffff 1e999 _ { } ( ) [ ] < > ; , | ! @ \
    : = \" /* // \u{e9} \0 .b8 .b128 .v4 .v8 .pred .f16 [] {} () [0] <0> .extern .weak .x .b0";

fn lower_all(text: String) -> Result<(), Vec<Diagnostic>> {
    let module = Module::parse(vec![Arc::new(Source { name: "k.ptx".into(), text })]).map_err(|error| vec![error])?;
    let placement = Placement { constant_bank: 1 << 50, variables: vec![1 << 51; module.variables.len()] };
    let mut diagnostics = Vec::new();
    for (index, variable) in module.variables.iter().enumerate().filter(|(_, variable)| variable.size < 1 << 20) {
        diagnostics.extend(module.initialise(index, &placement, &mut vec![0; variable.size as usize]).err());
    }
    for entry in 0..module.entries.len() {
        match module.lower(entry, &placement, 1024) {
            Ok(program) => assert_eq!(program.verify(), Ok(())),
            Err(more) => diagnostics.extend(more),
        }
    }
    if diagnostics.is_empty() { Ok(()) } else { Err(diagnostics) }
}

/// Names, qualifiers with their dots, numbers and single other characters.
fn pieces(text: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_%$".contains(byte);
    let joined = |last: &u8, next: &u8| (is_word(last) || *last == b'.') && is_word(next) || *next == b' ';
    text.as_bytes().chunk_by(joined).map(|piece| str::from_utf8(piece).unwrap()).collect()
}

fn mutate(edits: &[(u8, Index, Index)]) -> String {
    let original = pieces(EVERY_FORM);
    let odd_words: Vec<_> = ODD_WORDS.split(' ').collect();
    let mut text = original.clone();
    for (kind, place, choice) in edits {
        let at = place.index(text.len());
        // A piece that starts alike usually keeps the text well-formed, so that the damage reaches lowering.
        let class = |piece: &str| {
            piece
                .bytes()
                .next()
                .map(|first| (first.is_ascii_alphabetic(), first.is_ascii_digit(), first == b'.', first == b'%'))
        };
        let alike: Vec<_> = original.iter().chain(&odd_words).filter(|piece| class(piece) == class(text[at])).collect();
        match kind {
            0 => text[at] = " ",
            1 => text.insert(at, *choice.get(&original)),
            2 => text.insert(at, *choice.get(&odd_words)),
            3 => text[at] = *choice.get(&odd_words),
            _ => text[at] = **choice.get(&alike),
        }
    }
    text.concat()
}

#[test]
fn the_undamaged_text_lowers() {
    lower_all(EVERY_FORM.into()).unwrap_or_else(|diagnostics| panic!("{}", crate::Error::Ptx(diagnostics)));
}

fn config() -> ProptestConfig {
    let given = ProptestConfig::default();
    let rng_seed = if given.rng_seed == RngSeed::Random { RngSeed::Fixed(1) } else { given.rng_seed };
    ProptestConfig { rng_seed, failure_persistence: None, ..given }
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn damage_never_panics(edits in prop::collection::vec((0..10_u8, any::<Index>(), any::<Index>()), 1..6)) {
        for diagnostic in lower_all(mutate(&edits)).err().into_iter().flatten().take(5) {
            prop_assert!(diagnostic.to_string().starts_with("k.ptx:"));
        }
    }

    #[test]
    fn a_text_cut_inside_its_kernel_is_refused(length in EVERY_FORM.find(".entry").unwrap() + 1..EVERY_FORM.len() - 2) {
        prop_assert!(lower_all(EVERY_FORM[..length].into()).is_err());
    }
}
