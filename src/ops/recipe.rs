//! An instruction as a short list of operations, and the builder in which table rows write it.

use super::{Class, Form, Mismatch, Op, Type, Unit, WarpOp, spelled};

/// What the text of an operand says beyond its value.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Written<'a> {
    /// `d|p`.
    pub pair: bool,
    /// `-a`.
    pub minus: bool,
    /// The `b0` of `a.b0`.
    pub selector: Option<&'a str>,
    /// An integer literal.
    pub constant: Option<u64>,
}

/// No step reads an operand after a result is written, so results may go straight to their registers.
#[derive(Clone, Debug)]
pub(crate) struct Recipe {
    pub unit: Unit,
    pub results: Vec<Type>,
    pub operands: Vec<Type>,
    pub temporaries: Vec<Class>,
    pub steps: Vec<Step>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Value {
    Operand(usize),
    Result(usize),
    Temporary(usize),
    /// The thread's carry flag, a `Pred`.
    Carry,
    Constant(Class, u64),
}

#[derive(Clone, Debug)]
pub(crate) enum Step {
    Compute { op: Op, result: Value, operands: Vec<Value> },
    Collective { op: WarpOp, members: Option<Value>, operands: Vec<Value>, results: Vec<Value> },
}

impl Value {
    pub(super) fn word(bits: u32) -> Value {
        Value::Constant(Class::B32, bits.into())
    }
}

impl Step {
    fn inputs(&self) -> impl Iterator<Item = Value> {
        let (operands, members) = match self {
            Step::Compute { operands, .. } => (operands, None),
            Step::Collective { operands, members, .. } => (operands, *members),
        };
        operands.iter().copied().chain(members)
    }

    /// The operands, then the results.
    fn values_mut(&mut self) -> (&mut [Value], &mut [Value]) {
        match self {
            Step::Compute { operands, result, .. } => (operands, std::slice::from_mut(result)),
            Step::Collective { operands, results, .. } => (operands, results),
        }
    }
}

/// Every step writes fresh temporaries, so rows need not care which registers coincide.
pub(super) struct Builder<'a> {
    recipe: Recipe,
    written: &'a [Written<'a>],
    /// What the row's own operations are called. Operations of one name compute one function.
    name: String,
    /// Each destination, and the temporary that holds its value.
    outputs: Vec<(Value, usize)>,
    takes_selectors: bool,
    complaint: Option<String>,
}

impl<'a> Builder<'a> {
    pub(super) fn new(form: &Form, written: &'a [Written<'a>], unit: Unit) -> Builder<'a> {
        let recipe = Recipe { unit, results: vec![], operands: vec![], temporaries: vec![], steps: vec![] };
        Builder { recipe, written, name: form.to_string(), outputs: vec![], takes_selectors: false, complaint: None }
    }

    /// The operand at this position as written, where the destination is 0.
    pub(super) fn written(&self, position: usize) -> Written<'a> {
        self.written.get(position).copied().unwrap_or_default()
    }

    /// Allows selectors and minus signs, which become part of the operation's name.
    pub(super) fn take_selectors(&mut self) {
        self.takes_selectors = true;
        for Written { minus, selector, .. } in self.written {
            self.name += &format!(" {}{}", if *minus { "-" } else { "" }, selector.unwrap_or("_"));
        }
    }

    /// Marks the instruction as invalid. The complaint completes a sentence that starts with its spelling.
    pub(super) fn refuse(&mut self, complaint: &str) {
        self.complaint.get_or_insert_with(|| complaint.into());
    }

    /// Declares the next source operands.
    pub(super) fn take<const N: usize>(&mut self, types: [Type; N]) -> [Value; N] {
        types.map(|ty| {
            self.recipe.operands.push(ty);
            Value::Operand(self.recipe.operands.len() - 1)
        })
    }

    pub(super) fn apply(&mut self, op: Op, operands: &[Value]) -> Value {
        let op = match (op.name(), self.recipe.steps.len()) {
            ("", 0) => op.named(&self.name),
            ("", step) => op.named(&format!("{}#{step}", self.name)),
            _ => op,
        };
        let result = self.temporary(op.result_class());
        self.recipe.steps.push(Step::Compute { op, result, operands: operands.to_vec() });
        result
    }

    /// Applies another instruction of the table. Engines tune the common ones, so rows are built from them if they can.
    pub(super) fn run(&mut self, spelling: &str, operands: &[Value]) -> Value {
        self.apply(spelled(spelling), operands)
    }

    /// Like [`Builder::run`], with a type appended to the spelling.
    pub(super) fn run_as(&mut self, stem: &str, ty: Type, operands: &[Value]) -> Value {
        self.run(&format!("{stem}.{}", ty.name()), operands)
    }

    pub(super) fn collect<const N: usize>(
        &mut self,
        op: WarpOp,
        members: Option<Value>,
        operands: &[Value],
        classes: [Class; N],
    ) -> [Value; N] {
        let results = classes.map(|class| self.temporary(class));
        self.recipe.steps.push(Step::Collective {
            op,
            members,
            operands: operands.to_vec(),
            results: results.to_vec(),
        });
        results
    }

    /// Declares the next result.
    pub(super) fn give(&mut self, ty: Type, value: Value) {
        self.recipe.results.push(ty);
        self.output(Value::Result(self.recipe.results.len() - 1), ty.class(), value);
    }

    pub(super) fn give_carry(&mut self, value: Value) {
        self.output(Value::Carry, Class::Pred, value);
    }

    /// Declares the result, as one last operation.
    pub(super) fn give_op(&mut self, ty: Type, op: Op, operands: &[Value]) {
        let value = self.apply(op, operands);
        self.give(ty, value);
    }

    /// The whole of an instruction that is one operation on all its operands.
    pub(super) fn single(&mut self, result: Type, operands: &[Type], op: Op) {
        let operands: Vec<Value> = operands.iter().flat_map(|&ty| self.take([ty])).collect();
        self.give_op(result, op, &operands);
    }

    fn temporary(&mut self, class: Class) -> Value {
        self.recipe.temporaries.push(class);
        Value::Temporary(self.recipe.temporaries.len() - 1)
    }

    fn output(&mut self, destination: Value, class: Class, value: Value) {
        if let Value::Temporary(temporary) = value {
            self.outputs.push((destination, temporary));
        } else {
            let copy = self.apply(mover(class), &[value]);
            self.output(destination, class, copy);
        }
    }

    pub(super) fn finish(mut self, form: &Form) -> Result<Recipe, Mismatch> {
        let decorated = |operand: &Written| operand.minus || operand.selector.is_some();
        if !self.takes_selectors && self.written.iter().any(decorated) {
            self.refuse("takes no selectors or minus signs on its registers");
        }
        match (self.written(0).pair, self.recipe.results.len() == 2) {
            (true, false) => self.refuse("has no second destination"),
            (false, true) => self.refuse("needs two destinations, as in `d|p`"),
            _ => {}
        }
        if let Some(complaint) = self.complaint {
            return Err(Mismatch::Invalid(format!("`{form}` {complaint}")));
        }
        self.recipe.deliver(&self.outputs);
        Ok(self.recipe)
    }
}

fn mover(class: Class) -> Op {
    spelled(match class {
        Class::Pred => "mov.pred",
        Class::B32 => "mov.b32",
        Class::B64 => "mov.b64",
    })
}

impl Recipe {
    /// Lets steps write destinations directly where no later step can notice, and moves the others there at the end.
    fn deliver(&mut self, outputs: &[(Value, usize)]) {
        let mut homes = vec![None; self.temporaries.len()];
        for &(destination, temporary) in outputs {
            let value = Value::Temporary(temporary);
            let writer = self.steps.iter_mut().position(|step| step.values_mut().1.contains(&value));
            let later = self.steps.iter().skip(writer.map_or(0, |writer| writer + 1));
            if later
                .flat_map(Step::inputs)
                .any(|input| input == value || matches!(input, Value::Operand(_) | Value::Carry))
            {
                let op = mover(self.temporaries[temporary]);
                self.steps.push(Step::Compute { op, result: destination, operands: vec![value] });
            } else {
                homes[temporary] = Some(destination);
            }
        }
        for (home, class) in homes.iter_mut().zip(std::mem::take(&mut self.temporaries)) {
            if home.is_none() {
                *home = Some(Value::Temporary(self.temporaries.len()));
                self.temporaries.push(class);
            }
        }
        for step in &mut self.steps {
            let (operands, results) = step.values_mut();
            for value in operands.iter_mut().chain(results) {
                if let Value::Temporary(temporary) = *value {
                    *value = homes[temporary].unwrap_or(*value);
                }
            }
        }
    }
}
