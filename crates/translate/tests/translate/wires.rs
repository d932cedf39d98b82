use crossdex_testkit::chat::event;
use crossdex_testkit::native::{self, Says};
use crossdex_testkit::responses::*;
use crossdex_testkit::{Answer, Value, assert_has, json};
use crossdex_translate::responses::parse;
use crossdex_translate::{Effort, Failure, Learner, Quirk, Target, Wire};

use crate::{read_from, read_pieces, sent_to, target, task, translation};

const NATIVE: [Wire; 3] = [Wire::Anthropic, Wire::Gemini, Wire::Responses];

fn on(wire: Wire) -> Target {
    Target { wire, ..target([]) }
}

fn thinking(history: impl IntoIterator<Item = Value>) -> Value {
    with(
        request(history),
        json!({ "reasoning": { "effort": "high" } }),
    )
}

fn calling(wire: Wire) -> String {
    let calls = ["ls", "pwd"].map(|cmd| ("exec_command".to_owned(), json!({ "cmd": cmd })));
    native::Wire::ALL[wire as usize].stream(&Says {
        thought: "I \"plan\"\n",
        text: "Looking.".to_owned(),
        calls: calls.into(),
    })
}

/// The reply's items, each call with its result.
fn step(answer: &Answer) -> Vec<Value> {
    answer
        .items()
        .into_iter()
        .chain(
            answer
                .calls()
                .iter()
                .map(|call| result(call["call_id"].as_str().unwrap())),
        )
        .collect()
}

fn events(events: impl IntoIterator<Item = Value>) -> String {
    events.into_iter().map(|one| event(&one)).collect()
}

#[test]
fn every_wire_gives_the_same_reply_and_is_whole_or_a_failure_when_cut() {
    for wire in NATIVE {
        let stream = calling(wire);
        let answer = read_from(&on(wire), &task(), &stream);
        assert_eq!(
            (&*answer.thought(), &*answer.text()),
            ("I \"plan\"\n", "Looking.")
        );
        assert_eq!(answer.arguments(), [r#"{"cmd":"ls"}"#, r#"{"cmd":"pwd"}"#]);
        let usage = &answer.response()["usage"];
        assert_eq!(
            [
                &usage["input_tokens"],
                &usage["input_tokens_details"]["cached_tokens"],
                &usage["output_tokens"]
            ],
            [100, 60, 20]
        );
        for cut in 0..stream.len() {
            let answer = read_pieces(&on(wire), &task(), [&stream.as_bytes()[..cut]]);
            assert!(
                [("completed", 2), ("server_error", 0)]
                    .contains(&(answer.outcome(), answer.calls().len())),
                "{wire:?} cut at {cut}"
            );
        }
    }
}

#[test]
fn a_reply_may_have_1024_calls_on_every_wire_or_in_its_text() {
    for (count, expected) in [(1024, (1024, false)), (1025, (0, true))] {
        let calls: Vec<_> = (0..count)
            .map(|n| ("exec_command".to_owned(), json!({ "cmd": n.to_string() })))
            .collect();
        let leaked = |(name, arguments): &(String, Value)| {
            format!(
                "<tool_call>{}</tool_call>",
                json!({ "name": name, "arguments": arguments })
            )
        };
        let in_text = Says {
            thought: "",
            text: calls.iter().map(leaked).collect(),
            calls: Vec::new(),
        };
        let parsed = Says {
            thought: "",
            text: String::new(),
            calls,
        };
        for (wire, says) in Wire::ALL
            .map(|wire| (wire, &parsed))
            .into_iter()
            .chain([(Wire::Chat, &in_text)])
        {
            let answer = read_pieces(
                &on(wire),
                &task(),
                [native::Wire::ALL[wire as usize].stream(says).as_bytes()],
            );
            let is_refused = answer.response()["error"]
                .to_string()
                .contains("more than 1024 calls");
            assert_eq!((answer.calls().len(), is_refused), expected, "{wire:?}");
        }
    }
}

#[test]
fn history_moves_between_any_two_wires_in_a_tool_loop() {
    for (from, to) in Wire::ALL
        .into_iter()
        .flat_map(|from| Wire::ALL.map(|to| (from, to)))
    {
        let first = step(&read_from(&on(from), &task(), &calling(from)));
        let odd = [
            developer("a notice"),
            call("odd|id"),
            output("odd|id", json!([image()])),
            call("quiet"),
            output("quiet", json!(" ")),
        ];
        let body = sent_to(
            &on(to),
            &thinking(
                [developer("rules"), user("task")]
                    .into_iter()
                    .chain(first)
                    .chain(odd),
            ),
        );
        let has_signature = body.to_string().contains("Signs0");
        assert_eq!(
            has_signature,
            from == to && to != Wire::Chat,
            "{from:?} to {to:?}: {body}"
        );
        assert_has(
            &body.to_string(),
            &["rules", "Looking.", "a notice", PNG_BASE64],
        );
        if to == Wire::Anthropic {
            assert_eq!(body["thinking"].is_object(), from == to);
            assert_eq!(
                body["messages"][4]["content"][0]["content"][0]["source"]["media_type"],
                "image/png"
            );
        }
    }
}

#[test]
fn anthropic_thinking_returns_in_place_and_requests_differ_only_in_marks() {
    let signed = |text: &str| json!({ "type": "thinking", "thinking": text, "signature": native::Wire::Anthropic.signature(text) });
    let content = json!([
        signed("one"), { "type": "redacted_thinking", "data": "a+b/c=" }, { "type": "text", "text": "So." }, signed("three"),
        { "type": "tool_use", "id": "toolu_1", "name": "exec_command", "input": { "cmd": "ls" } },
    ]);
    let whole =
        json!({ "type": "message", "content": content, "stop_reason": "tool_use" }).to_string();
    let history = [
        vec![developer("rules"), user("task")],
        step(&read_from(&on(Wire::Anthropic), &task(), &whole)),
    ]
    .concat();
    let [shorter, longer] = [&history[..2], &history]
        .map(|history| sent_to(&on(Wire::Anthropic), &thinking(history.to_vec())));
    assert_eq!(longer["messages"][1]["content"], content);
    assert_eq!(
        (&longer["messages"][0], &longer["system"]),
        (&shorter["messages"][0], &shorter["system"])
    );
    assert_eq!(longer.to_string().matches("cache_control").count(), 3);
    let unmarked = Target {
        quirks: serde_json::from_value(json!(["-cache_marks"])).unwrap(),
        ..on(Wire::Anthropic)
    };
    assert!(
        !sent_to(&unmarked, &task())
            .to_string()
            .contains("cache_control")
    );
}

#[test]
fn effort_and_limits_are_spelled_each_wires_way() {
    let with_quirk = |wire, quirk| Target {
        wire,
        ..target([quirk])
    };
    for (target, more, pointer, expected) in [
        (
            on(Wire::Anthropic),
            json!({ "temperature": 0.5 }),
            "/thinking",
            json!({ "type": "enabled", "budget_tokens": 16_384 }),
        ),
        (
            on(Wire::Anthropic),
            json!({ "max_output_tokens": 4000 }),
            "/thinking/budget_tokens",
            json!(2976),
        ),
        (
            on(Wire::Anthropic),
            json!({ "max_output_tokens": 50 }),
            "/thinking",
            Value::Null,
        ),
        (
            on(Wire::Anthropic),
            json!({ "reasoning": { "effort": "none" } }),
            "/thinking/type",
            json!("disabled"),
        ),
        (
            on(Wire::Anthropic),
            json!({ "tool_choice": "required" }),
            "/tool_choice/type",
            json!("any"),
        ),
        (
            with_quirk(Wire::Anthropic, Quirk::AdaptiveThinking),
            json!({ "reasoning": { "effort": "minimal" } }),
            "/output_config/effort",
            json!("low"),
        ),
        (
            on(Wire::Gemini),
            json!({ "reasoning": { "effort": "xhigh" } }),
            "/generationConfig/thinkingConfig/thinkingLevel",
            json!("high"),
        ),
        (
            with_quirk(Wire::Gemini, Quirk::BudgetThinking),
            json!({}),
            "/generationConfig/thinkingConfig/thinkingBudget",
            json!(16_384),
        ),
        (
            on(Wire::Gemini),
            json!({ "max_output_tokens": 50 }),
            "/generationConfig/maxOutputTokens",
            json!(50),
        ),
        (
            on(Wire::Responses),
            json!({ "top_p": 0.5 }),
            "/top_p",
            json!(0.5),
        ),
    ] {
        let body = sent_to(&target, &with(thinking([user("task")]), more));
        assert_eq!(
            body.pointer(pointer).unwrap_or(&Value::Null),
            &expected,
            "{body}"
        );
    }
}

#[test]
fn refusals_on_the_other_wires_are_cured() {
    let bytes = thinking([user("task")]).to_string();
    for (wire, words, cure) in [
        (
            Wire::Anthropic,
            "\"thinking.type.enabled\" is not supported. Use \"thinking.type.adaptive\"",
            Quirk::AdaptiveThinking,
        ),
        (
            Wire::Anthropic,
            "max_tokens is too large",
            Quirk::SmallOutputCap,
        ),
        (
            Wire::Anthropic,
            "system.0.cache_control: Extra inputs are not permitted",
            Quirk::NoCacheMarks,
        ),
        (
            Wire::Gemini,
            "Thinking level is not supported for this model.",
            Quirk::BudgetThinking,
        ),
        (
            Wire::Responses,
            "Argument not supported: reasoning.summary",
            Quirk::NoResponsesExtras,
        ),
    ] {
        let mut learner = Learner::new(on(wire));
        learner
            .next_attempt(
                &parse(bytes.as_bytes()).unwrap(),
                &Failure::from_response(400, None, words),
            )
            .unwrap();
        assert_eq!(learner.cures().iter().collect::<Vec<_>>(), [cure]);
    }
}

#[test]
fn endings_that_are_no_success() {
    let anthropic = |reason| json!({ "type": "message_delta", "delta": { "stop_reason": reason } });
    let gemini = |reason| json!({ "candidates": [{ "finishReason": reason }] });
    for (wire, last, outcome) in [
        (Wire::Anthropic, anthropic("max_tokens"), "incomplete"),
        (Wire::Anthropic, anthropic("refusal"), "invalid_prompt"),
        (
            Wire::Anthropic,
            json!({ "type": "error", "error": { "type": "overloaded_error", "message": "Overloaded" } }),
            "server_error",
        ),
        (
            Wire::Gemini,
            gemini("MALFORMED_FUNCTION_CALL"),
            "server_error",
        ),
        (Wire::Gemini, gemini("MAX_TOKENS"), "incomplete"),
        (
            Wire::Gemini,
            json!({ "promptFeedback": { "blockReason": "SAFETY" } }),
            "invalid_prompt",
        ),
        (
            Wire::Responses,
            json!({ "type": "response.failed", "response": { "error": { "code": "context_length_exceeded" } } }),
            "context_length_exceeded",
        ),
        (
            Wire::Responses,
            json!({ "type": "response.incomplete", "response": { "status": "incomplete" } }),
            "incomplete",
        ),
    ] {
        assert_eq!(
            read_from(&on(wire), &task(), &event(&last)).outcome(),
            outcome,
            "{last}"
        );
    }
}

#[test]
fn a_gemini_member_of_an_odd_type_does_not_void_its_neighbours() {
    let say = |text| json!({ "content": { "parts": [7, { "text": text }, null] } });
    for odd in [
        json!(null),
        json!([]),
        json!({}),
        json!("x"),
        json!(1),
        json!([1]),
    ] {
        let stream = events([
            json!({ "usageMetadata": odd, "candidates": [say("a"), say("unasked")], "promptFeedback": odd }),
            json!({ "candidates": odd, "usageMetadata": { "promptTokenCount": 9, "thoughtsTokenCount": -1 } }),
            json!({ "candidates": [{ "content": { "parts": odd } }] }),
            json!({ "candidates": [say("b")] }),
            json!({ "candidates": [{ "content": odd, "finishReason": "STOP" }] }),
        ]);
        let answer = read_from(&on(Wire::Gemini), &task(), &stream);
        assert_eq!(
            (answer.outcome(), &*answer.text()),
            ("completed", "ab"),
            "{odd}"
        );
        assert_eq!(
            ["input_tokens", "output_tokens"]
                .map(|count| answer.response()["usage"][count].clone()),
            [9, 1]
        );
    }
}

#[test]
fn sloppy_responses_events_come_out_well_formed() {
    let item = |arguments| json!({ "type": "function_call", "call_id": "a", "name": "exec_command", "arguments": arguments });
    let message = json!({ "type": "message", "content": [{ "text": "Hi" }] });
    let completed =
        |output| json!({ "type": "response.completed", "response": { "output": output } });
    let (added, whole) = (
        json!({ "type": "response.output_item.added", "item": item("") }),
        json!([message, item("{}")]),
    );
    let deltas = [
        json!({ "type": "response.output_text.delta", "delta": "Hi" }),
        added,
        json!({ "type": "response.function_call_arguments.delta", "delta": "{}" }),
    ];
    for stream in [
        events(deltas.clone()) + &event(&completed(json!([]))),
        events(deltas) + &event(&completed(whole.clone())),
        event(&completed(whole)),
    ] {
        let answer = read_from(&on(Wire::Responses), &task(), &stream);
        assert_eq!(
            (answer.text(), answer.arguments()),
            ("Hi".to_owned(), vec!["{}".to_owned()]),
            "{stream}"
        );
    }
}

#[test]
fn openai_is_passed_everything_but_what_others_wrote() {
    let target = Target {
        wire: Wire::Responses,
        ..target([Quirk::PassThrough])
    };
    let own =
        json!({ "type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAAAA" });
    let original = with(
        request([developer("rules"), own]),
        json!({ "tools": [{ "type": "web_search" }, custom("apply_patch")], "invented": 1, "previous_response_id": "r" }),
    );
    let sent = |request: &Value| {
        serde_json::from_slice::<Value>(&translation(request, &target).body).unwrap()
    };
    assert_eq!(sent(&original), original);
    let foreign = sent(&request(step(&read_from(
        &on(Wire::Gemini),
        &task(),
        &calling(Wire::Gemini),
    ))));
    assert!(
        foreign["input"]
            .as_array()
            .unwrap()
            .iter()
            .all(|item| item["type"] != "reasoning" && item["id"].is_null()),
        "{foreign}"
    );

    let search = json!({ "type": "web_search_call", "id": "ws_1" });
    let theirs = [
        json!({ "type": "response.created", "sequence_number": 0, "response": { "id": "theirs" } }),
        json!({ "type": "response.output_item.added", "sequence_number": 1, "item": search }),
        json!({ "type": "response.invented.delta", "sequence_number": 2, "item_id": "ws_1", "delta": "é\n", "a \"name\"": [null] }),
        json!({ "type": "response.output_item.done", "sequence_number": 3, "item": search }),
        json!({ "type": "response.completed", "sequence_number": 4, "response": { "id": "theirs", "service_tier": "flex", "usage": { "input_tokens": 9, "output_tokens": 9 } } }),
    ];
    assert_eq!(
        read_from(&target, &task(), &events(theirs.clone())).events,
        theirs
    );
}

#[test]
fn passed_request_is_mended_only_where_openai_would_refuse_it() {
    let target = Target {
        wire: Wire::Responses,
        efforts: Some(vec![Effort::Low]),
        ..target([Quirk::PassThrough])
    };
    let long = "x".repeat(65);
    let patch = json!({ "type": "custom_tool_call", "id": "fc_1", "call_id": long, "name": "apply_patch", "input": "" });
    let history = [
        user("task"),
        assistant("[crossdex] Fallback: b answers"),
        patch,
        result(&long),
    ];
    let request = with(
        request(history),
        json!({ "model": "alias", "reasoning": { "effort": "high", "summary": "auto" } }),
    );
    let sent =
        |target| serde_json::from_slice::<Value>(&translation(&request, target).body).unwrap();
    let body = sent(&target);
    let short = body["input"][1]["call_id"].as_str().unwrap();
    let patch =
        json!({ "type": "custom_tool_call", "call_id": short, "name": "apply_patch", "input": "" });
    assert_eq!(
        (short.len(), &body["input"]),
        (
            29,
            &json!([
                user("task"),
                patch,
                with(result(&long), json!({ "call_id": short }))
            ])
        )
    );
    assert_eq!(
        (&body["model"], &body["reasoning"]),
        (
            &json!("test-model"),
            &json!({ "effort": "low", "summary": "auto" })
        )
    );
    assert_eq!(
        sent(&Target {
            efforts: Some(Vec::new()),
            ..target.clone()
        })
        .get("reasoning"),
        None
    );
}

/// Recorded from llama.cpp's server, running SmolLM2-135M-Instruct with a limit of 12 tokens.
#[test]
fn recorded_streams_survive_being_cut_and_split() {
    let recorded = [
        (
            Wire::Chat,
            include_str!("../recorded/llama-server-chat.sse"),
        ),
        (
            Wire::Anthropic,
            include_str!("../recorded/llama-server-anthropic.sse"),
        ),
        (
            Wire::Responses,
            include_str!("../recorded/llama-server-responses.sse"),
        ),
    ];
    for (wire, stream) in recorded {
        let answer = read_from(&on(wire), &task(), stream);
        assert_eq!(
            answer.text(),
            "I'm sorry for the confusion, but as a chatbot"
        );
        assert_eq!(answer.response()["usage"]["total_tokens"], 52);
    }
}

#[test]
fn compaction_gives_one_item_that_any_wire_can_read() {
    let asking = request([
        user("task"),
        call("a"),
        result("a"),
        json!({ "type": "compaction_trigger" }),
    ]);
    for wire in Wire::ALL {
        assert!(sent_to(&on(wire), &asking)["tools"].is_null());
        let stream = |text: &str| {
            native::Wire::ALL[wire as usize].stream(&Says {
                thought: "hm",
                text: text.to_owned(),
                calls: Vec::new(),
            })
        };
        let items = read_from(&on(wire), &asking, &stream("All that matters.")).items();
        assert_eq!((items.len(), &items[0]["type"]), (1, &json!("compaction")));
        for other in Wire::ALL {
            assert_has(
                &sent_to(&on(other), &request(items.clone())).to_string(),
                &["All that matters."],
            );
        }
        assert_eq!(
            read_from(&on(wire), &asking, &stream("")).outcome(),
            "server_error"
        );
    }
}
