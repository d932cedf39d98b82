//! For OpenAI's own endpoints, which take all that Codex sends except what other models left in the
//! history.

use crate::conversation::envelope::Search;
use crate::conversation::ids::is_own_item;
use serde_json::{Map, Value, json};

use crate::conversation::envelope::{Envelope, summary_in};
use crate::conversation::ids::stable_hash;
use crate::conversation::{Effort, LOSS_ASIDE, Notices, OWN_NOTES, Quirk, Request, Target};
use crate::json::{Cursor, Field, Writer, without_repeats};

const LONGEST_CALL_ID: usize = 64;

/// These change no answer.
const OPTIONAL: [&str; 7] = [
    "include",
    "prompt_cache_key",
    "prompt_cache_retention",
    "client_metadata",
    "stream_options",
    "user",
    "safety_identifier",
];
const SAMPLING: [&str; 4] = [
    "temperature",
    "top_p",
    "presence_penalty",
    "frequency_penalty",
];

pub(crate) fn pass_on(
    request: &Request<'_>,
    effort: Option<Effort>,
    target: &Target,
    notices: &mut Notices,
) -> Vec<u8> {
    let passing = Passing {
        request,
        effort,
        target,
    };
    // The request has been read once, so only a repeated name can stop this.
    passing
        .write(request.source, notices)
        .or_else(|| passing.write(&without_repeats(request.source), notices))
        .unwrap_or_default()
}

struct Passing<'p, 'a> {
    request: &'p Request<'a>,
    effort: Option<Effort>,
    target: &'p Target,
}

impl Passing<'_, '_> {
    fn write(&self, source: &str, notices: &mut Notices) -> Option<Vec<u8>> {
        let (mut writer, mut outcome) = (Writer::for_request(self.request.size), None);
        writer.object(|body| {
            body.key("model").value(&self.target.model);
            body.key("stream").value(&true);
            outcome = Cursor::whole(source, |cursor| {
                cursor.unique_object_with(|cursor, name| {
                    if name != "input" || cursor.peek()? != b'[' {
                        return cursor
                            .unique_value()
                            .map(|value| self.write_member(body, name, value));
                    }
                    let items = cursor.items(PassedItem::scan)?;
                    let mut is_foreign = false;
                    body.key("input").array(items, |list, item| {
                        item.write(list, &mut is_foreign, self.target, notices)
                    });
                    Some(())
                })
            });
            if let Some(cap) = self.target.output_cap(self.request) {
                body.key("max_output_tokens").value(&cap);
            }
        });
        outcome.map(|()| writer.finish())
    }

    fn write_member(&self, body: &mut Writer, name: &str, value: &str) {
        let has = |quirk| self.target.quirks.has(quirk);
        let is_left_out = match name {
            "model" | "stream" | "max_output_tokens" => true,
            "reasoning" => return self.write_reasoning(body, value),
            "include" if has(Quirk::NoResponsesExtras) => true,
            "parallel_tool_calls" => has(Quirk::NoParallelFlag),
            "tool_choice" => has(Quirk::NoToolChoice) && self.request.allowed_tools.is_none(),
            _ => {
                (has(Quirk::NoSampling) && SAMPLING.contains(&name))
                    || (has(Quirk::NoOptionalFields) && OPTIONAL.contains(&name))
            }
        };
        if !is_left_out {
            body.name(name).raw(value);
        }
    }

    fn write_reasoning(&self, body: &mut Writer, written: &str) {
        let quirks = self.target.quirks;
        if quirks.has(Quirk::NoEffort) || self.target.efforts.as_ref().is_some_and(Vec::is_empty) {
            return;
        }
        let Some(mut reasoning) = Field(Some(written)).parse::<Map<String, Value>>() else {
            return body.key("reasoning").raw(written);
        };
        if self.effort != self.request.effort {
            reasoning.insert("effort".to_owned(), json!(self.effort));
        }
        if quirks.has(Quirk::NoResponsesExtras) || quirks.has(Quirk::NoOptionalFields) {
            reasoning.shift_remove("summary");
        }
        body.key("reasoning").value(&reasoning);
    }
}

struct PassedItem<'a> {
    written: &'a str,
    members: [Field<'a>; 6],
}

impl<'a> PassedItem<'a> {
    fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let names = [
            "type",
            "encrypted_content",
            "id",
            "role",
            "call_id",
            "content",
        ];
        let mut members = [Field::default(); 6];
        let written = cursor.span(|cursor| {
            cursor.unique_object(|name, value| {
                if let Some(place) = names.iter().position(|wanted| *wanted == name) {
                    members[place] = Field((value != "null").then_some(value));
                }
            })
        })?;
        Some(Self { written, members })
    }

    /// `is_foreign`: from another model's reasoning to the end of its reply, ids point at items
    /// that this provider never made.
    fn write(
        &self,
        list: &mut Writer,
        is_foreign: &mut bool,
        target: &Target,
        notices: &mut Notices,
    ) {
        let [words @ .., content] = self.members;
        let [kind, sealed, id, role, call_id] = words.map(Field::string);
        let kind = kind.unwrap_or_default();
        if let Some(search) = sealed.as_deref().and_then(Search::sealed_in) {
            let told = format!(
                "[You searched the web for: {}]\n{}",
                search.query, search.result
            );
            return list.value(&json!({ "type": "message", "role": "user", "content": [{ "type": "input_text", "text": told }] }));
        }
        if kind == "web_search_call" && id.as_deref().is_some_and(is_own_item) {
            return;
        }
        if kind == "reasoning" {
            let has_state = sealed.map_or(id.is_some(), |sealed| Envelope::open(&sealed).is_none());
            if !has_state && self.written.contains(LOSS_ASIDE) {
                return;
            }
            *is_foreign = !has_state || target.quirks.has(Quirk::NoSignatures);
            if *is_foreign {
                return notices
                    .add("left out reasoning that another provider or model family wrote");
            }
        } else if let Some(summary) = sealed.as_deref().and_then(summary_in) {
            return list.value(&json!({ "role": "user", "content": summary }));
        }
        let is_note = |content: &str| {
            OWN_NOTES
                .iter()
                .flat_map(|start| content.match_indices(start))
                .any(|(at, _)| content[..at].ends_with('"'))
        };
        if role.is_some_and(|role| role == "assistant") && content.0.is_some_and(is_note) {
            return;
        }
        let loses_id = id.is_some_and(|id| {
            is_own_item(&id)
                || ((*is_foreign || target.quirks.has(Quirk::NoSignatures))
                    && kind != "item_reference")
                || (kind != "function_call" && id.starts_with("fc_"))
        });
        let long_call_id = call_id.filter(|id| id.len() > LONGEST_CALL_ID);
        if !loses_id && long_call_id.is_none() {
            return list.raw(self.written);
        }
        list.object(|item| {
            Cursor::whole(self.written, |cursor| {
                cursor.object(|cursor, name| {
                    cursor.value().map(|value| match (name, &long_call_id) {
                        ("id", _) if loses_id => {}
                        ("call_id", Some(id)) => item
                            .key("call_id")
                            .word(&format!("call_{}", stable_hash(id, 24))),
                        _ => item.name(name).raw(value),
                    })
                })
            });
        });
    }
}
