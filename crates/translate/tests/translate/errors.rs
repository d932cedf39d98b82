use std::time::Duration;

use crossdex_testkit::json;
use crossdex_translate::Class::*;
use crossdex_translate::Failure;

use crate::told_to_codex;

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
