//! Checks the settings that are about to be sent against those that the client asked for.

use crate::conversation::{
    Effort, Loss, LossKind, Member, Notices, Request, Target, ToolChoice, Wire,
};
use crate::json::{Field, Object, camel_case};

/// For settings that an encoder wrote. A choice of tool, a schema and stop sequences that are not
/// among them are still met, since the reply is held to them.
pub(crate) fn check_settings(
    request: &Request<'_>,
    target: &Target,
    sent: &Object<'_>,
    notices: &mut Notices,
) {
    let arrives = |member: Member| member.paths(target.wire).iter().any(|path| sent.has(path));
    let takes_parallel_calls =
        request.parallel_tool_calls == Some(true) && target.wire == Wire::Anthropic;
    let asked = [
        (Member::Temperature, request.temperature.is_some()),
        (Member::TopP, request.top_p.is_some()),
        (Member::PresencePenalty, request.presence_penalty.is_some()),
        (
            Member::FrequencyPenalty,
            request.frequency_penalty.is_some(),
        ),
        (Member::CacheKey, request.body.has("prompt_cache_key")),
        (
            Member::ParallelCalls,
            request.parallel_tool_calls.is_some() && !takes_parallel_calls,
        ),
        (
            Member::ToolChoice,
            !matches!(request.tool_choice, ToolChoice::Auto),
        ),
        (Member::Format, request.format.is_some()),
        (Member::Stops, !request.stop_sequences.is_empty()),
    ];
    for (member, is_asked) in asked {
        if is_asked && !arrives(member) {
            declare_member(request, member, notices);
        }
    }
    let has_strict_tools = request.tools.iter().any(|tool| tool.is_strict());
    if has_strict_tools && target.wire == Wire::Gemini && !arrives(Member::ToolChoice) {
        notices.declare(Member::ToolStrict.path(request.wire));
    }
    if matches!(target.wire, Wire::Anthropic | Wire::Gemini) {
        declare_labels_of_the_format(request, notices);
    }
    check_cap(request, target, sent, notices);
    check_thinking(request, target, sent, notices);
}

/// Under each name that the client used for it.
fn declare_member(request: &Request<'_>, member: Member, notices: &mut Notices) {
    for path in member.paths(request.wire) {
        if request.body.has(path) {
            notices.declare(path);
        }
    }
}

fn declare_labels_of_the_format(request: &Request<'_>, notices: &mut Notices) {
    for holder in ["response_format.json_schema", "text.format"] {
        for label in ["name", "description"] {
            let path = format!("{holder}.{label}");
            if request.format.is_some() && request.body.has(&path) {
                notices.declare(&path);
            }
        }
    }
}

fn cap_in(body: &Object<'_>, wire: Wire) -> Option<u64> {
    let caps = Member::Cap.paths(wire).iter();
    caps.filter_map(|path| Field(body.get(path)).parse()).min()
}

fn check_cap(request: &Request<'_>, target: &Target, sent: &Object<'_>, notices: &mut Notices) {
    let Some(cap) = request.max_output_tokens else {
        return;
    };
    if cap == 0 && target.wire == Wire::Gemini {
        let reason = "Gemini takes a cap of 0 for no cap";
        notices.refuse(Member::Cap.path(request.wire), reason);
    }
    if cap_in(sent, target.wire) != Some(cap) {
        declare_member(request, Member::Cap, notices);
    }
}

/// A level or a budget is a hint. "Off" is a demand, which a model with no such setting meets by itself.
pub(crate) fn check_thinking(
    request: &Request<'_>,
    target: &Target,
    sent: &Object<'_>,
    notices: &mut Notices,
) {
    let Some(wanted) = request.effort else { return };
    let path = request.thinking_member;
    let written = Member::Thinking.paths(target.wire).iter();
    let written: Vec<_> = written.filter_map(|path| sent.get(path)).collect();
    let Some(effort) = target.effort_for(wanted) else {
        notices.add("the model has no reasoning effort setting, so none was sent");
        return notices.declare(path);
    };
    if effort != wanted {
        notices.add(format!(
            "sent effort {} for {}",
            effort.name(),
            wanted.name()
        ));
    }
    let arrives = match request.thinking_budget {
        Some(budget) => {
            let digits = budget.to_string();
            let mut numbers = written.iter().flat_map(|json| json.split([':', ',', '}']));
            numbers.any(|number| number == digits)
        }
        None => effort == wanted && !written.is_empty(),
    };
    if arrives {
        return;
    }
    if wanted != Effort::None {
        return notices.declare(path);
    }
    let reason = "this model's thinking cannot be turned off";
    let loss = Loss {
        words: reason.to_owned(),
        kind: LossKind::Lesser,
    };
    notices.note_unmet(path, reason, Some(loss));
}

/// For a body that is carried: declares each of the client's settings that an edit has changed.
pub(crate) fn declare_differences(request: &Request<'_>, sent: &Object<'_>, notices: &mut Notices) {
    let wire = request.wire;
    let mut passed_over = vec![
        "model",
        "stream",
        "stream_options.include_usage",
        "anthropic_version",
    ];
    for member in [Member::Instructions, Member::History, Member::Tools] {
        passed_over.extend(member.paths(wire));
    }
    if cap_in(sent, wire) == request.max_output_tokens {
        passed_over.extend(Member::Cap.paths(wire));
    }
    let differences = Differences { wire, passed_over };
    differences.declare("", &request.body, sent, notices);
}

struct Differences {
    wire: Wire,
    /// Framing, and the members whose edits are declared where they are made.
    passed_over: Vec<&'static str>,
}

impl Differences {
    fn declare(&self, holder: &str, asked: &Object<'_>, sent: &Object<'_>, notices: &mut Notices) {
        for (name, before) in asked.members() {
            let after = sent.member(name);
            let is_untouched = after.is_some_and(|after| std::ptr::eq(before, after));
            if is_untouched || before == "null" {
                continue;
            }
            let path = match self.wire {
                Wire::Gemini => format!("{holder}{}", camel_case(name)),
                _ => format!("{holder}{name}"),
            };
            if self.passed_over.contains(&path.as_str()) || after == Some(before) {
                continue;
            }
            // No edit goes deeper than this, so neither need the search for one.
            let may_descend = path.matches('.').count() < 3;
            match (Object::of(before), after.and_then(Object::of)) {
                (Some(before), Some(after)) if may_descend => {
                    self.declare(&format!("{path}."), &before, &after, notices)
                }
                _ => notices.declare(&path),
            }
        }
    }
}
