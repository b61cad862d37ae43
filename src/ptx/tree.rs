//! The syntax tree.

use super::Literal;

/// A range of bytes in the text.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Span {
    pub start: u32,
    pub end: u32,
}

/// What is wrong at one place in the text.
#[derive(Clone, Debug)]
pub(crate) struct Problem {
    pub span: Span,
    pub message: String,
}

impl Span {
    pub(crate) fn of(self, text: &str) -> &str {
        &text[self.start as usize..self.end as usize]
    }

    pub(crate) fn to(self, last: Span) -> Span {
        Span { start: self.start, end: last.end }
    }

    pub(crate) fn problem(self, message: impl Into<String>) -> Problem {
        Problem { span: self, message: message.into() }
    }
}

/// What stands outside functions.
#[derive(Debug)]
pub(crate) enum Item {
    Version([u32; 2]),
    /// The words after `.target`.
    Target(Vec<Span>),
    AddressSize(u64, Span),
    File {
        number: u64,
        name: String,
    },
    Variables(Linkage, Vec<Declaration>),
    Function(Linkage, Function),
    /// `.alias name, target`.
    Alias {
        name: Span,
        target: Span,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Linkage {
    Private,
    Extern,
    Visible,
    /// `.weak` and `.common`: one definition of several is kept.
    Weak,
}

#[derive(Debug)]
pub(crate) struct Function {
    pub is_entry: bool,
    pub name: Span,
    pub signature: Signature,
    /// Directives such as `.maxntid`, with their numbers.
    pub tuning: Vec<(Span, Vec<u64>)>,
    /// The text between the braces.
    pub body: Option<Span>,
}

#[derive(Debug)]
pub(crate) struct Signature {
    pub results: Vec<Declaration>,
    pub parameters: Vec<Declaration>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Storage {
    Reg,
    Param,
    Local,
    Shared,
    Global,
    Const,
}

/// One register, range of registers, variable or parameter.
#[derive(Clone, Debug)]
pub(crate) struct Declaration {
    pub storage: Storage,
    pub align: Option<u64>,
    pub managed: bool,
    /// The `N` of `.vN`, or 1.
    pub lanes: u8,
    /// The type's name, without its dot.
    pub ty: Span,
    pub name: Span,
    /// The `N` of `%r<N>`.
    pub range: Option<u64>,
    /// `[]` is `None`.
    pub dimensions: Vec<Option<u64>>,
    pub initialiser: Option<Expr>,
}

/// What stands inside a function. Scopes are flat, so that no depth of nesting needs recursion.
#[derive(Debug)]
pub(crate) enum Statement {
    Open(Span),
    Close,
    Label(Span),
    Variables(Linkage, Vec<Declaration>),
    Loc(Loc),
    /// `name: .branchtargets ...` or `name: .calltargets ...`.
    Targets {
        name: Span,
        targets: Vec<Expr>,
    },
    /// `name: .callprototype ...`.
    Prototype {
        name: Span,
        signature: Signature,
    },
    Instruction(Instruction),
    Malformed(Problem),
}

/// A file's number, a line and a column.
pub(crate) type Position = [u64; 3];

#[derive(Debug)]
pub(crate) struct Loc {
    pub position: Position,
    pub inlined_at: Option<Position>,
}

#[derive(Debug)]
pub(crate) struct Instruction {
    pub span: Span,
    pub guard: Option<Expr>,
    /// The opcode with its qualifiers, such as `ld.global.f32`.
    pub spelling: Span,
    pub operands: Vec<Expr>,
}

/// An operand or an initialiser. Constant expressions are already folded.
#[derive(Clone, Debug)]
pub(crate) struct Expr {
    pub span: Span,
    pub kind: ExprKind,
}

#[derive(Clone, Debug)]
pub(crate) enum ExprKind {
    Literal(Literal),
    /// A name, and what follows its dot in `%tid.x` or `%r1.b0`.
    Name(Span, Option<Span>),
    /// `_`.
    Sink,
    /// `!p`.
    Not(Box<Expr>),
    /// `-a`.
    Negate(Box<Expr>),
    /// `a + 4`.
    Offset(Box<Expr>, i64),
    /// `a[4]`.
    Element(Box<[Expr; 2]>),
    /// `generic(a)` or `0xff00(a)`.
    Apply(Box<[Expr; 2]>),
    /// `d|p`.
    Pair(Box<[Expr; 2]>),
    /// `[a]`, or `[t, {x, y}]` for a texture.
    Brackets(Box<[Expr]>),
    Braces(Box<[Expr]>),
    Parentheses(Box<[Expr]>),
}

impl Expr {
    /// The name, if that is all there is.
    pub(crate) fn name(&self) -> Option<Span> {
        match self.kind {
            ExprKind::Name(name, None) => Some(name),
            _ => None,
        }
    }

    fn children(&self) -> &[Expr] {
        match &self.kind {
            ExprKind::Literal(_) | ExprKind::Name(..) | ExprKind::Sink => &[],
            ExprKind::Not(inner) | ExprKind::Negate(inner) | ExprKind::Offset(inner, _) => std::slice::from_ref(inner),
            ExprKind::Element(pair) | ExprKind::Apply(pair) | ExprKind::Pair(pair) => &pair[..],
            ExprKind::Brackets(list) | ExprKind::Braces(list) | ExprKind::Parentheses(list) => list,
        }
    }

    /// Every name inside, in no particular order.
    pub(crate) fn names(&self) -> impl Iterator<Item = Span> {
        let mut pending = vec![self];
        let parts = std::iter::from_fn(move || pending.pop().inspect(|expr| pending.extend(expr.children())));
        parts.filter_map(Expr::name)
    }
}
