//! Service tiers, as requests and replies name them.

use crossdex_translate::{Body, Wire};
use memchr::memmem;
use serde::Deserialize;
use serde_json::Value;

use crate::catalog::price::Service;

/// The providers' words for the tier that has the usual price.
const STANDARD: [&str; 7] = [
    "auto",
    "default",
    "standard",
    "standard_only",
    "on_demand",
    "unspecified",
    "traffic_type_unspecified",
];

/// The members of a request that change its rates.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Asked {
    #[serde(alias = "serviceTier")]
    service_tier: Value,
    speed: Value,
    inference_geo: Value,
}

/// A tier's name in a price. That of the standard tier is empty.
pub(super) fn named(wire: Wire, word: &str) -> String {
    let word = format!("{:.32}", word.trim()).to_lowercase();
    match word
        .trim_start_matches("on_demand_")
        .trim_start_matches("service_tier_")
    {
        name if STANDARD.contains(&name) => String::new(),
        // OpenAI has two words for one tier. Anthropic's fast mode is a thing of its own.
        "fast" if wire != Wire::Anthropic => "priority".to_owned(),
        name => name.to_owned(),
    }
}

/// What a request's body asks for, and whether it leaves the tier open. Most name no tier, and are only searched and not parsed.
pub(super) fn asked_in(wire: Wire, body: &Body) -> (Service, bool) {
    let signs: &[&str] = match wire {
        Wire::Chat | Wire::Responses => &["\"service_tier\""],
        Wire::Anthropic => &["\"speed\"", "\"standard_only\"", "\"inference_geo\""],
        Wire::Gemini => &["\"serviceTier\"", "\"service_tier\""],
    };
    let has = |sign: &&str| {
        let mut pieces = body.pieces().iter();
        pieces.any(|piece| memmem::find(piece, sign.as_bytes()).is_some())
    };
    if !signs.iter().any(has) {
        return (Service::default(), true);
    }
    let asked: Asked = serde_json::from_slice(body).unwrap_or_default();
    let is_named = asked
        .service_tier
        .as_str()
        .is_some_and(|word| word != "auto");
    let tier = if wire == Wire::Anthropic {
        asked.speed
    } else {
        asked.service_tier
    };
    let service = Service {
        tier: named(wire, tier.as_str().unwrap_or_default()),
        is_regional: asked
            .inference_geo
            .as_str()
            .is_some_and(|place| place != "global"),
    };
    let is_open = service.tier.is_empty() && !is_named;
    (service, is_open)
}
