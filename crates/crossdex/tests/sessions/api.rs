//! The host's REST routes and event stream.

use crossdex_testkit::{Value, assert_has, http, json};

use crate::rig::{Rig, on_newest};

fn events_in(lines: impl Iterator<Item = String>) -> impl Iterator<Item = Value> {
    lines.filter_map(|line| serde_json::from_str(line.strip_prefix("data: ")?).ok())
}

fn replay(rig: &Rig, id: &str, query: &str) -> Vec<Value> {
    let lines = rig
        .api(
            "GET",
            &format!("/sessions/{id}/events?replay_only=true&{query}"),
            &[],
            "",
        )
        .lines();
    events_in(lines)
        .filter(|event| event["type"] != "stream.state")
        .collect()
}

#[test]
#[ignore = "needs real programs"]
fn every_frame_is_an_event_and_cursors_leave_no_gap() {
    on_newest(|rig| {
        let id = rig.session("work");
        rig.turn("work", "WORK please");
        rig.sessions(&["pause", "work"]);
        let all = replay(rig, &id, "include_raw=true");
        let kinds = [
            "run.started",
            "run.tool_call_started",
            "run.token_delta",
            "run.usage_recorded",
            "run.completed",
            "unhandled:",
        ];
        assert_has(&json!(all).to_string(), &kinds);
        let ids: Vec<_> = all
            .iter()
            .map(|event| event["event_id"].as_str().unwrap())
            .collect();
        assert!(
            ids.is_sorted_by(|a, b| a < b)
                && all
                    .iter()
                    .all(|event| event["source_event_type"].is_null()
                        || event["source_raw"].is_string())
        );
        assert!(
            replay(rig, &id, "")
                .iter()
                .all(|event| event["source_raw"].is_null())
        );
        assert_eq!(
            replay(
                rig,
                &id,
                &format!("include_raw=true&replay_from={}", ids[9])
            ),
            all[10..]
        );
        assert_eq!(
            replay(
                rig,
                &id,
                &format!("include_raw=true&before={}&limit=4", ids[9])
            ),
            all[5..9]
        );
        assert_eq!(replay(rig, &id, "cursor=unknown").len(), all.len());
        let first_page = format!("/sessions/{id}/stream?replay_only=true&before={}", ids[2]);
        assert_has(
            &rig.api("GET", &first_page, &[], "").text(),
            &[": has_more=false"],
        );

        let path = format!("/sessions/{id}/events");
        let mut resumed = events_in(
            rig.api("GET", &path, &[("last-event-id", ids[ids.len() - 2])], "")
                .lines(),
        );
        let mut live = events_in(rig.api("GET", &path, &[], "").lines());
        assert_eq!(resumed.nth(1).unwrap()["event_id"], ids[ids.len() - 1]);
        assert_eq!(live.nth(1).unwrap()["data"]["state"], "live");
        let input = || {
            rig.api(
                "POST",
                &format!("/sessions/{id}/input"),
                &[("idempotency-key", "k")],
                r#"{"text":"apple"}"#,
            )
            .json()
        };
        let run = input();
        assert_eq!(
            (&live.next().unwrap()["run_id"], &input()),
            (&run["run_id"], &run)
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn list_is_filtered_and_paged() {
    on_newest(|rig| {
        for name in ["one", "two", "three"] {
            rig.session(name);
        }
        rig.sessions(&["pause", "two"]);
        let page = |query: &str| {
            rig.api("GET", &format!("/sessions?{query}"), &[], "")
                .json()
        };
        let names = |page: &Value| {
            page["sessions"]
                .as_array()
                .unwrap()
                .iter()
                .map(|one| one["name"].clone())
                .collect::<Vec<_>>()
        };
        let first = page("page_size=2");
        let second = page(&format!(
            "page_size=2&page_token={}",
            first["next_page_token"].as_str().unwrap()
        ));
        assert_eq!(
            [names(&first), names(&second)].concat(),
            ["three", "two", "one"]
        );
        assert_eq!(second["next_page_token"], "");
        for query in ["name=TWO", "search=w", "status=SESSION_STATUS_PAUSED"] {
            assert_eq!(names(&page(query)), ["two"]);
        }
    });
}

#[test]
#[ignore = "needs real programs"]
fn bad_requests_get_their_status_in_both_shapes() {
    on_newest(|rig| {
        let session = format!("/sessions/{}", rig.session("work"));
        for (method, path, body, status) in [
            ("GET", "/sessions/work".to_owned(), "", 404),
            ("GET", "/sessions?page_token=x".to_owned(), "", 400),
            ("GET", format!("{session}/events?before=x"), "", 400),
            ("POST", format!("{session}/input"), "{", 400),
            ("POST", format!("{session}/input"), r#"{"text":" "}"#, 400),
            (
                "POST",
                format!("{session}/input"),
                r#"{"text":"a","source_raw":"%"}"#,
                400,
            ),
            (
                "POST",
                format!("{session}/hitl/none"),
                r#"{"outcome":"HITL_OUTCOME_APPROVE"}"#,
                404,
            ),
            ("POST", format!("{session}/hitl/none"), "{}", 400),
            ("POST", format!("{session}/resume"), "", 409),
            ("PATCH", session.clone(), "{}", 400),
        ] {
            let response = rig.api(method, &path, &[], body);
            assert_eq!(response.status(), status, "{path}");
            let error = response.json();
            assert!(
                error["error"]["code"] == status && error["message"] == error["error"]["message"],
                "{error}"
            );
        }
        let anonymous = http::send(
            &format!("http://127.0.0.1:{}/v2/harness-runtime/sessions", rig.port),
            &[],
            None,
        );
        assert_eq!(
            (anonymous.status(), &anonymous.json()["id"]),
            (401, &json!("unauthorized"))
        );
        assert_eq!(
            rig.api("GET", "/sessions", &[("origin", "https://page.test")], "")
                .status(),
            403
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn described_routes_exist_and_others_answer_501() {
    on_newest(|rig| {
        let description = http::send(
            &format!("http://127.0.0.1:{}/openapi.json", rig.port),
            &[],
            None,
        )
        .json();
        assert!(description["paths"].as_object().unwrap().len() > 20);
        for (path, operations) in description["paths"].as_object().unwrap() {
            for method in operations
                .as_object()
                .unwrap()
                .keys()
                .filter(|key| *key != "parameters")
            {
                let response = rig.api(
                    &method.to_uppercase(),
                    &path.replace(['{', '}'], ""),
                    &[("content-type", "application/json")],
                    "{}",
                );
                assert!(
                    response.status() != 501 && !response.text().contains("no such route"),
                    "{method} {path}"
                );
            }
        }
        let ingress = format!("/sessions/{}/ingress", rig.session("work"));
        for path in [
            &*ingress,
            "/templates",
            "/auth/github",
            "/sessions/sandbox/sizes",
        ] {
            assert_eq!(rig.api("GET", path, &[], "").status(), 501, "{path}");
        }
    });
}
