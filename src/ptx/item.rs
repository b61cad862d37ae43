//! What stands outside functions.

use std::path::Path;

use winnow::combinator::{preceded, repeat, separated};
use winnow::prelude::*;

use super::declaration::{attribute, linkage, parameters, pragma, storage_named, variables};
use super::expression::number;
use super::input::{
    Input, Parsed, eat, expect, expect_token, expected, here, name, peek, peek_kind, problem_of, quoted, semicolon,
    stream, token, word,
};
use super::token::{Kind, tokenise};
use super::{Function, Item, MAX_TEXT_BYTES, Problem, Signature, Span};

/// A module's items, or the first thing wrong outside its function bodies.
pub(crate) fn parse_items(text: &str) -> Result<Vec<Item>, Problem> {
    if text.len() > MAX_TEXT_BYTES {
        return Err(Span::default().problem(format!("the text is longer than {} MiB", MAX_TEXT_BYTES >> 20)));
    }
    let tokens = tokenise(text, Span { start: 0, end: text.len() as u32 }, true);
    if tokens.is_empty() {
        return Err(Span::default().problem("there is no PTX in this file: it is empty or holds only comments"));
    }
    module(&mut stream(&tokens, text)).map_err(problem_of)
}

fn module(input: &mut Input<'_>) -> Parsed<Vec<Item>> {
    if !eat(input, ".version") {
        return expected(input, "`.version`, with which PTX starts");
    }
    let mut numbers = peek(input).split('.').map(|number| number.parse().unwrap_or(u32::MAX));
    let mut items = vec![Item::Version([(); 2].map(|()| numbers.next().unwrap_or(0)))];
    expect_token(input, Kind::Number, "a version such as 8.0")?;
    while !input.is_empty() {
        items.extend(item(input)?);
    }
    Ok(items)
}

/// `None` for what has no effect on a run.
fn item(input: &mut Input<'_>) -> Parsed<Option<Item>> {
    let linkage = linkage(input);
    if storage_named(peek(input)).is_some() {
        return Ok(Some(Item::Variables(linkage, variables(input)?)));
    }
    Ok(Some(if eat(input, ".entry") {
        Item::Function(linkage, function(input, true)?)
    } else if eat(input, ".func") {
        Item::Function(linkage, function(input, false)?)
    } else if eat(input, ".target") {
        Item::Target(separated(1.., name, word(",")).parse_next(input)?)
    } else if eat(input, ".address_size") {
        let span = here(input);
        Item::AddressSize(number(input)?, span)
    } else if eat(input, ".file") {
        file(input)?
    } else if eat(input, ".alias") {
        let (name, _, target, _) = (name, expect(","), name, semicolon).parse_next(input)?;
        Item::Alias { name, target }
    } else if eat(input, ".section") {
        while matches!(peek_kind(input), Some(Kind::Dotted | Kind::Name)) {
            input.next_token();
        }
        return expect_token(input, Kind::Body, "`{`").map(|_| None);
    } else if eat(input, ".pragma") {
        return pragma(input).map(|()| None);
    } else if eat(input, ";") {
        return Ok(None);
    } else {
        return expected(input, "a directive such as `.entry`, `.func` or `.global`");
    }))
}

/// Clang gives the folder and the file as two strings. A time stamp and a size may follow.
fn file(input: &mut Input<'_>) -> Parsed<Item> {
    let (index, mut name) = (number, quoted).parse_next(input)?;
    if peek_kind(input) == Some(Kind::Text) {
        name = Path::new(&name).join(quoted(input)?).display().to_string();
    }
    let () = repeat(0.., preceded(word(","), number.void())).parse_next(input)?;
    Ok(Item::File { number: index, name })
}

fn function(input: &mut Input<'_>, is_entry: bool) -> Parsed<Function> {
    if eat(input, ".attribute") {
        attribute(input)?;
    }
    let (results, name, parameters) = (parameters, name, parameters).parse_next(input)?;
    let mut tuning = Vec::new();
    while peek_kind(input) == Some(Kind::Dotted) {
        if eat(input, ".pragma") {
            pragma(input)?;
            continue;
        }
        let directive = token(Kind::Dotted).parse_next(input)?;
        let has_numbers = peek_kind(input) == Some(Kind::Number);
        let numbers = if has_numbers { separated(1.., number, word(",")).parse_next(input)? } else { Vec::new() };
        tuning.push((directive, numbers));
    }
    let body = if eat(input, ";") { None } else { Some(expect_token(input, Kind::Body, "`{` or `;`")?) };
    let body = body.map(|braces| Span { start: braces.start + 1, end: braces.end - 1 });
    Ok(Function { is_entry, name, signature: Signature { results, parameters }, tuning, body })
}
