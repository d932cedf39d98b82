//! Between the wire that a client speaks and the wire that a provider speaks.
//!
//! ```text
//! request:  client parser → Request → repair → provider encoder          (parse, translate)
//! reply:    provider decoder → salvage → Deltas                          (Reader)
//!           Deltas → assembler → ReplyEvents → client writer             (Reply)
//! ```
//!
//! `client`, `repair` and `provider` use `conversation` and never each other. The files beside this
//! one join them.
//! Nothing here does I/O, reads a clock or draws random numbers.

mod adapt;
mod client;
mod conversation;
mod json;

mod provider;
mod reader;
mod repair;
mod reply;
mod translation;

pub use adapt::{Cure, Learner, Lesson};
pub use client::responses::{self, Echo, Transport};
pub use client::{RequestError, error_body, error_for, parse};
pub use conversation::delta::Delta;
pub use conversation::{
    Change, Class, Effort, Failure, Loss, Notices, Plan, Quirk, Quirks, Request, Target, Usage,
    Wire,
};

pub use conversation::{Help, SearchOutcome, UnseenImage};
pub use reader::Reader;
pub use reply::Reply;
pub use translation::{Translation, translate};
