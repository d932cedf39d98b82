//! The wire-neutral form of a request's history.

use std::borrow::Cow;

use serde_json::value::RawValue;
use smallvec::SmallVec;

use super::envelope::{Search, Thought};
use super::{Attachment, UnseenImage};
use crate::json::{Field, Text};

/// A list that nearly always has one entry, and then needs no allocation.
pub(crate) type Few<T> = SmallVec<[T; 1]>;

/// One piece of a message or of a tool's result.
#[derive(Clone, Debug)]
pub(crate) enum Part<'a> {
    Text(Text<'a>),
    Attachment(Box<Attachment<'a>>),
}

impl<'a> Part<'a> {
    pub fn note(text: &str) -> Self {
        Self::Text(Text::plain(text))
    }

    pub fn text(&self) -> Option<&Text<'a>> {
        match self {
            Self::Text(text) => Some(text),
            Self::Attachment(_) => None,
        }
    }

    pub fn attachment(&self) -> Option<&Attachment<'a>> {
        match self {
            Self::Text(_) => None,
            Self::Attachment(attachment) => Some(attachment),
        }
    }

    /// Notes the path of the list that the part stands in, unless an inner list has been noted.
    pub fn held_by(mut self, holder: &'static str) -> Self {
        if let Self::Attachment(attachment) = &mut self {
            attachment.holder.get_or_insert(holder);
        }
        self
    }

    pub fn is_attachment(&self) -> bool {
        self.text().is_none()
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Role {
    Developer,
    User,
    Assistant,
}

/// One input item as the client ordered it.
#[derive(Clone, Debug)]
pub(crate) enum Item<'a> {
    Message(Role, Few<Part<'a>>),
    Reasoning {
        envelope: Option<Text<'a>>,
        readable: Vec<Text<'a>>,
        /// A provider's own record of it, in the form of the client's wire.
        record: Field<'a>,
    },
    Call {
        id: Cow<'a, str>,
        tool: ToolRef<'a>,
        input: Input<'a>,
    },
    /// One that the gateway ran: a call with its result.
    Search(Box<Search>),
    Output {
        call_id: Cow<'a, str>,
        parts: Few<Part<'a>>,
        is_error: bool,
    },
    /// What a tool that only the client's wire has once did, as the client wrote it.
    Foreign {
        kind: Cow<'a, str>,
        written: &'a str,
    },
}

/// What an earlier call was given, as the client wrote it.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Input<'a> {
    /// An object, or a string that should hold one.
    Arguments(Field<'a>),
    /// The text for a custom tool.
    Freeform(Field<'a>),
}

/// An earlier call, in the form that every wire takes.
#[derive(Clone, Debug)]
pub(crate) struct Call<'a> {
    pub id: Cow<'a, str>,
    pub tool: ToolRef<'a>,
    /// Always a JSON object, as every wire demands.
    pub arguments: Text<'a>,
}

/// A tool as the client names it.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) struct ToolRef<'a> {
    pub namespace: Option<Cow<'a, str>>,
    pub name: Cow<'a, str>,
}

impl ToolRef<'_> {
    pub fn to_static(&self) -> ToolRef<'static> {
        ToolRef {
            namespace: self.namespace.as_ref().map(|name| name.to_string().into()),
            name: self.name.to_string().into(),
        }
    }
}

/// A history that providers accept: every call is answered, right after it was made.
#[derive(Debug, Default)]
pub(crate) struct Conversation<'a> {
    pub system: Vec<Text<'a>>,
    pub turns: Vec<Turn<'a>>,
    pub unseen: Vec<UnseenImage>,
}

#[derive(Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "most turns are steps, and a box would cost each an allocation"
)]
pub(crate) enum Turn<'a> {
    User(Vec<Part<'a>>),
    Assistant(Step<'a>),
}

/// One model reply with the results of its calls.
#[derive(Debug, Default)]
pub(crate) struct Step<'a> {
    pub thought: Option<Thought>,
    /// Reasoning of another issuer, for providers that demand some.
    pub foreign_thought: Vec<Text<'a>>,
    pub details: Vec<Box<RawValue>>,
    pub signature: Option<Box<RawValue>>,
    pub texts: Few<Text<'a>>,
    pub exchanges: Few<AnsweredCall<'a>>,
}

impl Step<'_> {
    /// For providers that demand some.
    pub const LOST_REASONING: &'static str = "(The reasoning of this step is not available.)";

    pub fn saying(text: &str) -> Self {
        Self {
            texts: [Text::plain(text)].into(),
            ..Self::default()
        }
    }
}

/// A call together with its result.
#[derive(Debug)]
pub(crate) struct AnsweredCall<'a> {
    pub call: Call<'a>,
    pub signature: Option<Box<RawValue>>,
    pub result: Few<Part<'a>>,
    pub is_error: bool,
}

impl<'a> AnsweredCall<'a> {
    /// Providers refuse blank text.
    pub fn result_parts(&self) -> Cow<'_, [Part<'a>]> {
        let says_something = |part: &&Part<'a>| !part.text().is_some_and(Text::is_blank);
        match self.result.iter().filter(says_something).count() {
            0 => vec![Part::note("(no output)")].into(),
            count if count == self.result.len() => Cow::Borrowed(&self.result),
            _ => self.result.iter().filter(says_something).cloned().collect(),
        }
    }
}

impl<'a> Conversation<'a> {
    pub fn steps_mut(&mut self) -> impl Iterator<Item = &mut Step<'a>> {
        self.turns.iter_mut().filter_map(|turn| match turn {
            Turn::Assistant(step) => Some(step),
            Turn::User(_) => None,
        })
    }
}
