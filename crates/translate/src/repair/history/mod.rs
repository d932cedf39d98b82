//! Turns any history that a client can hold into one that providers accept.
//!
//! Each pass looks only backwards, or at the end, so a longer history extends the shorter one's
//! result.

mod arguments;
mod attachments;
mod call_ids;
mod order;
mod retelling;
mod steps;

pub(crate) use self::attachments::Withholder;
pub(crate) use self::call_ids::Form as CallIdForm;
use crate::conversation::envelope::Issuer;
use crate::conversation::{Conversation, Notices, Quirk, Request, Target, Toolbox, Wire};
use crate::json::Text;

pub(crate) fn repair<'a>(
    request: &Request<'a>,
    issuer: &Issuer,
    tools: &Toolbox,
    target: &Target,
    notices: &mut Notices,
) -> Conversation<'a> {
    let quirks = target.quirks;
    let mut conversation = steps::group(request, issuer, target, notices);
    attachments::read_text_files(&mut conversation, request.wire);
    if let Some(prompt) = target.help.own_prompt {
        replace_gpts_prompt(&mut conversation, prompt);
    }
    if tools.is_empty() && (request.hosted_tools.is_empty() || !target.speaks_as(request)) {
        retelling::narrate_calls(&mut conversation, tools);
    }
    if !issuer.wire.takes_images_in_results() {
        attachments::move_out_of_results(&mut conversation);
    }
    attachments::withhold(&mut conversation, request, target, notices);
    call_ids::rewrite(&mut conversation, tools, quirks);
    retelling::tell_refused_calls(&mut conversation, tools, target);
    if quirks.has(Quirk::OneCallPerStep) {
        retelling::split_batches(&mut conversation);
    }
    conversation.system.extend(
        tools
            .functions()
            .filter_map(|function| function.in_prompt.clone()),
    );
    // Servers that imitate Anthropic's wire may pass over a schema without a word.
    let may_be_ignored = target.wire == Wire::Anthropic && !target.is_claude();
    if let Some(format) = &request.format
        && (may_be_ignored || target.has_schema_in_prompt(request))
    {
        let schema = format
            .schema
            .as_ref()
            .map_or(r#"{"type":"object"}"#, |schema| schema.get());
        let demand = "Your final answer must be one JSON value, with no other text and no code fence, that fits this schema:";
        conversation
            .system
            .push(Text::plain(&format!("{demand}\n{schema}")));
    }
    order::satisfy_templates(&mut conversation, quirks);
    order::end_on_the_user(&mut conversation, request, target, notices);
    conversation
}

/// A thread keeps the prompt of the model that began it, and GPT's is about tools that others lack.
fn replace_gpts_prompt(conversation: &mut Conversation<'_>, own: &str) {
    let is_gpts = |text: &Text<'_>| {
        let first_sentence = text.escaped().split(". ").next().unwrap_or_default();
        first_sentence.starts_with("You are Codex") && first_sentence.contains("GPT")
    };
    if conversation.system.iter().any(is_gpts) {
        conversation.system.retain(|text| !is_gpts(text));
        conversation.system.insert(0, Text::plain(own.trim()));
    }
}
