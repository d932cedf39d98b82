//! DigitalOcean's event payloads, read leniently: one that we cannot read must not end a stream.

use serde::Deserialize;
use serde_json::{Map, Value, json};

use crossdex_session::{
    Approval, ApprovalKind, Body, Content, Fold, Level, Outcome, Tokens, tools,
};

pub(crate) fn body(raw: &Value, fold: &Fold) -> Body {
    let kind = raw["type"].as_str().unwrap_or_default();
    let data = &raw["data"];
    let text = |name| data[name].as_str().unwrap_or_default().to_owned();
    let count = |name| data[name].as_u64().unwrap_or(0);
    let hitl_id = || {
        data["hitl_id"]
            .as_str()
            .map_or_else(|| text("request_id"), str::to_owned)
    };
    match kind {
        "run.tool_call_started" => Body::ToolStarted {
            tool_call_id: text("tool_call_id"),
            name: text("name"),
            input: data.get("input").unwrap_or(&data["arguments"]).clone(),
        },
        "run.tool_call_completed" => {
            let started = fold
                .open_items()
                .find(|item| data["tool_call_id"] == item.id)
                .map(|item| &item.content);
            let (name, input) = match started {
                Some(Content::Tool(tool)) => (tool.name.clone(), tool.input.clone()),
                _ => ("tool".to_owned(), json!({})),
            };
            Body::ToolCompleted {
                tool_call_id: text("tool_call_id"),
                name,
                input,
                ok: data["ok"] == true,
                declined: false,
                duration_ms: count("duration_ms"),
                exit_code: data["exit_code"].as_i64(),
                summary: data["summary"].as_str().map(str::to_owned),
            }
        }
        "run.human_input_requested" => Body::ApprovalRequested {
            hitl_id: hitl_id(),
            payload: approval(data.get("payload").unwrap_or(data)),
        },
        "run.human_input_received" => Body::ApprovalResolved {
            by: None,
            hitl_id: hitl_id(),
            outcome: Outcome::deserialize(&data["outcome"]).unwrap_or(Outcome::Defer),
            reason: data["reason"].as_str().map(str::to_owned),
        },
        "run.usage_recorded" => Body::UsageRecorded {
            step_id: text("step_id"),
            model_id: text("model_id"),
            usage: Tokens::deserialize(&data["usage"]).unwrap_or_default(),
            context_window: None,
        },
        "run.completed" => Body::RunCompleted {
            interrupted: data["interrupted"] == true,
            total_tokens_in: count("total_tokens_in"),
            total_tokens_out: count("total_tokens_out"),
        },
        "run.failed" => Body::RunFailed {
            code: count("code").try_into().unwrap_or(0),
            message: text("message"),
        },
        "run.paused" => Body::Paused {
            reason: text("reason"),
        },
        "run.resumed" => Body::Resumed {},
        "run.log" => Body::log(
            Level::deserialize(&data["level"]).unwrap_or(Level::DEBUG),
            text("message"),
        ),
        "policy.denied" => Body::log(Level::WARNING, "The session's policy denied an action."),
        "stream.state" => Body::log(
            Level::WARNING,
            "The host no longer has some events from while the link was down.",
        ),
        _ => Body::log(Level::DEBUG, format!("unhandled:{kind}")),
    }
}

/// Without its native frame an approval can only be given or refused, so no "always" is offered.
fn approval(payload: &Value) -> Approval {
    let kind = ApprovalKind::deserialize(&payload["kind"]).unwrap_or(ApprovalKind::Other);
    let kept = ["itemId", "command", "cwd", "reason", "grantRoot"].into_iter();
    let mut details: Map<_, _> = kept
        .filter_map(|name| Some((name.to_owned(), payload.get(name)?.clone())))
        .collect();
    if kind == ApprovalKind::FileChange {
        return Approval { kind, details };
    }
    let command = ["/command", "/metadata/command", "/details/command"]
        .iter()
        .find_map(|place| payload.pointer(place)?.as_str());
    let action = payload["permission"]
        .as_str()
        .or(payload["action"].as_str());
    let subject = ["patterns", "details"]
        .iter()
        .find_map(|name| payload.get(name))
        .unwrap_or(&Value::Null);
    let Some(command) = command
        .map(str::to_owned)
        .or_else(|| Some(format!("{} {subject}", action?)))
    else {
        return Approval {
            kind: ApprovalKind::Other,
            details: payload.as_object().cloned().unwrap_or_default(),
        };
    };
    details.insert(
        "command".to_owned(),
        if kind == ApprovalKind::CommandExecution {
            command
        } else {
            tools::command_for(&command)
        }
        .into(),
    );
    details.insert(
        "availableDecisions".to_owned(),
        json!(["accept", "decline"]),
    );
    Approval {
        kind: ApprovalKind::CommandExecution,
        details,
    }
}
