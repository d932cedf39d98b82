//! Between the wire that a client speaks and the wire that a provider speaks.
//!
//! ```text
//! request:  client parser → Request ┬→ carry ────────────────────┬→ fates    (parse, translate)
//!                                   └→ repair → provider encoder ┘
//! reply:    provider decoder → salvage → demands ┬→ relay ───────┬→ client writer
//!                                       (Reader) └→ assembler ───┘  (Reply)
//! ```
//!
//! The upper way is for a provider of the client's own wire. `client`, `repair` and `provider` use
//! `conversation` and never each other. The modules beside them join them.
//! Nothing here does I/O, reads a clock or draws random numbers.

mod adapt;
mod carry;
mod choices;
mod client;
mod conversation;
mod demands;
mod fates;
mod json;
mod provider;
mod reader;
mod rebuilding;
mod relay;
mod repair;
mod reply;
mod schema_check;
pub mod template;
mod toolset;
mod translation;

pub use adapt::{Cure, Learner, Lesson, Scope};
pub use client::responses::{self, Echo, Transport};
pub use client::{RequestError, error_body, error_for, parse};
pub use conversation::delta::Delta;
pub use conversation::{
    Change, Class, Client, Effort, Failure, Help, Loss, LossKind, Notices, Plan, Quirk, Quirks,
    Request, SearchOutcome, Section, Target, Toolset, Trimming, UnseenImage, Usage, Wire,
};
pub use json::Body;
pub use reader::Reader;
pub use reply::Reply;
pub use translation::{Translation, translate};
