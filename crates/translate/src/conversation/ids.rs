//! Ids: fresh ones drawn from a seed, and stable ones derived from text.

use std::fmt::Write;
use std::hash::BuildHasher;

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use foldhash::quality::FixedState;
use sha2::{Digest, Sha256};

/// OpenAI refuses a longer one on the Responses wire.
pub(crate) const LONGEST_CALL_ID: usize = 64;
const OWN_MARK: &str = "c0de55dc";

/// OpenAI's ids have the same shape as ours, and it refuses one that it did not make.
pub(crate) fn is_own_item(id: &str) -> bool {
    id.ends_with(OWN_MARK)
}

/// Draws ids from a seed, so that a reply is the same each time in a test.
pub(crate) struct Ids {
    seed: [u8; 32],
    drawn: u64,
}

impl Ids {
    pub fn new(seed: [u8; 32]) -> Self {
        Self { seed, drawn: 0 }
    }

    /// The prefix and 50 hex digits, of which the last [mark it as ours](is_own_item).
    pub fn item(&mut self, prefix: &str) -> String {
        let mut id = prefix.to_owned();
        for byte in &self.draw()[..21] {
            let _ = write!(id, "{byte:02x}");
        }
        id + OWN_MARK
    }

    /// `call_` and 24 URL-safe characters.
    pub fn call(&mut self) -> String {
        format!("call_{}", URL_SAFE_NO_PAD.encode(&self.draw()[..18]))
    }

    fn draw(&mut self) -> [u8; 32] {
        self.drawn += 1;
        Sha256::new()
            .chain_update(self.seed)
            .chain_update(self.drawn.to_le_bytes())
            .finalize()
            .into()
    }
}

/// The call ids of a history, as hashes. Taking a new id for one of them only has it replaced.
pub(crate) struct UsedIds(Vec<u64>);

impl UsedIds {
    pub fn contains(&self, id: &str) -> bool {
        self.0.contains(&FixedState::default().hash_one(id))
    }
}

impl<'a> FromIterator<&'a str> for UsedIds {
    fn from_iter<I: IntoIterator<Item = &'a str>>(ids: I) -> Self {
        Self(
            ids.into_iter()
                .map(|id| FixedState::default().hash_one(id))
                .collect(),
        )
    }
}

/// Up to 32 letters and digits that depend on `text` alone. Changing this voids users' prompt
/// caches.
pub(crate) fn stable_hash(text: &str, length: usize) -> String {
    const ALPHABET: &[u8; 62] = b"0123456789abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ";
    Sha256::digest(text)
        .iter()
        .take(length)
        .map(|byte| char::from(ALPHABET[usize::from(*byte) % 62]))
        .collect()
}
