//! A client and a provider of the same wire get each other's own bytes.

use crossdex_testkit::chat::{DONE, fragment, stream};
use crossdex_testkit::native::{self, Says};
use crossdex_testkit::{Value, assert_has, json};
use crossdex_translate::{Client, Quirk, Target, Wire, parse, translate};

use crate::target;
use crate::trip::{asking, body_of, on, sse, tools, translated, trip};

fn with_quirks(wire: Wire, quirks: &[Quirk]) -> Target {
    Target {
        wire,
        ..target(quirks.to_vec())
    }
}

#[test]
fn request_arrives_byte_for_byte_but_for_the_model_and_the_stream() {
    let odd = r#""new" : [1.50, 123456789012345678901234567890, "\u00e9\/"]"#;
    for (wire, history, settings) in [
        (
            Wire::Chat,
            format!(
                r#""messages":[ {{"role":"user","content":[{{"type":"hologram",{odd}}}], {odd}}} ]"#
            ),
            r#""tool_choice":"any","reasoning":{"max_tokens":1024},"n":2,"max_tokens":-1"#,
        ),
        (
            Wire::Anthropic,
            format!(
                r#""messages":[ {{"role":"assistant","content":[{{"type":"compaction",{odd}}}], {odd}}} ]"#
            ),
            r#""max_tokens":50000,"thinking":{"type":"enabled","budget_tokens":1500},"tools":[{"type":"bash_20250124","name":"bash"}]"#,
        ),
        (
            Wire::Gemini,
            format!(
                r#""contents":[ {{"parts":[{{"file_data":{{"file_uri":"gs://a/b",{odd}}}}}], {odd}}} ]"#
            ),
            r#""generation_config":{"thinking_config":{"thinking_budget":0}},"tools":{"googleSearch":{}}"#,
        ),
        (
            Wire::Responses,
            format!(r#""input":[ {{"type":"item_reference","id":"a", {odd}}} ]"#),
            r#""previous_response_id":"r","tools":[{"type":"file_search"}],"provider":{"only":["x"]}"#,
        ),
    ] {
        let text = format!(r#"{{{history},{settings},"extra":{{{odd}}}}}"#);
        let translation = translate(&parse(wire, text.as_bytes()).unwrap(), &on(wire));
        let added = match wire {
            Wire::Gemini => "",
            Wire::Chat => {
                r#","model":"test-model","stream":true,"stream_options":{"include_usage":true}"#
            }
            _ => r#","model":"test-model","stream":true"#,
        };
        assert_eq!(translation.notices.changed().count(), 0);
        let sent = String::from_utf8(translation.body.to_vec()).unwrap();
        assert_eq!(
            sent,
            format!("{}{added}}}", text.strip_suffix('}').unwrap())
        );
    }
}

#[test]
fn repair_changes_only_what_it_names() {
    let call = json!({ "id": "call_1", "type": "function", "function": { "name": "look", "arguments": "{}" }, "new": 1 });
    let request = json!({
        "temperature": 0.5, "max_tokens": 7, "new": 2, "tools": tools(Wire::Chat),
        "messages": [
            { "role": "user", "content": "hi", "name": "first" },
            { "role": "assistant", "tool_calls": [call], "new": 3 },
            { "role": "tool", "tool_call_id": "call_1", "content": "seen" },
        ],
    });
    let quirks = [
        Quirk::NineCharCallIds,
        Quirk::ReasoningRequired,
        Quirk::NoSampling,
        Quirk::MaxCompletionTokens,
        Quirk::AssistantAfterTool,
        Quirk::InlineRefs,
    ];
    let translation = translated(
        Client::Program,
        Wire::Chat,
        &request,
        &with_quirks(Wire::Chat, &quirks),
    );
    let body = body_of(&translation);
    let id = &body["messages"][2]["tool_call_id"];
    let mut expected = request["messages"].clone();
    expected[1]["tool_calls"][0]["id"] = id.clone();
    expected[2]["tool_call_id"] = id.clone();
    expected[1]["reasoning_content"] = body["messages"][1]["reasoning_content"]
        .as_str()
        .unwrap()
        .into();
    assert_eq!(id.as_str().unwrap().len(), 9);
    assert_eq!(body["messages"], expected);
    assert_eq!(
        json!([body["new"], body["max_completion_tokens"], body["tools"]]),
        json!([2, 7, request["tools"]])
    );
    assert_eq!(
        Vec::from_iter(translation.notices.changed()),
        ["temperature"]
    );
}

#[test]
fn history_that_needs_another_shape_is_written_anew_and_the_rest_stays() {
    let part = json!({ "type": "document_url", "document_url": "https://a.test/a.pdf" });
    let request = json!({
        "reasoning": { "max_tokens": 1024 }, "provider": { "only": ["x"] },
        "messages": [{ "role": "user", "content": "one", "name": "first" }, { "role": "user", "content": [part] }],
    });
    let provider = with_quirks(Wire::Chat, &[Quirk::AlternateRoles]);
    let translation = translated(Client::Program, Wire::Chat, &request, &provider);
    let body = body_of(&translation);
    assert_eq!(
        body["messages"],
        json!([{ "role": "user", "content": [{ "type": "text", "text": "one" }, part] }])
    );
    assert_eq!(
        (&body["reasoning"], &body["provider"]),
        (&request["reasoning"], &request["provider"])
    );
    assert_eq!(
        Vec::from_iter(translation.notices.changed()),
        ["messages.name"]
    );
}

#[test]
fn envelope_of_another_provider_never_reaches_this_one() {
    let says = Says {
        thought: "I think.",
        text: "Look.".to_owned(),
        calls: vec![("look".to_owned(), json!({}))],
    };
    for wire in Wire::ALL {
        let other = if wire == Wire::Anthropic {
            Wire::Gemini
        } else {
            Wire::Anthropic
        };
        let thinks = json!({
            "thinking": { "type": "adaptive" }, "generationConfig": { "thinkingConfig": { "includeThoughts": true } },
            "tools": tools(wire),
        });
        let mut request = asking(wire, thinks);
        let from_other = native::Wire::ALL[other as usize].stream(&says);
        let reply = trip(wire, &request, &on(other), false, &from_other).document;
        let (history, mut said) = match wire {
            Wire::Chat => ("messages", vec![reply["choices"][0]["message"].clone()]),
            Wire::Anthropic => (
                "messages",
                vec![json!({ "role": "assistant", "content": reply["content"] })],
            ),
            Wire::Gemini => ("contents", vec![reply["candidates"][0]["content"].clone()]),
            Wire::Responses => ("input", reply["output"].as_array().unwrap().clone()),
        };
        said.last_mut().unwrap()["new"] = json!("kept");
        request[history].as_array_mut().unwrap().extend(said);
        let has_an_envelope = |body: &Value| {
            ["crossdex1.", "Y3Jvc3NkZXgx", "c0de55dc"]
                .iter()
                .any(|mark| body.to_string().contains(mark))
        };
        assert!(has_an_envelope(&request));
        let body = body_of(&translated(Client::Program, wire, &request, &on(wire)));
        assert!(!has_an_envelope(&body), "{body}");
        assert_has(&body.to_string(), &["Look.", r#""new":"kept""#]);
    }
}

/// A reply with members that we do not know, as events and as one document.
fn novel_reply(wire: Wire) -> (Vec<Value>, Value) {
    let new = json!({ "a": [1] });
    match wire {
        Wire::Chat => {
            let chunk = |delta: Value, finish: Value| json!({ "id": "c", "object": "chat.completion.chunk", "model": "snapshot", "new": new, "choices": [{ "index": 0, "delta": delta, "finish_reason": finish, "new": new }] });
            let usage = json!({ "prompt_tokens": 3, "completion_tokens": 2, "new": new });
            let mut last = chunk(
                json!({ "content": "lo", "annotations": [new] }),
                json!("stop"),
            );
            last["usage"] = usage.clone();
            let message = json!({ "role": "assistant", "content": "Hello", "annotations": [new] });
            (
                vec![
                    chunk(
                        json!({ "role": "assistant", "content": "Hel" }),
                        Value::Null,
                    ),
                    last,
                ],
                json!({ "id": "c", "object": "chat.completion", "model": "snapshot", "new": new, "usage": usage, "choices": [{ "index": 0, "message": message, "finish_reason": "stop", "new": new }] }),
            )
        }
        Wire::Anthropic => {
            let message = json!({ "id": "m", "type": "message", "role": "assistant", "model": "snapshot", "content": [], "new": new, "usage": { "input_tokens": 3, "output_tokens": 1, "new": new } });
            let delta =
                |delta: Value| json!({ "type": "content_block_delta", "index": 1, "delta": delta });
            let mut whole = message.clone();
            whole["content"] = json!([{ "type": "novel", "new": new }, { "type": "text", "text": "Hello", "citations": [new] }]);
            whole["stop_reason"] = json!("pause_turn");
            whole["usage"]["output_tokens"] = json!(2);
            let events = vec![
                json!({ "type": "message_start", "message": message }),
                json!({ "type": "content_block_start", "index": 0, "content_block": { "type": "novel", "new": new } }),
                json!({ "type": "content_block_stop", "index": 0 }),
                json!({ "type": "content_block_start", "index": 1, "content_block": { "type": "text", "text": "" } }),
                delta(json!({ "type": "text_delta", "text": "Hel" })),
                delta(json!({ "type": "citations_delta", "citation": new })),
                delta(json!({ "type": "text_delta", "text": "lo" })),
                json!({ "type": "content_block_stop", "index": 1 }),
                json!({ "type": "message_delta", "delta": { "stop_reason": "pause_turn" }, "usage": { "output_tokens": 2 } }),
                json!({ "type": "message_stop" }),
            ];
            (events, whole)
        }
        Wire::Gemini => {
            let image = json!({ "inlineData": { "mimeType": "image/png", "data": "AAAA" } });
            let first = json!({ "modelVersion": "snapshot", "candidates": [{ "content": { "role": "model", "parts": [{ "text": "Hel" }] } }] });
            let last = |text: &str| json!({ "modelVersion": "snapshot", "new": new, "usageMetadata": { "promptTokenCount": 3, "candidatesTokenCount": 2 }, "candidates": [{ "content": { "role": "model", "parts": [{ "text": text }, image] }, "finishReason": "STOP", "new": new }] });
            (vec![first, last("lo")], last("Hello"))
        }
        Wire::Responses => {
            let item = json!({ "type": "novel_call", "id": "n", "new": new });
            let whole = json!({ "id": "r", "model": "snapshot", "status": "completed", "output": [item], "new": new, "usage": { "input_tokens": 3, "output_tokens": 2 } });
            let mut closing = whole.clone();
            closing["output"] = json!([]);
            let events = vec![
                json!({ "type": "response.created", "sequence_number": 0, "response": { "id": "r", "model": "snapshot", "output": [] } }),
                json!({ "type": "response.output_item.done", "sequence_number": 1, "item": item }),
                json!({ "type": "response.completed", "sequence_number": 2, "response": closing }),
            ];
            (events, whole)
        }
    }
}

#[test]
fn reply_keeps_the_members_that_we_do_not_know_in_either_form() {
    for wire in Wire::ALL {
        let request = asking(wire, json!({}));
        let (events, whole) = novel_reply(wire);
        let ask =
            |streams, from_provider: &str| trip(wire, &request, &on(wire), streams, from_provider);
        assert_eq!(ask(true, &sse(&events)).events(), events);
        assert_eq!(ask(false, &sse(&events)).document, whole);
        assert_eq!(ask(false, &whole.to_string()).document, whole);
        // The stream that is made of a document holds all of it.
        assert_eq!(
            ask(false, &ask(true, &whole.to_string()).stream).document,
            whole
        );
    }
}

#[test]
fn stream_that_breaks_off_anywhere_is_no_success() {
    for wire in Wire::ALL {
        let (events, _) = novel_reply(wire);
        let before_the_end = events.len() - if wire == Wire::Anthropic { 2 } else { 1 };
        for count in 0..=before_the_end {
            let got = trip(
                wire,
                &asking(wire, json!({})),
                &on(wire),
                true,
                &sse(&events[..count]),
            );
            assert!(got.failure.is_some(), "{wire:?} {count}");
            assert_has(&got.stream, &["\"error\""]);
        }
    }
}

#[test]
fn models_slips_are_mended_in_a_carried_reply_too() {
    let leak = "Soon.\n<tool_call>\n{\"name\":\"look\",\"arguments\":{\"at\":\"3\"}}\n</tool_call>";
    let request = asking(Wire::Chat, json!({ "tools": tools(Wire::Chat) }));
    let letters = |text: &str| stream(text.chars().map(String::from));
    let unnumbered = json!({ "tool_calls": [{ "function": { "name": "functions.look", "arguments": "{\"at\":3.0,}" } }] });
    for (from_provider, text, thought) in [
        (
            letters(&format!("<think>Hm.</think>{leak}")),
            json!("Soon.\n"),
            json!("Hm."),
        ),
        (stream([unnumbered]), Value::Null, Value::Null),
    ] {
        let streamed = trip(Wire::Chat, &request, &on(Wire::Chat), true, &from_provider).stream;
        for source in [&from_provider, &streamed] {
            let choice =
                &trip(Wire::Chat, &request, &on(Wire::Chat), false, source).document["choices"][0];
            let call = &choice["message"]["tool_calls"][0];
            assert_eq!(
                call["function"],
                json!({ "name": "look", "arguments": "{\"at\":3}" })
            );
            assert!(call["id"].as_str().unwrap().starts_with("call_"));
            assert_eq!(choice["finish_reason"], "tool_calls");
            assert_eq!(
                choice["message"]["content"]
                    .as_str()
                    .unwrap_or_default()
                    .trim(),
                text.as_str().unwrap_or_default().trim()
            );
            assert_eq!(choice["message"]["reasoning_content"], thought);
        }
        assert!(!streamed.contains("<tool_call>") && streamed.ends_with(DONE));
    }

    let says = Says {
        thought: "",
        text: leak.to_owned(),
        calls: Vec::new(),
    };
    let request = asking(Wire::Anthropic, json!({ "tools": tools(Wire::Anthropic) }));
    let message = trip(
        Wire::Anthropic,
        &request,
        &on(Wire::Anthropic),
        false,
        &native::Wire::ALL[1].stream(&says),
    )
    .document;
    let last = message["content"].as_array().unwrap().last().unwrap();
    assert_eq!(
        json!([last["name"], last["input"], message["stop_reason"]]),
        json!(["look", { "at": 3 }, "tool_use"])
    );
    assert!(!message.to_string().contains("<tool_call>"));
}

#[test]
fn chat_client_gets_a_chunk_of_usage_only_if_it_asked() {
    let usage = json!({ "choices": [], "usage": { "prompt_tokens": 3, "completion_tokens": 2 } });
    let said = json!({ "choices": [{ "index": 0, "delta": { "content": "Hi" }, "finish_reason": "stop" }] });
    for is_wanted in [false, true] {
        let request = asking(
            Wire::Chat,
            json!({ "stream_options": { "include_usage": is_wanted } }),
        );
        let got = trip(
            Wire::Chat,
            &request,
            &on(Wire::Chat),
            true,
            &sse(&[said.clone(), usage.clone()]),
        );
        let is_the_usage =
            |event: &Value| event["choices"] == json!([]) && event["usage"] == usage["usage"];
        assert_eq!(got.events().iter().any(is_the_usage), is_wanted);
    }
}

#[test]
fn routers_cut_call_is_reported_as_cut_on_every_wire() {
    check_cut_call("max_output_tokens");
    check_cut_call("length");
}

/// OpenRouter says `tool_calls`, and only its own provider's reason shows the cut.
fn check_cut_call(native_reason: &str) {
    let chunk = |delta: Value, finish: Value| json!({ "choices": [{ "index": 0, "delta": delta, "finish_reason": finish, "native_finish_reason": finish.as_str().map(|_| native_reason) }] });
    let events = [
        chunk(fragment(0, "a", "look", "{}"), Value::Null),
        chunk(fragment(1, "b", "look", "{\"at"), json!("tool_calls")),
    ];
    for (wire, reason) in Wire::ALL.into_iter().zip([
        r#""finish_reason":"length""#,
        r#""stop_reason":"max_tokens""#,
        "MAX_TOKENS",
        r#""reason":"max_output_tokens""#,
    ]) {
        let request = asking(wire, json!({ "tools": tools(wire) }));
        assert_has(
            &trip(
                wire,
                &request,
                &on(Wire::Chat),
                false,
                &(sse(&events) + DONE),
            )
            .text(),
            &[reason],
        );
    }
}
