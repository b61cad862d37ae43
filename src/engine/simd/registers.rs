//! A gang's register file.
//!
//! A slot holds one scalar, an [`Affine`] form, or a value for each lane. Lanes are only filled in when a vector
//! operation needs them. A write is masked only if some parked lane still needs what the slot holds.

use std::cell::Cell;
use std::marker::PhantomData;

use bytemuck::Zeroable;

use super::affine::Affine;
use super::geometry::Geometry;
use super::vectors::{Warp, Warp32, Warp64};
use crate::ops::{Class, WARP_SIZE};
use crate::simt::{GANG_WARPS, Mask, bits};

/// For a predicate, its index. Otherwise twice the index within its class, plus one for a `B64`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(super) struct Slot(u32);

impl Slot {
    pub(super) fn new(class: Class, index: u32) -> Slot {
        Slot(if class == Class::Pred { index } else { 2 * index + u32::from(class == Class::B64) })
    }

    #[inline(always)]
    pub(super) fn is_64(self) -> bool {
        self.0 & 1 == 1
    }

    #[inline(always)]
    fn index(self) -> usize {
        self.0 as usize / 2
    }
}

/// A set of `B32` and `B64` slots. Beyond the first 128 they share bits, which only costs needless masking.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SlotSet([u64; 2]);

impl SlotSet {
    pub(super) fn insert(&mut self, Slot(number): Slot) {
        self.0[number as usize / 64 % 2] |= 1 << (number % 64);
    }

    #[inline(always)]
    pub(super) fn insert_all(&mut self, other: SlotSet) {
        self.0 = [self.0[0] | other.0[0], self.0[1] | other.0[1]];
    }

    #[inline(always)]
    fn contains(&self, Slot(number): Slot) -> bool {
        self.0[number as usize / 64 % 2] >> (number % 64) & 1 == 1
    }
}

/// Which of a slot's representations are up to date. They are bits, so that several slots are tested at once.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct State(u8);

impl State {
    const VARIES: u8 = 1;
    const IRREGULAR: u8 = 2;
    const IN_VECTORS: u8 = 4;

    const UNIFORM: State = State(0);
    /// Uniform, and its one vector is filled in.
    const SPLAT: State = State(Self::IN_VECTORS);
    const AFFINE: State = State(Self::VARIES);
    /// Affine, and its lanes are filled in.
    const EXPANDED: State = State(Self::VARIES | Self::IN_VECTORS);
    const LANES: State = State(Self::VARIES | Self::IRREGULAR | Self::IN_VECTORS);

    #[inline(always)]
    pub(super) fn is_uniform(self) -> bool {
        self.0 & Self::VARIES == 0
    }

    #[inline(always)]
    pub(super) fn is_affine(self) -> bool {
        self.0 & Self::IRREGULAR == 0
    }

    #[inline(always)]
    fn has_lanes(self) -> bool {
        self.0 & Self::EXPANDED.0 == Self::EXPANDED.0
    }
}

#[repr(align(32))]
struct Tag {
    form: Cell<Affine>,
    state: Cell<State>,
}

pub(super) type Rows<W> = [Cell<W>; GANG_WARPS];

pub(super) struct File<W> {
    /// Only for the slots that can vary, which come first.
    lanes: Box<[Rows<W>]>,
    splats: Box<[Cell<W>]>,
}

impl<W: Warp> File<W> {
    fn new(SlotCount { varying, all }: SlotCount) -> File<W> {
        File { lanes: bytemuck::zeroed_slice_box(varying as usize), splats: bytemuck::zeroed_slice_box(all as usize) }
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub(super) struct SlotCount {
    pub varying: u32,
    pub all: u32,
}

/// Picks a warp type's part of the register file.
pub(super) trait Stored: Warp + Zeroable {
    fn file(registers: &RegisterFile) -> &File<Self>;
}

impl Stored for Warp32 {
    #[inline(always)]
    fn file(registers: &RegisterFile) -> &File<Self> {
        &registers.narrow
    }
}

impl Stored for Warp64 {
    #[inline(always)]
    fn file(registers: &RegisterFile) -> &File<Self> {
        &registers.wide
    }
}

/// An operand's vectors, which for a uniform one are the same for every warp.
#[derive(Clone, Copy)]
pub(super) struct Source<'r, W> {
    /// Points to [`GANG_WARPS`] cells where `warp_mask` is not zero, and else to one.
    first: *const Cell<W>,
    warp_mask: usize,
    owner: PhantomData<&'r Cell<W>>,
}

impl<'r, W: Warp> Source<'r, W> {
    #[inline(always)]
    fn cell(self, warp: usize) -> &'r Cell<W> {
        // SAFETY: `warp_mask` is zero, or keeps the offset to one of the `GANG_WARPS` cells behind `first`.
        unsafe { &*self.first.byte_add((warp * size_of::<W>()) & self.warp_mask) }
    }

    #[inline(always)]
    pub(super) fn warp(self, warp: usize) -> W {
        self.cell(warp).get()
    }

    /// # Safety
    ///
    /// No register is written while the reference is in use.
    #[inline(always)]
    pub(super) unsafe fn borrow(self, warp: usize) -> &'r [W] {
        // SAFETY: the cell's content does not change meanwhile, as the caller promises.
        std::slice::from_ref(unsafe { &*self.cell(warp).as_ptr() })
    }

    #[inline(always)]
    pub(super) fn words(self, warp: usize) -> &'r [Cell<W::Word>; WARP_SIZE] {
        words_of(self.cell(warp))
    }
}

#[inline(always)]
pub(super) fn words_of<W: Warp>(row: &Cell<W>) -> &[Cell<W::Word>; WARP_SIZE] {
    const { assert!(size_of::<W>() == size_of::<[W::Word; WARP_SIZE]>() && align_of::<W>() >= align_of::<W::Word>()) };
    // SAFETY: both are cells of plain data, of the same size, and the words need no more alignment.
    unsafe { &*std::ptr::from_ref(row).cast() }
}

pub(super) struct RegisterFile {
    pub active: Mask,
    /// One bit for each warp with an active lane.
    pub warps: u32,
    /// Slots that parked lanes still need.
    pub protected: SlotSet,
    tags: Box<[Tag]>,
    narrow: File<Warp32>,
    wide: File<Warp64>,
    predicates: Box<[Cell<Mask>]>,
    pub geometry: Geometry,
}

impl RegisterFile {
    /// `counts` is indexed by [`Class`].
    pub(super) fn new([predicates, narrow, wide]: [SlotCount; 3], geometry: Geometry) -> RegisterFile {
        let tag = |_| Tag { form: Cell::default(), state: Cell::new(State::UNIFORM) };
        RegisterFile {
            active: Mask::first(geometry.threads),
            warps: Mask::first(geometry.threads).warps(),
            protected: SlotSet::default(),
            tags: (0..2 * narrow.all.max(wide.all)).map(tag).collect(),
            narrow: File::new(narrow),
            wide: File::new(wide),
            predicates: vec![Cell::default(); predicates.all as usize].into(),
            geometry,
        }
    }

    #[inline(always)]
    fn tag(&self, slot: Slot) -> &Tag {
        &self.tags[slot.0 as usize]
    }

    /// The state of the least regular of these slots.
    #[inline(always)]
    pub(super) fn state(&self, slots: &[Slot]) -> State {
        State(slots.iter().fold(0, |state, &slot| state | self.tag(slot).state.get().0))
    }

    /// Only means something while the slot is affine.
    #[inline(always)]
    pub(super) fn form(&self, slot: Slot) -> Affine {
        self.tag(slot).form.get()
    }

    #[inline(always)]
    pub(super) fn affine(&self, slot: Slot) -> Option<Affine> {
        self.state(&[slot]).is_affine().then(|| self.form(slot))
    }

    #[inline(always)]
    pub(super) fn is_protected(&self, slot: Slot) -> bool {
        self.protected.contains(slot)
    }

    #[inline(always)]
    pub(super) fn source<W: Stored>(&self, slot: Slot) -> Source<'_, W> {
        let tag = self.tag(slot);
        let state = tag.state.get();
        if state.is_uniform() {
            let splat = &W::file(self).splats[slot.index()];
            if state == State::UNIFORM {
                splat.set(W::splat(tag.form.get().base));
                tag.state.set(State::SPLAT);
            }
            return Source { first: splat, warp_mask: 0, owner: PhantomData };
        }
        if state == State::AFFINE {
            self.expand::<W>(slot);
            tag.state.set(State::EXPANDED);
        }
        let rows = &W::file(self).lanes[slot.index()];
        Source { first: rows.as_ptr(), warp_mask: (GANG_WARPS - 1) * size_of::<W>(), owner: PhantomData }
    }

    #[inline(never)]
    fn expand<W: Stored>(&self, slot: Slot) {
        let (form, rows) = (self.form(slot), &W::file(self).lanes[slot.index()]);
        let warps = rows.iter().enumerate().take(self.geometry.threads.div_ceil(WARP_SIZE));
        if form.is_uniform() {
            warps.for_each(|(_, row)| row.set(W::splat(form.base)));
        } else {
            warps.for_each(|(warp, row)| row.set(form.of_warp(&self.geometry, warp)));
        }
    }

    /// The slot's lanes, for replacing all that anyone needs. Take sources from the slot before this.
    #[inline(always)]
    pub(super) fn overwrite<W: Stored>(&self, slot: Slot) -> &Rows<W> {
        self.tag(slot).state.set(State::LANES);
        &W::file(self).lanes[slot.index()]
    }

    /// The slot's lanes, for changing some of them.
    #[inline(always)]
    pub(super) fn modify<W: Stored>(&self, slot: Slot) -> &Rows<W> {
        if !self.tag(slot).state.get().has_lanes() {
            self.expand::<W>(slot);
        }
        self.overwrite(slot)
    }

    /// The slot's lanes, for writing the active ones alone.
    #[inline(always)]
    pub(super) fn destination<W: Stored>(&self, slot: Slot) -> &Rows<W> {
        if self.is_protected(slot) { self.modify(slot) } else { self.overwrite(slot) }
    }

    /// Sets the active lanes. Each warp's sources are read before its result is written.
    #[inline(always)]
    pub(super) fn write<W: Stored>(&self, slot: Slot, value_of: impl Fn(usize) -> W) {
        if self.is_protected(slot) {
            let rows = self.modify::<W>(slot);
            for warp in bits(self.warps) {
                let row = &rows[warp % GANG_WARPS];
                row.set(value_of(warp).where_set(self.active.warp(warp), row.get()));
            }
        } else {
            let rows = self.overwrite::<W>(slot);
            for warp in bits(self.warps) {
                rows[warp % GANG_WARPS].set(value_of(warp));
            }
        }
    }

    /// Sets the active lanes.
    #[inline(always)]
    pub(super) fn write_affine(&self, slot: Slot, form: Affine) {
        match self.is_protected(slot) {
            false => self.set_affine(slot, form),
            true if slot.is_64() => self.blend_affine::<Warp64>(slot, form),
            true => self.blend_affine::<Warp32>(slot, form),
        }
    }

    #[inline(never)]
    fn blend_affine<W: Stored>(&self, slot: Slot, form: Affine) {
        if self.affine(slot) == Some(form) {
            // Nothing changes, so the slot keeps its cheap form.
        } else if form.is_uniform() {
            self.write(slot, |_| W::splat(form.base));
        } else {
            self.write(slot, |warp| form.of_warp::<W>(&self.geometry, warp));
        }
    }

    /// Sets every lane.
    #[inline(always)]
    pub(super) fn set_affine(&self, slot: Slot, form: Affine) {
        let tag = self.tag(slot);
        tag.form.set(form);
        tag.state.set(if form.is_uniform() { State::UNIFORM } else { State::AFFINE });
    }

    /// Copies the active lanes.
    #[inline(never)]
    pub(super) fn copy<W: Stored>(&self, to: Slot, from: Slot) {
        if let Some(form) = self.affine(from) {
            self.write_affine(to, form);
        } else if to != from {
            let source = self.source::<W>(from);
            self.write(to, |warp| source.warp(warp));
        }
    }

    /// One thread's value.
    #[inline]
    pub(super) fn lane(&self, slot: Slot, thread: usize) -> u64 {
        let (warp, lane) = (thread / WARP_SIZE, thread % WARP_SIZE);
        match (self.affine(slot), slot.is_64()) {
            (Some(form), true) => form.at(&self.geometry, thread),
            (Some(form), false) => form.at(&self.geometry, thread) & Class::B32.mask(),
            (None, true) => words_of(&self.wide.lanes[slot.index()][warp])[lane].get(),
            (None, false) => words_of(&self.narrow.lanes[slot.index()][warp])[lane].get().into(),
        }
    }

    #[inline(always)]
    pub(super) fn predicate(&self, slot: Slot) -> Mask {
        self.predicates[slot.0 as usize].get()
    }

    #[inline(always)]
    pub(super) fn set_predicate(&self, slot: Slot, lanes: Mask, value: Mask) {
        let cell = &self.predicates[slot.0 as usize];
        cell.set((cell.get() - lanes) | (value & lanes));
    }

    /// Sets the active lanes of a predicate, warp by warp.
    #[inline(always)]
    pub(super) fn write_predicate(&self, slot: Slot, lanes_of: impl Fn(usize) -> u32) {
        let mut value = Mask::NONE;
        for warp in bits(self.warps) {
            value |= Mask::in_warp(warp, lanes_of(warp));
        }
        self.set_predicate(slot, self.active, value);
    }
}
