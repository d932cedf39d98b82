//! An answer as a completion, and as its chunks. Envelopes go into `reasoning_details`, and also into
//! the first call's `extra_content`, since some clients return only that.

use serde_json::{Value, json};

use crate::client::answer::{Answer, AnswerPart, EventStream, Progress};
use crate::conversation::envelope::Envelope;
use crate::conversation::{Block, Class, Failure, Finish, Usage, Wire};

pub(crate) const DONE: &str = "data: [DONE]\n\n";

pub(crate) fn usage_json(usage: Usage) -> Value {
    json!({
        "prompt_tokens": usage.input,
        "completion_tokens": usage.output,
        "total_tokens": usage.input.saturating_add(usage.output),
        "prompt_tokens_details": { "cached_tokens": usage.cached },
        "completion_tokens_details": { "reasoning_tokens": usage.reasoning },
    })
}

fn finish_reason(answer: &Answer) -> &'static str {
    match answer.finish {
        Finish::Cut | Finish::WindowFull => "length",
        Finish::Stopped(_) => "content_filter",
        Finish::Done if answer.count_calls() > 0 => "tool_calls",
        Finish::Done => "stop",
    }
}

fn detail((index, envelope): (usize, &str)) -> Value {
    json!({ "type": "reasoning.encrypted", "index": index, "data": envelope })
}

fn call(part: &AnswerPart, is_first: bool, answer: &Answer) -> Option<Value> {
    let AnswerPart::Call {
        id,
        name,
        arguments,
    } = part
    else {
        return None;
    };
    let mut call = json!({ "id": id, "type": "function", "function": { "name": name, "arguments": arguments } });
    if is_first
        && answer
            .envelopes()
            .filter_map(Envelope::open)
            .any(|envelope| envelope.has_opaque_state())
    {
        call["extra_content"] = json!({ "google": { "thought_signature": Vec::from_iter(answer.envelopes()).join(" ") } });
    }
    Some(call)
}

pub(crate) fn document(answer: &Answer) -> Value {
    let (mut said, mut thought, mut calls) = (String::new(), String::new(), Vec::new());
    let mut refusal = None;
    for part in &answer.parts {
        match part {
            AnswerPart::Refusal(text) => refusal = Some(text),
            AnswerPart::Text(text) => said += text,
            AnswerPart::Thought { text, .. } => thought += text,
            part => calls.extend(call(part, calls.is_empty(), answer)),
        }
    }
    let has_content = !said.is_empty() || (calls.is_empty() && refusal.is_none());
    let content = has_content.then_some(said);
    let mut message = json!({ "role": "assistant", "content": content, "refusal": refusal });
    let details: Vec<_> = answer.envelopes().enumerate().map(detail).collect();
    for (name, value) in [
        ("reasoning_content", json!(thought)),
        ("reasoning_details", json!(details)),
        ("tool_calls", json!(calls)),
    ] {
        if value != "" && value != json!([]) {
            message[name] = value;
        }
    }
    let choice = json!({ "index": 0, "message": message, "logprobs": null, "finish_reason": finish_reason(answer) });
    json!({ "id": answer.id, "object": "chat.completion", "created": answer.created_at, "model": answer.model, "choices": [choice], "usage": usage_json(answer.usage) })
}

fn open_chunk(out: &mut EventStream, answer: &Answer) {
    out.around(
        "data: {\"id\":",
        &answer.id,
        ",\"object\":\"chat.completion.chunk\"",
    );
    out.around(",\"created\":", &answer.created_at, "");
    out.around(",\"model\":", &answer.model, ",\"choices\":[");
}

fn chunk(out: &mut EventStream, answer: &Answer, delta: &Value, finish_reason: Option<&str>) {
    open_chunk(out, answer);
    out.around(
        "",
        &json!({ "index": 0, "delta": delta, "finish_reason": finish_reason }),
        "]}\n\n",
    );
}

pub(crate) fn stream(progress: Progress<'_>, answer: &Answer, out: &mut EventStream) {
    match progress {
        Progress::Opened => chunk(
            out,
            answer,
            &json!({ "role": "assistant", "content": "" }),
            None,
        ),
        Progress::Text(block, text) => {
            open_chunk(out, answer);
            let start = match block {
                Block::Message => r#"{"index":0,"delta":{"content":"#,
                Block::Reasoning => r#"{"index":0,"delta":{"reasoning_content":"#,
                Block::Refusal => r#"{"index":0,"delta":{"refusal":"#,
            };
            out.around(start, text, "},\"finish_reason\":null}]}\n\n");
        }
        Progress::Began(_) | Progress::Added(AnswerPart::Text(_) | AnswerPart::Refusal(_)) => {}
        Progress::Added(AnswerPart::Thought { .. } | AnswerPart::State(_)) => {
            let details = Vec::from_iter(answer.envelopes().enumerate().last().map(detail));
            chunk(out, answer, &json!({ "reasoning_details": details }), None);
        }
        Progress::Added(part) => {
            let index = answer.count_calls() - 1;
            let mut call = call(part, index == 0, answer).unwrap_or_default();
            call["index"] = index.into();
            chunk(out, answer, &json!({ "tool_calls": [call] }), None);
        }
        Progress::Finished => {
            chunk(out, answer, &json!({}), Some(finish_reason(answer)));
            if answer.wants_usage {
                open_chunk(out, answer);
                out.around("],\"usage\":", &usage_json(answer.usage), "}\n\n");
            }
            out.raw(DONE);
        }
        Progress::Failed(failure) => out.data(&error_for(Wire::Chat, failure).1),
        Progress::KeepAlive => out.raw(": keep-alive\n\n"),
    }
}

/// Responses has the same shape.
pub(crate) fn error_for(wire: Wire, failure: &Failure) -> (u16, Value) {
    let (status, code) = failure.for_http();
    // Agents look for these words, and not for the code, before they compact.
    let lead = if failure.class == Class::Overflow && wire == Wire::Chat {
        "Your input exceeds the context window of this model: "
    } else {
        ""
    };
    let mut body = error_body(status, code, &format!("{lead}{}", failure.message));
    body["error"]["param"] = json!(failure.param);
    (status, body)
}

pub(crate) fn error_body(status: u16, code: &str, message: &str) -> Value {
    let kind = if status >= 500 {
        "server_error"
    } else {
        "invalid_request_error"
    };
    json!({ "error": { "message": message, "type": kind, "param": null, "code": code } })
}
