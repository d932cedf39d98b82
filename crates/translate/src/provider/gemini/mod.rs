//! Gemini's own wire.

mod chunk;
mod decode;
mod encode;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::encode;
