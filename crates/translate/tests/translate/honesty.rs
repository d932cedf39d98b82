//! Replies that must not pass for a success, and those that only look like a failure.

use crossdex_testkit::chat::*;
use crossdex_testkit::responses::*;
use crossdex_testkit::{Value, assert_has, json};
use crossdex_translate::{Class, Failure, Quirk, Target, Wire};

use crate::{read, read_for, read_from, read_text, sent, target, task, translation};

#[test]
fn empty_reply_fails_after_a_user_but_not_after_a_tool() {
    let nothing = stream([" \n"]);
    assert_eq!(read(&nothing).outcome(), "server_error");
    let after_a_tool = request([user("task"), call("a"), result("a")]);
    assert_eq!(read_for(&after_a_tool, &nothing).outcome(), "completed");
}

#[test]
fn call_is_recovered_from_the_end_of_reasoning_and_from_gemmas_tokens() {
    let markup = r#"<tool_call>{"name":"exec_command","arguments":{"cmd":"ls"}}</tool_call>"#;
    let thinking = |text: String| read(&stream([json!({ "reasoning_content": text })]));
    assert_eq!(
        thinking(format!("I will list.\n{markup}")).arguments(),
        [r#"{"cmd":"ls"}"#]
    );
    assert_eq!(
        thinking(format!("{markup} No, not that.")).outcome(),
        "server_error"
    );
    let gemma = read_text(
        &task(),
        r#"<|tool_call>call:exec_command{cmd:<|"|>ls<|"|>,tty:true}<tool_call|>"#,
    );
    assert_eq!(gemma.arguments(), [r#"{"cmd":"ls","tty":true}"#]);
}

#[test]
fn reasoning_between_pieces_of_text_leaves_one_message() {
    let answer = read(&stream([
        json!("The answer "),
        json!({ "reasoning_content": "hm" }),
        json!("is 4."),
    ]));
    let messages = answer
        .items()
        .iter()
        .filter(|item| item["type"] == "message")
        .count();
    assert_eq!(
        (messages, &*answer.text(), &*answer.thought()),
        (1, "The answer is 4.", "hm")
    );
}

#[test]
fn finish_reason_that_is_not_known_is_no_success() {
    let gemini = Target {
        wire: Wire::Gemini,
        ..target([])
    };
    for (reason, outcome) in [
        ("STOP", "completed"),
        ("CONTINUATION", "incomplete"),
        ("MODEL_ARMOR", "invalid_prompt"),
        ("ESCALATION", "invalid_prompt"),
        ("PUP_LIMITED_DISABLED", "invalid_prompt"),
        ("NEW_IN_2030", "invalid_prompt"),
    ] {
        let last = event(
            &json!({ "candidates": [{ "content": { "parts": [{ "text": "Half" }] }, "finishReason": reason }] }),
        );
        assert_eq!(
            read_from(&gemini, &task(), &last).outcome(),
            outcome,
            "{reason}"
        );
        assert_eq!(
            read(&(chunk("Half") + &finish(reason) + DONE)).outcome(),
            outcome,
            "{reason}"
        );
    }
}

#[test]
fn claudes_stop_keeps_its_explanation_and_delivers_no_call() {
    let claude = Target {
        wire: Wire::Anthropic,
        ..target([])
    };
    for (reason, words) in [
        ("refusal", "refusal: cyber: It is malware"),
        ("schema_enforcement_failed", "schema"),
        ("pause_turn", "pause"),
    ] {
        let whole = json!({
            "type": "message", "stop_reason": reason, "stop_details": { "category": "cyber", "explanation": "It is malware" },
            "content": [{ "type": "tool_use", "id": "a", "name": "exec_command", "input": { "cmd": "ls" } }],
        });
        let answer = read_from(
            &claude,
            &task(),
            &event(&whole).replace(r#""stop_reason":"#, r#""stop_reason": "#),
        );
        assert_has(answer.error_message(), &[words]);
        assert_eq!(answer.calls().len(), 0);
    }
}

/// A status, a code, the words, and what they call for.
const REFUSALS: &[(u16, &str, &str, Class)] = &[
    (
        400,
        "",
        "You have reached your specified API usage limits.",
        Class::OutOfMoney,
    ),
    (403, "", "Key limit exceeded", Class::OutOfMoney),
    (
        403,
        "personal-team-blocked:spending-limit",
        "No",
        Class::OutOfMoney,
    ),
    (429, "enforced_spend_limit_reached", "No", Class::OutOfMoney),
    (
        429,
        "",
        "Your team has used all available credits",
        Class::OutOfMoney,
    ),
    (429, "1308", "已达到 5 小时的使用上限", Class::OutOfMoney),
    (
        429,
        "",
        "Your plan's weekly allowance is used up",
        Class::OutOfMoney,
    ),
    (429, "", "Limit of 60 requests per minute", Class::RateLimit),
    (400, "cyber_policy", "No", Class::Stopped),
    (500, "misalignment_policy_violation", "No", Class::Stopped),
    (403, "data_residency_mismatch", "No", Class::Stopped),
    (
        403,
        "",
        "Sorry, your account balance is insufficient",
        Class::OutOfMoney,
    ),
    (401, "", "该令牌额度已用尽", Class::OutOfMoney),
    (
        429,
        "",
        "Too many tokens per day, please wait",
        Class::OutOfMoney,
    ),
    (
        429,
        "",
        "Rate limit exceeded for your plan. Add credits to raise it.",
        Class::RateLimit,
    ),
    (
        424,
        "",
        "Prompt blocked due to security configurations",
        Class::Stopped,
    ),
    (
        400,
        "",
        "Ihre Anfrage verstößt gegen unsere Inhaltsrichtlinien.",
        Class::Stopped,
    ),
    (
        400,
        "",
        "Image rejected: NSFW content detected",
        Class::Stopped,
    ),
    (
        503,
        "",
        "The content moderation service is temporarily unavailable",
        Class::Overload,
    ),
    (
        400,
        "",
        "Upstream service temporarily unavailable",
        Class::Overload,
    ),
    (
        400,
        "",
        "Invalid schema for function 'mcp__content_filter'",
        Class::BadRequest,
    ),
    (
        400,
        "",
        "Extra inputs, 'input': {'content': 'rate limit exceeded'}",
        Class::BadRequest,
    ),
    (
        400,
        "",
        "API key expired. Please renew the API key.",
        Class::Auth,
    ),
    (400, "", "输入内容过长，请缩短后重试", Class::Overflow),
    (424, "", "The model failed", Class::Overload),
    (400, "", "input too long: 9", Class::Overflow),
];

#[test]
fn spent_caps_and_safety_stops_are_told_from_passing_faults() {
    for &(status, code, message, class) in REFUSALS {
        let body = json!({ "error": { "code": code, "message": message } });
        assert_eq!(
            Failure::from_response(status, None, &body.to_string()).class,
            class,
            "{body}"
        );
    }
}

#[test]
fn search_with_a_line_break_is_one_event() {
    let search = json!({ "type": "tool_search", "parameters": { "type": "object" } });
    let answer = read_for(
        &with(task(), json!({ "tools": [search] })),
        &calling("tool_search", "{\n\"query\": \"a\"\n}"),
    );
    assert_eq!(answer.calls()[0]["arguments"], json!({ "query": "a" }));
}

#[test]
fn allowed_tools_are_the_only_ones_offered_or_delivered() {
    let choice = json!({ "type": "allowed_tools", "mode": "required", "tools": [{ "type": "function", "name": "exec_command" }] });
    let request = with(task(), json!({ "tool_choice": choice }));
    let body = sent(&request);
    assert_eq!(
        (tool_names(&body), &body["tool_choice"]),
        (vec!["exec_command"], &json!("required"))
    );
    let answer = read_for(&request, &calling("apply_patch", r#"{"input":"x"}"#));
    assert_eq!(
        (answer.outcome(), answer.calls().len()),
        ("invalid_prompt", 0)
    );
}

#[test]
fn missing_or_zero_usage_is_estimated() {
    let long = request([user(&"word ".repeat(8000))]);
    let zeros = event(&json!({ "usage": { "prompt_tokens": 0, "completion_tokens": 0 } }));
    for counts in ["", &zeros] {
        let answer = read_for(
            &long,
            &(chunk("four words or so") + &finish("stop") + counts + DONE),
        );
        let usage = &answer.response()["usage"];
        assert!(
            (10_000..11_000).contains(&usage["input_tokens"].as_u64().unwrap())
                && usage["output_tokens"] == 4,
            "{usage}"
        );
    }
}

#[test]
fn pass_through_sends_no_setting_twice_and_can_drop_its_extras() {
    let openai = |quirks: &[Quirk]| Target {
        wire: Wire::Responses,
        max_output_tokens: Some(9),
        ..target([&[Quirk::PassThrough], quirks].concat())
    };
    let twice = r#"{"model":"dear","store":true,"input":"a","store":false,"max_output_tokens":99,"max_output_tokens":null,"mode\u006c":"cheap"}"#;
    let request = crossdex_translate::responses::parse(twice.as_bytes()).unwrap();
    let body = String::from_utf8(
        crossdex_translate::translate(&request, &openai(&[]))
            .body
            .to_vec(),
    )
    .unwrap();
    assert_eq!(
        ["\"store\":", "\"mode", "\"max_output_tokens\":"].map(|name| body.matches(name).count()),
        [1; 3],
        "{body}"
    );
    let extras = with(
        task(),
        json!({ "include": ["reasoning.encrypted_content"], "reasoning": { "effort": "xhigh", "summary": "auto" } }),
    );
    let body: Value =
        serde_json::from_slice(&translation(&extras, &openai(&[Quirk::NoResponsesExtras])).body)
            .unwrap();
    assert_eq!(
        json!([
            body["include"],
            body["reasoning"],
            body["max_output_tokens"]
        ]),
        json!([null, { "effort": "xhigh" }, 9])
    );
}

#[test]
fn mistrals_thinking_goes_back_as_it_came() {
    let thinking = json!({ "type": "thinking", "thinking": [{ "type": "text", "text": "plan" }] });
    let answer = read(&stream([json!({ "content": [thinking] }), json!("Done.")]));
    assert_eq!(answer.thought(), "plan");
    let own = answer.items();
    let body = sent(&request(
        [user("task")].into_iter().chain(own).chain([user("more")]),
    ));
    assert_eq!(
        messages(&body)[1]["content"],
        json!([thinking, { "type": "text", "text": "Done." }])
    );
}

#[test]
fn adaptive_claude_keeps_thinking_and_effort_after_a_step_with_none() {
    let claude = Target {
        wire: Wire::Anthropic,
        output_limit: Some(128_000),
        ..target([Quirk::AdaptiveThinking])
    };
    let request = with(
        request([user("task"), call("a"), result("a")]),
        json!({ "reasoning": { "effort": "xhigh" } }),
    );
    let body = crate::sent_to(&claude, &request);
    assert_eq!(
        json!([
            body["thinking"],
            body["output_config"]["effort"],
            body["max_tokens"]
        ]),
        json!([{ "type": "adaptive", "display": "summarized" }, "xhigh", 128_000])
    );
}

#[test]
fn gemini_gets_whole_schemas_or_plain_ones_with_the_rest_in_words() {
    let odd = json!({
        "mode": { "enum": ["", "a"] }, "count": { "type": "integer", "enum": [1, 2], "maximum": 2 },
        "list": { "type": "array", "items": {} }, "word": { "type": "string", "properties": {}, "required": ["x"] },
    });
    let gemini = Target {
        wire: Wire::Gemini,
        ..target([])
    };
    let request = with(task(), json!({ "tools": [function("t", odd.clone())] }));
    let whole = &crate::sent_to(&gemini, &request)["tools"][0]["functionDeclarations"][0];
    assert_eq!(whole["parametersJsonSchema"]["properties"], odd);
    let gemini = Target {
        wire: Wire::Gemini,
        ..target([Quirk::PlainSchemas])
    };
    let body = crate::sent_to(&gemini, &request);
    let schema = &body["tools"][0]["functionDeclarations"][0]["parameters"]["properties"];
    assert_eq!(
        schema["mode"],
        json!({ "type": "string", "description": r#"(enum: ["","a"])"# })
    );
    assert_eq!(
        schema["count"],
        json!({ "type": "integer", "description": "(enum: [1,2]; maximum: 2)" })
    );
    assert_eq!(schema["list"]["items"], json!({ "type": "string" }));
    assert!(schema["word"]["properties"].is_null() && schema["word"]["required"].is_null());
}

#[test]
fn bad_ending_under_a_good_name_is_no_success() {
    let routed = event(
        &json!({ "choices": [{ "delta": {}, "finish_reason": "stop", "native_finish_reason": "PROHIBITED_CONTENT" }] }),
    );
    assert_eq!(
        read(&(chunk("Half") + &routed + DONE)).outcome(),
        "invalid_prompt"
    );
    let openai = Target {
        wire: Wire::Responses,
        ..target([Quirk::PassThrough])
    };
    for (status, kind) in [
        ("incomplete", "response.incomplete"),
        ("cancelled", "response.failed"),
    ] {
        let last =
            event(&json!({ "type": "response.completed", "response": { "status": status } }));
        let answer = crate::read_pieces(&openai, &task(), [last.as_bytes()]);
        assert_eq!(answer.events.last().unwrap()["type"], kind);
    }
}
