//! Text to tokens.

use logos::{FilterResult, Lexer, Logos};

use super::Span;

#[derive(Logos, Clone, Copy, Debug, PartialEq, Eq)]
#[logos(skip r"[ \t\r\n\x0b\x0c\x00\x1a\u{feff}]+")]
// Comments, and the line markers that a preprocessor leaves.
#[logos(skip(r"(//|#[ \t]*(line)?[ \t]*[0-9])[^\r\n]*", allow_greedy = true))]
pub(super) enum Kind {
    #[regex(r"[a-zA-Z_$%][a-zA-Z0-9_$]*")]
    Name,
    /// A directive or a qualifier.
    #[regex(r"\.[0-9]*[a-zA-Z_][a-zA-Z0-9_]*(::[a-zA-Z0-9_]+)*")]
    Dotted,
    #[regex(r"[0-9][0-9a-zA-Z]*")]
    #[regex(r"([0-9]+\.[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)?|[0-9]+[eE][+-][0-9]+", priority = 10)]
    Number,
    #[regex(r#""([^"\\\r\n]|\\[^\r\n])*""#)]
    Text,
    #[regex(r"[-+*/~!^&|<>?:=@,;(){}\[\]]|<<|>>|<=|>=|==|!=|&&|\|\|")]
    Symbol,
    #[token("/*", |lexer| skip_comment(lexer))]
    UnclosedComment,
    /// The braces of a function or a section, with all between them.
    Body,
    UnclosedBody,
    Stray,
}

/// All that matters in finding the end of a body.
#[derive(Logos)]
#[logos(skip r#"[^{}/"]+"#)]
#[logos(skip(r"//[^\r\n]*", allow_greedy = true))]
#[logos(skip r#""([^"\\\r\n]|\\[^\r\n])*"?"#)]
enum Skimmed {
    #[token("{")]
    Open,
    #[token("}")]
    Close,
    #[token("/*", |lexer| skip_comment(lexer))]
    UnclosedComment,
}

fn skip_comment<'a, T: Logos<'a, Source = str>>(lexer: &mut Lexer<'a, T>) -> FilterResult<(), ()> {
    let end = lexer.remainder().find("*/");
    lexer.bump(end.map_or(lexer.remainder().len(), |end| end + 2));
    if end.is_some() { FilterResult::Skip } else { FilterResult::Emit(()) }
}

/// The bytes up to and including the brace that closes a body.
fn rest_of_body(text: &str) -> Option<usize> {
    let mut depth = 1;
    let closes_body = |(token, _): &(_, _)| {
        match token {
            Ok(Skimmed::Open) => depth += 1,
            Ok(Skimmed::Close) => depth -= 1,
            Ok(Skimmed::UnclosedComment) | Err(()) => {}
        }
        depth == 0
    };
    Skimmed::lexer(text).spanned().find(closes_body).map(|(_, span)| span.end)
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) struct Token {
    pub kind: Kind,
    pub span: Span,
}

/// The tokens in part of a text. With `skim`, braces outside initialisers make one [`Kind::Body`].
pub(super) fn tokenise(text: &str, part: Span, skim: bool) -> Vec<Token> {
    let mut lexer = Kind::lexer(&text[..part.end as usize]);
    lexer.bump(part.start as usize);
    let mut tokens = Vec::new();
    let mut in_initialiser = false;
    while let Some(kind) = lexer.next() {
        let mut kind = kind.unwrap_or(Kind::Stray);
        match lexer.slice() {
            "=" => in_initialiser = true,
            ";" => in_initialiser = false,
            "{" if skim && !in_initialiser => {
                let rest = rest_of_body(lexer.remainder());
                lexer.bump(rest.unwrap_or(0));
                kind = if rest.is_some() { Kind::Body } else { Kind::UnclosedBody };
            }
            _ => {}
        }
        let span = lexer.span();
        tokens.push(Token { kind, span: Span { start: span.start as u32, end: span.end as u32 } });
        // The first error outside a body ends the parse, so nothing after it matters.
        if skim && matches!(kind, Kind::Stray | Kind::UnclosedBody) {
            break;
        }
    }
    tokens
}
