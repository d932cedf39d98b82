//! The request pipeline, from a parsed request to a provider's body.

use crate::conversation::UnseenImage;
use crate::conversation::envelope::Issuer;
use crate::conversation::{
    Change, Effort, Item, Notices, Plan, Quirk, Request, Target, ToolChoice, Toolbox, Wire,
};
use crate::json;
use crate::provider::{self, Prepared};
use crate::repair::{history, tools};

/// A request in its provider's terms.
pub struct Translation {
    pub body: Vec<u8>,
    /// Beside those that every request to this provider has.
    pub headers: Vec<(String, String)>,
    pub plan: Plan,
    pub notices: Notices,
    /// The body has a note in place of each. With their descriptions it would have those.
    pub unseen: Vec<UnseenImage>,
}

/// The same request and target always give the same bytes.
pub fn translate(request: &Request<'_>, target: &Target) -> Translation {
    let mut quirks = target.wire.quirks().overlaid(target.quirks);
    if request.wire != Wire::Responses {
        quirks = quirks.without(Quirk::PassThrough);
    }
    let (target, mut notices) = (
        &Target {
            quirks,
            ..target.clone()
        },
        Notices::default(),
    );
    let issuer = Issuer {
        wire: target.wire,
        host: target.host.clone(),
        model: target.model.clone(),
    };
    let passes_through = target.passes_through();
    let tools = tools::lower(
        tools::offered(request, target).into_iter(),
        target,
        &mut notices,
    );
    let mut unseen = Vec::new();
    let effort = request
        .effort
        .and_then(|wanted| nearest_effort(wanted, target, &mut notices));
    let body = if passes_through {
        provider::pass_on(request, effort, target, &mut notices)
    } else {
        request
            .notices
            .iter()
            .for_each(|notice| notices.add(notice));
        let mut conversation = history::repair(request, &issuer, &tools, target, &mut notices);
        unseen = std::mem::take(&mut conversation.unseen);
        if request.search_domains.is_some() && !target.help.searches {
            notices.add("left out the web search, which needs [search] in the config file");
        }
        if target.wire == Wire::Anthropic
            && request
                .presence_penalty
                .or(request.frequency_penalty)
                .is_some()
        {
            notices.add("left out the penalties, which this wire does not have");
        }
        provider::encode(&Prepared {
            request,
            conversation: &conversation,
            tools: &tools,
            effort,
            target,
        })
    };
    // The user's own members come last, so that no cure takes one out.
    let body = json::overlaid(without_refused_fields(body, target), &target.extra_body);
    Translation {
        body,
        headers: headers(request, target),
        plan: plan(request, target, issuer, tools),
        unseen,
        notices,
    }
}

fn plan(request: &Request<'_>, target: &Target, issuer: Issuer, tools: Toolbox) -> Plan {
    let used_call_ids = request.items.iter().filter_map(|item| match item {
        Item::Call(call) => Some(&*call.id),
        Item::Search(search) => Some(&*search.call_id),
        _ => None,
    });
    let passes_through = target.passes_through();
    Plan {
        issuer,
        may_call: !tools.is_empty() && !matches!(request.tool_choice, ToolChoice::None),
        tools,
        is_limited_to_tools: request.allowed_tools.is_some(),
        // A stop sequence may be the first thing that the model writes.
        needs_an_answer: request.needs_an_answer() && request.stop_sequences.is_empty(),
        estimated_input: request.tokens(),
        output_cap: target.output_cap(request),
        is_cap_chosen: request
            .max_output_tokens
            .or(target.max_output_tokens)
            .is_some(),
        output_limit: target.output_limit,
        used_call_ids: used_call_ids.collect(),
        wants_json: request.format.is_some(),
        signs_early: request.wire == Wire::Anthropic,
        stop_sequences: request.stop_sequences.clone(),
        compacts: request.compacts && !passes_through,
        passes_through,
        starts_in_think: target.quirks.has(Quirk::StartsInThink),
        context_window: target.context_window,
    }
}

fn without_refused_fields(body: Vec<u8>, target: &Target) -> Vec<u8> {
    target
        .changes
        .iter()
        .fold(body, |body, change| match change {
            Change::NoField(path) if path == "stream" => {
                json::without(json::without(body, path), "stream_options")
            }
            Change::NoField(path) => json::without(body, path),
            _ => body,
        })
}

fn headers(request: &Request<'_>, target: &Target) -> Vec<(String, String)> {
    let mut headers = Vec::new();
    for change in &target.changes {
        if let Change::SessionHeader(name) = change
            && !headers.iter().any(|(known, _)| known == name)
        {
            headers.push((name.clone(), request.conversation_id()));
        }
    }
    let own = target
        .quirks
        .has(Quirk::DropVoidedThinking)
        .then_some(provider::BINDING_BETA);
    let clients = request
        .betas
        .as_deref()
        .filter(|_| !target.quirks.has(Quirk::NoOptionalFields));
    let betas: Vec<_> = own.into_iter().chain(clients).collect();
    if target.wire == Wire::Anthropic && !betas.is_empty() {
        headers.push(("anthropic-beta".to_owned(), betas.join(",")));
    }
    headers
}

fn nearest_effort(wanted: Effort, target: &Target, notices: &mut Notices) -> Option<Effort> {
    let sent = wanted.clamp_to(target.ladder());
    match sent {
        None => notices.add("the model has no reasoning effort setting, so none was sent"),
        Some(sent) if sent != wanted => {
            notices.add(format!("sent effort {} for {}", sent.name(), wanted.name()))
        }
        Some(_) => {}
    }
    sent
}
