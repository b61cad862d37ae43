//! Damaged PTX is refused, or runs to a result or a fault, and never panics. For a longer search, set `PROPTEST_CASES`
//! and `PROPTEST_RNG_SEED`.

use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::RngSeed;

use crate::check::Checker;
use crate::lower::BUG;
use crate::profile::Profiler;
use crate::{Arg, Device, Engine, Error, Kernel, Launch, workloads};

const EVERY_FORM: &str = include_str!("every_form.ptx");

const ODD_WORDS: &str = "0 -1 3 255 4294967296 0x8000000000000000 0xffffffffffffffff 1e999 _ { } ( ) [ ] < > ; , | ! @ \
    : = \" /* // \u{e9} \0 .b8 .b128 .v4 .v8 .pred .f16 [] {} () [0] <0> .extern .weak .x .b0";

/// Prepares each kernel, and runs those that are accepted.
fn run_all(text: &str) -> Result<(), Error> {
    let device = Device::builder().threads(1).timeout(Duration::from_millis(2)).build()?;
    let module = device.load("k.ptx", text)?;
    module.kernels().try_for_each(|kernel| kernel.prepare().map(|()| run(&kernel)))
}

/// On both interpreters and under both observers. Any refusal or fault will do.
fn run(kernel: &Kernel) {
    let device = kernel.device();
    let buffer = device.upload(&Vec::from_iter((0..4096_u32).map(|index| index % 61))).unwrap();
    let launch = kernel.parameters().iter().fold(Launch::new([2, 1, 1], [40, 1, 1]), |launch, parameter| {
        launch.arg(match parameter.size {
            4 => Arg::from(33_u32),
            8 => Arg::from(&buffer),
            size => Arg::bytes(vec![1; size as usize]),
        })
    });
    let _ = kernel.launch(&launch.clone().engine(Engine::Reference));
    let launch = launch.engine(Engine::Simd);
    let _ = kernel.launch(&launch);
    let _ = kernel.launch_observed(&launch, &Checker::default().launch(kernel.program().unwrap(), launch.shape));
    let mut profiler = Profiler::new(device.gpu());
    let _ = profiler.launch(kernel, &launch);
    profiler.finish(|_| None);
}

/// Names, qualifiers with their dots, numbers and single other characters.
fn pieces(text: &str) -> Vec<&str> {
    let is_word = |byte: &u8| byte.is_ascii_alphanumeric() || b"_%$".contains(byte);
    let joined = |last: &u8, next: &u8| (is_word(last) || *last == b'.') && is_word(next) || *next == b' ';
    text.as_bytes().chunk_by(joined).map(|piece| str::from_utf8(piece).unwrap()).collect()
}

fn edits(most: usize) -> impl Strategy<Value = Vec<(u8, Index, Index)>> {
    prop::collection::vec((0..10_u8, any::<Index>(), any::<Index>()), 1..=most)
}

fn mutate(text: &str, edits: &[(u8, Index, Index)]) -> String {
    let original = pieces(text);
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

fn refusals_name_their_place(text: &str) {
    let Err(Error::Ptx(diagnostics)) = run_all(text) else { return };
    for message in diagnostics.iter().take(5).map(ToString::to_string) {
        assert!(message.starts_with("k.ptx:") && !message.contains(BUG), "{message}");
    }
}

#[test]
fn the_undamaged_text_lowers() {
    run_all(EVERY_FORM).unwrap_or_else(|error| panic!("{error}"));
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn damage_to_every_form_never_panics(edits in edits(5)) {
        refusals_name_their_place(&mutate(EVERY_FORM, &edits));
    }

    #[test]
    fn damage_to_a_workload_never_panics(workload: Index, edits in edits(2)) {
        refusals_name_their_place(&mutate(workload.get(workloads::ALL).code.ptx, &edits));
    }

    #[test]
    fn a_text_cut_inside_its_kernel_is_refused(length in EVERY_FORM.find(".entry").unwrap() + 1..EVERY_FORM.len() - 2) {
        prop_assert!(run_all(&EVERY_FORM[..length]).is_err());
    }
}
