use std::time::Duration;

use crossdex_testkit::json;
use crossdex_translate::Class::*;
use crossdex_translate::responses::parse;
use crossdex_translate::{Class, Failure, Learner, Target, Wire};
use serde_json::Value;

use crate::{read_from, target, task, told_to_codex};

fn failure(status: u16, message: &str, code: &str) -> Failure {
    Failure::from_response(
        status,
        None,
        &json!({ "error": { "message": message, "code": code } }).to_string(),
    )
}

#[test]
fn overflow_is_known_in_every_wording() {
    for words in [
        "Your input exceeds the context window of this model",
        "This model's maximum context length is 65536 tokens.",
        "Input tokens exceed the configured limit of 272000",
        "prompt is too long: 210000 tokens > 200000",
        "input length and max_tokens exceed context limit",
        "The input token count exceeds the maximum number of tokens allowed",
        "Your request exceeded model token limit",
        "Prompt exceeds max length",
        "Range of input length should be [1, 30720]",
        "invalid params, context window exceeds limit",
        "This model's maximum prompt length is 131072",
        "Please reduce the length of the messages or completion",
        "Prompt is too large for model with 32768",
        "The input is longer than the model's context length",
        "request (9000 tokens) exceeds the available context size",
        "the number of tokens to keep is greater than the context length",
        "exceeded max context length by 7 tokens",
        "You passed 9000 input tokens. However, the model's context length is only 8192 tokens",
        "Trying to keep the first 9000 tokens when context the overflows",
        "Input length (9000 tokens) exceeds the maximum allowed length (8192 tokens)",
        "`inputs` tokens + `max_new_tokens` must be <= 8193",
        "litellm.ContextWindowExceededError",
    ] {
        assert_eq!(
            told_to_codex(&failure(400, words, "")).outcome(),
            "context_length_exceeded",
            "{words}"
        );
    }
    assert_eq!(
        [400, 413].map(|status| Failure::from_response(status, None, "").class),
        [Overflow; 2]
    );
}

#[test]
fn status_alone_does_not_classify() {
    for (status, message, code, class) in [
        (
            402,
            "Insufficient Balance",
            "invalid_request_error",
            OutOfMoney,
        ),
        (402, "Prompt tokens limit exceeded", "", OutOfMoney),
        (403, "suspended", "exceeded_current_quota_error", OutOfMoney),
        (429, "余额不足", "1113", OutOfMoney),
        (
            429,
            "You exceeded your current quota",
            "insufficient_quota",
            OutOfMoney,
        ),
        (400, "Access denied", "Arrearage", OutOfMoney),
        (400, "Your credit balance is too low", "", OutOfMoney),
        (
            413,
            "Request too large on tokens per minute (TPM)",
            "rate_limit_exceeded",
            OutOfMoney,
        ),
        (
            429,
            "You exceeded your current quota, check billing, see #token-limit",
            "insufficient_quota",
            RateLimit,
        ),
        (
            400,
            "Too many tokens, please wait before trying again",
            "",
            RateLimit,
        ),
        (429, "busy", "engine_overloaded_error", RateLimit),
        (
            400,
            "string too long",
            "string_above_max_length",
            BadRequest,
        ),
        (
            400,
            "Invalid schema for function 'get_rate_limit'",
            "",
            BadRequest,
        ),
        (400, "API key not valid", "", Auth),
        (403, "flagged by moderation", "", Stopped),
        (403, "not for this team", "", Auth),
        (404, "no such model", "model_not_found", BadRequest),
        (408, "timeout", "", Overload),
        (529, "Overloaded", "", Overload),
        (
            400,
            "Failed to call a function",
            "tool_use_failed",
            Overload,
        ),
    ] {
        assert_eq!(failure(status, message, code).class, class, "{message}");
    }
    assert_eq!(
        Failure::from_response(402, Some(Duration::from_secs(1)), "").class,
        RateLimit
    );
}

#[test]
fn wrapped_errors_are_unwrapped() {
    let quota = |id| json!([{ "error": { "message": "You exceeded your current quota, check billing", "details": [{ "violations": [{ "quotaId": id }] }, { "retryDelay": "7s" }] } }]);
    let [daily, passing] = ["RequestsPerDay", "RequestsPerMinute"]
        .map(|id| Failure::from_response(429, None, &quota(id).to_string()));
    assert_eq!(
        (daily.class, passing.class, passing.retry_after),
        (OutOfMoney, RateLimit, Some(Duration::from_secs(7)))
    );
    let routed = json!({ "error": { "message": "Provider returned error", "metadata": { "raw": r#"{"error":{"message":"prompt is too long"}}"# } } });
    let routed = Failure::from_response(400, None, &routed.to_string());
    assert_eq!(
        (routed.class, &*routed.message),
        (Overflow, "Provider returned error: prompt is too long")
    );
    let echo = json!({ "message": { "detail": [{ "loc": ["body", 0], "msg": "Extra inputs are not permitted", "input": "prompt is too long" }] } });
    let echo = Failure::from_response(422, None, &echo.to_string());
    assert_eq!(
        (echo.class, &*echo.message),
        (BadRequest, "body.0: Extra inputs are not permitted")
    );
}

#[test]
fn codex_gets_the_code_that_makes_it_do_the_right_thing() {
    for (failure, code, message) in [
        (failure(401, "Bad key", ""), "invalid_prompt", "Bad key"),
        (failure(402, "Pay", ""), "invalid_prompt", "Pay"),
        (failure(500, "Oops", ""), "server_error", "Oops"),
        (
            failure(429, "Slow", ""),
            "rate_limit_exceeded",
            "Please try again in 10s. Slow",
        ),
        (
            failure(429, "Try again in 1m2.5s.", ""),
            "rate_limit_exceeded",
            "Please try again in 62.5s. Try again in 1m2.5s.",
        ),
        (
            Failure::from_response(503, Some(Duration::from_millis(250)), "Busy"),
            "rate_limit_exceeded",
            "Please try again in 0.25s. Busy",
        ),
        (
            Failure::from_response(429, Some(Duration::from_secs(3600)), "Spent"),
            "invalid_prompt",
            "Spent (The provider asks for a wait of 60 minutes.)",
        ),
    ] {
        let answer = told_to_codex(&failure);
        assert_eq!((answer.outcome(), answer.error_message()), (code, message));
    }
}

/// Each of these decides a class when a provider says it for itself.
const TELLING_WORDS: [&str; 22] = [
    "uncensored",
    "nsfw",
    "toxic",
    "guardrail",
    "safety",
    "moderation",
    "content_filter",
    "jailbreak",
    "quota",
    "billing",
    "insufficient_quota",
    "budget",
    "daily",
    "timeout",
    "rate_limit",
    "rate_limit_exceeded",
    "throttled",
    "overloaded",
    "template",
    "context_length_exceeded",
    "invalid_api_key",
    "tool_use_failed",
];

/// The class, and how many requests a refusal costs when nothing cures it.
fn outcome(status: u16, body: &Value, model: &str, sent: &Value) -> (Class, usize) {
    let refusal = Failure::from_response(status, None, &body.to_string())
        .in_answer_to(model, sent.to_string().as_bytes());
    let asked = json!({
        "model": model,
        "input": "Hello",
        "reasoning": { "effort": "high" },
        "tools": [{ "type": "function", "name": "look", "parameters": { "type": "object" } }],
    })
    .to_string();
    let request = parse(asked.as_bytes()).unwrap();
    let mut learner = Learner::new(target([]));
    let more = std::iter::from_fn(|| learner.next_attempt(&request, &refusal));
    (refusal.class, 1 + more.count())
}

#[test]
fn no_name_decides_a_class() {
    let of_models = [
        (404, "The model `NAME` does not exist."),
        (500, "The runner of NAME has crashed."),
        (500, "NAME failed to load: memory exhausted"),
        (403, "Your team is blocked from model NAME"),
        (429, "Too many requests for NAME"),
        (400, "\"NAME\" does not support audio"),
    ];
    let of_tools = [
        (
            400,
            "Invalid schema for function 'NAME': depth limit exceeded",
        ),
        (400, "Tool NAME was blocked: its name is taken"),
        (422, "Duplicate function name: NAME"),
        (500, "No parser for tool NAME"),
    ];
    let forms: [fn(&str) -> String; 4] = [
        |word| word.to_owned(),
        |word| format!("lab/qwen3-{word}:8b"),
        |word| format!("get_{word}"),
        |word| format!("my-{word}"),
    ];
    for (is_a_model, wordings) in [(true, &of_models[..]), (false, &of_tools[..])] {
        for (status, wording) in wordings {
            let class_with = |name: &str| {
                let (model, tool) = if is_a_model {
                    (name, "look")
                } else {
                    ("m", name)
                };
                let body = json!({ "error": { "message": wording.replace("NAME", name) } });
                let sent = json!({ "model": model, "tools": [{ "function": { "name": tool } }] });
                outcome(*status, &body, model, &sent).0
            };
            for word in TELLING_WORDS {
                for form in forms {
                    let name = form(word);
                    assert_eq!(class_with(&name), class_with("plain"), "{wording}: {name}");
                }
            }
        }
    }
    let advice = "Specified model not found: x. Did you mean: venice-uncensored, safety-check-2?";
    assert_eq!(failure(400, advice, "").class, BadRequest);
}

#[test]
fn no_echo_decides_a_class() {
    let texts = [
        "Why was my prompt blocked by the content policy?",
        "Rate limit exceeded, the log says",
        "prompt is too long: 9000 tokens > 8192",
        "Insufficient balance on the test account",
        "the service is temporarily unavailable",
    ];
    for text in texts {
        let sent = json!({ "messages": [{ "role": "user", "content": text }] });
        for body in [
            json!({ "error": { "message": format!("Cannot parse: {text}") } }),
            json!({ "error": { "message": format!("Invalid message: '{text}'") } }),
            json!({ "error": { "message": format!("Bad value \"{:.30}...\"", text) } }),
            json!({ "error": { "message": "Not valid", "got": text } }),
            json!({ "error": { "message": "Not valid", "data": { "request": sent } } }),
            json!({ "errors": [{ "msg": "Not valid", "path": "messages", "value": text }] }),
            json!({ "seen": [{ "role": "user", "text": text }] }),
        ] {
            assert_eq!(outcome(400, &body, "m", &sent).0, BadRequest, "{body}");
        }
    }
}

#[test]
fn a_conversation_about_an_error_does_not_hide_it() {
    for (status, words, class) in [
        (400, "Your input exceeds the context window", Overflow),
        (400, "Blocked by our content policy", Stopped),
        (429, "You have reached your weekly limit", OutOfMoney),
    ] {
        let sent = json!({
            "messages": [{ "role": "user", "content": words }, { "role": "user", "content": "context window" }],
            "tools": [{ "name": "limit", "input_schema": { "properties": { "content": {}, "input": {} } } }],
        });
        let body = json!({ "error": { "message": words } });
        assert_eq!(outcome(status, &body, "m", &sent).0, class, "{words}");
    }
}

#[test]
fn an_error_is_found_in_any_wrapper() {
    let wrappers: [fn(Value) -> Value; 7] = [
        |inner| json!({ "value": inner }),
        |inner| json!({ "error": { "message": "Relay fault", "cause": inner } }),
        |inner| json!({ "error": { "message": "Relay fault", "data": { "body": inner.to_string() } } }),
        |inner| json!({ "ok": false, "result": [{ "upstreamReply": inner }] }),
        |inner| json!({ "message": format!("Upstream gave 400 - {inner}") }),
        |inner| json!({ "detail": format!("Error code: 400 - {}", inner.to_string().replace('"', "'")) }),
        |inner| json!([inner]),
    ];
    for (error, class) in [
        (json!({ "message": "prompt is too long" }), Overflow),
        (
            json!({ "message": "No", "code": "context_length_exceeded" }),
            Overflow,
        ),
        (
            json!({ "message": "No", "code": "content_filter" }),
            Stopped,
        ),
        (
            json!({ "message": "No", "type": "insufficient_quota" }),
            OutOfMoney,
        ),
        (json!({ "message": "Rate limit reached" }), RateLimit),
    ] {
        for (place, outer) in wrappers.iter().enumerate() {
            for inner in &wrappers[..if place < 4 { 7 } else { 1 }] {
                let body = outer(inner(json!({ "error": error }))).to_string();
                assert_eq!(
                    Failure::from_response(400, None, &body).class,
                    class,
                    "{body}"
                );
            }
        }
    }
}

#[test]
fn overflow_is_known_by_its_shape() {
    for (words, code) in [
        (
            "The total length of all messages is too long.",
            "too_many_prompt_tokens",
        ),
        ("No", "ContextSizeOverflow"),
        (
            "Got 140,210 prompt tokens; this deployment serves 131,072.",
            "",
        ),
        ("Conversation of 70k tokens does not fit", ""),
        ("sequence has 9001 tokens, allowed: 8192", ""),
        (
            "input (7000 tokens) plus max_tokens (4000) is above 8192",
            "",
        ),
        ("Die Eingabe hat 40.112 Token; erlaubt sind 32.768", ""),
        ("prompt length 9000 > max_seq_len 8192", ""),
        ("Input length (9000) exceeds model limit (8192)", ""),
        ("输入长度 140000 超过上限 131072", ""),
        ("输入40112tokens超过上限32768", ""),
        ("This request goes beyond the model's context window", ""),
    ] {
        assert_eq!(failure(400, words, code).class, Overflow, "{words}");
    }
    for (status, words, class) in [
        (
            400,
            "max_tokens: 100000 > 64000, the most output tokens in a request",
            BadRequest,
        ),
        (
            400,
            "max_tokens of 40000 is larger than the context of 32768 tokens",
            BadRequest,
        ),
        (
            400,
            "Cached input is too small: 1200 tokens, and the minimum is 4096",
            BadRequest,
        ),
        (
            400,
            "The input image takes 9000 tokens, over the 4096 allowed",
            BadRequest,
        ),
        (
            400,
            "Invalid 'input[3].id': 2000 characters, over the 1024 allowed",
            BadRequest,
        ),
        (429, "Input tokens: 45000 used of 40000", RateLimit),
        (
            400,
            "Limit of 40000 input tokens per minute, 45000 asked: rate limit",
            RateLimit,
        ),
        (
            500,
            "context deadline exceeded after 30000 ms, request 12345",
            Overload,
        ),
    ] {
        assert_eq!(failure(status, words, "").class, class, "{words}");
    }
}

#[test]
fn a_refusal_of_the_model_invites_no_guesses() {
    let model = "vendor.large-v2:0";
    let requests = |words: &str| {
        let body = json!({ "message": words.replace("NAME", model) });
        outcome(400, &body, model, &json!({ "model": model })).1
    };
    for words in [
        "The 'NAME' model is not supported when using Codex with a ChatGPT account.",
        "Invocation of model ID NAME with on-demand throughput isn’t supported. Retry your request with the ID or ARN of an inference profile that contains this model.",
        "The provided model identifier is invalid.",
        "NAME ist in Ihrer Region nicht freigeschaltet",
    ] {
        assert_eq!(requests(words), 1, "{words}");
    }
    for words in [
        "Something is wrong",
        "NAME cannot take one of these parameters",
    ] {
        assert!(requests(words) > 1, "{words}");
    }
}

#[test]
fn a_web_page_is_a_wrong_address_unless_it_tells_of_an_outage() {
    let page = |status, title| {
        let page =
            format!("<!DOCTYPE html><html><head><TITLE lang=en>{title}</TITLE></head></html>");
        Failure::from_response(status, None, &page)
    };
    let wrong = page(404, "Model Market");
    assert_eq!(wrong.class, BadRequest);
    assert!(wrong.message.contains("(Model Market)") && wrong.message.contains("base URL"));
    let outage = page(502, "Bad Gateway");
    assert_eq!((outage.class, &*outage.message), (Overload, "Bad Gateway"));
}

#[test]
fn codex_hears_that_a_model_is_full() {
    let full = failure(503, "Busy", "server_is_overloaded");
    assert_eq!(told_to_codex(&full).outcome(), "server_is_overloaded");
}

#[test]
fn the_providers_param_is_kept() {
    let body = json!({ "error": { "message": "No", "param": "reasoning.effort" } });
    let refusal = Failure::from_response(400, None, &body.to_string());
    assert_eq!(refusal.param.as_deref(), Some("reasoning.effort"));
    assert_eq!(failure(400, "No", "").param, None);
}

#[test]
fn an_error_beside_a_failed_response_is_read() {
    let failed = json!({
        "type": "response.failed",
        "response": { "status": "failed", "error": null },
        "error": { "code": "context_length_exceeded", "message": "Too much" },
    });
    let target = Target {
        wire: Wire::Responses,
        ..target([])
    };
    let answer = read_from(&target, &task(), &format!("data: {failed}\n\n"));
    assert_eq!(
        (answer.outcome(), answer.error_message()),
        ("context_length_exceeded", "Too much")
    );
}
