//! The types that belong to no wire. `client`, `repair` and `provider` meet here, and never use
//! each other.

mod attachment;
mod change;
pub(crate) mod delta;
mod effort;
pub(crate) mod envelope;
mod failure;
pub(crate) mod gemini_schema;
pub(crate) mod gemini_signature;
mod help;
mod history;
pub(crate) mod ids;
mod member;
pub(crate) mod names;
mod notices;
mod plan;
pub(crate) mod quirks;
mod reply;
mod request;
pub(crate) mod strictness;
mod target;
mod toolbox;
mod toolset;
mod unread;
pub(crate) mod usage;
mod wire;

pub(crate) use self::attachment::{Attachment, Source};
pub use self::change::Change;
pub use self::effort::Effort;
pub use self::failure::{Class, Failure};
pub(crate) use self::help::WEB_SEARCH;
pub use self::help::{Help, SearchOutcome, UnseenImage};
pub(crate) use self::history::{
    AnsweredCall, Call, Conversation, Few, Input, Item, Part, Role, Step, ToolRef, Turn,
};
pub(crate) use self::member::Member;
pub use self::notices::{Loss, LossKind, Notices};
pub(crate) use self::plan::{Calls, Carriage};
pub use self::plan::{Plan, Trimming};
pub use self::quirks::{Quirk, Quirks};
pub(crate) use self::reply::{Block, Finish, ReplyEvent, ReplyWriter, ToolCall};
pub use self::request::{Client, Request};
pub(crate) use self::request::{
    Declared, FALLBACK_NOTE, Format, Hosted, LOSS_ASIDE, LOSS_NOTE, Shape, ToolChoice, ToolSource,
    is_own_note,
};
pub use self::target::Section;
pub use self::target::Target;
pub(crate) use self::toolbox::{FREEFORM_ARGUMENT, Function, ToolKind, Toolbox};
pub use self::toolset::Toolset;
pub(crate) use self::unread::{Place, Unread};
pub use self::usage::Usage;
pub use self::wire::Wire;
