//! Where an instruction came from, for faults and profiles.

use std::sync::Arc;

use crate::diag::Location;
use crate::ops::Unit;

/// One PTX instruction. A function that is inlined twice has two sites for each of its instructions.
#[derive(Clone, Debug)]
pub(crate) struct Site {
    /// The whole instruction in the PTX text.
    pub location: Location,
    pub source: Option<Arc<SourceLine>>,
    pub unit: Unit,
    pub kind: SiteKind,
}

impl Site {
    /// The instruction as written, on one line.
    pub(crate) fn instruction(&self) -> String {
        self.location.text().split_whitespace().collect::<Vec<_>>().join(" ")
    }

    /// Its source line, and then those of the calls that it was inlined through.
    pub(crate) fn source_lines(&self) -> impl Iterator<Item = &SourceLine> {
        std::iter::successors(self.source.as_deref(), |line| line.inlined_at.as_deref())
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum SiteKind {
    /// `bra` or `brx`.
    Branch,
    Call,
    Other,
}

/// A line of the program that the PTX was compiled from, according to `.loc`.
#[derive(Debug, PartialEq, Eq, Hash)]
pub(crate) struct SourceLine {
    pub file: Arc<str>,
    pub line: u32,
    /// The call through which the compiler inlined this line.
    pub inlined_at: Option<Arc<SourceLine>>,
}
