//! Gemini's own wire.

mod chunk;
mod decode;
mod encode;
mod usage;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::{UNSIGNED, write_content, write_settings};
