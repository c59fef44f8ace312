//! `Gpu` over a runtime that does nothing until it is waited for, and that checks the rules of `Runtime`.

mod bench;
mod driver;
mod failures;
mod lifetime;
mod mock;
mod order;
mod transfers;
