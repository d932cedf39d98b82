//! A store that has grown: packed turns, summed usage, long histories, and a log that nobody reads.

use std::process::Stdio;

use crossdex_testkit::{Postgres, Value, assert_has, eventually, json};

use crate::rig::{Rig, footer, on_newest, versions};

const STORE: &str = "home/crossdex/sessions.db";

/// A host on each kind of store, with a way to ask its database for one value.
fn on_both_stores(scenario: impl Fn(&mut Rig, &dyn Fn(&str) -> String)) {
    on_newest(|rig| {
        let store = rusqlite::Connection::open(rig.scratch.path(STORE)).unwrap();
        let ask = |query: &str| {
            store
                .query_row(query, [], |row| row.get::<_, i64>(0))
                .unwrap()
                .to_string()
        };
        scenario(rig, &ask);
    });
    let Some((mut rig, postgres)) = versions().first().map(Rig::new).zip(Postgres::new()) else {
        return;
    };
    rig.scratch.write(
        "home/crossdex/config.toml",
        format!("store = '{}'", postgres.url()),
    );
    scenario(rig.start(), &|query| {
        postgres
            .query(query)
            .lines()
            .next()
            .unwrap()
            .trim()
            .to_owned()
    });
}

#[test]
#[ignore = "needs real programs"]
fn packed_turns_replay_exactly_from_any_cursor_through_a_kill_and_a_fork() {
    on_both_stores(|rig, ask| {
        let id = rig.session("work");
        for text in ["WORK please", "STREAM on"] {
            rig.turn("work", text);
        }
        rig.sessions(&["pause", "work"]);
        let replay = |rig: &Rig, id: &str, more: &str| -> Vec<Value> {
            rig.events(id, &format!("replay_only=true&include_raw=true{more}"))
                .collect()
        };
        let before = replay(rig, &id, "");
        eventually(
            || (ask("SELECT count(*) FROM events") == "0").then_some(()),
            || "the events were not packed".to_owned(),
        );
        rig.end_host(9);
        rig.start();
        assert_eq!(replay(rig, &id, ""), before);
        assert_eq!(
            replay(
                rig,
                &id,
                &format!("&replay_from={}", before[40]["event_id"].as_str().unwrap())
            ),
            before[41..]
        );

        let fork = rig.json(&["fork", "work", "copy"])["session_id"].take();
        let payloads = |events: &[Value]| -> Vec<Value> {
            events
                .iter()
                .map(|event| json!([event["data"], event["source_raw"]]))
                .collect()
        };
        assert_eq!(
            payloads(&replay(rig, fork.as_str().unwrap(), "")[..before.len()]),
            payloads(&before)
        );
        assert_has(
            &rig.turn("copy", "apple"),
            &["remembers WORK+STREAM+apple."],
        );
        ["work", "copy"]
            .into_iter()
            .for_each(|name| _ = rig.sessions(&["rm", name]));
        assert_eq!(
            ["packs", "items", "sessions"]
                .map(|table| ask(&format!("SELECT count(*) FROM {table}"))),
            ["0"; 3]
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn images_of_megabytes_are_kept_in_pieces_and_read_back_whole() {
    on_both_stores(|rig, ask| {
        let has = |rig: &Rig, id: &str, image: &str| {
            let snapshot = rig.api("GET", &format!("/sessions/{id}/snapshot"), &[], "");
            [snapshot.lines().collect(), json!(rig.log(id)).to_string()]
                .map(|kept: String| kept.contains(image))
        };
        let id = rig.session("work");
        let first = rig.send_large_image(&id, 1);
        assert_ne!(ask("SELECT count(*) FROM pieces"), "0");
        assert_eq!(
            ask("SELECT count(*) FROM items WHERE octet_length(record) > 100000"),
            "0"
        );
        eventually(
            || (ask("SELECT count(*) FROM events") == "0").then_some(()),
            || "the events were not packed".to_owned(),
        );
        rig.end_host(9);
        // What a kill in the middle of the next image would have left.
        ask(
            "INSERT INTO pieces SELECT session, id + (SELECT max(id) FROM pieces), data FROM pieces WHERE id < 3 RETURNING id",
        );
        rig.start();
        let fork = rig.json(&["fork", "work", "copy"])["session_id"].take();
        let fork = fork.as_str().unwrap();
        let (second, third) = (rig.send_large_image(&id, 2), rig.send_large_image(fork, 3));
        let images = [&first, &second, &third];
        assert_eq!(
            images.map(|image| has(rig, &id, image)),
            [[true; 2], [true; 2], [false; 2]]
        );
        rig.sessions(&["rm", "work"]);
        assert_eq!(
            images.map(|image| has(rig, fork, image)),
            [[true; 2], [false; 2], [true; 2]]
        );

        ask("DELETE FROM pieces WHERE id % 2 = 0 RETURNING id");
        assert_has(&rig.sessions(&["export", "copy"]), &["is damaged"]);
        assert_has(&json!(rig.log(fork)).to_string(), &["is damaged"]);
        rig.sessions(&["rm", "copy"]);
        assert_eq!(ask("SELECT count(*) FROM pieces"), "0");
    });
}

#[test]
#[ignore = "needs real programs"]
fn old_requests_become_sums_with_the_same_totals() {
    on_both_stores(|rig, ask| {
        rig.end_host(15);
        let rows = "WITH RECURSIVE numbers (n) AS (SELECT 0 UNION ALL SELECT n + 1 FROM numbers WHERE n < 2499) \
            INSERT INTO requests SELECT 'row' || n, CAST(n AS BIGINT) * 100000, 'model' || (n % 2), nullif('thread' || (n % 3), 'thread0'), NULL, \
            CASE WHEN n % 7 = 0 THEN 'failed' ELSE 'answered' END, n, 1, 2, 3, nullif(n % 5, 0) * 0.25, 9, 4, '[]', NULL, 200 FROM numbers RETURNING took";
        ask(rows);
        let totals = |rig: &Rig| rig.run(&["usage", "--by", "day,model,thread,token", "--json"]);
        let before = totals(rig);
        rig.start();
        eventually(
            || (ask("SELECT count(*) FROM requests") == "0").then_some(()),
            || "the rows were not summed".to_owned(),
        );
        assert_eq!(
            (totals(rig), ask("SELECT count(*) FROM request_sums")),
            (before, "18".to_owned())
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn long_history_comes_in_pages_and_both_tuis_go_on_from_it() {
    on_newest(|rig| {
        let id = rig.session("work");
        (0..55).for_each(|number| _ = rig.turn("work", &format!("SAY number{number}.")));
        let excerpt = rig
            .api("GET", &format!("/sessions/{id}/snapshot?turns=2"), &[], "")
            .json();
        assert_eq!(
            (
                excerpt["turns"].as_array().unwrap().len(),
                &excerpt["turn_count"]
            ),
            (2, &json!(55))
        );
        let mut client = rig.client();
        for (method, direction, count) in [
            ("thread/items/list", "asc", 110),
            ("thread/items/list", "desc", 110),
            ("thread/turns/list", "asc", 55),
            ("thread/turns/list", "desc", 55),
        ] {
            let mut page = |limit: u32, cursor: &Value| {
                client.call(method, json!({ "threadId": id, "limit": limit, "sortDirection": direction, "cursor": cursor }))
            };
            let (whole, mut paged, mut cursor) = (
                page(1000, &Value::Null)["data"].take(),
                Vec::new(),
                Value::Null,
            );
            while paged.is_empty() || !cursor.is_null() {
                let mut next = page(7, &cursor);
                paged.append(next["data"].as_array_mut().unwrap());
                cursor = next["nextCursor"].take();
            }
            assert_eq!((paged.len(), json!(paged)), (count, whole));
        }
        for tui in versions() {
            rig.tui = tui;
            rig.sessions(&["send", "work", "SLOW meanwhile"]);
            let answer = rig.model.slow_answer();
            answer.say(1..=1);
            let terminal = rig.terminal(&["resume", &id]);
            [
                &footer(&rig.scratch.path("project")),
                "number54.",
                "SLOW meanwhile",
            ]
            .into_iter()
            .for_each(|text| terminal.see(text));
            let earlier = terminal.count("the end");
            answer.say(2..=2);
            answer.end();
            eventually(
                || (terminal.count("the end") > earlier).then_some(()),
                || terminal.screen(),
            );
            rig.wait_for("work", "activity", "idle");
            assert_eq!(
                terminal.count("line 1 of"),
                earlier + 1,
                "{}",
                terminal.screen()
            );
        }
    });
}

#[test]
#[ignore = "needs real programs"]
fn host_serves_on_and_counts_the_lines_when_nobody_reads_its_log() {
    let Some(rig) = versions().first().map(Rig::new) else {
        return;
    };
    let mut host = rig.serve_command().stdout(Stdio::piped()).spawn().unwrap();
    let outcome = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| {
        eventually(
            || std::net::TcpStream::connect(("127.0.0.1", rig.port)).ok(),
            || "the host did not start".to_owned(),
        );
        // Each is refused, and its model's name is logged.
        let body = json!({ "model": "x".repeat(250), "input": "FAIL now" }).to_string();
        let has_dropped = || {
            (0..200).for_each(|_| {
                _ = rig
                    .api_as(crate::rig::TOKEN, "POST", "/v1/responses", &[], &body)
                    .text()
            });
            !rig.api_as(crate::rig::TOKEN, "GET", "/metrics", &[], "")
                .text()
                .contains("dropped_log_lines_total 0")
        };
        assert!((0..100).any(|_| has_dropped()));
    }));
    host.kill().unwrap();
    host.wait().unwrap();
    outcome.unwrap();
}
