//! Envelopes as a `thoughtSignature`, which the SDKs take for bytes and may write in either base64 alphabet.

use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};

pub(crate) fn of<'e>(envelopes: impl Iterator<Item = &'e str>) -> Option<String> {
    let joined = Vec::from_iter(envelopes).join(" ");
    (!joined.is_empty()).then(|| STANDARD.encode(joined))
}

pub(crate) fn is_ours(signature: &str) -> bool {
    // `crossdex1` in base64.
    signature.starts_with("Y3Jvc3NkZXgx")
}

/// There are none in a signature that a provider made.
pub(crate) fn envelopes_in(signature: &str) -> Vec<String> {
    if !is_ours(signature) {
        return Vec::new();
    }
    let bytes = STANDARD_NO_PAD
        .decode(in_standard_alphabet(signature.trim_end_matches('=')))
        .unwrap_or_default();
    String::from_utf8(bytes)
        .unwrap_or_default()
        .split_whitespace()
        .map(str::to_owned)
        .collect()
}

pub(crate) fn in_standard_alphabet(base64: &str) -> String {
    base64.replace('-', "+").replace('_', "/")
}
