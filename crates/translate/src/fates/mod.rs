//! The one place that decides what becomes of each member of a request: carried, refused or declared.
//!
//! | The member is | and it cannot be carried |
//! |---|---|
//! | A hint | It is left out, and its path is declared |
//! | A demand | The request is refused by that path. An agent goes without, and its user is told |
//! | A cap, or about storage, residency, routing or safety | The request is refused |
//!
//! `table` weighs the members that no parser reads, and `settings` checks those that are read
//! against what is about to be sent. A repair that takes something out says so in the `Notices`.

mod settings;
mod table;

use serde_json::json;

pub(crate) use self::settings::{check_settings, check_thinking, declare_differences};
use self::table::{Weight, is_within, rule_for};
use crate::conversation::{
    Class, Client, Failure, Loss, LossKind, Member, Notices, Place, Quirk, Request, Target,
    WEB_SEARCH, Wire,
};
use crate::json::{Field, Object};

const NO_SUCH_MEMBER: &str = "this provider's API has nothing like it";
const NO_STATE: &str = "no conversation is stored here, so send the whole history";

/// Whether a cure may simply leave this member out of a request on this wire.
pub(crate) fn is_a_hint(wire: Wire, path: &str) -> bool {
    let demands = [
        Member::Instructions,
        Member::History,
        Member::Tools,
        Member::ToolChoice,
        Member::Format,
        Member::Cap,
        Member::Stops,
        Member::Thinking,
    ];
    let mut of_demands = demands.iter().flat_map(|member| member.paths(wire));
    // The rule for `include` is about one of its values.
    let weight = rule_for(wire, path).filter(|_| path != "include");
    !["model", "anthropic_version"].contains(&path)
        && !of_demands.any(|demand| is_within(demand, path) || is_within(path, demand))
        && weight.is_none_or(|rule| rule.weight == Weight::Hint)
}

/// Whether the provider has part of the conversation, so that its history cannot be written anew.
pub(crate) fn needs_state(request: &Request<'_>) -> bool {
    request.unread.iter().any(|member| {
        rule_for(request.wire, &member.path)
            .is_some_and(|rule| rule.weight == Weight::State && !rule.is_idle(member.json))
    })
}

/// Gives a fate to each unread member in this part of a request that is written anew. Those that
/// the provider's wire has are added to `settings`.
pub(crate) fn place_unread(
    place: Place,
    request: &Request<'_>,
    target: &Target,
    settings: &mut Object<'_>,
    notices: &mut Notices,
) {
    if request.unread.is_overfull {
        let reason = "it has more kinds of unknown members than are kept track of";
        notices.refuse(Member::History.path(request.wire), reason);
    }
    for member in request.unread.iter().filter(|one| one.place == place) {
        let path = member.path.as_str();
        // Codex asks Azure to store, though it holds the history itself.
        if request.client == Client::Codex && path == "store" {
            if settings.get(path) != Some(member.json) {
                notices.declare(path);
            }
            continue;
        }
        let weight = match rule_for(request.wire, path) {
            Some(rule) if !rule.is_idle(member.json) => rule.weight,
            _ => Weight::Hint,
        };
        let new_path = if place == Place::Settings {
            path_at_the_provider(path, weight, request, target)
        } else {
            None
        };
        match (new_path, weight) {
            (Some(new_path), _) if !is_left_out(new_path, target) => {
                settings.set(new_path, member.json)
            }
            _ if settings.get(path) == Some(member.json) => {}
            _ if path == "web_search_options" && target.wire == Wire::Responses => {}
            (Some(_), _) | (_, Weight::Hint) => notices.declare(path),
            (_, Weight::Demand) => {
                let words = format!("left out `{path:.100}`: {NO_SUCH_MEMBER}");
                notices.give_up(path, NO_SUCH_MEMBER, words);
            }
            (_, Weight::Strict) => notices.refuse(path, NO_SUCH_MEMBER),
            (_, Weight::State) => notices.refuse(path, NO_STATE),
        }
    }
}

/// Where a setting goes in a request that is translated. `weight` is that of its value.
fn path_at_the_provider<'p>(
    path: &'p str,
    weight: Weight,
    request: &Request<'_>,
    target: &Target,
) -> Option<&'p str> {
    let rule = rule_for(request.wire, path);
    let is_same_wire = request.wire == target.wire;
    let on_another_wire = rule.and_then(|rule| rule.path_on(target.wire));
    match rule.map_or(Weight::Hint, |rule| rule.weight) {
        // What these ask for could not come back in a reply that is translated.
        Weight::State | Weight::Demand => None,
        Weight::Strict if is_about_the_output(path) => None,
        Weight::Strict if is_same_wire => Some(path),
        // Many providers refuse a member that they do not know, and this value asks for nothing.
        Weight::Strict if weight == Weight::Hint => None,
        Weight::Strict => on_another_wire,
        // Codex's hints are meant for OpenAI.
        Weight::Hint if request.client == Client::Codex => None,
        Weight::Hint if target.quirks.has(Quirk::NoOptionalFields) => None,
        Weight::Hint if is_same_wire => Some(path),
        Weight::Hint => on_another_wire,
    }
}

fn is_about_the_output(path: &str) -> bool {
    let name = path.trim_start_matches("generationConfig.");
    [
        "n",
        "modalities",
        "audio",
        "image",
        "compaction",
        "candidateCount",
        "responseModalities",
        "speechConfig",
        "imageConfig",
    ]
    .contains(&name)
}

/// Whether the user, or a refusal, has had this member of the provider's wire left out.
fn is_left_out(path: &str, target: &Target) -> bool {
    let is_a_summary = path == "reasoning.summary" && target.quirks.has(Quirk::NoResponsesExtras);
    is_a_summary || target.left_out().any(|outer| is_within(path, outer))
}

/// The tools that are no functions, as the provider is to get them. `is_reply_carried`: their
/// work can reach the client.
pub(crate) fn hosted_tools(
    request: &Request<'_>,
    target: &Target,
    is_reply_carried: bool,
    notices: &mut Notices,
) -> Vec<String> {
    let mut tools = Vec::new();
    for tool in &request.hosted_tools {
        if is_reply_carried {
            tools.push(tool.written.to_string());
            continue;
        }
        let path = format!("{}.{}", tool.holder, tool.kind);
        let reason = "it is a server tool, or another kind that only a provider of the client's own API knows";
        if request.client == Client::Codex && tool.kind == WEB_SEARCH {
            if !target.help.searches {
                // Codex offers it unasked, and can work without.
                let loss = Loss {
                    words: "left out the web search, which needs [search] in the config file"
                        .into(),
                    kind: LossKind::Lesser,
                };
                notices.note_unmet(&path, reason, Some(loss));
            }
        } else if request.tools.is_empty() {
            // The model would answer from memory, and the client would take that for the tool's result.
            notices.refuse(&path, reason);
        } else {
            let words = format!(
                "left out the {} tool, which this provider cannot run",
                tool.kind
            );
            notices.give_up(&path, reason, words);
        }
    }
    if let Some(options) = request.unread.get("web_search_options")
        && target.wire == Wire::Responses
    {
        tools.push(search_tool(Field(Some(options))));
    }
    tools
}

/// Chat's `web_search_options` as a tool of the Responses wire.
fn search_tool(options: Field<'_>) -> String {
    let mut tool = options.0.and_then(Object::of).unwrap_or_default();
    tool.set("type", &json!(WEB_SEARCH).to_string());
    let [location] = options.fields(["user_location"]);
    if let [Field(Some(approximate))] = location.fields(["approximate"]) {
        tool.set("user_location", approximate);
        tool.set("user_location.type", r#""approximate""#);
    }
    tool.to_json()
}

/// Turns the demands that are not met into losses to tell of, or into the request's refusal.
pub(crate) fn settle(
    request: &Request<'_>,
    target: &Target,
    notices: &mut Notices,
) -> Option<Failure> {
    // A provider of the client's own wire says so itself, for as long as it is told of the choice.
    let is_told = target.carries(request) && !target.quirks.has(Quirk::NoToolChoice);
    if !is_told && request.client == Client::Program && request.forces_a_missing_tool() {
        let reason = "it forces a call to a tool that the request does not have";
        notices.refuse(Member::ToolChoice.path(request.wire), reason);
    }
    for unmet in std::mem::take(&mut notices.unmet) {
        match unmet.loss {
            Some(loss) if request.client != Client::Program => notices.lose(loss),
            _ => {
                let message = format!(
                    "`{}` is not supported for {:.100}: {}",
                    unmet.path, target.model, unmet.reason
                );
                let mut refusal = Failure::new(Class::BadRequest, message);
                refusal.param = Some(unmet.path);
                return Some(refusal);
            }
        }
    }
    None
}
