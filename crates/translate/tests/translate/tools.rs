use crossdex_testkit::chat::{calling, tool_names};
use crossdex_testkit::responses::*;
use crossdex_testkit::{Value, json};
use crossdex_translate::responses::parse;
use crossdex_translate::{Quirk, translate};

use crate::{read, read_for, sent, sent_to, target, task};

fn offering(tools: impl IntoIterator<Item = Value>) -> Value {
    with(task(), json!({ "tools": Value::from_iter(tools) }))
}

fn tool(name: &str) -> Value {
    function(name, json!({}))
}

fn raised(request: &Value, name: &str) -> (Value, Value) {
    let call = &read_for(request, &calling(name, "{}")).calls()[0];
    (call["namespace"].clone(), call["name"].clone())
}

fn lowered(quirks: impl IntoIterator<Item = Quirk>, parameters: Value) -> Value {
    sent_to(
        &target(quirks),
        &offering([with(tool("t"), json!({ "parameters": parameters }))]),
    )["tools"][0]["function"]["parameters"]
        .clone()
}

#[test]
fn every_name_makes_the_round_trip() {
    let long = "very_long_".repeat(8);
    let declared = [
        (None, "mcp__a__b"),
        (Some("mcp__a"), "b"),
        (Some("mcp__a"), &format!("{long}x{long}")),
        (Some("mcp__a"), &format!("{long}y{long}")),
        (None, "3d.view"),
        (None, "3d view"),
        (None, "検索"),
    ];
    let mut request = offering(
        declared
            .map(|(group, name)| group.map_or(tool(name), |group| namespace(group, [tool(name)]))),
    );
    let body = sent(&request);
    for ((group, name), wire_name) in declared.into_iter().zip(tool_names(&body)) {
        assert_eq!(raised(&request, wire_name), (json!(group), json!(name)));
        request["input"] = json!([
            user("task"),
            with(call("a"), json!({ "namespace": group, "name": name })),
            result("a")
        ]);
        assert_eq!(
            sent(&request)["messages"][1]["tool_calls"][0]["function"]["name"],
            wire_name
        );
    }
}

#[test]
fn misspelt_name_is_resolved_only_if_one_tool_fits() {
    let request = offering([
        namespace("mcp__docs", [tool("lookup"), tool("get")]),
        namespace("mcp__web", [tool("get")]),
    ]);
    for name in [
        "lookup",
        "mcp__docs.lookup",
        "docs/lookup",
        "functions.mcp__docs__lookup:0",
        "Lookup",
        "lookup<|channel|>commentary",
    ] {
        assert_eq!(
            raised(&request, name),
            (json!("mcp__docs"), json!("lookup")),
            "{name}"
        );
    }
    assert_eq!(raised(&request, "get"), (Value::Null, json!("get")));
    assert_eq!(
        raised(&request, "mcp__withheld__run"),
        (json!("mcp__withheld"), json!("run"))
    );
}

#[test]
fn namespace_instructions_reach_the_model_once() {
    let body = sent(&offering([with(
        namespace("mcp__a", [tool("b"), tool("c")]),
        json!({ "description": "Log in first." }),
    )]));
    assert_eq!(body.to_string().matches("Log in first.").count(), 1);
}

#[test]
fn searched_tools_are_declared_from_the_history() {
    let search = json!({ "type": "tool_search", "execution": "client", "parameters": { "type": "object", "properties": { "limit": { "type": "number" } } } });
    let mut request = offering([search]);
    let call = read_for(
        &request,
        &calling("tool_search", r#"{"query":"docs","limit":2.0}"#),
    )
    .calls()
    .remove(0);
    assert_eq!(
        (&call["type"], &call["execution"], &call["arguments"]),
        (
            &json!("tool_search_call"),
            &json!("client"),
            &json!({ "query": "docs", "limit": 2 })
        )
    );
    let found = json!({ "type": "tool_search_output", "call_id": call["call_id"], "tools": [namespace("mcp__docs", [tool("lookup")])] });
    request["input"] = json!([user("task"), call, found, call, found]);
    let body = sent(&request);
    assert_eq!(tool_names(&body), ["tool_search", "mcp__docs__lookup"]);
    assert_eq!(
        body["messages"][2]["content"],
        "These tools can now be called: mcp__docs__lookup"
    );
}

#[test]
fn custom_tool_in_the_input_carries_its_text_both_ways() {
    let declaration = json!({ "type": "additional_tools", "role": "developer", "tools": [namespace("functions", [custom("exec")])] });
    let mut request = with(
        request([declaration, developer("prompt"), user("task")]),
        json!({ "tools": null }),
    );
    let body = sent(&request);
    assert_eq!(
        (tool_names(&body), &body["messages"][0]["role"]),
        (vec!["exec"], &json!("system"))
    );
    assert!(
        body["tools"][0]["function"]["description"]
            .as_str()
            .unwrap()
            .contains("start: TEXT")
    );
    let arguments = json!({ "input": "say(\"a\\b\")\n" }).to_string();
    let call = read_for(&request, &calling("exec", &arguments))
        .calls()
        .remove(0);
    assert_eq!(
        (&call["type"], &call["input"]),
        (&json!("custom_tool_call"), &json!("say(\"a\\b\")\n"))
    );
    request["input"]
        .as_array_mut()
        .unwrap()
        .extend([call, result("call_1")]);
    assert_eq!(
        sent(&request)["messages"][2]["tool_calls"][0]["function"]["arguments"],
        arguments
    );
}

#[test]
fn tool_limit_keeps_codexs_own_tools() {
    let request = offering([
        namespace("mcp__many", (0..130).map(|n| tool(&format!("t{n}")))),
        shell(),
    ]);
    let body = sent_to(&target([Quirk::AtMost128Tools]), &request);
    assert_eq!(
        (tool_names(&body).len(), tool_names(&body).pop()),
        (128, Some("exec_command"))
    );
}

#[test]
fn schema_root_is_always_an_object() {
    assert_eq!(
        lowered([], Value::Null),
        json!({ "type": "object", "properties": {} })
    );
    let branch = |kind, field: &str| json!({ "properties": { "kind": { "enum": [kind] }, field: {} }, "required": ["kind", field] });
    let union = json!({ "oneOf": [branch("add", "at"), { "$ref": "#/$defs/remove" }], "$defs": { "remove": branch("remove", "id") } });
    let properties = json!({ "kind": { "anyOf": [{ "enum": ["add"] }, { "enum": ["remove"] }] }, "at": {}, "id": {} });
    assert_eq!(
        lowered([], union),
        json!({ "type": "object", "properties": properties, "required": ["kind"] })
    );
}

#[test]
fn keywords_are_removed_but_properties_of_the_same_name_stay() {
    let schema = json!({ "type": "object", "additionalProperties": false, "properties": {
        "encrypted": { "type": ["string", "null"], "encrypted": true }, "const": { "const": "k" }, "list": { "type": "array", "prefixItems": [{}] },
    } });
    assert_eq!(
        lowered([], schema.clone())["properties"]["encrypted"],
        json!({ "type": ["string", "null"] })
    );
    let plain = json!({ "encrypted": { "type": "string", "nullable": true }, "const": { "enum": ["k"], "type": "string" },
        "list": { "type": "array", "description": "(prefixItems: [{}])", "items": { "type": "string" } } });
    assert_eq!(
        lowered([Quirk::PlainSchemas], schema),
        json!({ "type": "object", "properties": plain })
    );
}

#[test]
fn references_are_inlined_within_bounds() {
    let node = json!({ "type": "object", "properties": { "next": { "$ref": "#/$defs/node" } } });
    let schema = json!({ "$defs": { "node": node }, "properties": { "a": { "$ref": "#/$defs/node" }, "b": { "type": "string", "anyOf": [{ "enum": ["x"] }] } } });
    assert_eq!(
        lowered([Quirk::InlineRefs], schema)["properties"],
        json!({ "a": { "type": "object", "properties": { "next": { "type": "object" } } }, "b": { "anyOf": [{ "enum": ["x"], "type": "string" }] } })
    );
    let doubling = |n: u32| {
        (
            n.to_string(),
            json!({ "properties": { "l": { "$ref": format!("#/$defs/{}", n + 1) }, "r": { "$ref": format!("#/$defs/{}", n + 1) } } }),
        )
    };
    let bomb = json!({ "$ref": "#/$defs/0", "$defs": (0..60).map(doubling).collect::<serde_json::Map<_, _>>() });
    assert!(lowered([], bomb).to_string().len() < 1 << 20);
}

#[test]
fn arguments_are_mended_only_where_there_is_one_reading() {
    for (written, expected) in [
        (
            r#"{"cmd": "1.0", "yield_time_ms": 120000.0, "x": 1.50}"#,
            r#"{"cmd":"1.0","yield_time_ms":120000,"x":1.50}"#,
        ),
        (
            r#"{"prefix_rule":"[\"ls\"]","tty":"true","yield_time_ms":"1e3"}"#,
            r#"{"prefix_rule":["ls"],"tty":true,"yield_time_ms":1000}"#,
        ),
        ("{\"cmd\":\"a,}\nb\",}", r#"{"cmd":"a,}\nb"}"#),
        (r#""{\"cmd\":\"ls\"}""#, r#"{"cmd":"ls"}"#),
        ("```json\n{\"cmd\":\"ls\"}\n```", r#"{"cmd":"ls"}"#),
        ("", "{}"),
    ] {
        assert_eq!(
            read(&calling("exec_command", written)).arguments(),
            [expected]
        );
    }
    for untouched in [
        r#"{ "cmd" : "[\"\u00e9\"]", "yield_time_ms": 0.5 }"#,
        r#"{"cmd":["ls"],"prefix_rule":"ls"}"#,
        r#"{"cmd": ls}"#,
    ] {
        assert_eq!(
            read(&calling("exec_command", untouched)).arguments(),
            [untouched]
        );
    }
    let mcp = offering([namespace(
        "mcp__a",
        [function(
            "b",
            json!({ "real": { "type": "number" }, "whole": { "anyOf": [{ "type": "integer" }, { "type": "null" }] } }),
        )],
    )]);
    assert_eq!(
        read_for(&mcp, &calling("b", r#"{"real":1.0,"whole":1.0}"#)).arguments(),
        [r#"{"real":1.0,"whole":1}"#]
    );
}

#[test]
fn description_loses_its_outer_blanks_and_nothing_else() {
    for written in [
        " \n\ta\n b\r\n ",
        "C:\\n",
        "C:\\\n",
        "\\n\\\\t\t",
        "\n",
        "é\u{a0}",
    ] {
        let body = sent(&offering([with(
            tool("t"),
            json!({ "description": written }),
        )]));
        assert_eq!(body["tools"][0]["function"]["description"], written.trim());
    }
}

#[test]
fn schema_that_is_otherwise_fit_still_loses_what_providers_refuse() {
    let holding = |inner: Value| json!({ "type": "object", "properties": { "a": { "anyOf": [{ "items": inner }] } } });
    let fit = holding(json!({ "type": "string" }));
    for inner in [
        json!({}),
        json!({ "encrypted": true }),
        json!({ "required": null }),
    ] {
        assert_eq!(
            lowered([], holding(with(json!({ "type": "string" }), inner))),
            fit
        );
    }
    let lookalikes = json!({ "type": "object", "properties": { "encrypted": { "default": { "required": null } } } });
    assert_eq!(lowered([], lookalikes.clone()), lookalikes);
}

#[test]
fn half_a_surrogate_pair_in_a_tool_reaches_no_provider() {
    let cut = with(
        function("t", json!({ "a": { "title": "HALF" } })),
        json!({ "description": "cut HALF" }),
    );
    for half in ["\\ud83d", "\\uDE00"] {
        let request = offering([cut.clone()]).to_string().replace("HALF", half);
        let body = translate(&parse(request.as_bytes()).unwrap(), &target([])).body;
        let body: Value = serde_json::from_slice(&body).unwrap();
        assert!(
            body["tools"][0]["function"]["description"]
                .as_str()
                .unwrap()
                .starts_with("cut \u{fffd}")
        );
    }
}
