//! Text, JSON and HTML, made from plain data.

pub(crate) mod check;
pub(crate) mod compare;
pub(crate) mod html;
pub(crate) mod profile;
pub(crate) mod run;
pub(crate) mod text;

/// The `version` of the commands' JSON documents. Keys may be added without changing it.
pub(crate) const JSON_VERSION: u32 = 1;
