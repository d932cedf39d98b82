//! The request pipeline, from a parsed request to a provider's body.

use serde_json::{Map, Value};

use crate::conversation::Item;
use crate::envelope::Issuer;
use crate::ids::UsedIds;
use crate::request::ToolChoice;
use crate::tools::Toolbox;
use crate::wire::Prepared;
use crate::{Effort, Quirk, Quirks, Request, Wire, history, json, responses};

/// All that translation knows of the model that will get a request.
#[derive(Clone, Debug, Default)]
pub struct Target {
    pub wire: Wire,
    pub host: String,
    pub model: String,
    pub quirks: Quirks,
    /// `None` if unknown; empty if the model has no such setting.
    pub efforts: Option<Vec<Effort>>,
    pub context_window: Option<u64>,
    /// Sent only if set: a default cap narrows routing and counts against rate limits.
    pub max_output_tokens: Option<u64>,
    /// Laid over the body.
    pub extra_body: Map<String, Value>,
}

impl Target {
    /// The provider understands all that Codex sends, and its events go to the client as they are.
    pub fn passes_through(&self) -> bool {
        self.wire == Wire::Responses && self.quirks.has(Quirk::PassThrough)
    }

    pub(crate) fn ladder(&self) -> &[Effort] {
        if self.quirks.has(Quirk::EffortHighOnly) {
            &[Effort::None, Effort::High]
        } else if self.quirks.has(Quirk::EffortLowToHigh) {
            &[Effort::Low, Effort::Medium, Effort::High]
        } else {
            // `ultra` is Codex's own word.
            self.efforts.as_deref().unwrap_or(&Effort::ALL[..Effort::Ultra as usize])
        }
    }
}

/// What was repaired or left out, for the log. Never holds conversation text.
#[derive(Debug, Default)]
pub struct Notices(Vec<String>);

impl Notices {
    const MOST: usize = 32;

    pub(crate) fn add(&mut self, notice: impl AsRef<str>) {
        let notice = notice.as_ref();
        if self.0.len() < Self::MOST && !self.0.iter().any(|known| known == notice) {
            self.0.push(notice.to_owned());
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

pub struct Translation {
    pub body: Vec<u8>,
    pub plan: Plan,
    pub notices: Notices,
}

/// The little that reading a reply needs from its request, so that the request can be freed.
pub struct Plan {
    pub(crate) issuer: Issuer,
    pub(crate) tools: Toolbox,
    pub(crate) may_call: bool,
    pub(crate) used_call_ids: UsedIds,
    pub(crate) wants_json: bool,
    /// The reply is a summary, to be sealed in a compaction item.
    pub(crate) compacts: bool,
    pub(crate) passes_through: bool,
    pub(crate) starts_in_think: bool,
    pub(crate) context_window: Option<u64>,
}

/// The same request and target always give the same bytes.
pub fn translate(request: &Request<'_>, target: &Target) -> Translation {
    let (target, mut notices) =
        (&Target { quirks: target.wire.quirks().overlaid(target.quirks), ..target.clone() }, Notices::default());
    let issuer = Issuer { wire: target.wire, host: target.host.clone(), model: target.model.clone() };
    let passes_through = target.passes_through();
    let declared = if passes_through || request.compacts { &[] } else { &request.tools[..] };
    let tools = Toolbox::lower(declared, target.quirks, &mut notices);
    let effort = request.effort.and_then(|wanted| nearest_effort(wanted, target, &mut notices));
    let body = if passes_through {
        responses::pass_on(request, effort, target, &mut notices)
    } else {
        request.notices.iter().for_each(|notice| notices.add(notice));
        let conversation = history::repair(request, &issuer, &tools, target.quirks, &mut notices);
        target.wire.encode(&Prepared { request, conversation: &conversation, tools: &tools, effort, target })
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
    Translation { body, plan, notices }
}

fn nearest_effort(wanted: Effort, target: &Target, notices: &mut Notices) -> Option<Effort> {
    let sent = wanted.clamp_to(target.ladder());
    match sent {
        None => notices.add("the model has no reasoning effort setting, so none was sent"),
        Some(sent) if sent != wanted => notices.add(format!("sent effort {} for {}", sent.name(), wanted.name())),
        Some(_) => {}
    }
    sent
}
