//! The edits to the small members of a request that is carried.

use crate::conversation::{Client, Member, Place, Quirk, Request, Target, Wire};
use crate::fates;
use crate::json::{Field, Object, to_json};
use crate::provider::anthropic::{DROP_VOIDED, VERTEX_VERSION};

const ENCRYPTED_REASONING: &str = r#""reasoning.encrypted_content""#;
const SWITCHES: [Quirk; 4] = [
    Quirk::ThinkingSwitch,
    Quirk::AdaptiveThinkingSwitch,
    Quirk::EnableThinkingSwitch,
    Quirk::TemplateThinkingSwitch,
];

pub(super) fn edit(body: &mut Object<'_>, request: &Request<'_>, target: &Target) {
    set_model(body, target);
    ask_for_a_stream(body, request, target);
    set_cap(body, request, target);
    leave_out_refused(body, request, target);
    let has = |quirk| target.quirks.has(quirk);
    if has(Quirk::DropVoidedThinking) && !request.hides_reasoning && target.wire == Wire::Anthropic
    {
        body.set("thinking.block_binding", DROP_VOIDED);
    }
    // A client that has its conversation's id only in a header would miss the provider's cache.
    let keyed = [
        ("prompt_cache_key", Quirk::CacheKeyField),
        ("session_id", Quirk::CacheKeySession),
    ];
    for (name, quirk) in keyed {
        if let Some(key) = &request.cache_key
            && has(quirk)
            && !has(Quirk::NoOptionalFields)
            && Member::CacheKey.paths(target.wire).contains(&name)
            && !body.has("prompt_cache_key")
            && !body.has(name)
        {
            body.set(name, &to_json(key));
        }
    }
}

fn set_model(body: &mut Object<'_>, target: &Target) {
    match target.wire {
        // It is in the URL.
        Wire::Gemini => body.remove("model"),
        Wire::Anthropic if target.quirks.has(Quirk::VertexBody) => {
            body.remove("model");
            body.set("anthropic_version", &to_json(VERTEX_VERSION));
        }
        _ => body.set("model", &to_json(&target.model)),
    }
}

/// Only a stream shows that a slow provider is alive, and what a reply cost that was cancelled.
fn ask_for_a_stream(body: &mut Object<'_>, request: &Request<'_>, target: &Target) {
    let cannot_stream = body.has("audio")
        || body.get("background") == Some("true")
        || request.max_output_tokens == Some(0);
    if target.wire == Wire::Gemini || (cannot_stream && !request.stream) {
        return;
    }
    body.set("stream", "true");
    match target.wire {
        Wire::Chat if target.quirks.has(Quirk::NoStreamOptions) => body.remove("stream_options"),
        Wire::Chat => body.set("stream_options.include_usage", "true"),
        _ => {}
    }
}

fn set_cap(body: &mut Object<'_>, request: &Request<'_>, target: &Target) {
    let wants_the_new_name =
        target.wire == Wire::Chat && target.quirks.has(Quirk::MaxCompletionTokens);
    let Some(cap) = target.output_cap(request) else {
        return;
    };
    let paths = Member::Cap.paths(target.wire);
    let written = paths.iter().copied().find(|path| body.has(path));
    let path = match written {
        _ if wants_the_new_name => "max_completion_tokens",
        Some(_) if Some(cap) == request.max_output_tokens => return,
        written => written.unwrap_or(Member::Cap.path(target.wire)),
    };
    for other in paths.iter().filter(|other| **other != path) {
        body.remove(other);
    }
    body.set(path, &cap.to_string());
}

fn leave_out_refused(body: &mut Object<'_>, request: &Request<'_>, target: &Target) {
    let has = |quirk| target.quirks.has(quirk);
    let mut refused = Vec::new();
    if has(Quirk::NoSampling) {
        refused.extend(Member::SAMPLING);
    }
    if has(Quirk::NoParallelFlag) {
        refused.push(Member::ParallelCalls);
    }
    if has(Quirk::NoToolChoice) {
        refused.push(Member::ToolChoice);
    }
    if target.has_schema_in_prompt(request) && request.client != Client::Codex {
        refused.push(Member::Format);
    }
    if has(Quirk::NoOptionalFields) {
        refused.push(Member::CacheKey);
    }
    for path in refused.iter().flat_map(|member| member.paths(target.wire)) {
        body.remove(path);
    }
    if has(Quirk::NoCacheMarks) {
        body.remove("cache_control");
    }
    if target.wire == Wire::Responses
        && (has(Quirk::NoResponsesExtras) || has(Quirk::NoOptionalFields))
    {
        body.remove("reasoning.summary");
        leave_out_encrypted_reasoning(body);
    }
    if has(Quirk::NoOptionalFields) {
        for member in request.unread.iter() {
            let is_optional =
                member.path != "include" && fates::is_a_hint(target.wire, &member.path);
            if member.place == Place::Settings && is_optional {
                body.remove(&member.path);
            }
        }
    }
}

fn leave_out_encrypted_reasoning(body: &mut Object<'_>) {
    let included = Field(body.get("include")).entries();
    let kept: Vec<_> = included
        .iter()
        .filter_map(|entry| entry.0)
        .filter(|entry| *entry != ENCRYPTED_REASONING)
        .collect();
    if kept.is_empty() {
        body.remove("include");
    } else if kept.len() < included.len() {
        let list = format!("[{}]", kept.join(","));
        body.set("include", &list);
    }
}

/// Whether the provider is known not to take the client's way to ask for thinking.
pub(super) fn has_unfit_thinking(request: &Request<'_>, target: &Target) -> bool {
    let has = |quirk| target.quirks.has(quirk);
    let has_any = |paths: &[&str]| paths.iter().any(|path| request.body.has(path));
    let of_switches: &[&str] = match request.wire {
        Wire::Chat => &[
            "thinking",
            "enable_thinking",
            "chat_template_kwargs.enable_thinking",
        ],
        Wire::Responses => &[],
        Wire::Anthropic | Wire::Gemini => Member::Thinking.paths(request.wire),
    };
    let is_off = has(Quirk::NoThinkingSwitch) || has(Quirk::ThinkingOff);
    if is_off && has_any(of_switches) {
        return true;
    }
    let Some(wanted) = request.effort else {
        return false;
    };
    // Our table never lowers what a provider would take. Codex chooses from that table.
    let is_ladder_firm = !target.are_efforts_in_doubt || request.client == Client::Codex;
    let is_changed = has(Quirk::NoEffort)
        || has(Quirk::ThinkingOff)
        || ((is_ladder_firm || target.has_a_narrowed_ladder())
            && target.effort_for(wanted) != Some(wanted));
    match request.wire {
        Wire::Anthropic | Wire::Gemini => has(Quirk::NoEffort),
        _ => {
            let needs_a_switch = SWITCHES.into_iter().any(has) && !has_any(of_switches);
            has_any(&["reasoning_effort", "reasoning.effort"]) && (is_changed || needs_a_switch)
        }
    }
}

/// Puts the encoder's way to ask for thinking in place of the client's.
pub(super) fn replace_thinking(body: &mut Object<'_>, written: &Object<'_>, wire: Wire) {
    for path in Member::Thinking.paths(wire) {
        match written.get(path) {
            Some(json) => body.set(path, json),
            None => body.remove(path),
        }
    }
    // A summary of no reasoning is refused.
    if wire == Wire::Responses && !written.has("reasoning.effort") {
        body.remove("reasoning");
    }
}
