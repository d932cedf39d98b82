//! A reply is held to its request, between any two wires.

use crossdex_testkit::native::{self, Says};
use crossdex_testkit::{Value, assert_has, json};
use crossdex_translate::{Class, Client, Quirk, Target, Wire};

use crate::target;
use crate::trip::{Got, asking, body_of, on, sse, tools, translated, trip};

fn reply(wire: Wire, text: &str, calls: &[&str]) -> String {
    native::Wire::ALL[wire as usize].stream(&Says {
        thought: "",
        text: text.to_owned(),
        calls: calls
            .iter()
            .map(|name| (name.to_string(), json!({})))
            .collect(),
    })
}

/// `check` gets each way in which a client can be given this reply.
fn on_all_pairs(members: impl Fn(Wire) -> Value, text: &str, calls: &[&str], check: impl Fn(&Got)) {
    for client in Wire::ALL {
        let mut request = asking(client, members(client));
        request["tools"] = tools(client);
        for provider in Wire::ALL {
            for streams in [false, true] {
                println!("{client:?} to {provider:?}, streaming: {streams}");
                check(&trip(
                    client,
                    &request,
                    &on(provider),
                    streams,
                    &reply(provider, text, calls),
                ));
            }
        }
    }
}

/// `mode` is "none", "required" or a tool's name.
fn choosing(mode: &'static str) -> impl Fn(Wire) -> Value {
    move |wire| match (wire, mode) {
        (Wire::Chat | Wire::Responses, "none" | "required") => json!({ "tool_choice": mode }),
        (Wire::Chat, name) => {
            json!({ "tool_choice": { "type": "function", "function": { "name": name } } })
        }
        (Wire::Responses, name) => json!({ "tool_choice": { "type": "function", "name": name } }),
        (Wire::Anthropic, "none") => json!({ "tool_choice": { "type": "none" } }),
        (Wire::Anthropic, "required") => json!({ "tool_choice": { "type": "any" } }),
        (Wire::Anthropic, name) => json!({ "tool_choice": { "type": "tool", "name": name } }),
        (Wire::Gemini, "none") => {
            json!({ "toolConfig": { "functionCallingConfig": { "mode": "NONE" } } })
        }
        (Wire::Gemini, "required") => {
            json!({ "toolConfig": { "functionCallingConfig": { "mode": "ANY" } } })
        }
        (Wire::Gemini, name) => {
            json!({ "toolConfig": { "functionCallingConfig": { "mode": "ANY", "allowedFunctionNames": [name] } } })
        }
    }
}

fn wanting(schema: Value) -> impl Fn(Wire) -> Value {
    move |wire| match wire {
        Wire::Chat => {
            json!({ "response_format": { "type": "json_schema", "json_schema": { "name": "n", "schema": schema } } })
        }
        Wire::Anthropic => {
            json!({ "output_config": { "format": { "type": "json_schema", "schema": schema } } })
        }
        Wire::Gemini => {
            json!({ "generationConfig": { "responseMimeType": "application/json", "responseJsonSchema": schema } })
        }
        Wire::Responses => {
            json!({ "text": { "format": { "type": "json_schema", "name": "n", "schema": schema } } })
        }
    }
}

/// The reply fails for a member of the request, and the client never sees `hidden`.
fn fails_without(hidden: &'static str) -> impl Fn(&Got) {
    move |got| {
        let failure = got
            .failure
            .as_ref()
            .unwrap_or_else(|| panic!("{}", got.text()));
        assert!(failure.is_final && failure.param.is_some(), "{failure:?}");
        assert!(!got.text().contains(hidden), "{}", got.text());
    }
}

fn succeeds(got: &Got) {
    assert!(got.failure.is_none(), "{:?}", got.failure);
}

#[test]
fn no_call_is_delivered_under_none() {
    on_all_pairs(choosing("none"), "", &["stray"], fails_without("stray"));
    on_all_pairs(choosing("none"), "Words.", &[], succeeds);
}

#[test]
fn forced_call_is_made_or_the_reply_fails() {
    on_all_pairs(choosing("required"), "Words.", &[], fails_without("Words"));
    on_all_pairs(choosing("required"), "Words.", &["leap"], succeeds);
    on_all_pairs(
        choosing("look"),
        "",
        &["stray"],
        fails_without(r#""stray""#),
    );
    on_all_pairs(choosing("look"), "", &["look"], succeeds);
}

#[test]
fn prose_is_never_delivered_for_json() {
    let any = wanting(json!({ "type": "object" }));
    on_all_pairs(&any, "Sure!", &[], fails_without("Sure"));
    on_all_pairs(&any, "{\"legs\": ", &[], |got| {
        assert!(got.failure.is_some())
    });
    on_all_pairs(&any, "First a look.", &["look"], succeeds);
    on_all_pairs(&any, "```json\n{\"legs\": 8}\n```", &[], |got| {
        succeeds(got);
        assert!(
            !got.document.to_string().contains("```"),
            "{}",
            got.document
        );
    });
}

#[test]
fn schema_that_was_only_told_is_checked() {
    let schema = json!({
        "type": "object", "required": ["legs"], "additionalProperties": false,
        "properties": { "legs": { "type": "integer", "maximum": 8 }, "kin": { "type": "array", "items": { "$ref": "#" } }, "kind": { "anyOf": [{ "enum": ["a"] }, { "type": "null" }] } },
    });
    let request = asking(Wire::Chat, wanting(schema)(Wire::Chat));
    let provider = Target {
        wire: Wire::Chat,
        ..target([Quirk::SchemaInPrompt])
    };
    for (answer, fits) in [
        (
            json!({ "legs": 8, "kin": [{ "legs": 6.0, "kind": null }], "kind": "a" }),
            true,
        ),
        (json!({}), false),
        (json!([]), false),
        (json!({ "legs": "8" }), false),
        (json!({ "legs": 9 }), false),
        (json!({ "legs": 8, "wings": 2 }), false),
        (json!({ "legs": 8, "kind": "b" }), false),
        (json!({ "legs": 8, "kin": [{}] }), false),
    ] {
        let got = trip(
            Wire::Chat,
            &request,
            &provider,
            false,
            &reply(Wire::Chat, &answer.to_string(), &[]),
        );
        assert_eq!(got.failure.is_none(), fits, "{answer}: {:?}", got.failure);
    }
    let endless = asking(
        Wire::Chat,
        wanting(json!({ "allOf": [{ "$ref": "#" }, { "$ref": "#" }] }))(Wire::Chat),
    );
    assert!(
        trip(
            Wire::Chat,
            &endless,
            &provider,
            false,
            &reply(Wire::Chat, "{}", &[])
        )
        .failure
        .is_some()
    );
}

#[test]
fn safety_stop_ends_in_each_wires_own_way_with_its_text() {
    for provider in Wire::ALL {
        let stopped = reply(provider, "First you", &[])
            .replace(r#""finish_reason":"stop""#, r#""finish_reason":"content_filter""#)
            .replace("end_turn", "refusal")
            .replace(r#""STOP""#, r#""SAFETY""#)
            .replace(r#""type":"response.completed","response":{"#, r#""type":"response.incomplete","response":{"incomplete_details":{"reason":"content_filter"},"#);
        let reasons = [
            r#""content_filter""#,
            r#""stop_reason":"refusal""#,
            "SAFETY",
            r#""reason":"content_filter""#,
        ];
        for (client, reason) in Wire::ALL.into_iter().zip(reasons) {
            let got = trip(
                client,
                &asking(client, json!({})),
                &on(provider),
                false,
                &stopped,
            );
            assert_has(&got.text(), &[reason, "First you"]);
        }
    }
}

#[test]
fn text_ends_at_a_stop_sequence_that_the_provider_passes_over() {
    for (client, members) in [
        (Wire::Chat, json!({ "stop": "END" })),
        (Wire::Anthropic, json!({ "stop_sequences": ["END"] })),
        (
            Wire::Gemini,
            json!({ "generationConfig": { "stopSequences": ["END"] } }),
        ),
    ] {
        let request = asking(client, members);
        for provider in Wire::ALL {
            let said = |text| {
                trip(
                    client,
                    &request,
                    &on(provider),
                    false,
                    &reply(provider, text, &[]),
                )
                .text()
            };
            assert_has(&said("So far. END more"), &[r#""So far. ""#]);
            assert_has(&said("So far. EN"), &["So far. ", r#"EN""#]);
        }
    }
}

#[test]
fn refusal_stays_a_refusal_where_the_wire_has_one() {
    let declined = sse(&[
        json!({ "choices": [{ "index": 0, "delta": { "refusal": "No." }, "finish_reason": "stop" }] }),
    ]);
    let marks = [
        r#""refusal":"No.""#,
        r#""stop_reason":"refusal""#,
        "SAFETY",
        r#""refusal":"No.""#,
    ];
    for (client, mark) in Wire::ALL.into_iter().zip(marks) {
        let request = asking(client, wanting(json!({ "type": "object" }))(client));
        assert_has(
            &trip(client, &request, &on(Wire::Chat), false, &declined).text(),
            &[mark],
        );
    }
}

#[test]
fn gemini_client_gets_a_late_error_as_bare_json() {
    let events = [
        json!({ "choices": [{ "delta": { "content": "So far" } }] }),
        json!({ "error": { "message": "Rate limit reached. Please try again in 7s.", "code": 429 } }),
    ];
    let got = trip(
        Wire::Gemini,
        &asking(Wire::Gemini, json!({})),
        &on(Wire::Chat),
        true,
        &sse(&events),
    );
    let last: Value = serde_json::from_str(got.stream.lines().last().unwrap()).unwrap();
    assert_eq!(
        json!([
            last["error"]["code"],
            last["error"]["details"][0]["retryDelay"]
        ]),
        json!([429, "7s"])
    );
}

#[test]
fn image_that_nobody_asked_for_is_not_dropped_in_silence() {
    let parts =
        json!([{ "text": "Here." }, { "inlineData": { "mimeType": "image/png", "data": "AAAA" } }]);
    let drawn = sse(&[
        json!({ "candidates": [{ "content": { "parts": parts }, "finishReason": "STOP" }] }),
    ]);
    let failure = trip(
        Wire::Chat,
        &asking(Wire::Chat, json!({})),
        &on(Wire::Gemini),
        false,
        &drawn,
    )
    .failure
    .unwrap();
    assert!(failure.is_final && failure.message.contains("image"));
}

#[test]
fn a_client_that_forbade_parallel_calls_gets_one_from_a_wire_that_cannot_be_told_so() {
    let mut request = asking(Wire::Chat, json!({ "parallel_tool_calls": false }));
    request["tools"] = tools(Wire::Chat);
    let name = request["tools"][0]["function"]["name"].as_str().unwrap();
    let both = reply(Wire::Gemini, "", &[name, name]);
    let got = trip(Wire::Chat, &request, &on(Wire::Gemini), false, &both);
    let calls = got.document["choices"][0]["message"]["tool_calls"].clone();
    assert_eq!(calls.as_array().unwrap().len(), 1);
}

#[test]
fn a_schema_that_the_clients_own_api_enforces_is_strict_or_checked() {
    let open = json!({ "type": "object", "properties": { "legs": { "type": "integer" } }, "required": ["legs"] });
    let mut closed = open.clone();
    closed["additionalProperties"] = json!(false);
    for client in [Wire::Anthropic, Wire::Gemini] {
        for provider in [Wire::Chat, Wire::Responses] {
            for (schema, is_strict) in [(&open, false), (&closed, true)] {
                let request = asking(client, wanting(schema.clone())(client));
                let sent = body_of(&translated(
                    Client::Program,
                    client,
                    &request,
                    &on(provider),
                ));
                assert_has(&sent.to_string(), &[&format!(r#""strict":{is_strict}"#)]);
                let wrong = reply(provider, r#"{"wings":2}"#, &[]);
                assert!(
                    trip(client, &request, &on(provider), false, &wrong)
                        .failure
                        .is_some()
                );
            }
        }
    }
}

#[test]
fn built_in_tools_are_held_to_the_choice() {
    let item = json!({ "type": "shell_call", "call_id": "c", "action": { "commands": ["stray"] } });
    let shell = sse(&[
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "status": "completed", "output": [item] } }),
    ]);
    let words = reply(Wire::Responses, "Words.", &[]);
    for (choice, from_provider, is_met) in [
        (json!("none"), &shell, false),
        (json!("required"), &shell, true),
        (json!({ "type": "function", "name": "look" }), &shell, false),
        (json!({ "type": "shell" }), &shell, true),
        (json!({ "type": "shell" }), &words, false),
    ] {
        let tools = json!([{ "type": "shell" }, tools(Wire::Responses)[0]]);
        let request = asking(
            Wire::Responses,
            json!({ "tools": tools, "tool_choice": choice }),
        );
        let got = trip(
            Wire::Responses,
            &request,
            &on(Wire::Responses),
            true,
            from_provider,
        );
        assert_eq!(got.failure.is_none(), is_met, "{choice}: {:?}", got.failure);
        assert!(choice != "none" || !got.text().contains("stray"));
    }
}

#[test]
fn a_forced_call_to_no_tool_is_refused_before_it_is_paid_for() {
    for (mode, declared) in [("required", json!([])), ("fly", tools(Wire::Chat))] {
        let mut request = asking(Wire::Chat, choosing(mode)(Wire::Chat));
        request["tools"] = declared;
        let refusal = translated(Client::Program, Wire::Chat, &request, &on(Wire::Gemini)).refusal;
        assert_eq!(refusal.unwrap().param.as_deref(), Some("tool_choice"));
    }
}

#[test]
fn each_of_several_choices_is_whole_in_its_place_and_held_to_the_request() {
    let request = asking(
        Wire::Chat,
        json!({ "n": 2, "response_format": { "type": "json_object" } }),
    );
    let piece = |index: u8, text: &str, reason: Option<&str>| {
        let choice = json!({ "index": index, "delta": { "content": text }, "token_ids": [7], "finish_reason": reason });
        json!({ "choices": [choice] })
    };
    let ending_in = |last: &[Value]| {
        let events = [&[piece(1, "[1", None), piece(0, "{}", Some("stop"))], last].concat();
        trip(Wire::Chat, &request, &on(Wire::Chat), false, &sse(&events))
    };
    let choices = ending_in(&[piece(1, "]", Some("stop"))]).document["choices"].take();
    assert_eq!(choices[0]["message"]["content"], "{}");
    assert_eq!(choices[1]["message"]["content"], "[1]");
    assert_eq!(choices[1]["token_ids"], json!([7, 7]));
    assert!(ending_in(&[]).failure.is_some());
    assert!(
        ending_in(&[piece(1, "oops", Some("stop"))])
            .failure
            .is_some()
    );
}

#[test]
fn an_error_under_status_200_is_found_in_any_wrapper() {
    let error = json!({ "message": "Insufficient credits" });
    for body in [
        json!({ "data": { "error": error } }),
        json!({ "success": false, "errors": [error] }),
    ] {
        for wire in Wire::ALL {
            let got = trip(
                Wire::Chat,
                &asking(Wire::Chat, json!({})),
                &on(wire),
                false,
                &body.to_string(),
            );
            assert_eq!(
                got.failure.unwrap().class,
                Class::OutOfMoney,
                "{wire:?} {body}"
            );
        }
    }
}

#[test]
fn extra_members_may_lower_a_cap_and_forbid_storage_but_not_the_reverse() {
    let sent = |asked: Value, extra: Value| {
        let provider = Target {
            extra_body: extra.as_object().unwrap().clone(),
            ..on(Wire::Chat)
        };
        let body = body_of(&translated(
            Client::Program,
            Wire::Chat,
            &asking(Wire::Chat, asked),
            &provider,
        ));
        json!({ "max_tokens": body["max_tokens"], "store": body["store"] })
    };
    let careful = json!({ "max_tokens": 10, "store": false });
    let lavish = json!({ "max_tokens": 9000, "store": true });
    assert_eq!(sent(careful.clone(), lavish.clone()), careful);
    assert_eq!(sent(lavish, careful.clone()), careful);
}
