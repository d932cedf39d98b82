use crossdex_testkit::chat::*;
use crossdex_testkit::{Value, json};
use crossdex_translate::{Reader, Target};

use crate::{read, read_from, read_pieces, target, task, translation};

#[test]
fn text_streams_inside_one_item() {
    let answer = read(&stream(["\n", "Hel", "lo \"wörld\" 🌍\n"]));
    assert_eq!(
        (
            &*answer.text(),
            &*answer.deltas("output_text"),
            answer.items().len()
        ),
        ("\nHello \"wörld\" 🌍\n", "\nHello \"wörld\" 🌍\n", 1)
    );
    assert_eq!(answer.response()["output"], json!(answer.items()));
    assert_eq!(
        read(&stream([
            json!("\n\n"),
            fragment(0, "a", "exec_command", "{}")
        ]))
        .items()
        .len(),
        1
    );
    assert_eq!(read(&stream([json!({ "refusal": "No." })])).text(), "No.");
}

#[test]
fn ids_are_a_prefix_and_fifty_hex_digits() {
    let answer = read(&stream([
        json!({ "reasoning": "a" }),
        json!("b"),
        fragment(0, "c", "exec_command", "{}"),
    ]));
    for (holder, prefix) in answer
        .items()
        .iter()
        .chain([answer.response()])
        .zip(["rs_", "msg_", "fc_", "resp_"])
    {
        let digits = holder["id"].as_str().unwrap().strip_prefix(prefix).unwrap();
        assert!(
            digits.len() == 50 && digits.bytes().all(|digit| digit.is_ascii_hexdigit()),
            "{digits}"
        );
    }
}

#[test]
fn any_framing_gives_the_same_text() {
    let plain = stream(["안녕 ", "🌍"]);
    let whole =
        json!({ "choices": [{ "message": { "content": "안녕 🌍" }, "finish_reason": "stop" }] });
    let repeated = json!({ "choices": [{ "delta": {}, "message": { "content": "안녕 🌍" }, "finish_reason": "stop" }] });
    for framed in [
        format!("\u{feff}: PROCESSING\n\nevent: message\nid: 1\n{plain}").replace('\n', "\r\n"),
        plain.replace('\n', "\r"),
        plain.replace("\n\n", "\n"),
        plain.replace("data: ", "data:"),
        plain.replace(",\"choices\"", ",\ndata: \"choices\""),
        plain.trim_end().to_owned(),
        plain.replace(DONE, ""),
        plain.replace(&finish("stop"), ""),
        event(&json!({ "choices": [], "prompt_filter_results": [], "error": null }))
            + "data: ping\n\n"
            + &plain
            + "data: junk\n\n",
        stream(["안녕 HIGH", "LOW"])
            .replace("HIGH", "\\ud83c")
            .replace("LOW", "\\udf0d"),
        chunks(["안녕 ", "🌍"]) + &event(&repeated),
        plain.replace(
            "\"choices\"",
            "\"error\":{\"code\":0,\"message\":\"\",\"type\":null},\"choices\"",
        ),
        plain.replace(
            DONE,
            &event(&json!({ "code": 0, "message": "Success", "usage": {} })),
        ),
        plain.replace(DONE, "data: goodbye\n\n"),
        whole.to_string(),
        format!("\n\n{whole:#}\n"),
    ] {
        let answer = read(&framed);
        assert_eq!(
            (&*answer.text(), answer.outcome()),
            ("안녕 🌍", "completed"),
            "{framed}"
        );
    }
}

#[test]
fn usage_is_found_wherever_it_is() {
    let counts = |more: Value| {
        crossdex_testkit::responses::with(
            json!({ "prompt_tokens": 100, "completion_tokens": 20 }),
            more,
        )
    };
    for (last, [cached, output, reasoning]) in [
        (
            json!({ "choices": [], "usage": counts(json!({ "prompt_tokens_details": { "cached_tokens": 64 } })) }),
            [64, 20, 0],
        ),
        (
            json!({ "usage": counts(json!({ "prompt_tokens_details": null, "prompt_cache_hit_tokens": 64 })) }),
            [64, 20, 0],
        ),
        (
            json!({ "choices": [{ "usage": counts(json!({ "cached_tokens": 64 })) }] }),
            [64, 20, 0],
        ),
        (
            json!({ "x_groq": { "usage": counts(json!({ "total_tokens": 120, "completion_tokens_details": { "reasoning_tokens": 5 } })) } }),
            [0, 20, 5],
        ),
        (
            json!({ "usage": counts(json!({ "total_tokens": 150, "completion_tokens_details": { "reasoning_tokens": 30 } })) }),
            [0, 50, 30],
        ),
    ] {
        let expected = json!({
            "input_tokens": 100, "input_tokens_details": { "cached_tokens": cached, "cache_write_tokens": 0 }, "total_tokens": 100 + output,
            "output_tokens": output, "output_tokens_details": { "reasoning_tokens": reasoning },
        });
        assert_eq!(
            read(&(chunk("x") + &finish("stop") + &event(&last) + DONE)).response()["usage"],
            expected
        );
    }
}

#[test]
fn stream_cut_at_any_byte_is_whole_or_a_failure() {
    let full = stream([
        json!({ "reasoning": "plan" }),
        json!("text"),
        fragment(0, "a", "exec_command", "{\"cmd\""),
        fragment(0, (), (), ":\"ls\"}"),
    ]);
    let whole_from = full.find(&finish("stop")).unwrap() + finish("stop").trim_end().len();
    for cut in 0..full.len() {
        let answer = read_pieces(&target([]), &task(), [&full.as_bytes()[..cut]]);
        let expected = if cut >= whole_from {
            ("completed", "text", 1)
        } else {
            ("server_error", "", 0)
        };
        assert_eq!(
            (answer.outcome(), &*answer.text(), answer.calls().len()),
            expected,
            "cut at {cut}"
        );
    }
}

#[test]
fn finish_reasons_that_are_no_success() {
    for (reason, outcome) in [
        ("length", "incomplete"),
        ("error", "server_error"),
        ("insufficient_system_resource", "server_error"),
        ("MALFORMED_FUNCTION_CALL", "server_error"),
        ("content_filter", "invalid_prompt"),
        ("model_context_window_exceeded", "context_length_exceeded"),
    ] {
        assert_eq!(
            read(&(chunk("x") + &finish(reason) + DONE)).outcome(),
            outcome
        );
    }
    assert_eq!(read(DONE).outcome(), "server_error");
    let trimmed = finish("length") + &usage(8190) + DONE;
    assert_eq!(
        read_from(
            &Target {
                context_window: Some(8192),
                ..target([])
            },
            &task(),
            &trimmed
        )
        .outcome(),
        "context_length_exceeded"
    );
}

#[test]
fn errors_inside_a_200_are_classified() {
    let after_text = |error: String| chunk("some") + &error + DONE;
    for (stream, outcome, words) in [
        (
            after_text(event(
                &json!({ "error": { "message": "exploded", "code": 502 } }),
            )),
            "server_error",
            "exploded",
        ),
        (
            after_text(event(
                &json!({ "error": { "message": "slow down", "code": 429 } }),
            )),
            "rate_limit_exceeded",
            "slow down",
        ),
        (
            after_text(event(&json!({ "x_groq": { "error": "over capacity" } }))),
            "server_error",
            "over capacity",
        ),
        (
            after_text(event(
                &json!({ "choices": [{ "error": { "message": "no", "code": 403 } }] }),
            )),
            "invalid_prompt",
            "no",
        ),
        (
            after_text("event:error\ndata: prompt is too long\n\n".into()),
            "context_length_exceeded",
            "too long",
        ),
        (
            after_text("data: {\"choices\":[{\"delta\n\n".into()),
            "server_error",
            "choices",
        ),
        (
            json!({ "base_resp": { "status_code": 1008, "status_msg": "pay up" } }).to_string(),
            "invalid_prompt",
            "pay up",
        ),
        (
            json!([{ "error": { "code": 400, "message": "bad" } }]).to_string(),
            "invalid_prompt",
            "bad",
        ),
        ("No route to the model".into(), "server_error", "No route"),
        (
            "<html><title>Sign in</title></html>".into(),
            "invalid_prompt",
            "Sign in",
        ),
    ] {
        let answer = read(&stream);
        assert_eq!(
            (answer.outcome(), answer.items().len()),
            (outcome, 0),
            "{stream}"
        );
        assert!(
            answer.error_message().contains(words),
            "{}",
            answer.error_message()
        );
    }
}

#[test]
fn endless_event_is_refused() {
    let megabyte = vec![b'x'; 1 << 20];
    assert!(
        read_pieces(&target([]), &task(), std::iter::repeat_n(&megabyte[..], 33))
            .error_message()
            .contains("over 32 MiB")
    );
}

#[test]
fn endless_reply_is_refused() {
    let comment = format!(":{}\n\n", "x".repeat(1 << 20));
    let answer = read_pieces(
        &target([]),
        &task(),
        std::iter::repeat_n(comment.as_bytes(), 256),
    );
    assert!(answer.error_message().contains("over 256 MiB"));
}

/// The gateway waits only briefly for the rest of a whole reply.
#[test]
fn finish_reason_is_not_the_end_once_more_has_followed() {
    let is_whole = |stream: String| {
        let mut reader = Reader::new(translation(&task(), &target([])).plan);
        reader.feed(stream.as_bytes(), &mut Vec::new()).unwrap();
        reader.is_whole()
    };
    assert!(is_whole(chunk("a") + &finish("stop") + &usage(1)));
    assert!(!is_whole(
        chunk("a") + &finish("stop") + &chunk("b") + &finish("stop")
    ));
    assert!(!is_whole(
        chunk(fragment(0, "a", "exec_command", "{\"cmd")) + &finish("stop")
    ));
}

#[test]
fn empty_list_stands_for_an_empty_object() {
    let choices = [
        json!({ "delta": { "content": "Hi", "function_call": [], "tool_calls": [{ "function": [] }, []] }, "message": [] }),
        json!([]),
        json!({ "delta": [], "finish_reason": "stop" }),
    ];
    let answer = read(
        &choices
            .map(|choice| event(&json!({ "choices": [choice] })))
            .concat(),
    );
    assert_eq!(
        (
            answer.text().as_str(),
            answer.outcome(),
            answer.calls().len()
        ),
        ("Hi", "completed", 0)
    );
}
