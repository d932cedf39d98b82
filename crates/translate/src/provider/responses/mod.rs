//! The Responses wire: with every repair for endpoints that know only plain functions, or passed
//! through.

mod decode;
mod encode;
mod pass_through;
mod relay;
mod usage;

pub(crate) use self::decode::Decoder;
pub(crate) use self::encode::encode;
pub(crate) use self::pass_through::pass_on;
pub(crate) use self::relay::Relay;
