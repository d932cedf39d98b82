//! The Anthropic Messages wire.

mod decode;
mod encode;
mod messages;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::{BINDING_BETA, encode};
