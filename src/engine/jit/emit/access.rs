//! Loads, stores and atomics: finds the addresses, and hands all that is not a checked span to a task.

use std::marker::PhantomData;

use super::super::frame::Window;
use super::super::plan::Form;
use super::super::tasks::{Addresses, EachThread, Load, Reach, Store, Update};
use super::code::{I32, I64, Scalar, Val};
use super::span::Span;
use super::value::Value;
use super::{Emitter, row_offset};
use crate::ir::{Access, Address, Instruction, Operand, Shape};
use crate::ops::{Class, WARP_SIZE};

impl Emitter<'_, '_> {
    pub(super) fn access(&mut self, instruction: &Instruction, access: &Access) -> Vec<Value> {
        let class = self.plan.program.class_of(access.address.base);
        let index = access.address.index.map_or(Operand::Constant(Class::B32, 0), |index| index.value);
        let parts = [self.read(access.address.base), self.read(index)];
        let form = Form::of_address(&access.address, class, parts[0].form, parts[1].form);
        let result_form = if matches!(instruction.shape, Shape::Load { .. }) {
            self.plan.loaded_form(access, form)
        } else {
            Form::Varying
        };
        let Some(linear) = form.linear() else {
            let addresses = self.hand_over_lanes(&access.address, &parts);
            return self.reach(instruction, addresses, access.bytes().into(), result_form, "");
        };
        let rows = 0..self.rows_of(form);
        let firsts = rows.map(|row| self.sum(&access.address, parts[0].first(row), parts[1].first(row))).collect();
        let (address, row) = (self.linear_value(form, firsts, &parts), self.plan.variant.row());
        let by_task = |emitter: &mut Self, span_bytes: u64, attributes: &str| {
            emitter.hand_over_rows(&address);
            emitter.reach(
                instruction,
                Addresses::Rows { form: linear, class, row },
                span_bytes,
                result_form,
                attributes,
            )
        };
        let Some(span) = Span::of(instruction, access, &address, row) else {
            return by_task(self, access.bytes().into(), "");
        };
        if let Some(give_up) = self.lane.as_ref().map(|lane| lane.give_up) {
            return self.span(&span, Form::UNIFORM, give_up);
        }
        let [elsewhere, done] = [self.code.label(), self.code.label()];
        let (quick, from_quick) = (self.span(&span, result_form, elsewhere), self.code.jump(done));
        self.code.begin(elsewhere);
        let (slow, from_slow) = (by_task(self, span.bytes, "cold"), self.code.jump(done));
        self.code.begin(done);
        let merged = |(quick, slow): (Value, Value)| {
            let firsts = quick.firsts.into_iter().zip(slow.firsts);
            Value::new(result_form, firsts.map(|(a, b)| self.code.merge([(a, from_quick), (b, from_slow)])).collect())
        };
        quick.into_iter().zip(slow).map(merged).collect()
    }

    /// The address, for scalars or vectors.
    fn sum(&mut self, address: &Address, base: Val, index: Val) -> Val {
        let base = self.code.op_with("add", base, address.offset as u64);
        let Some(scaling) = address.index else { return base };
        let index = self.code.resize(index, base.ty.scalar.bits(), scaling.signed);
        let scaled = self.code.op_with("mul", index, scaling.scale.into());
        self.code.op("add", base, scaled)
    }

    fn hand_over_lanes(&mut self, address: &Address, [base, index]: &[Value; 2]) -> Addresses {
        let (is_wide, index) = (base.first(0).ty.scalar == I64, self.lanes(index));
        if let Some(scaling) = address.index.filter(|_| is_wide && base.form.is_uniform()) {
            let base = self.code.op_with("add", base.first(0), address.offset as u64);
            self.put(0, base);
            self.put(Addresses::NARROW_ROW, index);
            return Addresses::Indexed { signed: scaling.signed, scale: scaling.scale };
        }
        let base = self.lanes(base);
        let addresses = self.sum(address, base, index);
        self.put(if is_wide { 0 } else { Addresses::NARROW_ROW }, addresses);
        if is_wide { Addresses::Wide } else { Addresses::Narrow }
    }

    fn hand_over_rows(&mut self, address: &Value) {
        for row in 0..self.plan.variant.rows() {
            let first = self.code.resize(address.first(row), 64, false);
            self.code.store(first, self.scratch, I64.times(row).bytes());
            if !address.indices.is_empty() {
                self.code.store(
                    address.index(row),
                    self.scratch,
                    row_offset(Addresses::NARROW_ROW) + I32.times(row).bytes(),
                );
            }
        }
    }

    /// The offset in the frame of an access's window.
    pub(super) fn window(&mut self, instruction: &Instruction) -> u64 {
        *self.windows.entry(instruction).or_insert_with(|| self.module.layout.reserve(size_of::<Window>() as u64))
    }

    /// Calls the access's task, whose addresses are in the scratch. It makes the window for spans of `span_bytes`.
    fn reach(
        &mut self,
        instruction: &Instruction,
        addresses: Addresses,
        span_bytes: u64,
        form: Form,
        attributes: &str,
    ) -> Vec<Value> {
        let Some(&access) = instruction.shape.access() else { return Vec::new() };
        let definition = EachThread::new(instruction, self.plan.program);
        let results = self.hand_over(instruction, &definition);
        let classes_fit = definition
            .spots
            .iter()
            .all(|&(_, class)| Scalar::from(class).bits() == 8 * u32::from(access.element_bytes));
        let reach = Reach {
            definition,
            access,
            addresses,
            number: self.module.accesses,
            window: self.windows.get(&std::ptr::from_ref(instruction)).map(|&offset| (offset, span_bytes)),
            result_run: if form == Form::Varying { 1 } else { WARP_SIZE / self.rows_of(form) },
        };
        self.module.accesses += 1;
        macro_rules! run {
            ($task:ident $(, $generic:tt)*) => {
                self.run_task($task::<$($generic),*>(reach, PhantomData), attributes)
            };
        }
        let is_simple = |operands: &[Operand]| classes_fit && access.elements == 1 && matches!(operands.len(), 1 | 2);
        match (&instruction.shape, access.element_bytes) {
            (Shape::Atomic { operands, .. }, 4) if is_simple(operands) => run!(Update, u32, 4),
            (Shape::Atomic { operands, .. }, 8) if is_simple(operands) => run!(Update, u64, 8),
            _ if !access.is_plain() => self.run_task(reach, attributes),
            (Shape::Load { signed: true, .. }, 1) => run!(Load, i8),
            (Shape::Load { signed: true, .. }, 2) => run!(Load, i16),
            (Shape::Load { .. }, 1) => run!(Load, u8),
            (Shape::Load { .. }, 2) => run!(Load, u16),
            (Shape::Load { .. }, 4) => run!(Load, u32),
            (Shape::Load { .. }, 8) => run!(Load, u64),
            (Shape::Store { .. }, 1) => run!(Store, u8),
            (Shape::Store { .. }, 2) => run!(Store, u16),
            (Shape::Store { .. }, 4) => run!(Store, u32),
            (Shape::Store { .. }, 8) => run!(Store, u64),
            _ => self.run_task(reach, attributes),
        }
        results.into_iter().map(|spot| self.take(spot, form)).collect()
    }
}
