use crossdex_testkit::responses::*;
use crossdex_testkit::{Value, json};
use crossdex_translate::Quirk::*;
use crossdex_translate::{Effort, Target};

use crate::{read_text, sent, sent_to, target, task};

/// The members that a request has beyond those of a plain task.
fn extras(target: &Target, members: Value) -> Value {
    let (plain, mut body) = (sent(&task()), sent_to(target, &with(task(), members)));
    body.as_object_mut()
        .unwrap()
        .retain(|key, _| plain.get(key).is_none());
    body
}

#[test]
fn default_request_has_only_widely_accepted_fields() {
    let body = sent(&task());
    assert_eq!(
        body.as_object().unwrap().keys().collect::<Vec<_>>(),
        [
            "messages",
            "tools",
            "model",
            "stream",
            "stream_options",
            "parallel_tool_calls"
        ]
    );
    assert_eq!(body["stream_options"], json!({ "include_usage": true }));
}

#[test]
fn effort_is_spelled_as_the_provider_wants() {
    for (quirks, effort, expected) in [
        (vec![], "high", json!({ "reasoning_effort": "high" })),
        (vec![], "ultra", json!({ "reasoning_effort": "max" })),
        (
            vec![ThinkingSwitch],
            "max",
            json!({ "thinking": { "type": "enabled" }, "reasoning_effort": "max" }),
        ),
        (
            vec![ThinkingSwitch],
            "none",
            json!({ "thinking": { "type": "disabled" } }),
        ),
        (
            vec![AdaptiveThinkingSwitch, NoEffort],
            "low",
            json!({ "thinking": { "type": "adaptive" } }),
        ),
        (
            vec![EnableThinkingSwitch, NoEffort],
            "low",
            json!({ "enable_thinking": true }),
        ),
        (
            vec![TemplateThinkingSwitch],
            "none",
            json!({ "chat_template_kwargs": { "enable_thinking": false } }),
        ),
        (
            vec![NestedEffort],
            "low",
            json!({ "reasoning": { "effort": "low" } }),
        ),
        (
            vec![NestedEffort],
            "none",
            json!({ "reasoning": { "enabled": false } }),
        ),
    ] {
        assert_eq!(
            extras(
                &target(quirks),
                json!({ "reasoning": { "effort": effort } })
            ),
            expected
        );
    }
}

#[test]
fn effort_is_clamped_to_the_nearest_rung() {
    let ladder = [Effort::None, Effort::Low, Effort::High, Effort::Max];
    let clamped = Effort::ALL.map(|effort| effort.clamp_to(&ladder).unwrap().name());
    assert_eq!(
        clamped,
        ["none", "low", "low", "high", "high", "max", "max", "max"]
    );
    assert_eq!(
        extras(
            &Target {
                efforts: Some(Vec::new()),
                ..target([])
            },
            json!({ "reasoning": { "effort": "high" } })
        ),
        json!({})
    );
}

#[test]
fn limits_sampling_and_choices_pass_when_asked_for() {
    let asked = json!({ "max_output_tokens": 9, "temperature": 0.5, "tool_choice": { "type": "function", "name": "exec_command" } });
    let choice = json!({ "type": "function", "function": { "name": "exec_command" } });
    assert_eq!(
        extras(&target([]), asked),
        json!({ "max_tokens": 9, "temperature": 0.5, "tool_choice": choice })
    );
}

#[test]
fn cache_key_and_marks_go_only_where_they_are_known() {
    assert_eq!(
        extras(&target([CacheKeyField, CacheKeySession]), json!({})),
        json!({ "prompt_cache_key": "thread-1", "session_id": "thread-1" })
    );
    let body = sent_to(
        &target([CacheMarks]),
        &request([developer("a"), user("b"), user("c"), call("x"), result("x")]),
    );
    let marked: Vec<_> = body["messages"]
        .as_array()
        .unwrap()
        .iter()
        .map(|message| message["content"][0]["cache_control"].is_object())
        .collect();
    assert_eq!(marked, [true, false, true, false, true]);
}

#[test]
fn output_schema_is_enforced_or_else_stated() {
    let schema = json!({ "type": "object", "properties": { "verdict": { "type": "string" } } });
    let request = with(
        task(),
        json!({ "text": { "format": { "type": "json_schema", "name": "out", "strict": true, "schema": schema } } }),
    );
    assert_eq!(
        sent(&request)["response_format"],
        json!({ "type": "json_schema", "json_schema": { "name": "out", "strict": true, "schema": schema } })
    );
    let stated = sent_to(&target([SchemaInPromptWithTools]), &request);
    assert!(
        stated["response_format"].is_null()
            && stated["messages"][0]["content"]
                .as_str()
                .unwrap()
                .ends_with(&schema.to_string())
    );
    assert_eq!(
        read_text(&request, "```json\n{\"verdict\":\"ok\"}\n```").text(),
        r#"{"verdict":"ok"}"#
    );
}
