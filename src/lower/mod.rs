//! Syntax tree to IR.

use std::sync::Arc;

use crate::diag::{Diagnostic, Source};
use crate::ir::Program;

/// One or more PTX texts, linked. Function bodies are lowered on demand.
pub(crate) struct Module {
    pub entries: Vec<Entry>,
    /// The `.global` and `.const` variables.
    pub variables: Vec<Variable>,
    pub constant_bank_bytes: u64,
}

/// A kernel as its header declares it.
#[derive(Clone, Debug)]
pub(crate) struct Entry {
    pub name: String,
    pub parameters: Vec<Parameter>,
    /// The product of `.maxntid`.
    pub max_threads: Option<u64>,
    /// `.reqntid`.
    pub required_block: Option<[u32; 3]>,
    /// The number in `.target sm_NN`.
    pub target: u32,
}

/// One parameter of a kernel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Parameter {
    /// The name in the PTX.
    pub name: String,
    /// The type in the PTX, such as `u64` or `b8[24]`.
    pub type_name: String,
    /// The position among the kernel's parameter bytes.
    pub offset: u32,
    /// The size in bytes.
    pub size: u32,
}

#[derive(Clone, Debug)]
pub(crate) struct Variable {
    pub name: String,
    pub size: u64,
    pub managed: bool,
    /// For a `.const` variable, its offset in the constant bank.
    pub bank_offset: Option<u64>,
}

/// Where the runtime put a module's variables.
pub(crate) struct Placement {
    pub constant_bank: u64,
    /// The global address of each of [`Module::variables`].
    pub variables: Vec<u64>,
}

impl Module {
    pub(crate) fn parse(sources: Vec<Arc<Source>>) -> Result<Module, Diagnostic> {
        let source = sources[0].clone();
        let location = crate::diag::Location { source, span: 0..0, line: 1 };
        Err(Diagnostic { message: "the front end is not written yet".into(), location })
    }

    /// Writes a variable's initialiser into its zeroed bytes.
    pub(crate) fn initialise(
        &self,
        _variable: usize,
        _placement: &Placement,
        _bytes: &mut [u8],
    ) -> Result<(), Diagnostic> {
        Ok(())
    }

    /// The program of one of the entries, or all that stops it from running.
    pub(crate) fn lower(&self, _entry: usize, _placement: &Placement) -> Result<Program, Vec<Diagnostic>> {
        Err(Vec::new())
    }
}
