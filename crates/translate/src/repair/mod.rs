//! Repairs, written once for all wires: of a request's history and tools, and of a reply's text and
//! calls.

pub(crate) mod assembler;
pub(crate) mod calls;
pub(crate) mod fence;
pub(crate) mod history;
mod patch;
pub(crate) mod salvage;
mod searches;
pub(crate) mod stops;
pub(crate) mod tools;
