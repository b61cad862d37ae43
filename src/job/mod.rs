//! A user's own launches: the formats that describe them, and their state on a device.
//!
//! The command line and manifests both give a [`Plan`], and loading that gives a [`Job`].

mod argument;
mod array;
mod element;
mod expectation;
mod loaded;
mod manifest;
mod npy;
mod plan;
mod texture;

pub(crate) use argument::{Argument, Extents};
pub(crate) use array::ArraySource;
pub(crate) use expectation::Tolerance;
pub(crate) use loaded::Job;
pub(crate) use manifest::Manifest;
pub(crate) use plan::{Expected, Plan, Step};
