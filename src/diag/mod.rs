//! Source texts, places in them, and messages about those places.

mod render;

use std::ops::Range;
use std::sync::Arc;

/// A named PTX text.
#[derive(Debug)]
pub(crate) struct Source {
    pub name: String,
    pub text: String,
}

/// A range of bytes in a source.
#[derive(Clone, Debug)]
pub(crate) struct Location {
    pub source: Arc<Source>,
    pub span: Range<u32>,
    /// The line on which the span starts, counted from 1.
    pub line: u32,
}

impl Location {
    pub(crate) fn text(&self) -> &str {
        self.source.text.get(self.span.start as usize..self.span.end as usize).unwrap_or_default()
    }
}

/// What is wrong at one place in a PTX text. It displays as the message, the line and a caret.
#[derive(Clone, Debug)]
pub struct Diagnostic {
    pub(crate) message: String,
    pub(crate) location: Location,
}

impl Diagnostic {
    /// The cause, without the place.
    pub fn message(&self) -> &str {
        &self.message
    }

    /// The name under which the text was loaded.
    pub fn file(&self) -> &str {
        &self.location.source.name
    }

    /// The line, counted from 1.
    pub fn line(&self) -> u32 {
        self.location.line
    }
}

impl std::error::Error for Diagnostic {}
