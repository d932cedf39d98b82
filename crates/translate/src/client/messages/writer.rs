//! An answer as a message, and as its events. An envelope is a thinking block's signature.

use serde_json::{Value, json};

use crate::client::answer::{Answer, AnswerPart, EventStream, Progress, as_object};
use crate::conversation::{Block, Class, Failure, Finish, Usage};

const OVERLOADED: u16 = 529;

fn block(part: &AnswerPart) -> Value {
    match part {
        AnswerPart::Text(text) | AnswerPart::Refusal(text) => {
            json!({ "type": "text", "text": text })
        }
        AnswerPart::Thought { text, envelope } => {
            json!({ "type": "thinking", "thinking": text, "signature": envelope })
        }
        AnswerPart::State(envelope) => json!({ "type": "redacted_thinking", "data": envelope }),
        AnswerPart::Call {
            id,
            name,
            arguments,
        } => json!({ "type": "tool_use", "id": id, "name": name, "input": as_object(arguments) }),
    }
}

/// `input_tokens` leaves out the cache.
pub(crate) fn usage_json(usage: Usage) -> Value {
    json!({
        "input_tokens": usage.input.saturating_sub(usage.cached).saturating_sub(usage.cache_written),
        "cache_read_input_tokens": usage.cached,
        "cache_creation_input_tokens": usage.cache_written,
        "output_tokens": usage.output,
    })
}

/// The members that say why the reply ended.
fn ending(answer: &Answer) -> Value {
    let reason = match answer.finish {
        Finish::Cut => "max_tokens",
        Finish::WindowFull => "model_context_window_exceeded",
        Finish::Stopped(_) => "refusal",
        Finish::Done if answer.count_calls() > 0 => "tool_use",
        Finish::Done if answer.stop_sequence.is_some() => "stop_sequence",
        Finish::Done => "end_turn",
    };
    let mut ending = json!({ "stop_reason": reason, "stop_sequence": answer.stop_sequence });
    if let Finish::Stopped(words) = &answer.finish {
        ending["stop_details"] =
            json!({ "type": "refusal", "category": null, "explanation": words });
    }
    ending
}

fn message(answer: &Answer, content: Vec<Value>) -> Value {
    json!({
        "id": answer.id, "type": "message", "role": "assistant", "model": answer.model, "content": content,
        "stop_reason": null, "stop_sequence": null, "usage": usage_json(answer.usage),
    })
}

pub(crate) fn document(answer: &Answer) -> Value {
    let mut message = message(answer, answer.parts.iter().map(block).collect());
    if let (Value::Object(members), Value::Object(ending)) = (&mut message, ending(answer)) {
        members.extend(ending);
    }
    message
}

fn emit(out: &mut EventStream, event: &Value) {
    out.raw(&format!(
        "event: {}\n",
        event["type"].as_str().unwrap_or_default()
    ));
    out.data(event);
}

fn start(out: &mut EventStream, index: usize, block: &Value) {
    emit(
        out,
        &json!({ "type": "content_block_start", "index": index, "content_block": block }),
    );
}

fn delta(out: &mut EventStream, index: usize, opening: &str, text: &str) {
    out.around(
        "event: content_block_delta\ndata: {\"type\":\"content_block_delta\",\"index\":",
        &index,
        ",\"delta\":{\"type\":",
    );
    out.around(opening, text, "}}\n\n");
}

pub(crate) fn stream(progress: Progress<'_>, answer: &Answer, out: &mut EventStream) {
    let next = answer.parts.len();
    match progress {
        Progress::Opened => emit(
            out,
            &json!({ "type": "message_start", "message": message(answer, Vec::new()) }),
        ),
        Progress::Began(Block::Message | Block::Refusal) => {
            start(out, next, &json!({ "type": "text", "text": "" }))
        }
        Progress::Began(Block::Reasoning) => start(
            out,
            next,
            &json!({ "type": "thinking", "thinking": "", "signature": "" }),
        ),
        Progress::Text(Block::Message | Block::Refusal, text) => {
            delta(out, next, r#""text_delta","text":"#, text)
        }
        Progress::Text(Block::Reasoning, text) => {
            delta(out, next, r#""thinking_delta","thinking":"#, text)
        }
        Progress::Added(part) => end_block(out, next - 1, part),
        Progress::Finished => {
            let ending = ending(answer);
            emit(
                out,
                &json!({ "type": "message_delta", "delta": ending, "usage": usage_json(answer.usage) }),
            );
            emit(out, &json!({ "type": "message_stop" }));
        }
        Progress::Failed(failure) => emit(out, &error_for(failure).1),
        Progress::KeepAlive => emit(out, &json!({ "type": "ping" })),
    }
}

fn end_block(out: &mut EventStream, index: usize, part: &AnswerPart) {
    match part {
        AnswerPart::Text(_) | AnswerPart::Refusal(_) => {}
        AnswerPart::Thought { envelope, .. } => {
            delta(out, index, r#""signature_delta","signature":"#, envelope)
        }
        AnswerPart::State(_) => start(out, index, &block(part)),
        AnswerPart::Call {
            id,
            name,
            arguments,
        } => {
            start(
                out,
                index,
                &json!({ "type": "tool_use", "id": id, "name": name, "input": {} }),
            );
            delta(
                out,
                index,
                r#""input_json_delta","partial_json":"#,
                &as_object(arguments).to_string(),
            );
        }
    }
    emit(
        out,
        &json!({ "type": "content_block_stop", "index": index }),
    );
}

pub(crate) fn error_for(failure: &Failure) -> (u16, Value) {
    let status = match failure.for_http().0 {
        503 => OVERLOADED,
        status => status,
    };
    // Claude Code compacts after these words.
    let lead = if failure.class == Class::Overflow {
        "prompt is too long: "
    } else {
        ""
    };
    (
        status,
        error_body(status, &format!("{lead}{}", failure.message)),
    )
}

pub(crate) fn error_body(status: u16, message: &str) -> Value {
    let kind = match status {
        401 => "authentication_error",
        402 => "billing_error",
        403 => "permission_error",
        404 => "not_found_error",
        413 => "request_too_large",
        429 => "rate_limit_error",
        503 | OVERLOADED => "overloaded_error",
        500.. => "api_error",
        _ => "invalid_request_error",
    };
    json!({ "type": "error", "error": { "type": kind, "message": message } })
}
