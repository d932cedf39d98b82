//! Mail between nodes may hold a secret answer, so only the node that it is for can read it.

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use crypto_box::aead::OsRng;
use crypto_box::{PublicKey, SecretKey};

/// A node's key. It is new at each start, and never leaves its memory.
pub(crate) struct NodeKey(SecretKey);

impl NodeKey {
    /// Makes a new key.
    pub fn new() -> Self {
        Self(SecretKey::generate(&mut OsRng))
    }

    /// The public key, which serves as the node's id.
    pub fn node_id(&self) -> String {
        URL_SAFE_NO_PAD.encode(self.0.public_key().as_bytes())
    }

    /// Reads a letter that was sealed for this node.
    pub fn open(&self, sealed: &str) -> Option<Vec<u8>> {
        self.0.unseal(&URL_SAFE_NO_PAD.decode(sealed).ok()?).ok()
    }
}

/// Seals a letter for the node with this id. `None` if the id is no key.
pub(crate) fn seal(node_id: &str, letter: &str) -> Option<String> {
    let key = PublicKey::from_slice(&URL_SAFE_NO_PAD.decode(node_id).ok()?).ok()?;
    Some(URL_SAFE_NO_PAD.encode(key.seal(&mut OsRng, letter.as_bytes()).ok()?))
}
