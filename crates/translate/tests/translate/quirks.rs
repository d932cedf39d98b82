use crossdex_testkit::chat::{fragment, stream};
use crossdex_testkit::responses::*;
use crossdex_testkit::{Value, broken_rule, json};
use crossdex_translate::Quirk::{self, *};
use crossdex_translate::responses::parse;
use crossdex_translate::{Cure, Lesson};
use crossdex_translate::{Failure, Learner};

use crate::{read, target};

/// Something in it for every cure to change.
fn rich_request() -> Value {
    let own = read(&stream([
        json!({ "reasoning_content": "plan", "reasoning_details": [{ "data": "sealed" }] }),
        fragment(0, "a", "exec_command", "{}"),
    ]))
    .items();
    let foreign = "call|".repeat(10);
    let pictures = message(
        "user",
        json!([
            with(
                image(),
                json!({ "image_url": "https://example.test/a.png" })
            ),
            image()
        ]),
    );
    let history = [
        developer("rules"),
        user("task"),
        pictures,
        call(&foreign),
        result(&foreign),
    ]
    .into_iter()
    .chain(own)
    .chain([result("a"), user("next")]);
    let awkward = function(
        "t",
        json!({ "a": { "$ref": "#/properties/b" }, "b": { "const": "k" } }),
    );
    let tools = (0..130)
        .map(|n| function(&format!("t{n}"), json!({})))
        .chain([shell()]);
    with(
        request(history),
        json!({
            "tools": Value::from_iter([awkward].into_iter().chain(tools)), "reasoning": { "effort": "xhigh" }, "tool_choice": "required", "temperature": 0.2,
            "max_output_tokens": 9, "text": { "format": { "type": "json_schema", "schema": { "type": "object" } } },
        }),
    )
}

/// The cures with which `provider` takes the request, if it ever does.
fn cures(mut provider: impl FnMut(&str) -> Option<(u16, &'static str)>) -> Option<Vec<Quirk>> {
    let bytes = rich_request().to_string();
    let request = parse(bytes.as_bytes()).unwrap();
    let mut learner = Learner::new(target([]));
    let mut attempt = learner.translate(&request);
    loop {
        assert_eq!(
            broken_rule(&serde_json::from_slice(&attempt.body).unwrap()),
            None
        );
        let Some((status, words)) = provider(std::str::from_utf8(&attempt.body).unwrap()) else {
            return Some(learner.cures().iter().collect());
        };
        attempt = learner.next_attempt(&request, &Failure::from_response(status, None, words))?;
    }
}

/// Something in the request, the refusal of it, and the cure.
const REFUSALS: &[(&str, &str, Quirk)] = &[
    (
        "stream_options",
        "Unrecognized request argument supplied: stream_options",
        NoStreamOptions,
    ),
    (
        "parallel_tool_calls",
        "Unsupported parameter: 'parallel_tool_calls' is not supported with this model.",
        NoParallelFlag,
    ),
    (
        "tool_choice",
        "tool_choice 'required' is incompatible with thinking enabled",
        NoToolChoice,
    ),
    (
        "\"max_tokens",
        "Unsupported parameter: 'max_tokens'. Use 'max_completion_tokens' instead.",
        MaxCompletionTokens,
    ),
    (
        "temperature",
        "invalid temperature: only 1 is allowed for this model",
        NoSampling,
    ),
    (
        "xhigh",
        "Invalid value for reasoning_effort",
        EffortLowToHigh,
    ),
    (
        "reasoning_effort",
        "UnsupportedParamsError: does not support parameters: ['reasoning_effort']",
        NoEffort,
    ),
    (
        "reasoning_effort",
        "Function tools with reasoning_effort are not supported; use the value none",
        NoEffort,
    ),
    (
        "reasoning_effort",
        r#"{"error":{"code":"1210","message":"Invalid API parameter"}}"#,
        NoEffort,
    ),
    (
        "reasoning_content",
        "messages.2.assistant.reasoning_content: property 'reasoning_content' is unsupported",
        NoReasoningReplay,
    ),
    (
        "reasoning_content",
        r#"{"detail":[{"type":"extra_forbidden","loc":["body","messages",2,"reasoning_content"],"msg":"no"}]}"#,
        NoReasoningReplay,
    ),
    (
        "sealed",
        "Invalid `signature` in `thinking` block",
        NoSignatures,
    ),
    ("\"system\"", "System role not supported", SystemAsUser),
    (
        "\"content\":\"\"",
        "messages: text content blocks must be non-empty",
        NullContent,
    ),
    (
        "\"a\",\"type\"",
        "Tool call id was a but must be a-z, A-Z, 0-9, with a length of 9.",
        NineCharCallIds,
    ),
    (
        "call|",
        "Invalid 'messages[2].tool_calls[0].id': string too long. Expected maximum length 40",
        ShortCallIds,
    ),
    (
        "t129",
        "'tools' : maximum number of items is 128",
        AtMost128Tools,
    ),
    (
        "$ref",
        "tools.function.parameters is not a valid moonshot flavored json schema",
        InlineRefs,
    ),
    (
        "const",
        "Unknown name \"const\" at 'tools[0].function_declarations[0].parameters': Cannot find field.",
        PlainSchemas,
    ),
    (
        "response_format",
        "json mode cannot be combined with tool/function calling",
        SchemaInPromptWithTools,
    ),
    (
        "response_format",
        "This response_format type is unavailable now",
        SchemaInPrompt,
    ),
    (
        "https://example",
        "image URLs are not currently supported, please use base64",
        NoImageUrls,
    ),
    (
        "image_url",
        "messages[2]: unknown variant `image_url`, expected `text`",
        NoImages,
    ),
    (
        "image_url",
        "messages.content.type is invalid, allowed values: ['text']",
        NoImages,
    ),
    (
        "https://example",
        "At most 1 image(s) may be provided",
        NewestImageOnly,
    ),
    ("image_url", "invalid image input", SkipImages),
];

#[test]
fn refusal_of_something_present_reveals_its_cure() {
    for &(refused, words, cure) in REFUSALS {
        assert_eq!(
            cures(|body| body.contains(refused).then_some((400, words))),
            Some(vec![cure]),
            "{words}"
        );
    }
}

#[test]
fn one_refused_image_costs_only_that_image() {
    for words in [
        "Could not process image",
        "Animated GIF images are not supported",
        "We do not support images larger than 20 MB",
    ] {
        for (bad, good) in [("base64", "https://example"), ("https://example", "base64")] {
            let mut taken = String::new();
            let quirks = cures(|body| {
                body.clone_into(&mut taken);
                body.contains(bad).then_some((400, words))
            });
            assert_eq!(quirks, Some(Vec::new()), "{words}");
            assert!(taken.contains(good), "{words}");
        }
    }
}

#[test]
fn refusal_of_something_missing_reveals_its_cure() {
    for (needed, status, words, cure) in [
        (
            "is not available",
            400,
            "The `reasoning_content` in the thinking mode must be passed back to the API.",
            ReasoningRequired,
        ),
        (
            "is not available",
            400,
            "thinking is enabled but reasoning_content is missing in assistant tool call message",
            ReasoningRequired,
        ),
        (
            "skip_thought",
            400,
            "Function call is missing a thought_signature in functionCall parts.",
            SignatureRequired,
        ),
        (
            "Noted.",
            400,
            "Unexpected role 'user' after role 'tool'",
            AssistantAfterTool,
        ),
        (
            "Noted.",
            500,
            "Jinja Exception: conversation roles must alternate user/assistant",
            AlternateRoles,
        ),
    ] {
        assert_eq!(
            cures(|body| (!body.contains(needed)).then_some((status, words))),
            Some(vec![cure]),
            "{words}"
        );
    }
}

#[test]
fn several_cures_add_up() {
    let rules = [
        ("stream_options", "Unknown parameter: stream_options"),
        ("call|", "id must have a length of 9"),
        ("image_url", "we only support text"),
    ];
    let cures = cures(|body| {
        rules
            .iter()
            .find(|(refused, _)| body.contains(refused))
            .map(|(_, words)| (400, *words))
    });
    assert_eq!(
        cures,
        Some(vec![NoStreamOptions, NineCharCallIds, NoImages])
    );
}

#[test]
fn hopeless_or_unrelated_refusal_ends_quickly() {
    for (status, words, most) in [
        (400, "stream_options", 10),
        (400, "no such model", 1),
        (500, "The image service timed out", 1),
        (429, "too many image tokens", 1),
        (401, "stream_options", 1),
    ] {
        let mut requests = 0;
        let cures = cures(|_| {
            requests += 1;
            Some((status, words))
        });
        assert_eq!((cures, requests), (None, most), "{words}");
    }
}

#[test]
fn one_bad_image_or_signature_says_nothing_about_the_model() {
    assert_eq!(
        Quirk::all()
            .filter(|quirk| !quirk.is_lasting())
            .collect::<Vec<_>>(),
        [ThinkingOff, NoSignatures, NewestImageOnly, SkipImages]
    );
}

#[test]
fn vague_refusal_of_two_things_is_cured() {
    let refuses =
        |body: &str| body.contains("reasoning_effort") || body.contains("parallel_tool_calls");
    let cures = cures(|body| refuses(body).then_some((400, "Invalid API parameter"))).unwrap();
    assert!(
        cures.contains(&NoEffort) && cures.contains(&NoParallelFlag),
        "{cures:?}"
    );
}

#[test]
fn refusal_that_lists_efforts_gives_the_ladder() {
    for (wanted, words, sent) in [
        (
            "xhigh",
            "reasoning_effort must be one of low, medium, high",
            "high",
        ),
        (
            "minimal",
            "'reasoning_effort' does not support 'minimal'. Supported values: 'none', 'low', 'xhigh'",
            "low",
        ),
        (
            "medium",
            "Invalid value medium for reasoning_effort: use high or max",
            "high",
        ),
    ] {
        let bytes = with(crate::task(), json!({ "reasoning": { "effort": wanted } })).to_string();
        let mut learner = Learner::new(target([]));
        let refusal = Failure::from_response(400, None, words);
        let body = learner
            .next_attempt(&parse(bytes.as_bytes()).unwrap(), &refusal)
            .unwrap()
            .body;
        assert_eq!(
            serde_json::from_slice::<Value>(&body).unwrap()["reasoning_effort"],
            sent
        );
        let lessons = learner.lessons(&parse(bytes.as_bytes()).unwrap());
        assert!(matches!(
            &lessons[..],
            [Lesson {
                cure: Cure::Efforts(_),
                ..
            }]
        ));
    }
}
