//! The Chat Completions wire.

mod calls;
mod chunk;
mod decode;
mod encode;
mod messages;
mod usage;

pub(crate) use self::calls::Calls;
pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::{write_content, write_settings};
pub(crate) use self::messages::UNSIGNED;
