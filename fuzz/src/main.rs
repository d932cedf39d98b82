//! The fuzz targets, of which `FUZZ_TARGET` picks one. `cargo xtask fuzz` runs them.
//! Beside panics and hangs, they look for anything that we would send on which is not JSON.

#![no_main]
#![allow(clippy::unwrap_used, reason = "a panic here is a finding")]

use std::sync::LazyLock;

use base64::Engine;
use crossdex_session::codex;
use crossdex_session::rpc::{self, Message};
use crossdex_translate::responses::parse;
use crossdex_translate::{Quirk, Reader, Reply, Target, Transport, Wire, translate};
use serde_json::value::RawValue;
use serde_json::{Value, json};

static TARGET: LazyLock<String> = LazyLock::new(|| std::env::var("FUZZ_TARGET").unwrap());
const TASK: &str = r#"{"input":"a","tools":[{"type":"custom","name":"apply_patch"},{"type":"tool_search"},
    {"type":"function","name":"exec_command","parameters":{"properties":{"cmd":{"type":"string"},"ms":{"type":"number"}}}}]}"#;

libfuzzer_sys::fuzz_target!(|data: &[u8]| {
    let Some((&choice, bytes)) = data.split_first() else {
        return;
    };
    // Digits pick a wire alone, and other bytes a run of quirks too.
    let quirks = Quirk::all()
        .skip(usize::from(choice / 4))
        .take(if choice.is_ascii_digit() { 0 } else { 4 })
        .collect();
    let (target, text) = (
        Target {
            wire: Wire::ALL[usize::from(choice % 4)],
            quirks,
            ..Target::default()
        },
        String::from_utf8_lossy(bytes),
    );
    match TARGET.as_str() {
        "request" => request(&target, bytes),
        "client" => [Wire::Anthropic, Wire::Chat, Wire::Gemini]
            .into_iter()
            .for_each(|wire| on_another_wire(wire, &target, bytes)),
        "stream" => drop(read(&target, bytes, usize::from(choice) + 1)),
        "patch" => {
            let function =
                json!({ "name": "apply_patch", "arguments": json!({ "input": text }).to_string() });
            chat([json!({ "tool_calls": [{ "index": 0, "id": "a", "function": function }] })]);
        }
        "leak" => {
            let letters: Vec<_> = text.chars().collect();
            let in_pieces = letters
                .chunks(usize::from(choice % 7) + 1)
                .map(|piece| json!({ "content": String::from_iter(piece) }));
            assert_eq!(chat(in_pieces), chat([json!({ "content": text })]));
        }
        "envelope" => envelope(&target, bytes),
        _ => json_rpc(&text),
    }
});

fn check_json(bytes: &[u8]) {
    serde_json::from_slice::<&RawValue>(bytes).unwrap();
}

fn request(target: &Target, bytes: &[u8]) {
    if let Ok(request) = parse(bytes) {
        check_json(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes));
        check_json(&translate(&request, target).body);
    }
}

/// The same bytes serve as the provider's reply.
fn on_another_wire(wire: Wire, target: &Target, bytes: &[u8]) {
    let Ok(mut request) = crossdex_translate::parse(wire, bytes) else {
        return;
    };
    request.stream = true;
    let translation = translate(&request, target);
    check_json(&translation.body);
    let (mut reader, mut reply, mut deltas) = (
        Reader::new(translation.plan),
        Reply::answering(&request, "model", [7; 32], 0),
        Vec::new(),
    );
    let outcome = reader
        .feed(bytes, &mut deltas)
        .and_then(|()| reader.finish(&mut deltas));
    deltas
        .into_iter()
        .for_each(|delta| reply.push(delta, reader.plan()));
    outcome.unwrap_or_else(|failure| reply.fail(&failure));
    let events = String::from_utf8(reply.take_events()).unwrap();
    let data = events
        .lines()
        .filter_map(|line| line.strip_prefix("data: "));
    data.filter(|data| *data != "[DONE]")
        .for_each(|data| check_json(data.as_bytes()));
}

/// The whole response.
fn read(target: &Target, stream: &[u8], piece: usize) -> String {
    let mut reader = Reader::new(translate(&parse(TASK.as_bytes()).unwrap(), target).plan);
    let (mut reply, mut deltas) = (
        Reply::new("model", [7; 32], 0, Transport::Stream, Default::default()),
        Vec::new(),
    );
    let outcome = stream
        .chunks(piece)
        .try_for_each(|piece| reader.feed(piece, &mut deltas))
        .and_then(|()| reader.finish(&mut deltas));
    deltas
        .into_iter()
        .for_each(|delta| reply.push(delta, reader.plan()));
    outcome.unwrap_or_else(|failure| reply.fail(&failure));
    assert!(reply.is_over());
    let events = String::from_utf8(reply.take_events()).unwrap();
    for line in events
        .split(['\n', '\r'])
        .filter(|line| !line.is_empty() && !line.starts_with("event: "))
    {
        check_json(line.strip_prefix("data: ").unwrap().as_bytes());
    }
    reply.whole()
}

fn chat(deltas: impl IntoIterator<Item = Value>) -> String {
    let choices = deltas
        .into_iter()
        .map(|delta| json!({ "delta": delta }))
        .chain([json!({ "finish_reason": "stop" })]);
    let stream: String = choices
        .map(|choice| format!("data: {}\n\n", json!({ "choices": [choice] })))
        .collect();
    read(&Target::default(), stream.as_bytes(), usize::MAX)
}

/// The input is spliced into a real envelope, at a place that its first bytes give.
fn envelope(target: &Target, bytes: &[u8]) {
    static SEALED: LazyLock<String> = LazyLock::new(|| {
        let call = json!({ "id": "a", "function": { "name": "exec_command", "arguments": "{}" }, "extra_content": { "signature": "b" } });
        let whole = chat([
            json!({ "reasoning_content": "so", "reasoning_details": [{ "type": "c" }], "tool_calls": [call] }),
        ]);
        serde_json::from_str::<Value>(&whole).unwrap()["output"][0]["encrypted_content"]
            .as_str()
            .unwrap()
            .to_owned()
    });
    let ([at, replaced, new @ ..], code) =
        (bytes, base64::engine::general_purpose::URL_SAFE_NO_PAD)
    else {
        return;
    };
    let (prefix, inside) = SEALED.split_at(SEALED.find("eyJ").unwrap());
    let mut inside = code.decode(inside).unwrap();
    let start = usize::from(*at).min(inside.len());
    inside.splice(
        start..(start + usize::from(*replaced)).min(inside.len()),
        new.iter().copied(),
    );
    let sealed = format!("{prefix}{}", code.encode(inside));
    let [reasoning, compaction] = ["reasoning", "compaction"]
        .map(|kind| json!({ "type": kind, "encrypted_content": sealed }));
    let call = json!({ "type": "function_call", "call_id": "a", "name": "exec_command" });
    request(
        target,
        json!({ "input": [compaction, reasoning, call] })
            .to_string()
            .as_bytes(),
    );
}

fn json_rpc(frame: &str) {
    let Ok(message) = Message::parse(frame) else {
        return;
    };
    check_json(rpc::swap_id(frame, "a", "b").as_bytes());
    match message {
        Message::Request { params, .. } | Message::Notification { params, .. } => {
            drop(crossdex_session::lenient::read::<codex::TurnParams>(&params).text())
        }
        Message::Response { id, reply } => {
            reply
                .iter()
                .for_each(|result| _ = codex::outcome_of(result));
            assert!(Message::parse(&rpc::response(&id, &reply)).is_ok());
        }
    }
}
