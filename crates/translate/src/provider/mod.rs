//! One folder for each wire that providers speak. A wire only encodes and decodes: the repairs are
//! shared.

pub(crate) mod anthropic;
pub(crate) mod chat;
mod codec;
pub(crate) mod gemini;
mod responses;
pub(crate) mod sse;

pub(crate) use self::codec::{Decode, Prepared};
use crate::conversation::{Plan, Wire};
use crate::json::Writer;

/// Writes the large members of a request: the instructions, the history and the tools.
pub(crate) fn write_content(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    match prepared.target.wire {
        Wire::Chat => chat::write_content(body, prepared),
        Wire::Anthropic => anthropic::write_content(body, prepared),
        Wire::Gemini => gemini::write_content(body, prepared),
        Wire::Responses => responses::write_content(body, prepared),
    }
}

/// Writes all its other members.
pub(crate) fn write_settings(body: &mut Writer, prepared: &Prepared<'_, '_>) {
    match prepared.target.wire {
        Wire::Chat => chat::write_settings(body, prepared),
        Wire::Anthropic => anthropic::write_settings(body, prepared),
        Wire::Gemini => gemini::write_settings(body, prepared),
        Wire::Responses => responses::write_settings(body, prepared),
    }
}

pub(crate) fn decoder(plan: &Plan) -> Box<dyn Decode> {
    match plan.issuer.wire {
        Wire::Chat => Box::<chat::Decoder>::default(),
        Wire::Anthropic => Box::new(anthropic::Decoder::new(plan.signs_early)),
        Wire::Gemini => Box::<gemini::Decoder>::default(),
        Wire::Responses => Box::<responses::Decoder>::default(),
    }
}
