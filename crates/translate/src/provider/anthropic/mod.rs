//! The Anthropic Messages wire.

mod decode;
mod encode;
mod messages;
mod usage;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::{
    BINDING_BETA, DROP_VOIDED, VERTEX_VERSION, write_content, write_settings,
};
