//! The Responses wire, in the plain form that endpoints other than OpenAI's know too.

mod decode;
mod encode;
mod usage;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::{write_content, write_settings};
