//! The request pipeline, from a parsed request to a provider's body.

use crate::conversation::envelope::Issuer;
use crate::conversation::{Effort, Item, Notices, Plan, Quirk, Request, Target, ToolChoice};
use crate::json;
use crate::provider::{self, Prepared};
use crate::repair::{history, tools};

/// A request in its provider's terms.
pub struct Translation {
    pub body: Vec<u8>,
    pub plan: Plan,
    pub notices: Notices,
}

/// The same request and target always give the same bytes.
pub fn translate(request: &Request<'_>, target: &Target) -> Translation {
    let (target, mut notices) = (
        &Target {
            quirks: target.wire.quirks().overlaid(target.quirks),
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
    let declared = if passes_through || request.compacts {
        &[]
    } else {
        &request.tools[..]
    };
    let tools = tools::lower(declared, target.quirks, &mut notices);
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
        let conversation = history::repair(request, &issuer, &tools, target.quirks, &mut notices);
        provider::encode(&Prepared {
            request,
            conversation: &conversation,
            tools: &tools,
            effort,
            target,
        })
    };
    let body = json::overlaid(body, &target.extra_body);
    let used_call_ids = request.items.iter().filter_map(|item| match item {
        Item::Call(call) => Some(&*call.id),
        _ => None,
    });
    let plan = Plan {
        issuer,
        may_call: !tools.is_empty() && !matches!(request.tool_choice, ToolChoice::None),
        tools,
        used_call_ids: used_call_ids.collect(),
        wants_json: request.format.is_some(),
        compacts: request.compacts && !passes_through,
        passes_through,
        starts_in_think: target.quirks.has(Quirk::StartsInThink),
        context_window: target.context_window,
    };
    Translation {
        body,
        plan,
        notices,
    }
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
