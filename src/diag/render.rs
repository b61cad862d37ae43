//! Shows a diagnostic as its message above the line, with carets under the place.

use std::fmt;
use std::ops::Range;

use annotate_snippets::{AnnotationKind, Group, Level, Renderer, Snippet};

use super::{Diagnostic, Location};

/// Bytes of the line shown on each side of where the span starts.
const CONTEXT_BYTES: usize = 100;
/// Messages quote names from the text, which can be of any length.
const MESSAGE_BYTES: usize = 600;

impl Location {
    /// The part of the span's first line that is worth showing, and the span within it.
    fn excerpt(&self) -> (&str, Range<usize>) {
        let text = &self.source.text;
        let start = text.floor_char_boundary(self.span.start as usize);
        let before = &text[text.ceil_char_boundary(start.saturating_sub(CONTEXT_BYTES))..start];
        let after = &text[start..text.floor_char_boundary(start + CONTEXT_BYTES)];
        let before = before.rsplit(['\n', '\r', '\u{feff}']).next().unwrap_or_default();
        let after = after.split(['\n', '\r', '\0']).next().unwrap_or_default();
        let marked = after.floor_char_boundary(self.span.len());
        (&text[start - before.len()..start + after.len()], before.len()..before.len() + marked)
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shown = &self.message[..self.message.floor_char_boundary(MESSAGE_BYTES)];
        let ellipsis = if shown.len() < self.message.len() { "..." } else { "" };
        write!(f, "{}:{}: {shown}{ellipsis}", self.file(), self.line())?;
        let (line, marked) = self.location.excerpt();
        if line.trim().is_empty() {
            return Ok(());
        }
        let snippet =
            Snippet::source(line).line_start(self.line() as usize).annotation(AnnotationKind::Primary.span(marked));
        write!(f, "\n{}", Renderer::plain().render(&[Group::with_level(Level::ERROR).element(snippet)]))
    }
}
