//! The types that belong to no wire. `client`, `repair` and `provider` meet here, and never use
//! each other.

mod change;
pub(crate) mod delta;
mod effort;
pub(crate) mod envelope;
mod failure;
mod help;
mod history;
pub(crate) mod ids;
mod kept;
pub(crate) mod names;
mod notices;
mod plan;
pub(crate) mod quirks;
mod reply;
mod request;
mod target;
mod toolbox;
pub(crate) mod usage;
mod wire;

pub use self::change::Change;
pub use self::effort::Effort;
pub use self::failure::{Class, Failure};
pub(crate) use self::help::WEB_SEARCH;
pub use self::help::{Help, SearchOutcome, UnseenImage};
pub(crate) use self::history::{
    AnsweredCall, Call, Conversation, Few, Item, Part, Role, Step, ToolRef, Turn,
};
pub(crate) use self::kept::{Holder, Kept, Others, Passed};
pub use self::notices::{Loss, Notices};
pub use self::plan::Plan;
pub use self::quirks::{Quirk, Quirks};
pub(crate) use self::reply::{Block, ReplyEvent, ReplyWriter, ToolCall};
pub use self::request::Request;
pub(crate) use self::request::{
    Declared, FALLBACK_NOTE, Format, LOSS_ASIDE, LOSS_NOTE, OWN_NOTES, Shape, ToolChoice,
    ToolSource,
};
pub use self::target::Target;
pub(crate) use self::toolbox::{FREEFORM_ARGUMENT, Function, ToolKind, Toolbox};
pub use self::usage::Usage;
pub use self::wire::Wire;
