//! Responses requests to provider requests, and provider bytes to Responses events.
//!
//! ```text
//! request:  Request → repair history → lower tools → one wire's encoder        (translate)
//! reply:    one wire's decoder → salvage → Deltas (Reader) → Responses events  (Reply)
//! ```
//!
//! Nothing here does I/O, reads a clock or draws random numbers.

mod anthropic;
mod chat;
mod conversation;
mod delta;
mod effort;
mod envelope;
mod failure;
mod gemini;
mod history;
mod ids;
mod json;
mod patch;
mod quirks;
mod reader;
mod reply;
mod request;
mod responses;
mod salvage;
mod sse;
mod tools;
mod translation;
mod wire;

pub use delta::Delta;
pub use effort::Effort;
pub use failure::{Class, Failure};
pub use quirks::{Learner, Quirk, Quirks};
pub use reader::Reader;
pub use reply::{Reply, Usage};
pub use request::{Request, RequestError};
pub use translation::{Notices, Plan, Target, Translation, translate};
pub use wire::Wire;
