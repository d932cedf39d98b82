//! The edits to a Responses `input` that is carried: what we, or another provider, left in it.

use serde_json::json;

use crate::conversation::envelope::{Envelope, Search, summary_in};
use crate::conversation::ids::{LONGEST_CALL_ID, is_own_item, stable_hash};
use crate::conversation::{LOSS_ASIDE, Notices, Quirk, Target, is_own_note};
use crate::json::{Field, Splices};

pub(super) fn edit<'a>(
    splices: &mut Splices<'a>,
    items: &[Field<'a>],
    target: &Target,
    notices: &mut Notices,
) {
    let forgets_all = target.quirks.has(Quirk::NoSignatures);
    // From another model's reasoning to the end of its reply, ids point at items that this provider never made.
    let mut is_foreign = false;
    for item in items {
        let Some(written) = item.0 else { continue };
        let names = [
            "type",
            "encrypted_content",
            "id",
            "role",
            "call_id",
            "content",
        ];
        let [kind, sealed, id_field, role, call_id, content] = item.fields(names);
        let kind = kind.string().unwrap_or_default();
        let sealed = sealed.string();
        let id = id_field.string();

        if let Some(text) = sealed.as_deref().and_then(as_text) {
            let content = json!([{ "type": "input_text", "text": text }]);
            let message = json!({ "type": "message", "role": "user", "content": content });
            splices.replace(written, message.to_string());
            continue;
        }
        if kind == "reasoning" {
            let is_ours = sealed.as_deref().is_some_and(Envelope::is_sealed);
            // Other servers take reasoning back as plain text.
            let has_no_state = sealed.is_none() && id.is_none() && target.passes_through();
            if is_ours && written.contains(LOSS_ASIDE) {
                splices.remove_entry(written);
                continue;
            }
            is_foreign = is_ours || has_no_state || forgets_all;
            if is_foreign {
                notices.add("left out reasoning that another provider or model family wrote");
                splices.remove_entry(written);
                continue;
            }
        }
        let is_ours = id.as_deref().is_some_and(is_own_item);
        let is_a_note = role.0 == Some(r#""assistant""#) && starts_with_our_note(content);
        if is_a_note || (is_ours && kind == "web_search_call") {
            splices.remove_entry(written);
            continue;
        }
        if let (Some(id), Some(value)) = (&id, id_field.0)
            && (is_ours
                || ((is_foreign || forgets_all) && kind != "item_reference")
                || (kind != "function_call" && kind.ends_with("_call") && id.starts_with("fc_")))
        {
            splices.remove_member(value);
        }
        if let (Some(id), Some(value)) = (call_id.string(), call_id.0)
            && id.len() > LONGEST_CALL_ID
            && target.passes_through()
        {
            splices.replace(value, format!("\"call_{}\"", stable_hash(&id, 24)));
        }
    }
}

/// What an envelope holds that any model can read: a search's results, or a summary.
fn as_text(sealed: &str) -> Option<String> {
    match Search::sealed_in(sealed) {
        Some(search) => Some(format!(
            "[You searched the web for: {}]\n{}",
            search.query, search.result
        )),
        None => summary_in(sealed),
    }
}

fn starts_with_our_note(content: Field<'_>) -> bool {
    let first = content
        .entries()
        .first()
        .map(|part| part.fields(["text"])[0]);
    let text = first.unwrap_or(content).text();
    text.is_some_and(|text| is_own_note(text.escaped()))
}
