//! The part of [oneAPI Level Zero](https://github.com/oneapi-src/level-zero) that Cutover uses.
//!
//! Nothing is linked: [`Loader::new`] opens `libze_loader.so.1` at run time, and fails if it lacks
//! a function. `generate.sh` makes the bindings from Intel's header.

#![doc(hidden)]

#[allow(missing_docs, nonstandard_style, clippy::all, clippy::undocumented_unsafe_blocks)]
mod generated;

pub use generated::*;
