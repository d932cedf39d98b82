//! One folder for each wire that providers speak. A wire only encodes and decodes: the repairs are
//! shared.

mod anthropic;
mod chat;
mod codec;
mod gemini;
mod responses;
pub(crate) mod sse;

pub(crate) use self::anthropic::BINDING_BETA;
pub(crate) use self::codec::{Decode, Prepared};
pub(crate) use self::responses::pass_on;
use crate::conversation::{Plan, Wire};

pub(crate) fn encode(prepared: &Prepared<'_, '_>) -> Vec<u8> {
    match prepared.target.wire {
        Wire::Chat => chat::encode(prepared),
        Wire::Anthropic => anthropic::encode(prepared),
        Wire::Gemini => gemini::encode(prepared),
        Wire::Responses => responses::encode(prepared),
    }
}

pub(crate) fn decoder(plan: &Plan) -> Box<dyn Decode> {
    match plan.issuer.wire {
        _ if plan.passes_through => Box::new(responses::Relay::new(plan.needs_an_answer)),
        Wire::Chat => Box::<chat::Decoder>::default(),
        Wire::Anthropic => Box::new(anthropic::Decoder::new(plan.signs_early)),
        Wire::Gemini => Box::<gemini::Decoder>::default(),
        Wire::Responses => Box::<responses::Decoder>::default(),
    }
}
