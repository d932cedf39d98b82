//! Repairs, written once for all wires: of a request's history and tools, and of a reply's text and
//! calls.

pub(crate) mod assembler;
mod calls;
mod fence;
pub(crate) mod history;
mod patch;
pub(crate) mod salvage;
mod searches;
mod stops;
pub(crate) mod tools;
