//! Turns any history that a client can hold into one that providers accept.
//!
//! Each pass looks only backwards, or at the end, so a longer history extends the shorter one's
//! result.

mod call_ids;
mod images;
mod order;
mod steps;

use crate::conversation::envelope::Issuer;
use crate::conversation::{Conversation, Notices, Part, Quirks, Request, Toolbox, Turn};
use crate::json::Text;

pub(crate) fn repair<'a>(
    request: &Request<'a>,
    issuer: &Issuer,
    tools: &Toolbox,
    quirks: Quirks,
    notices: &mut Notices,
) -> Conversation<'a> {
    let mut conversation = steps::group(request, issuer, quirks, notices);
    if tools.is_empty() {
        narrate_calls(&mut conversation, tools);
    }
    if !issuer.wire.takes_images_in_results() {
        images::move_out_of_results(&mut conversation);
    }
    images::withhold(&mut conversation, quirks, notices);
    call_ids::rewrite(&mut conversation, tools, quirks);
    if let Some(format) = request
        .format
        .as_ref()
        .filter(|_| quirks.schema_in_prompt(!tools.is_empty()))
    {
        let schema = format
            .schema
            .map_or(r#"{"type":"object"}"#, |schema| schema.get());
        let demand = "Your final answer must be one JSON value, with no other text and no code fence, that fits this schema:";
        conversation
            .system
            .push(Text::plain(&format!("{demand}\n{schema}")));
    }
    order::satisfy_templates(&mut conversation, quirks);
    conversation
}

/// A compaction request declares no tools. Some providers then refuse calls in the history, and
/// some models leak markup.
fn narrate_calls(conversation: &mut Conversation<'_>, tools: &Toolbox) {
    for turn in std::mem::take(&mut conversation.turns) {
        let Turn::Assistant(mut step) = turn else {
            conversation.turns.push(turn);
            continue;
        };
        let mut results = Vec::new();
        for exchange in std::mem::take(&mut step.exchanges) {
            let name = tools.wire_name(&exchange.call.tool);
            let mut line = Text::plain(&format!("[Called {name} with] "));
            line.append(&exchange.call.arguments);
            step.texts.push(line);
            results.push(Part::note(&format!("[Result of {name}]")));
            results.extend(exchange.result);
        }
        if !results.is_empty() {
            // They vouch for calls that are no longer there.
            step.details.clear();
            step.signature = None;
        }
        conversation.turns.push(Turn::Assistant(step));
        conversation
            .turns
            .extend((!results.is_empty()).then_some(Turn::User(results)));
    }
}
