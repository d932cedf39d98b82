//! The cures for whatever a refusal points at: a header, a tool, a message or a field.

use serde_json::Value;

use super::cure::Cure;
use super::plainer::LEAST_CAP;
use super::reading::Reading;
use crate::conversation::Quirk::{self, *};
use crate::conversation::{Change, Member, Request, Section, Target};
use crate::fates::is_a_hint;

const HISTORIES: [&str; 3] = ["messages", "contents", "input"];
const CAPS: [&str; 4] = [
    "max_tokens",
    "max_completion_tokens",
    "max_output_tokens",
    "maxOutputTokens",
];
/// A smaller number is more likely a status than a limit on tokens.
pub(super) const SMALLEST_LIMIT: u64 = 1000;

/// For a provider that wants some cap.
const DEMANDED_CAP: u64 = 16_384;

/// The names in our requests, each with its cures, the gentlest first.
const NAMES: &[(&str, &[Quirk])] = &[
    ("stream_options include_usage", &[NoStreamOptions]),
    (
        "parallel_tool_calls disable_parallel_tool_use",
        &[NoParallelFlag],
    ),
    (
        "tool_choice toolConfig functionCallingConfig",
        &[NoToolChoice],
    ),
    (
        "temperature top_p presence_penalty frequency_penalty",
        &[NoSampling],
    ),
    (
        "strict display detail tool_stream eager_input_streaming",
        &[NoOptionalFields],
    ),
    ("cache_control", &[NoCacheMarks]),
    (
        "reasoning_effort effort thinkingLevel output_config",
        &[EffortLowToHigh, BudgetThinking, NoEffort],
    ),
    ("budget_tokens", &[AdaptiveThinking, NoThinkingSwitch]),
    (
        "thinkingConfig thinkingBudget enable_thinking chat_template_kwargs",
        &[NoThinkingSwitch],
    ),
    (
        "response_format json_schema responseJsonSchema responseMimeType",
        &[SchemaInPromptWithTools, SchemaInPrompt],
    ),
    ("reasoning_content", &[NoReasoningReplay, ReasoningRequired]),
    (
        "reasoning_details reasoning_text thinking_blocks",
        &[NoReasoningReplay],
    ),
    (
        "signature thoughtSignature extra_content encrypted_content",
        &[NoSignatures, SignatureRequired],
    ),
    (
        "tool_call_id tool_use_id call_id",
        &[ShortCallIds, NineCharCallIds],
    ),
    ("system systemInstruction instructions", &[SystemAsUser]),
    ("file file_data input_file document", &[NoFiles]),
    (
        "image image_url input_image inlineData fileData",
        &[NoImageUrls, NewestImageOnly, SkipImages],
    ),
    ("$ref $defs definitions", &[InlineRefs]),
    ("oneOf allOf anyOf const", &[PlainSchemas, BareSchemas]),
];

/// Of one refusal's attachments, so many are tried one by one.
const MOST_SUSPECT_FILES: usize = 4;
/// These give a schema its shape, so they cannot go alone.
const STRUCTURAL: &str =
    "type properties items required description anyOf oneOf allOf const $ref $defs definitions";

/// A refusal, beside the body that it refuses.
pub(super) struct Case<'c, 'a> {
    pub reading: &'c Reading<'c>,
    pub body: &'c Value,
    pub target: &'c Target,
    pub request: &'c Request<'a>,
}

fn is_among(list: &str, name: &str) -> bool {
    list.split_whitespace().any(|listed| listed == name)
}

fn cures_of(quirks: &[Quirk]) -> impl Iterator<Item = Cure> {
    quirks.iter().copied().map(Cure::Quirk)
}

impl Case<'_, '_> {
    /// The cures of exactly one flag or file that the refusal points at. They come before any that is wider.
    pub fn most_likely(&self) -> Vec<Cure> {
        let is_named = |flag: &&str| self.reading.words.iter().any(|word| word.text == *flag);
        let mut cures = Vec::new();
        for flag in self.request.beta_flags().filter(is_named) {
            cures.push(Change::NoBeta(flag.to_owned()).into());
        }
        if self
            .reading
            .words
            .iter()
            .any(|word| word.is("anthropic-beta") || word.is("beta"))
        {
            cures.push(Change::NoBeta("*".to_owned()).into());
        }
        cures
    }

    /// One cure for each attachment of the message that is pointed at, or else of the request. The newest is first.
    pub fn attachments(&self) -> Vec<Cure> {
        let message = self.message_pointed_at().map(Value::to_string);
        let mut suspects: Vec<_> = self.request.attachments().collect();
        if let Some(message) = message {
            // Its end has the least in common with other files.
            suspects.retain(|attachment| {
                let content = attachment.content();
                let end = content.get(content.len().saturating_sub(64)..);
                message.contains(end.unwrap_or(content))
            });
        }
        let newest = suspects.into_iter().rev().take(MOST_SUSPECT_FILES);
        newest
            .map(|one| Change::NoAttachment(one.key()).into())
            .collect()
    }

    /// The refusal is of a member that no cure takes out, so that trying others is of no use.
    pub fn names_a_strict_member(&self) -> bool {
        let wire = self.target.wire;
        let content = [Member::Instructions, Member::History, Member::Tools];
        let is_content = |name: &str| {
            content
                .iter()
                .any(|member| member.paths(wire).contains(&name))
        };
        let mut names = self
            .body
            .as_object()
            .into_iter()
            .flat_map(|body| body.keys());
        names.any(|name| {
            let is_a_holder = ["model", "generationConfig"].contains(&name.as_str());
            self.reading.names(name) && !is_a_holder && !is_content(name) && !is_a_hint(wire, name)
        })
    }

    /// The most specific first. Many will change nothing in this request.
    pub fn suspects(&self) -> Vec<Cure> {
        let mut cures = Vec::from_iter(self.missing_header());
        cures.extend(self.named_keywords());
        if let Some(tool) = self.tool_pointed_at() {
            // The rest of such a path is the tool's own names, which may look like ours.
            cures.extend(self.for_tool(tool));
            return cures;
        }
        for (names, quirks) in NAMES {
            if names.split(' ').any(|name| self.reading.names(name)) {
                if quirks.contains(&NoFiles) {
                    cures.extend(self.attachments());
                }
                cures.extend(cures_of(quirks));
            }
        }
        cures.extend(self.for_the_cap());
        match self.message_pointed_at() {
            Some(message) => cures.extend(self.for_message(message)),
            None => cures.extend(self.named_fields(self.body, "")),
        }
        cures.extend(
            self.tool_named()
                .map(|tool| self.for_tool(tool))
                .unwrap_or_default(),
        );
        if self.reading.words.iter().any(|word| word.is("streaming")) {
            cures.push(Change::NoField("stream".to_owned()).into());
        }
        if self.reading.names("tool_calls") {
            cures.extend(cures_of(&[OneCallPerStep, CallsAsText]));
        }
        cures
    }

    /// The sections of a carried request that the refusal points into.
    pub fn sections(&self) -> Vec<Cure> {
        let wire = self.target.wire;
        let is_named = |member: Member| {
            let mut names = member
                .paths(wire)
                .iter()
                .filter_map(|path| path.rsplit('.').next());
            names.any(|name| name != "type" && self.reading.names(name))
        };
        let mut cures = Vec::new();
        if is_named(Member::History) || is_named(Member::Instructions) {
            cures.push(Cure::Rebuild(Section::History));
        }
        if is_named(Member::Tools) {
            cures.extend([Cure::Rebuild(Section::Tools), Cure::Translate]);
        }
        if is_named(Member::Thinking) {
            cures.push(Cure::Rebuild(Section::Thinking));
        }
        cures
    }

    /// The limits that a refusal states are more exact than any row of the table.
    pub fn stated_limits(&self) -> Vec<Cure> {
        let mut cures = Vec::new();
        if let Some(cap) = self.cap().filter(|cap| self.is_about_the_cap(*cap)) {
            let limit = self
                .reading
                .limit_below(cap)
                .filter(|limit| *limit >= SMALLEST_LIMIT);
            cures.extend(limit.map(|limit| Change::MostOutput(limit).into()));
        }
        let count = self.tools().len() as u64;
        let is_about_all_tools = self
            .reading
            .words
            .iter()
            .any(|word| word.is("tools") || word.is("functionDeclarations"));
        let states_our_count = count > 8 && self.reading.numbers.contains(&count);
        if (is_about_all_tools || states_our_count) && self.tool_pointed_at().is_none() {
            cures.extend(match self.reading.limit_below(count) {
                Some(128) => Some(AtMost128Tools.into()),
                Some(limit @ 4..) => Some(Change::MostTools(limit).into()),
                _ => None,
            });
        }
        cures
    }

    pub fn names_an_optional_field(&self) -> bool {
        !self.named_fields(self.body, "").is_empty()
    }

    pub fn cap(&self) -> Option<u64> {
        CAPS.iter().find_map(|name| {
            self.body[name]
                .as_u64()
                .or(self.body["generationConfig"][name].as_u64())
        })
    }

    fn is_about_the_cap(&self, cap: u64) -> bool {
        self.reading.numbers.contains(&cap) || CAPS.iter().any(|name| self.reading.names(name))
    }

    fn for_the_cap(&self) -> Vec<Cure> {
        match self.cap() {
            Some(cap) if self.is_about_the_cap(cap) => {
                let gentler = cures_of(&[MaxCompletionTokens, SmallOutputCap, NoOutputCap]);
                gentler.chain([LEAST_CAP.into()]).collect()
            }
            None if CAPS.iter().any(|name| self.reading.names(name)) => {
                vec![Change::OutputCap(DEMANDED_CAP).into()]
            }
            _ => Vec::new(),
        }
    }

    /// Routers ask for a header by which to keep a conversation on one server.
    fn missing_header(&self) -> Option<Cure> {
        let header = self
            .reading
            .words
            .iter()
            .map(|word| word.text.to_ascii_lowercase())
            .find(|word| {
                let is_a_header = word.starts_with("x-") || word.ends_with("-id");
                is_a_header
                    && !word.contains('$')
                    && ["session", "conv", "thread", "affinity"]
                        .iter()
                        .any(|part| word.contains(part))
            })?;
        Some(Change::SessionHeader(header).into())
    }

    fn tools(&self) -> &[Value] {
        let grouped = self.body["tools"][0]["functionDeclarations"].as_array();
        grouped
            .or(self.body["tools"].as_array())
            .map_or(&[], Vec::as_slice)
    }

    fn tool_pointed_at(&self) -> Option<&Value> {
        let is_grouped = self.body["tools"][0]["functionDeclarations"].is_array();
        let index = match self.reading.index_in("functionDeclarations") {
            None if !is_grouped => self
                .reading
                .index_in("tools")
                .or(self.reading.index_in("functions"))?,
            index => index?,
        };
        self.tools().get(index)
    }

    fn tool_named(&self) -> Option<&Value> {
        self.tools().iter().find(|tool| {
            let name = name_of(tool);
            self.reading
                .words
                .iter()
                .any(|word| Some(word.text) == name)
        })
    }

    /// After two tools with the same trouble, the others are likely to have it too.
    fn for_tool(&self, tool: &Value) -> Vec<Cure> {
        let Some(name) = name_of(tool).map(str::to_owned) else {
            return vec![Cure::Translate];
        };
        let so_far = |is_alike: fn(&Change) -> bool| {
            self.target
                .changes
                .iter()
                .filter(|change| is_alike(change))
                .count()
        };
        let plain = match so_far(|change| matches!(change, Change::PlainTool(_))) {
            0 | 1 => Change::PlainTool(name.clone()).into(),
            _ => PlainSchemas.into(),
        };
        let bare = match so_far(|change| matches!(change, Change::BareTool(_))) {
            0 | 1 => Change::BareTool(name.clone()).into(),
            _ => BareSchemas.into(),
        };
        let mut cures = vec![plain, bare];
        let is_about_a_flag =
            self.reading.names("strict") || self.reading.names("eager_input_streaming");
        cures.insert(if is_about_a_flag { 0 } else { 2 }, NoOptionalFields.into());
        if self.tools().len() > 1 {
            cures.push(Change::NoTool(name).into());
        }
        cures
    }

    /// Whether a name is a keyword of some schema shows when the cure is tried on the request.
    fn named_keywords(&self) -> Vec<Cure> {
        let tools = self.body["tools"].to_string();
        let names = self
            .reading
            .words
            .iter()
            .filter(|word| word.is_name && !is_among(STRUCTURAL, word.text));
        let keywords = names.filter(|word| tools.contains(&format!("\"{}\":", word.text)));
        keywords
            .take(8)
            .map(|word| Change::NoKeyword(word.text.to_owned()).into())
            .collect()
    }

    fn message_pointed_at(&self) -> Option<&Value> {
        HISTORIES
            .iter()
            .find_map(|list| self.body[list].get(self.reading.index_in(list)?))
    }

    fn for_message(&self, message: &Value) -> Vec<Cure> {
        let names = |name| self.reading.names(name);
        let written = message.to_string();
        let has = |members: &[&str]| {
            members
                .iter()
                .any(|member| written.contains(&format!("\"{member}\":")))
        };
        let mut cures = self.attachments();
        let mut quirks = Vec::new();
        if names("id") {
            quirks.extend([NoCallIds, ShortCallIds, NineCharCallIds]);
        }
        if has(&["image_url", "source", "inlineData", "fileData", "file_data"]) {
            quirks.extend([NewestImageOnly, SkipImages, NoFiles]);
        }
        if message["content"] == "" && names("content") {
            quirks.extend([NullContent, FilledContent]);
        }
        let has_reasoning = has(&[
            "reasoning_content",
            "reasoning",
            "reasoning_details",
            "thinking",
            "summary",
        ]);
        if has_reasoning && !names("tool_calls") {
            quirks.push(NoReasoningReplay);
        }
        match message["role"].as_str() {
            Some("system") => quirks.push(SystemAsUser),
            Some("user") => quirks.push(AlternateRoles),
            _ => {}
        }
        cures.extend(cures_of(&quirks));
        if let Some(call) = call_in(message, 0) {
            let is_the_first = !self
                .target
                .changes
                .iter()
                .any(|change| matches!(change, Change::StepAsText(_)));
            cures.extend(is_the_first.then(|| Change::StepAsText(call.to_owned()).into()));
            cures.extend(cures_of(&[OneCallPerStep, CallsAsText]));
        }
        cures
    }

    /// The innermost first.
    fn named_fields(&self, object: &Value, outer: &str) -> Vec<Cure> {
        let mut cures = Vec::new();
        for (name, value) in object.as_object().into_iter().flatten() {
            let path = format!("{outer}{name}");
            let is_named = self.reading.names(name);
            if outer.is_empty() && (is_named || name == "generationConfig") {
                cures.extend(self.named_fields(value, &format!("{name}.")));
            }
            let cure = match path.as_str() {
                _ if !is_named || CAPS.contains(&name.as_str()) => continue,
                "text.format" | "output_config.format" | "output_format" => SchemaInPrompt.into(),
                // We cut the reply at them in any case.
                "stop" | "stop_sequences" | "generationConfig.stopSequences" => {
                    Change::NoField(path).into()
                }
                "thinking" => NoThinkingSwitch.into(),
                "reasoning" | "reasoning.effort" | "reasoning_effort" => NoEffort.into(),
                _ if !is_a_hint(self.target.wire, &path) || name == "type" => continue,
                _ => Change::NoField(path).into(),
            };
            cures.push(cure);
        }
        cures
    }
}

fn name_of(tool: &Value) -> Option<&str> {
    tool["function"]["name"].as_str().or(tool["name"].as_str())
}

/// The id of the first call that a message makes or answers, on any wire.
fn call_in(value: &Value, depth: usize) -> Option<&str> {
    match value {
        _ if depth > 3 => None,
        Value::Array(list) => list.iter().find_map(|entry| call_in(entry, depth + 1)),
        Value::Object(members) => {
            let own = ["call_id", "tool_call_id", "tool_use_id"]
                .iter()
                .find_map(|name| value[name].as_str());
            own.or(value["id"].as_str().filter(|_| depth > 0))
                .or_else(|| members.values().find_map(|inner| call_in(inner, depth + 1)))
        }
        _ => None,
    }
}
