//! An image, a file or any other content that is not text.

use std::borrow::Cow;
use std::hash::BuildHasher;

use foldhash::fast::FixedState;

use super::{Member, Wire};
use crate::json::{Object, Text};

const LEAST_TOKENS: u64 = 1000;
/// A page of a PDF takes about 2,000 tokens, and often about 100 KB of base64.
const BASE64_PER_TOKEN: u64 = 50;

/// One part of a message that is not text.
#[derive(Clone, Debug)]
pub(crate) struct Attachment<'a> {
    pub source: Source<'a>,
    pub is_image: bool,
    /// As the client states it.
    pub stated_type: Option<Cow<'a, str>>,
    pub name: Option<Text<'a>>,
    /// How closely an image is to be looked at.
    pub detail: Option<Cow<'a, str>>,
    /// The whole part, as the client wrote it.
    pub written: &'a str,
    /// The path of the list that it stands in, if that is not the usual one of its wire.
    pub holder: Option<&'static str>,
}

/// Where an attachment's content is.
#[derive(Clone, Debug)]
pub(crate) enum Source<'a> {
    /// In the request, as base64.
    Inline(Text<'a>),
    Address(Text<'a>),
    /// Only a provider of the client's wire can read it: a stored file, or a kind that we do not know.
    Foreign,
}

impl<'a> Attachment<'a> {
    pub fn new(source: Source<'a>, written: &'a str) -> Self {
        Self {
            source,
            is_image: false,
            stated_type: None,
            name: None,
            detail: None,
            written,
            holder: None,
        }
    }

    /// From a data URL or an address.
    pub fn at(url: Text<'a>, written: &'a str) -> Self {
        match url.inline_data() {
            Some((media_type, data)) => Self {
                stated_type: Some(media_type.decode()),
                ..Self::new(Source::Inline(data), written)
            },
            None => Self::new(Source::Address(url), written),
        }
    }

    /// The stated type, or else the one that its name or address suggests, or else the commonest.
    pub fn media_type(&self) -> &str {
        let by_ending = |text: &Text<'_>| {
            let path = text.escaped().split(['?', '#']).next()?;
            mime_guess::from_path(path).first_raw()
        };
        let guessed = || match &self.source {
            Source::Address(address) => by_ending(address),
            _ => None,
        };
        let stated = self.stated_type.as_deref().filter(|kind| !kind.is_empty());
        stated
            .or_else(|| self.name.as_ref().and_then(by_ending))
            .or_else(|| guessed().filter(|kind| kind.starts_with("image/") == self.is_image))
            .unwrap_or(if self.is_image {
                "image/jpeg"
            } else {
                "application/pdf"
            })
    }

    /// Its address, or a data URL. `None` for foreign content.
    pub fn url(&self) -> Option<String> {
        match &self.source {
            Source::Inline(data) => Some(format!(
                "data:{};base64,{}",
                self.media_type(),
                data.decode()
            )),
            Source::Address(address) => Some(address.decode().into_owned()),
            Source::Foreign => None,
        }
    }

    /// The base64 or the address, which is the same on every wire.
    pub fn content(&self) -> &str {
        match &self.source {
            Source::Inline(text) | Source::Address(text) => text.escaped(),
            Source::Foreign => self.written,
        }
    }

    /// The same for the same content.
    pub fn key(&self) -> u64 {
        FixedState::default().hash_one(self.content())
    }

    /// An estimate of its size for a model.
    pub fn tokens(&self) -> u64 {
        match &self.source {
            Source::Inline(data) if self.media_type() == "application/pdf" => {
                LEAST_TOKENS.max(data.escaped().len() as u64 / BASE64_PER_TOKEN)
            }
            _ => LEAST_TOKENS,
        }
    }

    /// Its path in the client's request, which ends in the client's name for this kind of part.
    pub fn path(&self, wire: Wire) -> String {
        let part = Object::of(self.written).unwrap_or_default();
        let stated = part.get("type").and_then(Text::from_json);
        let kind = match &stated {
            Some(kind) => kind.escaped(),
            None => {
                let mut objects = part.members().filter(|(_, json)| json.starts_with('{'));
                let by_its_member = objects.find(|(name, _)| !name.ends_with("etadata"));
                by_its_member.map_or("part", |(name, _)| name)
            }
        };
        format!("{}.{kind:.60}", self.holder(wire))
    }

    pub fn holder(&self, wire: Wire) -> &'static str {
        self.holder.unwrap_or(Member::Parts.path(wire))
    }
}
