//! What stands inside a function.

use winnow::combinator::{opt, preceded, repeat, separated, terminated};
use winnow::prelude::*;

use super::declaration::{linkage, parameters, pragma, storage_named, variables};
use super::expression::{expression, number};
use super::input::{
    Input, Parsed, eat, expect, expect_token, expected, here, name, peek, peek_kind, previous, problem_of, semicolon,
    stream, token, word,
};
use super::token::{Kind, tokenise};
use super::{Declaration, Expr, ExprKind, Instruction, Loc, Position, Signature, Span, Statement, Storage};

/// A body's statements. After a malformed one, parsing goes on at the next semicolon.
pub(crate) fn parse_body(text: &str, body: Span) -> Vec<Statement> {
    let tokens = tokenise(text, body, false);
    let input = &mut stream(&tokens, text);
    let mut statements = Vec::new();
    while !input.is_empty() {
        match statement(input) {
            Ok(statement) => statements.extend(statement),
            Err(error) => {
                statements.push(Statement::Malformed(problem_of(error)));
                while input.next_token().is_some_and(|token| token.span.of(text) != ";") {}
            }
        }
    }
    statements
}

/// The `.global` and `.const` variables in a body. Hardly any has one, and a search for the words rules that out.
pub(crate) fn static_variables(text: &str, body: Span) -> Vec<Declaration> {
    let inside = body.of(text);
    let starts_word = |at: usize| !inside[..at].ends_with(|last: char| last.is_ascii_alphanumeric());
    if ![".global", ".const"].iter().any(|word| inside.match_indices(word).any(|(at, _)| starts_word(at))) {
        return Vec::new();
    }
    let declarations = parse_body(text, body).into_iter().flat_map(|statement| match statement {
        Statement::Variables(_, declarations) => declarations,
        _ => Vec::new(),
    });
    declarations.filter(|declaration| matches!(declaration.storage, Storage::Global | Storage::Const)).collect()
}

/// `None` for what has no effect on a run.
fn statement(input: &mut Input<'_>) -> Parsed<Option<Statement>> {
    Ok(Some(if peek_kind(input) == Some(Kind::Dotted) {
        return directive(input);
    } else if eat(input, ";") {
        return Ok(None);
    } else if eat(input, "{") {
        Statement::Open(previous(input))
    } else if eat(input, "}") {
        Statement::Close
    } else if let Some(label) = opt(terminated(token(Kind::Name), word(":"))).parse_next(input)? {
        labelled(input, label)?
    } else {
        Statement::Instruction(instruction(input)?)
    }))
}

fn directive(input: &mut Input<'_>) -> Parsed<Option<Statement>> {
    let linkage = linkage(input);
    if eat(input, ".loc") {
        Ok(Some(Statement::Loc(loc(input)?)))
    } else if eat(input, ".pragma") {
        pragma(input).map(|()| None)
    } else if storage_named(peek(input)).is_some() {
        Ok(Some(Statement::Variables(linkage, variables(input)?)))
    } else {
        expected(input, "an instruction, a label or a declaration")
    }
}

fn position(input: &mut Input<'_>) -> Parsed<Position> {
    (number, number, number).map(Position::from).parse_next(input)
}

fn loc(input: &mut Input<'_>) -> Parsed<Loc> {
    let mut loc = Loc { position: position(input)?, inlined_at: None };
    while eat(input, ",") {
        if eat(input, "inlined_at") {
            loc.inlined_at = Some(position(input)?);
        } else {
            expect("function_name").parse_next(input)?;
            input.next_token();
            opt(preceded(word("+"), number)).parse_next(input)?;
        }
    }
    Ok(loc)
}

fn labelled(input: &mut Input<'_>, label: Span) -> Parsed<Statement> {
    if eat(input, ".branchtargets") || eat(input, ".calltargets") {
        let targets = terminated(separated(1.., bare_name, word(",")), semicolon).parse_next(input)?;
        Ok(Statement::Targets { name: label, targets })
    } else if eat(input, ".callprototype") {
        let (results, _, parameters) = (parameters, expect("_"), parameters).parse_next(input)?;
        let () = repeat(0.., (token(Kind::Dotted), opt(token(Kind::Number))).void()).parse_next(input)?;
        semicolon(input)?;
        Ok(Statement::Prototype { name: label, signature: Signature { results, parameters } })
    } else {
        Ok(Statement::Label(label))
    }
}

fn bare_name(input: &mut Input<'_>) -> Parsed<Expr> {
    name(input).map(|span| Expr { span, kind: ExprKind::Name(span, None) })
}

fn guard(input: &mut Input<'_>) -> Parsed<Expr> {
    let (not, predicate) = (opt(word("!")), bare_name).parse_next(input)?;
    Ok(match not {
        Some(not) => Expr { span: not.to(predicate.span), kind: ExprKind::Not(Box::new(predicate)) },
        None => predicate,
    })
}

fn instruction(input: &mut Input<'_>) -> Parsed<Instruction> {
    let start = here(input);
    let guard = opt(preceded(word("@"), guard)).parse_next(input)?;
    let opcode = expect_token(input, Kind::Name, "an instruction")?;
    let () = repeat(0.., token(Kind::Dotted).void()).parse_next(input)?;
    let spelling = opcode.to(previous(input));
    let operands =
        if peek(input) == ";" { Vec::new() } else { separated(1.., expression, word(",")).parse_next(input)? };
    let end = semicolon(input)?;
    Ok(Instruction { span: start.to(end), guard, spelling, operands })
}
