//! On the way to another wire, each member is carried, refused by its name, or declared.

use crossdex_testkit::{Value, assert_has, json};
use crossdex_translate::Wire::{Anthropic, Chat, Gemini, Responses};
use crossdex_translate::{Client, Effort, Quirk, Target, Wire};

use crate::target;
use crate::trip::{asking, body_of, on, tools, translated};

fn saying(wire: Wire, part: Value) -> Value {
    match wire {
        Gemini => json!({ "contents": [{ "role": "user", "parts": [part] }] }),
        Responses => json!({ "input": [{ "role": "user", "content": [part] }] }),
        _ => json!({ "messages": [{ "role": "user", "content": [part] }] }),
    }
}

fn beside_functions(wire: Wire, tool: Value) -> Value {
    let mut all = tools(wire);
    all.as_array_mut().unwrap().push(tool);
    json!({ "tools": all })
}

/// Only an agent may go without a demand, and only without some.
fn check_refused(cases: impl IntoIterator<Item = (Wire, Wire, Value, &'static str, bool)>) {
    for (client, provider, members, path, may_be_given_up) in cases {
        let request = asking(client, members);
        let refused = translated(Client::Program, client, &request, &on(provider));
        let refusal = refused
            .refusal
            .unwrap_or_else(|| panic!("{path} is not refused"));
        assert_has(&refusal.message, &[&format!("`{path}` is not supported")]);
        assert!(refused.body.is_empty());

        let of_agent = translated(Client::Agent, client, &request, &on(provider));
        assert_eq!(of_agent.refusal.is_none(), may_be_given_up, "{path}");
        assert_eq!(
            of_agent.notices.losses.len(),
            usize::from(may_be_given_up),
            "{path}"
        );
        assert!(
            translated(Client::Program, client, &request, &on(client))
                .refusal
                .is_none()
        );
    }
}

#[test]
fn demands_in_settings_are_refused_by_name() {
    let (never, told) = (false, true);
    check_refused([
        (Chat, Gemini, json!({ "n": 2 }), "n", never),
        (
            Chat,
            Responses,
            json!({ "modalities": ["text", "audio"] }),
            "modalities",
            never,
        ),
        (Chat, Anthropic, json!({ "store": true }), "store", never),
        (
            Chat,
            Anthropic,
            json!({ "provider": { "only": ["x"] } }),
            "provider",
            never,
        ),
        (
            Chat,
            Gemini,
            json!({ "moderation": { "model": "m" } }),
            "moderation",
            never,
        ),
        (
            Chat,
            Responses,
            json!({ "logprobs": true }),
            "logprobs",
            told,
        ),
        (
            Chat,
            Gemini,
            json!({ "web_search_options": {} }),
            "web_search_options",
            told,
        ),
        (
            Chat,
            Gemini,
            saying(Chat, json!({ "type": "file", "file": { "file_id": "f" } })),
            "messages.content.file",
            told,
        ),
        (
            Anthropic,
            Chat,
            json!({ "inference_geo": "us" }),
            "inference_geo",
            never,
        ),
    ]);
}

#[test]
fn demands_for_state_tools_and_media_are_refused_by_name() {
    let (never, told) = (false, true);
    let film = json!({ "fileData": { "mimeType": "video/mp4", "fileUri": "https://a.test/a" } });
    let prefill = json!({ "messages": [{ "role": "user", "content": "hi" }, { "role": "assistant", "content": "{" }] });
    check_refused([
        (
            Anthropic,
            Chat,
            json!({ "thread": { "type": "continue" } }),
            "thread",
            never,
        ),
        (
            Anthropic,
            Chat,
            json!({ "tools": [{ "type": "web_search_20250305", "name": "web_search" }] }),
            "tools.web_search_20250305",
            never,
        ),
        (
            Anthropic,
            Chat,
            beside_functions(
                Anthropic,
                json!({ "type": "bash_20250124", "name": "bash" }),
            ),
            "tools.bash_20250124",
            told,
        ),
        (Anthropic, Chat, prefill, "messages.assistant", told),
        (
            Gemini,
            Chat,
            json!({ "generation_config": { "response_modalities": ["IMAGE"] } }),
            "generationConfig.responseModalities",
            never,
        ),
        (
            Gemini,
            Chat,
            json!({ "safetySettings": [{ "threshold": "BLOCK_LOW_AND_ABOVE" }] }),
            "safetySettings",
            never,
        ),
        (
            Gemini,
            Chat,
            saying(Gemini, json!({ "fileData": { "fileUri": "gs://a/b.pdf" } })),
            "contents.parts.fileData",
            told,
        ),
        (
            Gemini,
            Anthropic,
            saying(Gemini, film),
            "contents.parts.fileData",
            told,
        ),
        (
            Responses,
            Chat,
            json!({ "previous_response_id": "r" }),
            "previous_response_id",
            never,
        ),
        (
            Responses,
            Chat,
            json!({ "include": ["message.output_text.logprobs"] }),
            "include",
            told,
        ),
    ]);
}

#[test]
fn hint_that_is_left_out_is_declared() {
    let marked = json!({ "type": "text", "text": "hi", "cache_control": { "type": "ephemeral" } });
    for (client, provider, members, declared) in [
        (Chat, Anthropic, json!({}), &[][..]),
        (
            Chat,
            Anthropic,
            json!({ "new\r\nx": 1, "presence_penalty": 1, "store": false, "n": 1 }),
            &["n", "new??x", "presence_penalty", "store"],
        ),
        (
            Chat,
            Anthropic,
            json!({ "temperature": 0.2, "reasoning_effort": "low" }),
            &["temperature"],
        ),
        (
            Chat,
            Responses,
            json!({ "max_tokens": 1, "stop": ["x"] }),
            &["max_tokens", "stop"],
        ),
        (
            Anthropic,
            Chat,
            saying(Anthropic, marked),
            &["messages.content.cache_control"],
        ),
        (
            Anthropic,
            Chat,
            json!({ "thinking": { "type": "enabled", "budget_tokens": 1500, "display": "omitted" } }),
            &["thinking.budget_tokens", "thinking.display"],
        ),
        (
            Gemini,
            Chat,
            json!({ "generationConfig": { "top_k": 3 }, "safetySettings": [{ "threshold": "OFF" }] }),
            &["generationConfig.topK", "safetySettings"],
        ),
        (
            Responses,
            Gemini,
            json!({ "text": { "verbosity": "low" }, "prompt_cache_key": "k" }),
            &["prompt_cache_key", "text.verbosity"],
        ),
    ] {
        let translation = translated(
            Client::Program,
            client,
            &asking(client, members),
            &on(provider),
        );
        let mut changed = Vec::from_iter(translation.notices.changed());
        changed.sort_unstable();
        assert_eq!(changed, declared);
        assert!(translation.refusal.is_none());
    }
}

/// With nothing declared.
fn check_arrives(cases: impl IntoIterator<Item = (Wire, Wire, Value, &'static str, Value)>) {
    for (client, provider, members, pointer, value) in cases {
        let translation = translated(
            Client::Program,
            client,
            &asking(client, members),
            &on(provider),
        );
        let body = body_of(&translation);
        assert_eq!(body.pointer(pointer), Some(&value), "{body}");
        assert_eq!(Vec::from_iter(translation.notices.changed()), [""; 0]);
    }
}

#[test]
fn members_of_chat_reach_another_wire_in_its_own_form() {
    let schema =
        json!({ "type": "object", "properties": { "a": { "type": "integer", "minimum": 1 } } });
    let place =
        json!({ "user_location": { "type": "approximate", "approximate": { "city": "Oslo" } } });
    check_arrives([
        (
            Chat,
            Anthropic,
            json!({ "response_format": { "type": "json_schema", "json_schema": { "schema": schema } } }),
            "/output_config/format/schema",
            schema.clone(),
        ),
        (
            Chat,
            Anthropic,
            json!({ "reasoning": { "max_tokens": 1500 } }),
            "/thinking/budget_tokens",
            json!(1500),
        ),
        (
            Chat,
            Anthropic,
            json!({ "enable_thinking": false }),
            "/thinking/type",
            json!("disabled"),
        ),
        (
            Chat,
            Anthropic,
            json!({ "tools": tools(Chat), "tool_choice": "any" }),
            "/tool_choice/type",
            json!("any"),
        ),
        (
            Chat,
            Responses,
            json!({ "verbosity": "low" }),
            "/text/verbosity",
            json!("low"),
        ),
        (
            Chat,
            Responses,
            json!({ "store": true }),
            "/store",
            json!(true),
        ),
        (
            Chat,
            Responses,
            json!({ "service_tier": "flex" }),
            "/service_tier",
            json!("flex"),
        ),
        (
            Chat,
            Responses,
            json!({ "web_search_options": place }),
            "/tools/0",
            json!({ "type": "web_search", "user_location": { "type": "approximate", "city": "Oslo" } }),
        ),
        (
            Chat,
            Gemini,
            saying(
                Chat,
                json!({ "type": "image_url", "image_url": { "url": "https://a.test/a.webp?s=1" } }),
            ),
            "/contents/0/parts/0/fileData/mimeType",
            json!("image/webp"),
        ),
    ]);
}

#[test]
fn members_of_the_other_wires_reach_another_in_its_own_form() {
    let found = json!({ "type": "search_result", "source": "https://a.test", "title": "Shop", "content": [{ "type": "text", "text": "Open" }] });
    let sound = json!({ "inlineData": { "mimeType": "audio/mpeg", "data": "AAAA" } });
    let failed = json!({ "tools": tools(Anthropic), "messages": [
        { "role": "user", "content": "hi" },
        { "role": "assistant", "content": [{ "type": "tool_use", "id": "a", "name": "look", "input": {} }] },
        { "role": "user", "content": [{ "type": "tool_result", "tool_use_id": "a", "content": "no", "is_error": true }] },
    ] });
    check_arrives([
        (
            Anthropic,
            Gemini,
            json!({ "thinking": { "type": "enabled", "budget_tokens": 1500 } }),
            "/generationConfig/thinkingConfig/thinkingBudget",
            json!(1500),
        ),
        (
            Anthropic,
            Gemini,
            json!({ "thinking": { "type": "disabled" } }),
            "/generationConfig/thinkingConfig/thinkingBudget",
            json!(0),
        ),
        (
            Anthropic,
            Chat,
            saying(Anthropic, found),
            "/messages/0/content",
            json!("[Search result | Shop | https://a.test]\n\nOpen"),
        ),
        (
            Anthropic,
            Responses,
            failed,
            "/input/2/output",
            json!("[The tool reported an error.]\n\nno"),
        ),
        (
            Gemini,
            Chat,
            saying(Gemini, sound),
            "/messages/0/content/0/input_audio",
            json!({ "data": "AAAA", "format": "mp3" }),
        ),
        (
            Gemini,
            Chat,
            json!({ "systemInstruction": { "parts": { "text": "Rules" } } }),
            "/messages/0/content",
            json!("Rules"),
        ),
    ]);
}

#[test]
fn our_table_lowers_nothing_and_a_known_limit_is_never_passed_in_silence() {
    let ladder = Some(vec![Effort::Low, Effort::High]);
    let known = Target {
        efforts: ladder.clone(),
        ..on(Responses)
    };
    let guessed = Target {
        are_efforts_in_doubt: true,
        ..known.clone()
    };
    for effort in ["none", "max"] {
        let request = asking(Chat, json!({ "reasoning_effort": effort }));
        assert_eq!(
            body_of(&translated(Client::Program, Chat, &request, &guessed))["reasoning"]["effort"],
            effort
        );
        let lowered = translated(Client::Program, Chat, &request, &known);
        assert_eq!(
            Vec::from_iter(lowered.notices.changed()),
            ["reasoning_effort"]
        );
        assert_eq!(lowered.refusal.is_some(), effort == "none");
    }
    let picture = asking(
        Chat,
        saying(
            Chat,
            json!({ "type": "image_url", "image_url": { "url": "https://a.test/a.png" } }),
        ),
    );
    let blind = target([Quirk::NoImages]);
    assert!(
        translated(Client::Program, Chat, &picture, &blind)
            .refusal
            .is_some()
    );
    let perhaps_blind = Target {
        are_images_in_doubt: true,
        ..blind
    };
    assert_eq!(
        body_of(&translated(Client::Program, Chat, &picture, &perhaps_blind))["messages"],
        picture["messages"]
    );
}
