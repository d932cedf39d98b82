//! Clients that speak Messages, Chat Completions or Gemini.

use crossdex_testkit::chat::stream;
use crossdex_testkit::responses::PNG_BASE64;
use crossdex_testkit::{Value, assert_has, json, native, usually};
use crossdex_translate::{
    Class, Client, Failure, Learner, Reader, Reply, Target, Wire, error_for, parse, translate,
};
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use crate::target;

const CLIENTS: [Wire; 3] = [Wire::Anthropic, Wire::Chat, Wire::Gemini];

/// A user's text, a reply, a call, its result, an image, and a foreign thought, in turn.
fn message(wire: Wire, kind: usize, id: &str, text: &str) -> Value {
    let all = match wire {
        Wire::Anthropic => [
            json!({ "role": "user", "content": text }),
            json!({ "role": "assistant", "content": [{ "type": "text", "text": text }] }),
            json!({ "role": "assistant", "content": [{ "type": "tool_use", "id": id, "name": "look", "input": { "at": text } }] }),
            json!({ "role": "user", "content": [{ "type": "tool_result", "tool_use_id": id, "content": [{ "type": "text", "text": text }] }] }),
            json!({ "role": "user", "content": [{ "type": "image", "source": { "type": "base64", "media_type": "image/png", "data": PNG_BASE64 } }, { "type": "text", "text": text }] }),
            json!({ "role": "assistant", "content": [{ "type": "thinking", "thinking": "so", "signature": "theirs" }, { "type": "text", "text": text }] }),
        ],
        Wire::Gemini => [
            json!({ "parts": [{ "text": text }] }),
            json!({ "role": "model", "parts": [{ "text": text }] }),
            json!({ "role": "model", "parts": [{ "functionCall": { "id": id, "name": "look", "args": { "at": text } } }] }),
            json!({ "role": "user", "parts": [{ "function_response": { "id": id, "name": "look", "response": { "output": text } } }] }),
            json!({ "role": "user", "parts": [{ "inline_data": { "mime_type": "image/png", "data": PNG_BASE64 } }, { "text": text }] }),
            json!({ "role": "model", "parts": [{ "text": "so", "thought": true }, { "text": text, "thoughtSignature": "dGhlaXJz" }] }),
        ],
        _ => [
            json!({ "role": "user", "content": text }),
            json!({ "role": "assistant", "content": [{ "type": "text", "text": text }] }),
            json!({ "role": "assistant", "content": null, "tool_calls": [{ "id": id, "type": "function", "function": { "name": "look", "arguments": text } }] }),
            json!({ "role": "tool", "tool_call_id": id, "content": text }),
            json!({ "role": "user", "content": [{ "type": "image_url", "image_url": { "url": format!("data:image/png;base64,{PNG_BASE64}") } }, { "type": "text", "text": text }] }),
            json!({ "role": "assistant", "reasoning_content": "so", "content": text }),
        ],
    };
    all[kind].clone()
}

fn request(wire: Wire, messages: &[Value], stops: &[&str]) -> Value {
    let schema = json!({ "type": "object", "properties": { "at": { "type": "string" } } });
    match wire {
        Wire::Anthropic => {
            json!({ "max_tokens": 9000, "messages": messages, "stop_sequences": stops, "tools": [{ "name": "look", "input_schema": schema }] })
        }
        Wire::Gemini => {
            json!({ "contents": messages, "generationConfig": { "stopSequences": stops }, "tools": [{ "functionDeclarations": [{ "name": "look", "parameters": schema }] }] })
        }
        _ => {
            json!({ "messages": messages, "stop": stops, "tools": [{ "type": "function", "function": { "name": "look", "parameters": schema } }] })
        }
    }
}

fn sent(client: Wire, request: &Value, target: &Target) -> Value {
    serde_json::from_slice(
        &translate(
            &parse(client, request.to_string().as_bytes()).unwrap(),
            target,
        )
        .body,
    )
    .unwrap()
}

fn broken_rule(client: Wire, wire: Wire, body: &Value) -> Option<&'static str> {
    let mut body = body.clone();
    // Anthropic's own clients mean a last message of the model's as the start of its reply.
    if (client, wire) == (Wire::Anthropic, Wire::Anthropic)
        && let Some(messages) = body["messages"].as_array_mut()
        && messages
            .last()
            .is_some_and(|last| last["role"] == "assistant")
    {
        messages.push(json!({ "role": "user", "content": "Go on." }));
    }
    native::Wire::ALL[wire as usize].broken_rule(&body)
}

/// The body that a strict provider takes from an agent. Only on its own wire may that follow refusals.
fn taken(client: Wire, request: &Value, wire: Wire) -> Value {
    let text = request.to_string();
    let mut request = parse(client, text.as_bytes()).unwrap();
    request.client = Client::Agent;
    let mut learner = Learner::new(on(wire));
    let mut attempt = learner.translate(&request);
    loop {
        let body: Value = serde_json::from_slice(&attempt.body).unwrap();
        let Some(rule) = broken_rule(client, wire, &body) else {
            return body;
        };
        assert_eq!(client, wire, "{rule}: {body}");
        let next = learner.next_attempt(&request, &Failure::from_response(400, None, rule));
        attempt = next.unwrap_or_else(|| panic!("{rule}: {body}"));
    }
}

fn on(wire: Wire) -> Target {
    Target { wire, ..target([]) }
}

fn answer(client: Wire, request: &Value, from_chat: &str) -> Value {
    let text = request.to_string();
    let request = parse(client, text.as_bytes()).unwrap();
    let (mut reader, mut reply) = (
        Reader::new(translate(&request, &target([])).plan),
        Reply::answering(&request, "m", [7; 32], 0),
    );
    for event in from_chat.split_inclusive("\n\n") {
        let mut deltas = Vec::new();
        reader.feed(event.as_bytes(), &mut deltas).unwrap();
        if reader.is_done() {
            reader.finish(&mut deltas).unwrap();
        }
        deltas
            .into_iter()
            .for_each(|delta| reply.push(delta, reader.plan()));
    }
    serde_json::from_str(&reply.whole()).unwrap()
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), failure_persistence: None, cases: usually(512, 20_000), ..ProptestConfig::default() })]

    #[test]
    fn any_history_of_any_client_suits_any_provider(shape in vec((0..6usize, select(&["a", "b", ""][..])), 0..14), client in select(&CLIENTS[..]), wire in select(&Wire::ALL[..])) {
        let messages: Vec<_> = shape.iter().enumerate().map(|(n, (kind, id))| message(client, *kind, id, &format!("mark{n}x \"é\\\n"))).collect();
        let body = taken(client, &request(client, &messages, &[]), wire);
        let body = body.to_string();
        for n in 0..shape.len() {
            prop_assert_eq!(body.matches(&format!("mark{n}x")).count(), 1);
        }
        prop_assert_eq!(body.matches(PNG_BASE64).count(), shape.iter().filter(|(kind, _)| *kind == 4).count());
    }

    #[test]
    fn text_ends_at_a_stop_sequence_however_it_is_cut(pieces in vec(select(&["x", "EN", "D", "é", "ENé", "END"][..]), 0..8)) {
        let asked = request(Wire::Anthropic, &[message(Wire::Anthropic, 0, "", "hi")], &["END"]);
        let (whole, reply) = (format!("so{}", pieces.concat()), answer(Wire::Anthropic, &asked, &stream(["so"].into_iter().chain(pieces))));
        prop_assert_eq!(reply["content"][0]["text"].as_str(), whole.split("END").next());
        prop_assert_eq!(reply["stop_sequence"] == "END", whole.contains("END"));
    }
}

#[test]
fn stop_sequences_go_to_each_provider_that_takes_them() {
    for client in CLIENTS {
        let asked = request(client, &[message(client, 0, "", "hi")], &["END"]);
        for (wire, place) in [
            (Wire::Chat, "/stop"),
            (Wire::Anthropic, "/stop_sequences"),
            (Wire::Gemini, "/generationConfig/stopSequences"),
        ] {
            assert_eq!(
                sent(client, &asked, &on(wire)).pointer(place),
                Some(&json!(["END"]))
            );
        }
    }
}

#[test]
fn cache_marks_and_unknown_members_go_only_to_the_same_wire() {
    let mark = json!({ "type": "ephemeral", "ttl": "1h" });
    let marked = |text| json!({ "type": "text", "text": text, "cache_control": mark });
    let asked = json!({
        "max_tokens": 100, "top_k": 5,
        "system": [{ "type": "text", "text": "x-anthropic-billing-header: 1" }, marked("rules"), { "type": "text", "text": "same" }],
        "tools": [{ "name": "look", "input_schema": { "type": "object" }, "input_examples": [{}] }],
        "messages": [
            { "role": "user", "content": [{ "type": "text", "text": "same" }, marked("same")] },
            { "role": "assistant", "content": [{ "type": "tool_use", "id": "a", "name": "look", "input": {} }] },
            { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "a", "content": [{ "type": "text", "text": "no" }], "is_error": true, "cache_control": mark }] },
        ],
    });
    let body = sent(Wire::Anthropic, &asked, &on(Wire::Anthropic));
    assert_eq!(
        (&body["messages"], &body["top_k"]),
        (&asked["messages"], &asked["top_k"])
    );
    assert_eq!(
        body["system"].as_array().unwrap(),
        &asked["system"].as_array().unwrap()[1..]
    );
    assert_eq!(body["tools"][0]["input_examples"], json!([{}]));
    let body = sent(Wire::Anthropic, &asked, &on(Wire::Chat)).to_string();
    for name in ["top_k", "ttl", "input_examples"] {
        assert!(!body.contains(name), "{body}");
    }

    let asked = json!({ "seed": 7, "messages": [{ "role": "user", "content": [marked("hi")], "name": "first" }] });
    let body = sent(Wire::Chat, &asked, &on(Wire::Chat));
    assert_eq!(
        (&body["messages"], &body["seed"]),
        (&asked["messages"], &asked["seed"])
    );
    let asked = json!({ "contents": [{ "parts": [{ "text": "hi" }] }], "safetySettings": [], "generation_config": { "top_k": 4 } });
    let body = sent(Wire::Gemini, &asked, &on(Wire::Gemini));
    assert_eq!(
        (&body["safetySettings"], &body["generation_config"]["top_k"]),
        (&json!([]), &json!(4))
    );
}

#[test]
fn effort_and_schemas_are_read_in_each_wires_terms() {
    let schema =
        json!({ "type": "object", "properties": { "any_of": { "type": ["string", "null"] } } });
    let geminis = json!({ "type": "OBJECT", "properties": { "any_of": { "type": "STRING", "nullable": true } }, "property_ordering": ["any_of"] });
    let hi = json!([{ "role": "user", "content": "hi", "parts": [{ "text": "hi" }] }]);
    for (client, asked) in [
        (
            Wire::Anthropic,
            json!({ "messages": hi, "thinking": { "type": "enabled", "budget_tokens": 4000 }, "output_config": { "format": { "schema": schema } } }),
        ),
        (
            Wire::Chat,
            json!({ "messages": hi, "reasoning_effort": "low", "response_format": { "type": "json_schema", "json_schema": { "schema": schema } } }),
        ),
        (
            Wire::Gemini,
            json!({ "contents": hi, "generationConfig": { "thinkingConfig": { "thinking_level": "LOW" }, "responseMimeType": "application/json", "responseSchema": geminis } }),
        ),
    ] {
        let body = sent(client, &asked, &target([]));
        assert_eq!(
            (
                &body["reasoning_effort"],
                &body["response_format"]["json_schema"]["schema"]
            ),
            (&json!("low"), &schema)
        );
        assert_has(
            &answer(client, &asked, &stream(["```json\n{}\n```"])).to_string(),
            &[r#":"{}""#],
        );
    }
}

#[test]
fn malformed_requests_and_overflows_are_refused_in_each_wires_words() {
    for (client, asked, words) in [
        (Wire::Chat, json!({ "messages": "hi" }), "a list of objects"),
        (
            Wire::Anthropic,
            json!({ "input": "hi" }),
            "`messages` is missing",
        ),
    ] {
        assert_has(
            &parse(client, asked.to_string().as_bytes())
                .err()
                .unwrap()
                .to_string(),
            &[words],
        );
    }
    let overflow = Failure::new(Class::Overflow, "zu lang");
    for (client, words) in CLIENTS.into_iter().zip([
        "prompt is too long",
        "exceeds the context window",
        "input token count exceeds",
    ]) {
        let (status, body) = error_for(client, &overflow);
        assert_eq!(status, 400);
        assert_has(
            body["error"]["message"].as_str().unwrap(),
            &[words, "zu lang"],
        );
    }
}
