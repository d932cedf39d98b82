//! The edits to a history that is carried. Each leaves all else in it as it was.

use super::items;
use crate::conversation::envelope::Envelope;
use crate::conversation::{
    Item, Member, Notices, Quirk, Request, Step, Target, UnseenImage, Wire, gemini_signature,
};
use crate::json::{Field, Object, Splices, Text, to_json};
use crate::provider::{chat, gemini};
use crate::repair::history::{CallIdForm, Withholder};

/// Claude Code's first system block. It changes with each request, so it voids other servers' prompt caches.
const BILLING_LINE: &str = "\"x-anthropic-billing-header:";
const FOREIGN_REASONING: &str = "left out reasoning that another provider or model family wrote";

/// Returns the images that another model could describe.
pub(super) fn edit(
    body: &mut Object<'_>,
    request: &Request<'_>,
    target: &Target,
    notices: &mut Notices,
) -> Vec<UnseenImage> {
    let path = Member::History.path(request.wire);
    let Some(history) = request.body.member(path) else {
        return Vec::new();
    };
    let mut splices = Splices::new(history);
    let entries = || Field(Some(history)).entries();
    let has_envelopes = request.items.iter().any(|item| is_sealed(item).is_some());
    if has_envelopes && request.wire != Wire::Responses {
        notices.add(FOREIGN_REASONING);
    }
    match request.wire {
        Wire::Responses if request.has_strange_items || target.quirks.has(Quirk::NoSignatures) => {
            items::edit(&mut splices, &entries(), target, notices)
        }
        Wire::Chat if has_envelopes || target.quirks.has(Quirk::ReasoningRequired) => {
            for message in entries() {
                edit_chat_message(&mut splices, message, target);
            }
        }
        Wire::Anthropic | Wire::Gemini => {
            for record in request
                .items
                .iter()
                .filter_map(is_sealed)
                .filter_map(|record| record.0)
            {
                match request.wire {
                    Wire::Anthropic => splices.remove_entry(record),
                    _ if target.quirks.has(Quirk::SignatureRequired) => {
                        splices.replace(record, gemini::UNSIGNED)
                    }
                    _ => splices.remove_member(record),
                }
            }
        }
        _ => {}
    }
    fit_call_ids(&mut splices, request, target);
    let unseen = withhold(&mut splices, request, target, notices);
    if let Some(edited) = splices.finish() {
        body.insert(path, edited);
    }
    if request.wire == Wire::Anthropic && !target.is_claude() {
        leave_out_the_billing_line(body, request);
    }
    unseen
}

/// The record of reasoning that holds an envelope of ours.
fn is_sealed<'a>(item: &Item<'a>) -> Option<Field<'a>> {
    match item {
        Item::Reasoning {
            envelope: Some(text),
            record,
            ..
        } if Envelope::is_sealed(text.escaped()) || gemini_signature::is_ours(text.escaped()) => {
            Some(*record)
        }
        _ => None,
    }
}

fn edit_chat_message(splices: &mut Splices<'_>, message: Field<'_>, target: &Target) {
    let [role, details, reasoning, calls] = message.fields([
        "role",
        "reasoning_details",
        "reasoning_content",
        "tool_calls",
    ]);
    if role.0 != Some(r#""assistant""#) {
        return;
    }
    let is_ours = |text: Field<'_>| {
        text.text()
            .is_some_and(|text| Envelope::is_sealed(text.escaped()))
    };
    let is_required = target.quirks.has(Quirk::ReasoningRequired);
    if details
        .entries()
        .iter()
        .any(|detail| is_ours(detail.fields(["data"])[0]))
    {
        let text = if is_required { None } else { reasoning.0 };
        for value in details.0.into_iter().chain(text) {
            splices.remove_member(value);
        }
    }
    for call in calls.entries() {
        let [extra] = call.fields(["extra_content"]);
        let [signature] = extra.fields(["google"])[0].fields(["thought_signature"]);
        match extra.0 {
            Some(_) if !is_ours(signature) => {}
            Some(extra) if target.quirks.has(Quirk::SignatureRequired) => {
                splices.replace(extra, chat::UNSIGNED)
            }
            Some(extra) => splices.remove_member(extra),
            None => {}
        }
    }
    if let Some(written) = message.0
        && is_required
        && reasoning.0.is_none()
    {
        let placeholder = to_json(Step::LOST_REASONING);
        match Object::of(written).and_then(|members| members.borrowed("reasoning_content")) {
            Some(null) => splices.replace(null, placeholder),
            None => splices.add_member(written, "reasoning_content", &placeholder),
        }
    }
}

/// An id is borrowed from the history, so it shows its own place there.
fn fit_call_ids(splices: &mut Splices<'_>, request: &Request<'_>, target: &Target) {
    let form = CallIdForm::of(target.quirks);
    // On the Responses wire, the provider may have the call that a result answers.
    if form == CallIdForm::Any || request.wire == Wire::Responses {
        return;
    }
    for item in &request.items {
        if let Item::Call { id, .. } | Item::Output { call_id: id, .. } = item
            && !form.fits(id)
        {
            splices.replace(id, form.hash_of(id));
        }
    }
}

fn withhold(
    splices: &mut Splices<'_>,
    request: &Request<'_>,
    target: &Target,
    notices: &mut Notices,
) -> Vec<UnseenImage> {
    let mut withholder = Withholder::new(request, target);
    for attachment in request.attachments() {
        let Some(reason) = withholder.refusal_of(attachment) else {
            continue;
        };
        let note = Text::plain(&withholder.stand_in(attachment, reason, notices));
        let kind = match request.wire {
            Wire::Chat | Wire::Anthropic => r#""type":"text","#,
            Wire::Responses => r#""type":"input_text","#,
            Wire::Gemini => "",
        };
        let part = format!(r#"{{{kind}"text":"{}"}}"#, note.escaped());
        splices.replace(attachment.written, part);
    }
    withholder.unseen
}

fn leave_out_the_billing_line(body: &mut Object<'_>, request: &Request<'_>) {
    let Some(system) = request.body.member("system") else {
        return;
    };
    let mut splices = Splices::new(system);
    for block in Field(Some(system)).entries() {
        if let (Some(written), [Field(Some(text))]) = (block.0, block.fields(["text"]))
            && text.starts_with(BILLING_LINE)
        {
            splices.remove_entry(written);
        }
    }
    if let Some(edited) = splices.finish() {
        body.insert("system", edited);
    }
}
