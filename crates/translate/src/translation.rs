//! The request pipeline, from a parsed request to a provider's body.

use serde_json::value::RawValue;

use crate::client::responses;
use crate::conversation::names::joined;
use crate::conversation::{
    Calls, Carriage, Change, Client, Failure, Item, Member, Notices, Plan, Quirk, Request, Target,
    ToolChoice, ToolRef, Toolbox, Toolset, UnseenImage, Wire,
};
use crate::json::Body;
use crate::provider::anthropic::BINDING_BETA;
use crate::repair::tools;
use crate::{carry, fates, rebuilding, toolset};

const BETA_HEADER: &str = "anthropic-beta";

/// A request in its provider's terms.
pub struct Translation {
    /// Empty if there is a refusal.
    pub body: Body,
    /// Beside those that every request to this provider has.
    pub headers: Vec<(String, String)>,
    pub plan: Plan,
    pub notices: Notices,
    /// The body has a note in place of each. With their descriptions it would have those.
    pub unseen: Vec<UnseenImage>,
    /// Names a demand that this provider cannot meet. Nothing may then be sent.
    pub refusal: Option<Failure>,
}

/// The same request and target always give the same bytes.
pub fn translate(request: &Request<'_>, target: &Target) -> Translation {
    let mut usual = target.wire.quirks();
    // Only older models need it, and a client of their own wire knows which it asks.
    if target.speaks_as(request) {
        usual = usual.without(Quirk::SchemaInPromptWithTools);
    }
    let target = &Target {
        quirks: usual.overlaid(target.quirks),
        ..target.clone()
    };
    under_a_toolset(request, target).unwrap_or_else(|| as_asked(request, target))
}

/// The provider gets the recast request, and the reply is held to Codex's own.
fn under_a_toolset(request: &Request<'_>, target: &Target) -> Option<Translation> {
    if target.toolset == Toolset::Native || request.client != Client::Codex {
        return None;
    }
    // Codex's tools must be known by their own names, whatever the model is able to take.
    let plain = Target {
        help: target.help.clone(),
        ..Target::default()
    };
    let codexs_tools = tools::lower(request, &plain, &mut Notices::default());
    let recast = toolset::recast(request, &codexs_tools, target)?;
    let target = &Target {
        quirks: target.quirks.without(Quirk::PassThrough),
        ..target.clone()
    };
    let mut recast_request = responses::parse(&recast.body).ok()?;
    recast_request.cache_key = Some(request.conversation_id().into());
    let mut translation = as_asked(&recast_request, target);
    let models = translation.plan;
    let tools = toolset::joined(models.tools, codexs_tools);
    translation.plan = Plan {
        may_call: models.may_call,
        calls: models.calls,
        needs_an_answer: models.needs_an_answer,
        estimated_input: models.estimated_input,
        output_cap: models.output_cap,
        is_cap_chosen: models.is_cap_chosen,
        toolset: recast.toolset,
        next_call: recast.next_call,
        caveat: recast.caveat,
        ..plan(request, target, tools, false)
    };
    Some(translation)
}

fn as_asked(request: &Request<'_>, target: &Target) -> Translation {
    let carried = if target.carries(request) {
        carry::request(request, target)
    } else {
        None
    };
    let is_carried = carried.is_some();
    let outgoing = carried.unwrap_or_else(|| rebuilding::whole(request, target));
    let mut notices = outgoing.notices;
    let headers = headers(request, target, &mut notices);
    let refusal = fates::settle(request, target, &mut notices);
    Translation {
        body: if refusal.is_none() {
            outgoing.body
        } else {
            Body::default()
        },
        headers,
        plan: plan(request, target, outgoing.tools, is_carried),
        notices,
        unseen: outgoing.unseen,
        refusal,
    }
}

fn plan(request: &Request<'_>, target: &Target, tools: Toolbox, is_carried: bool) -> Plan {
    let used_call_ids = request.items.iter().filter_map(|item| match item {
        Item::Call { id, .. } => Some(&**id),
        Item::Search(search) => Some(&*search.call_id),
        _ => None,
    });
    let is_plain = !is_carried || has_one_plain_reply(request);
    let calls = match request.tool_choice {
        _ if request.compacts => Calls::Optional,
        // The choice of a tool that is no function.
        ToolChoice::Auto if is_carried && request.forces_a_hosted_tool() => Calls::Required,
        ToolChoice::Auto => Calls::Optional,
        ToolChoice::None => Calls::Forbidden,
        ToolChoice::Required | ToolChoice::Named(_) => Calls::Required,
    };
    let json_demand = json_demand(request, is_carried);
    let choices = choice_count(request);
    Plan {
        client: request.client,
        clients_wire: request.wire,
        issuer: target.issuer(),
        may_call: !tools.is_empty() && calls != Calls::Forbidden,
        calls,
        takes_one_call: request.parallel_tool_calls == Some(false)
            && request.client != Client::Codex
            && !is_carried,
        allowed_tools: allowed_tools(request, &tools, is_carried),
        tools,
        needs_an_answer: request.needs_an_answer()
            && request.stop_sequences.is_empty()
            && request.max_output_tokens != Some(0)
            && request.body.get("background") != Some("true"),
        estimated_input: request.tokens(),
        output_cap: target.output_cap(request),
        is_cap_chosen: request
            .max_output_tokens
            .or(target.max_output_tokens)
            .is_some(),
        output_limit: target.output_limit,
        used_call_ids: used_call_ids.collect(),
        wants_json: request.format.is_some(),
        json_demand: json_demand.filter(|_| choices == 1),
        json_demand_of_each: json_demand.filter(|_| choices > 1),
        choices,
        needs_a_function: matches!(&request.tool_choice, ToolChoice::Named(tool) if request.tools.iter().any(|one| one.tool == *tool)),
        unenforced_schema: unenforced_schema(request, target),
        signs_early: request.wire == Wire::Anthropic && !is_carried,
        stop_sequences: if is_plain && !request.body.has("include_stop_str_in_output") {
            request.stop_sequences.clone()
        } else {
            Vec::new()
        },
        compacts: request.compacts && !is_carried,
        carriage: is_carried.then_some(Carriage {
            streams: request.stream,
            wants_usage: request.wants_usage,
            is_mended: is_plain && matches!(request.wire, Wire::Chat | Wire::Anthropic),
        }),
        starts_in_think: target.quirks.has(Quirk::StartsInThink),
        context_window: target.context_window,
        toolset: Toolset::Native,
        next_call: None,
        caveat: None,
        trimming: None,
    }
}

/// The member that demands JSON, if the reply can be held to that.
fn json_demand(request: &Request<'_>, is_carried: bool) -> Option<&'static str> {
    // A reply that goes on from a prefill, or ends at a stop sequence, is only a piece of the answer.
    let is_whole =
        request.stop_sequences.is_empty() && !(is_carried && request.ends_on_the_model());
    if request.format.is_none() || !is_whole || request.compacts {
        return None;
    }
    let mut paths = Member::Format.paths(request.wire).iter();
    paths.find(|path| request.body.has(path)).copied()
}

/// The schema, if the provider may not hold the reply to it as the client's own API would.
fn unenforced_schema(request: &Request<'_>, target: &Target) -> Option<Box<RawValue>> {
    let schema = request.format.as_ref()?.schema.as_ref()?;
    let always_enforces = |wire| matches!(wire, Wire::Anthropic | Wire::Gemini);
    let is_in_doubt = target.has_schema_in_prompt(request)
        || (always_enforces(request.wire) && !always_enforces(target.wire));
    is_in_doubt.then(|| schema.clone().into_owned())
}

fn choice_count(request: &Request<'_>) -> u64 {
    let paths = ["n", "generationConfig.candidateCount"].into_iter();
    let counts = paths.filter_map(|path| request.unread.get(path)?.parse().ok());
    counts.fold(1, u64::max)
}

/// The reply will be one message, whose calls are all to the client's functions.
fn has_one_plain_reply(request: &Request<'_>) -> bool {
    choice_count(request) == 1
        && request.hosted_tools.is_empty()
        && !request.body.has("functions")
        && !request.body.has("mcp_servers")
}

fn allowed_tools(request: &Request<'_>, tools: &Toolbox, is_carried: bool) -> Option<Vec<String>> {
    let allowed = match &request.tool_choice {
        ToolChoice::Named(tool) => std::slice::from_ref(tool),
        _ => request.allowed_tools.as_deref()?,
    };
    let names = |tool: &ToolRef<'_>| match &tool.namespace {
        _ if !is_carried => vec![tools.wire_name(tool).into_owned()],
        Some(group) => vec![format!("{group}.{}", tool.name), joined(tool)],
        None => vec![tool.name.to_string()],
    };
    Some(allowed.iter().flat_map(names).collect())
}

fn headers(request: &Request<'_>, target: &Target, notices: &mut Notices) -> Vec<(String, String)> {
    let mut headers = Vec::new();
    for change in &target.changes {
        if let Change::SessionHeader(name) = change
            && !headers.iter().any(|(known, _)| known == name)
        {
            headers.push((name.clone(), request.conversation_id().to_owned()));
        }
    }
    let is_refused = |flag: &str| {
        let names_it =
            |change: &Change| matches!(change, Change::NoBeta(name) if name == flag || name == "*");
        target.wire != Wire::Anthropic || target.changes.iter().any(names_it)
    };
    let mut flags = Vec::new();
    if target.wire == Wire::Anthropic && target.quirks.has(Quirk::DropVoidedThinking) {
        flags.push(BINDING_BETA);
    }
    for flag in request.beta_flags() {
        if is_refused(flag) {
            notices.declare(BETA_HEADER);
        } else if !flags.contains(&flag) {
            flags.push(flag);
        }
    }
    if !flags.is_empty() {
        headers.push((BETA_HEADER.to_owned(), flags.join(",")));
    }
    headers
}
