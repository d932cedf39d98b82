//! The bytes that a provider is sent.

use std::ops::Deref;
use std::sync::OnceLock;

use bytes::Bytes;

/// A request's body, in pieces. A long member that is carried is a view of the client's own buffer.
///
/// It also reads as one slice, which costs a copy if there are several pieces.
#[derive(Clone, Debug, Default)]
pub struct Body {
    pieces: Vec<Bytes>,
    joined: OnceLock<Vec<u8>>,
}

impl Body {
    pub(super) fn push(&mut self, piece: impl Into<Bytes>) {
        self.pieces.push(piece.into());
    }

    /// No piece ends inside a member's name or value.
    pub fn pieces(&self) -> &[Bytes] {
        &self.pieces
    }

    /// The number of bytes.
    pub fn size(&self) -> usize {
        self.pieces.iter().map(Bytes::len).sum()
    }
}

impl From<Vec<u8>> for Body {
    fn from(bytes: Vec<u8>) -> Self {
        let mut body = Self::default();
        body.push(bytes);
        body
    }
}

impl Deref for Body {
    type Target = [u8];

    fn deref(&self) -> &[u8] {
        match &self.pieces[..] {
            [only] => only,
            pieces => self.joined.get_or_init(|| pieces.concat()),
        }
    }
}

impl PartialEq for Body {
    fn eq(&self, other: &Self) -> bool {
        **self == **other
    }
}
