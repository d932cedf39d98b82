//! Translation as data in and data out. Every body that is sent here must pass the strict
//! provider's rules.
#![allow(clippy::unwrap_used, reason = "a panic here is a failed test")]

mod calls;
mod carried;
mod clients;
mod demands;
mod errors;
mod fates;
mod history;
mod honesty;
mod invented;
mod leaks;
mod lessons;
mod parameters;
mod patches;
mod properties;
mod quirks;
mod reasoning;
mod streams;
mod tools;
mod toolsets;
mod trip;
mod wires;

use crossdex_testkit::responses::{request, user};
use crossdex_testkit::{Answer, Value, native, usually};
use crossdex_translate::responses::parse;
use crossdex_translate::{
    Failure, Quirk, Reader, Reply, Target, Translation, Transport, Wire, translate,
};

/// How a wire says that a reply is over.
fn endings(wire: Wire) -> &'static [&'static str] {
    match wire {
        Wire::Chat => &["\"finish_reason\":\"", "[DONE]", "\"message\":{"],
        Wire::Anthropic => &["\"stop_reason\":\"", "message_stop"],
        Wire::Gemini => &["finishReason"],
        Wire::Responses => &["\"response.incomplete", "\"response.completed"],
    }
}

fn target(quirks: impl IntoIterator<Item = Quirk>) -> Target {
    Target {
        host: "provider.test".into(),
        model: "test-model".into(),
        quirks: quirks.into_iter().collect(),
        ..Target::default()
    }
}

fn translation(request: &Value, target: &Target) -> Translation {
    translate(&parse(request.to_string().as_bytes()).unwrap(), target)
}

#[track_caller]
fn sent_to(target: &Target, request: &Value) -> Value {
    let body = serde_json::from_slice(&translation(request, target).body).unwrap();
    assert_eq!(
        native::Wire::ALL[target.wire as usize].broken_rule(&body),
        None,
        "{body}"
    );
    body
}

#[track_caller]
fn sent(request: &Value) -> Value {
    sent_to(&target([]), request)
}

fn task() -> Value {
    request([user("task")])
}

fn read_pieces<'p>(
    target: &Target,
    request: &Value,
    pieces: impl IntoIterator<Item = &'p [u8]>,
) -> Answer {
    let mut reader = Reader::new(translation(request, target).plan);
    let mut reply = Reply::new(
        "test-model",
        [7; 32],
        0,
        Transport::Stream,
        Default::default(),
    );
    let mut deltas = Vec::new();
    let outcome = pieces
        .into_iter()
        .try_for_each(|piece| reader.feed(piece, &mut deltas))
        .and_then(|()| reader.finish(&mut deltas));
    deltas
        .into_iter()
        .for_each(|delta| reply.push(delta, reader.plan()));
    outcome.unwrap_or_else(|failure| reply.fail(&failure));
    Answer::parse(&String::from_utf8(reply.take_events()).unwrap())
}

/// Also checks that the result is the same however the stream is split, and honest wherever it is
/// cut.
#[track_caller]
fn read_from(target: &Target, request: &Value, stream: &str) -> Answer {
    let whole = read_pieces(target, request, [stream.as_bytes()]);
    assert_eq!(
        read_pieces(target, request, stream.as_bytes().chunks(1)).response(),
        whole.response()
    );
    let calls = |answer: &Answer| {
        answer
            .calls()
            .iter()
            .map(|call| ["name", "arguments", "input"].map(|member| call[member].clone()))
            .collect::<Vec<_>>()
    };
    // At every byte of a short stream, and at evenly spread ones of a long one.
    for at in (0..stream.len()).step_by(stream.len().pow(2) / usually(30_000, 50_000_000) + 1) {
        let (start, rest) = stream.as_bytes().split_at(at);
        assert_eq!(
            read_pieces(target, request, [start, rest]).response(),
            whole.response(),
            "split at {at}"
        );
        let (cut, start) = (
            read_pieces(target, request, [start]),
            String::from_utf8_lossy(start),
        );
        let was_told_of_an_end = endings(target.wire)
            .iter()
            .any(|ending| start.replace(": ", ":").contains(ending));
        assert!(
            cut.response()["status"] == "failed" && cut.calls().is_empty() || was_told_of_an_end,
            "false success: {start}"
        );
        assert!(
            whole.response()["status"] == "failed" || calls(&whole).starts_with(&calls(&cut)),
            "half a call: {start}"
        );
    }
    whole
}

#[track_caller]
fn read_for(request: &Value, stream: &str) -> Answer {
    read_from(&target([]), request, stream)
}

#[track_caller]
fn read(stream: &str) -> Answer {
    read_for(&task(), stream)
}

/// The model's text as one delta, after checking that one letter a delta gives the same.
#[track_caller]
fn read_text(request: &Value, text: &str) -> Answer {
    let whole = read_for(request, &crossdex_testkit::chat::stream([text]));
    assert_eq!(
        read_for(
            request,
            &crossdex_testkit::chat::stream(text.chars().map(String::from))
        )
        .response(),
        whole.response(),
        "{text}"
    );
    whole
}

fn told_to_codex(failure: &Failure) -> Answer {
    let mut reply = Reply::new(
        "test-model",
        [7; 32],
        0,
        Transport::Stream,
        Default::default(),
    );
    reply.fail(failure);
    Answer::parse(&String::from_utf8(reply.take_events()).unwrap())
}
