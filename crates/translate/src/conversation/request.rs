//! A request in no wire's terms. It borrows its text from the client's bytes.

use std::borrow::Cow;

use serde_json::value::RawValue;

use super::ids::stable_hash;
use super::usage::tokens_in;
use super::{Effort, Item, Notices, Part, Role, ToolRef};
use super::{Kept, Wire};
use crate::json::{Field, Text};

/// Starts a message of ours, which no model is shown. It stays in users' histories, so it must not
/// change.
pub(crate) const FALLBACK_NOTE: &str = "[crossdex] Fallback: ";
/// The same for a message about what the model does not get.
pub(crate) const LOSS_NOTE: &str = "[crossdex] Note: ";
/// A lesser loss is told as reasoning. The TUI shows that only under a bold heading.
pub(crate) const LOSS_ASIDE: &str = "**[crossdex] Note**";
pub(crate) const OWN_NOTES: [&str; 2] = [FALLBACK_NOTE, LOSS_NOTE];
const TOKENS_PER_ATTACHMENT: u64 = 1000;

/// What a client asks of a model, as any client wire's parser gives it.
#[derive(Default)]
pub struct Request<'a> {
    /// The one that the client speaks.
    pub wire: Wire,
    /// Its `anthropic-beta` header.
    pub betas: Option<String>,
    pub model: Option<Cow<'a, str>>,
    pub stream: bool,
    pub effort: Option<Effort>,
    pub cache_key: Option<Cow<'a, str>>,
    /// The member that asks for state which only a provider that is passed the request could have.
    pub needs_state: Option<&'static str>,
    /// This turn's history has the note of a fallback already.
    pub knows_of_fallback: bool,
    /// As the client wrote it, for a provider that is passed the request.
    pub(crate) source: &'a str,
    /// It asks for a summary that will stand for the history.
    pub(crate) compacts: bool,
    pub(crate) size: usize,
    pub(crate) instructions: Option<Text<'a>>,
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) tools: Vec<Declared<'a>>,
    /// If the client offers the web search, the sites that it is limited to.
    pub search_domains: Option<Vec<String>>,
    /// It has a list of tools, so those that its history declares were for an earlier model.
    pub(crate) has_tool_list: bool,
    pub(crate) tool_choice: ToolChoice<'a>,
    /// No call to another tool may reach the client.
    pub(crate) allowed_tools: Option<Vec<ToolRef<'a>>>,
    pub(crate) parallel_tool_calls: Option<bool>,
    pub(crate) format: Option<Format<'a>>,
    pub(crate) temperature: Option<f64>,
    pub(crate) top_p: Option<f64>,
    pub(crate) presence_penalty: Option<f64>,
    pub(crate) frequency_penalty: Option<f64>,
    /// The client's own labels, which only come back to it.
    pub(crate) metadata: Field<'a>,
    pub(crate) max_output_tokens: Option<u64>,
    pub(crate) stop_sequences: Vec<String>,
    /// The client has not asked for reasoning, and may take its first block for the answer.
    pub(crate) hides_reasoning: bool,
    /// A Chat stream is to end with the usage.
    pub(crate) wants_usage: bool,
    pub(crate) kept: Kept<'a>,
    pub(crate) notices: Notices,
}

#[derive(Default)]
pub(crate) enum ToolChoice<'a> {
    #[default]
    Auto,
    None,
    Required,
    Named(ToolRef<'a>),
}

/// A demand for JSON; for any object if there is no schema.
pub(crate) struct Format<'a> {
    pub name: Option<String>,
    pub strict: Option<bool>,
    pub schema: Option<Cow<'a, RawValue>>,
}

/// A tool as the client declared it.
pub(crate) struct Declared<'a> {
    pub tool: ToolRef<'a>,
    pub description: Text<'a>,
    pub shape: Shape<'a>,
    pub source: ToolSource,
}

/// Where in the request a tool is declared.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum ToolSource {
    List,
    History,
    /// The model asked for it through `tool_search`.
    Found,
}

/// The kind of input that a tool takes.
pub(crate) enum Shape<'a> {
    Function {
        parameters: Field<'a>,
        strict: bool,
    },
    /// A function whose schema had to be rewritten as JSON Schema.
    Rewritten {
        parameters: String,
    },
    Custom {
        grammar: Option<Text<'a>>,
    },
    Search {
        parameters: Field<'a>,
    },
    WebSearch,
}

impl Request<'_> {
    /// An estimate of its size for a model. Images and envelopes are far smaller than their bytes.
    pub fn tokens(&self) -> u64 {
        let (mut bytes, mut attachments) = (self.size, 0);
        for item in &self.items {
            match item {
                Item::Message(_, parts) | Item::Output { parts, .. } => {
                    for url in parts.iter().filter_map(Part::url) {
                        bytes = bytes.saturating_sub(url.escaped().len());
                        attachments += 1;
                    }
                }
                Item::Reasoning {
                    envelope: Some(sealed),
                    ..
                } => bytes = bytes.saturating_sub(sealed.escaped().len()),
                // Base64 is a third longer than its text.
                Item::Search(search) => bytes = bytes.saturating_sub(search.result.len() / 3),
                _ => {}
            }
        }
        tokens_in(bytes) + attachments * TOKENS_PER_ATTACHMENT
    }

    /// The images and files, in their order.
    pub(crate) fn attachments(&self) -> impl Iterator<Item = &Text<'_>> {
        let parts = self.items.iter().flat_map(|item| match item {
            Item::Message(_, parts) | Item::Output { parts, .. } => &parts[..],
            _ => &[],
        });
        parts.filter_map(Part::url)
    }

    /// The user spoke last. After a tool's result, a model may have nothing to add.
    pub(crate) fn needs_an_answer(&self) -> bool {
        let is_spoken = |item: &&Item<'_>| {
            !matches!(
                item,
                Item::Reasoning { .. } | Item::Message(Role::Developer, _)
            )
        };
        !self.compacts
            && matches!(
                self.items.iter().rfind(is_spoken),
                Some(Item::Message(Role::User, _) | Item::Search(_))
            )
    }

    /// How many of the last steps made one and the same call, and got the same result.
    pub fn repeats(&self) -> usize {
        let of_this_turn = || {
            self.items
                .iter()
                .rev()
                .take_while(|item| !matches!(item, Item::Message(Role::User, _)))
        };
        let calls = of_this_turn().filter_map(|item| match item {
            Item::Call(call) => Some((&call.tool, call.arguments.escaped())),
            _ => None,
        });
        let results = of_this_turn().filter_map(|item| match item {
            Item::Output { parts, .. } => {
                Some(parts.first().and_then(Part::text).map(Text::escaped))
            }
            _ => None,
        });
        let mut steps = calls.zip(results);
        steps
            .next()
            .map_or(0, |last| 1 + steps.take_while(|step| *step == last).count())
    }

    /// Codex's complaint about a patch among the last calls, and its place among the items.
    pub fn failed_patch(&self) -> Option<(usize, String)> {
        let mut results =
            self.items
                .iter()
                .enumerate()
                .rev()
                .map_while(|(place, item)| match item {
                    Item::Output { parts, .. } => Some((place, parts.first().and_then(Part::text))),
                    _ => None,
                });
        results.find_map(|(place, text)| {
            let text = text.filter(|text| {
                text.escaped()
                    .starts_with("apply_patch verification failed")
            })?;
            Some((place, text.decode().chars().take(1000).collect()))
        })
    }

    /// Since the user last spoke.
    pub fn searches_in_turn(&self) -> usize {
        let of_this_turn = self
            .items
            .iter()
            .rev()
            .take_while(|item| !matches!(item, Item::Message(Role::User, _)));
        of_this_turn
            .filter(|item| matches!(item, Item::Search(_)))
            .count()
    }

    /// The same for all requests of one conversation, and fit for a header.
    pub(crate) fn conversation_id(&self) -> String {
        let first_words = || {
            self.items.iter().find_map(|item| match item {
                Item::Message(Role::User, parts) => parts.iter().find_map(Part::text),
                _ => None,
            })
        };
        match &self.cache_key {
            Some(key) if key.len() <= 256 && key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                key.to_string()
            }
            Some(key) => stable_hash(key, 32),
            None => stable_hash(first_words().map_or("", Text::escaped), 32),
        }
    }

    /// A person, and no program, reads the reply.
    pub fn wants_prose(&self) -> bool {
        self.format.is_none() && !self.compacts && !self.tools.is_empty()
    }
}
