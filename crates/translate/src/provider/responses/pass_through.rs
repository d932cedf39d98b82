//! For OpenAI's own endpoints, which take all that Codex sends except what other models left in the
//! history.

use serde_json::{Value, json};

use crate::conversation::envelope::{Envelope, summary_in};
use crate::conversation::ids::stable_hash;
use crate::conversation::{Effort, FALLBACK_NOTE, Notices, Quirk, Request, Target};
use crate::json::{Cursor, Field, Writer};

const LONGEST_CALL_ID: usize = 64;

pub(crate) fn pass_on(
    request: &Request<'_>,
    effort: Option<Effort>,
    target: &Target,
    notices: &mut Notices,
) -> Vec<u8> {
    let takes_effort =
        !target.quirks.has(Quirk::NoEffort) && !target.efforts.as_ref().is_some_and(Vec::is_empty);
    let mut writer = Writer::for_request(request.size);
    writer.object(|body| {
        body.key("model").value(&target.model);
        body.key("stream").value(&true);
        // The request has been read once, so this cannot fail.
        Cursor::whole(request.source, |cursor| {
            cursor.object(|cursor, name| {
                if name == "input" && cursor.peek()? == b'[' {
                    let items = cursor.items(PassedItem::scan)?;
                    let mut is_foreign = false;
                    body.key("input").array(items, |list, item| {
                        item.write(list, &mut is_foreign, target, notices)
                    });
                    return Some(());
                }
                let value = cursor.value()?;
                match name {
                    "model" | "stream" => {}
                    "reasoning" if !takes_effort => {}
                    "reasoning" if effort != request.effort => {
                        let mut reasoning = Field(Some(value))
                            .parse()
                            .filter(Value::is_object)
                            .unwrap_or_default();
                        reasoning["effort"] = json!(effort);
                        body.key("reasoning").value(&reasoning);
                    }
                    _ => body.name(name).raw(value),
                }
                Some(())
            })
        });
    });
    writer.finish()
}

struct PassedItem<'a> {
    written: &'a str,
    members: [Field<'a>; 6],
}

impl<'a> PassedItem<'a> {
    fn scan(cursor: &mut Cursor<'a>) -> Option<Self> {
        let (names, mut members) = (
            [
                "type",
                "encrypted_content",
                "id",
                "role",
                "call_id",
                "content",
            ],
            Default::default(),
        );
        let written = cursor.span(|cursor| cursor.fields(names).map(|found| members = found))?;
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
        if kind == "reasoning" {
            let has_state = sealed.map_or(id.is_some(), |sealed| Envelope::open(&sealed).is_none());
            *is_foreign = !has_state || target.quirks.has(Quirk::NoSignatures);
            if *is_foreign {
                return notices
                    .add("left out reasoning that another provider or model family wrote");
            }
        } else if let Some(summary) = sealed.as_deref().and_then(summary_in) {
            return list.value(&json!({ "role": "user", "content": summary }));
        }
        let is_note = |content: &str| {
            content
                .match_indices(FALLBACK_NOTE)
                .any(|(at, _)| content[..at].ends_with('"'))
        };
        if role.is_some_and(|role| role == "assistant") && content.0.is_some_and(is_note) {
            return;
        }
        let loses_id = id.is_some_and(|id| {
            (*is_foreign && kind != "item_reference")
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
