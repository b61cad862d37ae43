//! Operands and initialisers.

use winnow::combinator::{opt, separated};
use winnow::prelude::*;

use super::input::{
    Input, Parsed, eat, expect, expect_token, expected, here, peek, peek_kind, previous, refuse, token, word,
};
use super::token::Kind;
use super::{Expr, ExprKind, Literal, MAX_NESTING, Span};

pub(super) fn expression(input: &mut Input<'_>) -> Parsed<Expr> {
    conditional(input, 0)
}

/// One number, where an operator could not be told from what follows it.
pub(super) fn number(input: &mut Input<'_>) -> Parsed<u64> {
    let literal = literal(input)?;
    literal.integer().map_or_else(|| refuse(previous(input), "expected a whole number"), Ok)
}

/// A constant expression that counts something.
pub(super) fn count(input: &mut Input<'_>) -> Parsed<u64> {
    let expr = expression(input)?;
    match expr.kind {
        ExprKind::Literal(Literal::Unsigned(value)) => Ok(value),
        ExprKind::Literal(Literal::Signed(value @ 0..)) => Ok(value as u64),
        _ => refuse(expr.span, "expected a whole number that is not negative"),
    }
}

fn literal(input: &mut Input<'_>) -> Parsed<Literal> {
    let span = expect_token(input, Kind::Number, "a number")?;
    let text = span.of(input.state);
    Literal::parse(text).map_or_else(|| refuse(span, format!("`{text}` is not a number of at most 64 bits")), Ok)
}

fn conditional(input: &mut Input<'_>, depth: u32) -> Parsed<Expr> {
    let condition = binary(input, depth, 1)?;
    if !eat(input, "?") {
        return Ok(condition);
    }
    let branch = |input: &mut Input<'_>| conditional(input, depth + 1);
    let (if_true, _, if_false) = (branch, expect(":"), branch).parse_next(input)?;
    match condition.kind {
        ExprKind::Literal(literal) => Ok(if literal.to_f64() != 0.0 { if_true } else { if_false }),
        _ => refuse(condition.span, "the condition must be a constant"),
    }
}

fn precedence(operator: &str) -> u8 {
    match operator {
        "*" | "/" | "%" => 10,
        "+" | "-" => 9,
        "<<" | ">>" => 8,
        "<" | ">" | "<=" | ">=" => 7,
        "==" | "!=" => 6,
        "&" => 5,
        "^" => 4,
        "|" => 3,
        "&&" => 2,
        "||" => 1,
        _ => 0,
    }
}

fn binary(input: &mut Input<'_>, depth: u32, lowest: u8) -> Parsed<Expr> {
    let mut left = unary(input, depth)?;
    while precedence(peek(input)) >= lowest {
        let operator = peek(input);
        input.next_token();
        let right = binary(input, depth + 1, precedence(operator) + 1)?;
        let span = left.span.to(right.span);
        left = match combine(left, operator, right) {
            Some(kind) => Expr { span, kind },
            None => return refuse(span, format!("`{operator}` cannot be worked out for these operands")),
        };
    }
    Ok(left)
}

/// No chain of operators deepens the tree, so that its depth stays within [`MAX_NESTING`].
fn combine(left: Expr, operator: &str, right: Expr) -> Option<ExprKind> {
    use ExprKind::{Name, Offset, Pair, Sink};
    match (&left.kind, operator, &right.kind) {
        (ExprKind::Literal(a), _, ExprKind::Literal(b)) => a.binary(operator, *b).map(ExprKind::Literal),
        (ExprKind::Literal(_), "+", Name(..)) => combine(right, operator, left),
        (_, "+" | "-", ExprKind::Literal(amount)) => {
            let amount = amount.unary(operator)?.integer()? as i64;
            Some(match left.kind {
                Offset(base, offset) => Offset(base, offset.wrapping_add(amount)),
                _ => Offset(Box::new(left), amount),
            })
        }
        (Name(..) | Sink | ExprKind::Braces(_), "|", Name(..) | Sink) => Some(Pair(Box::new([left, right]))),
        _ => None,
    }
}

fn unary(input: &mut Input<'_>, depth: u32) -> Parsed<Expr> {
    let start = here(input);
    if depth > MAX_NESTING {
        return refuse(start, format!("brackets and operators nest more than {MAX_NESTING} deep"));
    }
    let operator = match peek(input) {
        operator @ ("+" | "-" | "!" | "~") => input.next_token().map(|_| operator),
        "(" => opt((word("("), token(Kind::Dotted), word(")"))).parse_next(input)?.map(|cast| cast.1.of(input.state)),
        _ => None,
    };
    let Some(operator) = operator else { return postfix(input, depth) };
    let inner = unary(input, depth + 1)?;
    let span = start.to(inner.span);
    let kind = match (operator, &inner.kind) {
        (_, ExprKind::Literal(literal)) => literal.unary(operator).map(ExprKind::Literal),
        ("!", ExprKind::Name(..)) => Some(ExprKind::Not(Box::new(inner))),
        ("-", ExprKind::Name(..)) => Some(ExprKind::Negate(Box::new(inner))),
        _ => None,
    };
    kind.map_or_else(|| refuse(span, format!("`{operator}` does not apply here")), |kind| Ok(Expr { span, kind }))
}

fn postfix(input: &mut Input<'_>, depth: u32) -> Parsed<Expr> {
    let head = primary(input, depth)?;
    let (close, make): (_, fn(_) -> _) = match (&head.kind, peek(input)) {
        (ExprKind::Name(..), "[") => ("]", ExprKind::Element),
        (ExprKind::Name(..) | ExprKind::Literal(_), "(") => (")", ExprKind::Apply),
        _ => return Ok(head),
    };
    input.next_token();
    let argument = conditional(input, depth + 1)?;
    let span = head.span.to(expect(close).parse_next(input)?);
    Ok(Expr { span, kind: make(Box::new([head, argument])) })
}

fn primary(input: &mut Input<'_>, depth: u32) -> Parsed<Expr> {
    let start = here(input);
    let kind = match (peek_kind(input), peek(input)) {
        (Some(Kind::Number), _) => ExprKind::Literal(literal(input)?),
        (Some(Kind::Name), text) => {
            input.next_token();
            match text {
                "_" => ExprKind::Sink,
                "WARP_SZ" => ExprKind::Literal(Literal::Signed(32)),
                _ => ExprKind::Name(start, opt(token(Kind::Dotted).map(without_dot)).parse_next(input)?),
            }
        }
        (_, "[") => ExprKind::Brackets(list(input, depth, "]")?),
        (_, "{") => ExprKind::Braces(list(input, depth, "}")?),
        (_, "(") => match list(input, depth, ")")? {
            list if matches!(*list, [Expr { kind: ExprKind::Literal(_), .. }]) => list[0].kind.clone(),
            list => ExprKind::Parentheses(list),
        },
        _ => return expected(input, "an operand"),
    };
    Ok(Expr { span: start.to(previous(input)), kind })
}

pub(super) fn without_dot(span: Span) -> Span {
    Span { start: span.start + 1, ..span }
}

fn list(input: &mut Input<'_>, depth: u32, close: &'static str) -> Parsed<Box<[Expr]>> {
    input.next_token();
    if eat(input, close) {
        return Ok(Box::default());
    }
    let element = |input: &mut Input<'_>| conditional(input, depth + 1);
    let (list, _): (Vec<_>, _) = (separated(1.., element, word(",")), expect(close)).parse_next(input)?;
    Ok(list.into())
}
