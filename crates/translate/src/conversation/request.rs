//! A request in no wire's terms. It borrows its text from the client's bytes.

use std::borrow::Cow;
use std::sync::OnceLock;

use serde_json::value::RawValue;

use super::ids::stable_hash;
use super::usage::tokens_in;
use super::{Attachment, Effort, Item, Notices, Part, Role, ToolRef, Unread, Wire};
use crate::json::{Field, Object, Text, Writer};

/// Starts a message of ours, which no model is shown. It stays in users' histories, so it must not
/// change.
pub(crate) const FALLBACK_NOTE: &str = "[crossdex] Fallback: ";
/// The same for a message about what the model does not get.
pub(crate) const LOSS_NOTE: &str = "[crossdex] Note: ";
/// A lesser loss is told as reasoning. The TUI shows that only under a bold heading.
pub(crate) const LOSS_ASIDE: &str = "**[crossdex] Note**";

/// Whether an assistant's message with this text is one of ours.
pub(crate) fn is_own_note(text: &str) -> bool {
    text.starts_with(FALLBACK_NOTE) || text.starts_with(LOSS_NOTE)
}

/// Who sends a request. It decides what becomes of a demand that a provider cannot meet.
#[derive(Clone, Copy, Debug, Default, PartialEq, Hash)]
pub enum Client {
    /// Nobody could be told of a loss, so the request is refused.
    #[default]
    Program,
    /// An agent whose user is told of a loss, in a session's log or after `run`.
    Agent,
    /// The same, and it has tools and items of its own. Its user is told in the transcript.
    Codex,
}

/// What a client asks of a model, as any client wire's parser gives it.
#[derive(Clone, Default)]
pub struct Request<'a> {
    /// The one that the client speaks.
    pub wire: Wire,
    pub client: Client,
    /// Its `anthropic-beta` header.
    pub betas: Option<String>,
    pub model: Option<Cow<'a, str>>,
    pub stream: bool,
    pub effort: Option<Effort>,
    /// The tokens that the model may think for, if the client gave a number. `effort` is then the nearest level.
    pub(crate) thinking_budget: Option<u64>,
    /// The member that the effort or the budget was read from.
    pub(crate) thinking_member: &'static str,
    pub cache_key: Option<Cow<'a, str>>,
    /// This turn's history has the note of a fallback already.
    pub knows_of_fallback: bool,
    /// The buffer that it was parsed from, if the provider's body may share that.
    pub source: bytes::Bytes,
    /// All of it as the client wrote it, for a provider of the same wire.
    pub(crate) body: Object<'a>,
    /// The members that the rest of this struct does not hold.
    pub(crate) unread: Unread<'a>,
    /// It asks for a summary that will stand for the history.
    pub(crate) compacts: bool,
    pub(crate) size: usize,
    pub(crate) instructions: Option<Text<'a>>,
    pub(crate) items: Vec<Item<'a>>,
    pub(crate) tools: Vec<Declared<'a>>,
    pub(crate) hosted_tools: Vec<Hosted<'a>>,
    /// It has tools or items that few providers but OpenAI know, as Codex's requests do.
    pub(crate) is_in_codexs_terms: bool,
    /// Its `input` has an item that we or another provider may have written.
    pub(crate) has_strange_items: bool,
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
    pub(crate) notices: Notices,
    pub(crate) conversation_id: OnceLock<String>,
}

#[derive(Clone, Default)]
pub(crate) enum ToolChoice<'a> {
    #[default]
    Auto,
    None,
    Required,
    Named(ToolRef<'a>),
}

/// A demand for JSON; for any object if there is no schema.
#[derive(Clone)]
pub(crate) struct Format<'a> {
    pub name: Option<String>,
    pub description: Option<Text<'a>>,
    pub strict: Option<bool>,
    pub schema: Option<Cow<'a, RawValue>>,
}

impl Format<'_> {
    /// Writes the members that OpenAI's two wires have for a schema.
    pub fn write_named(&self, members: &mut Writer, schema: &str, clients_wire: Wire) {
        members
            .key("name")
            .value(self.name.as_deref().unwrap_or("output"));
        if let Some(description) = &self.description {
            members.key("description").text(description);
        }
        members.key("strict").value(&self.is_strict(clients_wire));
        members.key("schema").raw(schema);
    }

    /// What a provider on one of OpenAI's wires is told. The other two wires always enforce a schema.
    pub fn is_strict(&self, clients_wire: Wire) -> bool {
        match (clients_wire, &self.schema) {
            (Wire::Anthropic | Wire::Gemini, Some(schema)) => {
                super::strictness::can_be_strict(schema.get())
            }
            _ => self.strict.unwrap_or(false),
        }
    }
}

/// A tool as the client declared it.
#[derive(Clone)]
pub(crate) struct Declared<'a> {
    pub tool: ToolRef<'a>,
    pub description: Text<'a>,
    pub shape: Shape<'a>,
    pub source: ToolSource,
}

impl Declared<'_> {
    /// Its calls must fit its schema.
    pub fn is_strict(&self) -> bool {
        matches!(self.shape, Shape::Function { strict: true, .. })
    }
}

/// A tool that is no plain function: the provider runs it, or only the provider knows its schema.
#[derive(Clone)]
pub(crate) struct Hosted<'a> {
    /// The path of the list that it stands in.
    pub holder: &'static str,
    pub kind: String,
    /// One entry of the wire's list of tools.
    pub written: Cow<'a, str>,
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
#[derive(Clone)]
pub(crate) enum Shape<'a> {
    Function {
        parameters: Field<'a>,
        strict: bool,
    },
    /// A function whose schema is in Gemini's own form, and not JSON Schema.
    InGeminisTerms {
        parameters: Field<'a>,
    },
    Custom {
        grammar: Option<Text<'a>>,
    },
    Search {
        parameters: Field<'a>,
    },
    WebSearch,
}

impl<'a> Request<'a> {
    /// An estimate of its size for a model. Images and envelopes are far smaller than their bytes.
    pub fn tokens(&self) -> u64 {
        let mut bytes = self.size;
        let mut of_attachments = 0;
        for item in &self.items {
            match item {
                Item::Message(_, parts) | Item::Output { parts, .. } => {
                    for attachment in parts.iter().filter_map(Part::attachment) {
                        bytes = bytes.saturating_sub(attachment.written.len());
                        of_attachments += attachment.tokens();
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
        tokens_in(bytes) + of_attachments
    }

    /// Those of its `anthropic-beta` header.
    pub(crate) fn beta_flags(&self) -> impl Iterator<Item = &str> {
        let flags = self.betas.iter().flat_map(|header| header.split(','));
        flags.map(str::trim).filter(|flag| !flag.is_empty())
    }

    /// The images and files, in their order.
    pub(crate) fn attachments(&self) -> impl Iterator<Item = &Attachment<'a>> {
        let parts = self.items.iter().flat_map(|item| match item {
            Item::Message(_, parts) | Item::Output { parts, .. } => &parts[..],
            _ => &[],
        });
        parts.filter_map(Part::attachment)
    }

    fn last_spoken(&self) -> Option<&Item<'a>> {
        self.items.iter().rfind(|item| {
            !matches!(
                item,
                Item::Reasoning { .. } | Item::Message(Role::Developer, _)
            )
        })
    }

    /// The user spoke last. After a tool's result, a model may have nothing to add.
    pub(crate) fn needs_an_answer(&self) -> bool {
        !self.compacts
            && matches!(
                self.last_spoken(),
                Some(Item::Message(Role::User, _) | Item::Search(_))
            )
    }

    pub(crate) fn forces_a_hosted_tool(&self) -> bool {
        let kind = self.body.get("tool_choice.type").unwrap_or_default();
        let is_chosen = |tool: &Hosted<'_>| tool.kind == kind.trim_matches('"');
        self.wire == Wire::Responses && self.hosted_tools.iter().any(is_chosen)
    }

    /// A call is forced, and the request has no tool that could be called.
    pub(crate) fn forces_a_missing_tool(&self) -> bool {
        let elsewhere = [
            "functions",
            "mcp_servers",
            "prompt",
            "previous_response_id",
            "conversation",
            "cachedContent",
        ];
        if !self.hosted_tools.is_empty() || elsewhere.iter().any(|path| self.body.has(path)) {
            return false;
        }
        match &self.tool_choice {
            ToolChoice::Required => self.tools.is_empty(),
            ToolChoice::Named(named) => !self
                .tools
                .iter()
                .any(|one| named.name.ends_with(&*one.tool.name)),
            ToolChoice::Auto | ToolChoice::None => false,
        }
    }

    /// The history ends on the model's own text, which some providers take for the start of the reply.
    pub(crate) fn ends_on_the_model(&self) -> bool {
        matches!(self.items.last(), Some(Item::Message(Role::Assistant, _)))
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
            Item::Call { tool, input, .. } => Some((tool, input)),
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

    /// The same for all requests of one conversation, and fit for a header. With no cache key, a
    /// conversation is known by what its user said before the model's first reply.
    pub fn conversation_id(&self) -> &str {
        self.conversation_id.get_or_init(|| match &self.cache_key {
            Some(key) if key.len() <= 256 && key.bytes().all(|byte| byte.is_ascii_graphic()) => {
                key.to_string()
            }
            Some(key) => stable_hash(key, 32),
            None => stable_hash(&self.opening(), 32),
        })
    }

    /// The length and both ends of each part of the user's first messages.
    fn opening(&self) -> String {
        let messages = self.items.iter().map_while(|item| match item {
            Item::Message(Role::Developer, _) => Some(&[][..]),
            Item::Message(Role::User, parts) => Some(&parts[..]),
            _ => None,
        });
        let mut opening = String::new();
        for part in messages.flatten().take(64) {
            let text = match part {
                Part::Text(text) => text.escaped(),
                Part::Attachment(attachment) => attachment.content(),
            };
            opening += &format!("{} {text:.2000} ", text.len());
            opening.extend(text.chars().rev().take(500));
        }
        opening
    }

    pub fn attachment_count(&self) -> usize {
        self.attachments().count()
    }

    /// The reply must be one summary, and nothing else.
    pub fn is_compaction(&self) -> bool {
        self.compacts
    }

    /// An agent's request for a thread's title, which nothing waits for.
    pub fn asks_for_a_title(&self) -> bool {
        let says = |text: &str, words| text.get(..300).unwrap_or(text).contains(words);
        match self.client {
            Client::Program => false,
            Client::Codex => self
                .body
                .get("client_metadata")
                .is_some_and(|json| json.contains("thread_title")),
            Client::Agent => {
                let schema = self
                    .format
                    .as_ref()
                    .and_then(|format| format.schema.as_ref());
                self.tools.is_empty()
                    && (schema.is_some_and(|schema| says(schema.get(), "\"title\":{"))
                        || self
                            .instructions
                            .as_ref()
                            .is_some_and(|text| says(text.escaped(), "title")))
            }
        }
    }

    /// A person, and no program, reads the reply.
    pub fn wants_prose(&self) -> bool {
        self.format.is_none() && !self.compacts && !self.tools.is_empty()
    }
}
