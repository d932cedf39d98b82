//! An answer as a candidate, and as its chunks. The signature goes on the first call, or else on a last, empty text.

use serde_json::{Value, json};

use crate::client::answer::{Answer, AnswerPart, EventStream, Progress, as_object};
use crate::conversation::{Block, Class, Failure, Finish, Usage, gemini_signature};

fn signed(mut part: Value, answer: &Answer) -> Value {
    if let Some(signature) = gemini_signature::of(answer.envelopes()) {
        part["thoughtSignature"] = signature.into();
    }
    part
}

fn part_for(part: &AnswerPart) -> Option<Value> {
    match part {
        AnswerPart::Text(text) | AnswerPart::Refusal(text) => Some(json!({ "text": text })),
        AnswerPart::Thought { text, .. } => Some(json!({ "text": text, "thought": true })),
        AnswerPart::State(_) => None,
        AnswerPart::Call {
            id,
            name,
            arguments,
        } => Some(
            json!({ "functionCall": { "id": id, "name": name, "args": as_object(arguments) } }),
        ),
    }
}

fn response(answer: &Answer, mut parts: Vec<Value>) -> Value {
    let signed_place = parts
        .iter()
        .position(|part| part.get("functionCall").is_some())
        .or(parts.len().checked_sub(1));
    if let Some(place) = signed_place {
        parts[place] = signed(parts[place].take(), answer);
    }
    let reason = match answer.finish {
        Finish::Done => "STOP",
        Finish::Cut | Finish::WindowFull => "MAX_TOKENS",
        Finish::Stopped(_) => "SAFETY",
    };
    let mut candidate = json!({ "content": { "role": "model", "parts": parts }, "finishReason": reason, "index": 0 });
    if let Finish::Stopped(words) = &answer.finish {
        candidate["finishMessage"] = json!(words);
    }
    json!({ "candidates": [candidate], "usageMetadata": usage_json(answer.usage), "modelVersion": answer.model, "responseId": answer.id })
}

pub(crate) fn usage_json(usage: Usage) -> Value {
    json!({
        "promptTokenCount": usage.input,
        "cachedContentTokenCount": usage.cached,
        "candidatesTokenCount": usage.output.saturating_sub(usage.reasoning),
        "thoughtsTokenCount": usage.reasoning,
        "totalTokenCount": usage.input.saturating_add(usage.output),
    })
}

pub(crate) fn document(answer: &Answer) -> Value {
    response(answer, answer.parts.iter().filter_map(part_for).collect())
}

pub(crate) fn stream(progress: Progress<'_>, answer: &Answer, out: &mut EventStream) {
    match progress {
        Progress::Opened | Progress::Began(_) | Progress::Added(_) => {}
        Progress::Text(block, text) => {
            let end = if block == Block::Reasoning {
                r#","thought":true"#
            } else {
                ""
            };
            out.around(
                r#"data: {"candidates":[{"index":0,"content":{"role":"model","parts":[{"text":"#,
                text,
                end,
            );
            out.around(r#"}]}}],"responseId":"#, &answer.id, "}\n\n");
        }
        Progress::Finished => {
            let calls: Vec<_> = answer
                .parts
                .iter()
                .filter(|part| matches!(part, AnswerPart::Call { .. }))
                .filter_map(part_for)
                .collect();
            out.data(&response(
                answer,
                if calls.is_empty() {
                    vec![json!({ "text": "" })]
                } else {
                    calls
                },
            ));
        }
        // The writer sends it apart from the events.
        Progress::Failed(_) => {}
        // Its SDKs take a comment for the start of an error.
        Progress::KeepAlive => out.raw("\n\n"),
    }
}

pub(crate) fn error_for(failure: &Failure) -> (u16, Value) {
    let status = match failure.for_http().0 {
        // Its clients retry by the status alone.
        429 | 500.. if failure.is_final => 400,
        502 => 503,
        status => status,
    };
    let lead = if failure.class == Class::Overflow {
        "The input token count exceeds the maximum number of tokens allowed: "
    } else {
        ""
    };
    let mut body = error_body(status, &format!("{lead}{}", failure.message));
    // Gemini CLI reads the wait here, and not in a header.
    if let Some(wait) = failure.retry_after {
        let delay = format!("{}s", wait.as_secs_f64().ceil());
        let kind = "type.googleapis.com/google.rpc.RetryInfo";
        body["error"]["details"] = json!([{ "@type": kind, "retryDelay": delay }]);
    }
    (status, body)
}

pub(crate) fn error_body(status: u16, message: &str) -> Value {
    let word = match status {
        401 => "UNAUTHENTICATED",
        402 => "FAILED_PRECONDITION",
        403 => "PERMISSION_DENIED",
        404 => "NOT_FOUND",
        429 => "RESOURCE_EXHAUSTED",
        503 => "UNAVAILABLE",
        500.. => "INTERNAL",
        _ => "INVALID_ARGUMENT",
    };
    json!({ "error": { "code": status, "message": message, "status": word } })
}
