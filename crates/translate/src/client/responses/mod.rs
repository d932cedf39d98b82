//! The Responses API, as Codex speaks it.

mod echo;
mod gaps;
mod outbox;
mod parser;
mod shapes;
mod writer;

pub use self::echo::Echo;
pub use self::outbox::Transport;
pub use self::parser::parse;
pub(crate) use self::parser::parse_any;
pub(crate) use self::shapes::UsageShape;
pub(crate) use self::writer::ResponsesWriter;
