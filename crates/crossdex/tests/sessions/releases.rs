//! What each release stored must open whole in this build. `fixtures/README.md` says how to add a
//! release.

use std::fs;
use std::path::{Path, PathBuf};

use crossdex_testkit::{Postgres, Value, assert_has, eventually, json};

use crate::rig::{Codex, Rig, versions};

pub const RELEASE_VARIABLE: &str = "CROSSDEX_TEST_RELEASE";
const STATE: &str = "home/crossdex";
const NAMES: [&str; 2] = ["work", "copy"];

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures")
}

/// Each store, with the Codex that wrote its threads.
fn stores() -> Vec<(&'static str, Codex)> {
    ["sqlite", "postgres"]
        .into_iter()
        .zip(versions().into_iter().cycle())
        .collect()
}

pub fn start(rig: &mut Rig, postgres: Option<&Postgres>) {
    let store = postgres.map(|postgres| format!("store = '{}'", postgres.url()));
    rig.scratch
        .write("home/crossdex/config.toml", store.unwrap_or_default());
    // A session keeps its provider, which must not be known only by a port that changes.
    let names = ["--node", "first", "--provider", "lab"];
    rig.start_with(rig.serve_command().args(names));
}

fn all_that_is_stored(rig: &Rig) -> Value {
    let session = |name: &str| {
        let record = rig.json(&["show", name]);
        let id = record["session_id"].as_str().unwrap();
        let events: Vec<Value> = rig
            .sessions(&["export", name, "--json"])
            .lines()
            .map(|line| line.parse().unwrap())
            .collect();
        json!({ "record": record, "events": events, "turns": rig.api("GET", &format!("/sessions/{id}/snapshot"), &[], "").json()["turns"] })
    };
    let report = |arguments: &[&str]| rig.run(arguments).parse::<Value>().unwrap();
    let usage = report(&["usage", "--json", "--by", "day,model,thread,token"]);
    json!({ "sessions": NAMES.map(session), "usage": usage, "tokens": report(&["token", "list", "--json"]) })
}

/// A later build may add members, and nothing else.
#[track_caller]
pub fn assert_keeps(now: &Value, then: &Value, place: &str) {
    match (now, then) {
        (Value::Object(_), Value::Object(members)) => members
            .iter()
            .for_each(|(name, then)| assert_keeps(&now[name], then, &format!("{place}/{name}"))),
        (Value::Array(now), Value::Array(then)) if now.len() == then.len() => now
            .iter()
            .zip(then)
            .for_each(|(now, then)| assert_keeps(now, then, place)),
        _ => assert_eq!(now, then, "{place}"),
    }
}

#[test]
#[ignore = "needs real programs"]
fn stores_and_threads_of_each_release_open_whole() {
    let releases = fs::read_dir(fixtures())
        .unwrap()
        .flatten()
        .map(|entry| entry.path())
        .filter(|path| path.is_dir());
    for (release, (kind, codex)) in releases.flat_map(|release| {
        stores()
            .into_iter()
            .map(move |store| (release.clone(), store))
    }) {
        let (mut rig, fixture) = (Rig::new(&codex), release.join(kind));
        let postgres = (kind == "postgres").then(Postgres::new);
        let (Some(Some(_)) | None) = &postgres else {
            continue;
        };
        let postgres = postgres.flatten();
        postgres.iter().for_each(|postgres| {
            postgres.restore(&fs::read_to_string(fixture.join("dump.sql")).unwrap())
        });
        for file in walkdir::WalkDir::new(fixture.join("state"))
            .into_iter()
            .flatten()
            .filter(|file| file.path().is_file())
        {
            let inside = file.path().strip_prefix(fixture.join("state")).unwrap();
            rig.scratch.write(
                &format!("{STATE}/{}", inside.display()),
                fs::read(file.path()).unwrap(),
            );
        }
        start(&mut rig, postgres.as_ref());
        let expected = fs::read_to_string(fixture.join("expected.json"))
            .unwrap()
            .parse()
            .unwrap();
        assert_keeps(&all_that_is_stored(&rig), &expected, kind);
        let count = |query: String| {
            rig.api("GET", &format!("/sessions?{query}"), &[], "")
                .json()["sessions"]
                .as_array()
                .unwrap()
                .len()
        };
        let in_groups = crossdex_session::Group::ALL
            .map(|group| count(format!("group={}", json!(group).as_str().unwrap())));
        assert_eq!(in_groups.iter().sum::<usize>(), count(String::new()));

        assert_has(
            &rig.turn("work", "damson"),
            &["beta remembers apple+RUN+PATCH+damson."],
        );
        // It can only have come out of an envelope.
        assert_has(
            &rig.model.last_request().to_string(),
            &[r#""reasoning_content":"**Checking**\n\nall went well""#],
        );
        assert_has(
            &rig.turn("copy", "elder"),
            &["beta remembers apple+RUN+PATCH+banana+cherry+elder."],
        );
    }
}

/// Codex's own prompts stay out of this project. Each keeps its length, as a fork notes a place in
/// its parent's file.
fn without_codexs_prompts(line: &str) -> String {
    fn long_texts<'v>(value: &'v Value, found: &mut Vec<&'v Value>) {
        match value {
            Value::String(text) if text.len() > 100 && text.contains(' ') => found.push(value),
            Value::Array(values) => values.iter().for_each(|value| long_texts(value, found)),
            Value::Object(members) => members.values().for_each(|value| long_texts(value, found)),
            _ => {}
        }
    }
    let (record, mut found) = (line.parse::<Value>().unwrap(), Vec::new());
    long_texts(&record, &mut found);
    found
        .iter()
        .map(ToString::to_string)
        .fold(line.to_owned(), |line, text| {
            line.replace(&text, &format!("\"<{}>\"", "-".repeat(text.len() - 4)))
        })
}

fn use_as_people_do(rig: &Rig) {
    // A folder that every machine has. Nothing is written in it.
    let id = rig.json(&[
        "new",
        "work",
        "--workspace",
        "/usr",
        "-m",
        "beta",
        "-s",
        "read-only",
    ])["session_id"]
        .take();
    ["apple", "RUN echo ✓"]
        .iter()
        .for_each(|text| drop(rig.turn("work", text)));
    rig.sessions(&["send", "work", "PATCH it"]);
    rig.wait_for("work", "activity", "waiting_for_approval");
    rig.sessions(&["approve", "work", "--reject"]);
    rig.wait_for("work", "activity", "idle");
    rig.turn("work", "banana");
    rig.post(
        "/sessions",
        &json!({ "name": "copy", "fork": { "session_id": id } }),
    );
    rig.turn("copy", "cherry");
    let session = format!("/sessions/{}", id.as_str().unwrap());
    let last = rig
        .api("GET", &format!("{session}/snapshot"), &[], "")
        .json()["turns"][3]["id"]
        .take();
    rig.post(
        &format!("{session}/roll-back"),
        &json!({ "before_run_id": last }),
    );
    rig.run(&["token", "add", "wallboard", "--scope", "watch"]);
    NAMES
        .iter()
        .for_each(|name| drop(rig.sessions(&["pause", name])));
    eventually(
        || rig.run(&["usage", "--csv"]).contains(",7,0,").then_some(()),
        || rig.run(&["usage"]),
    );
}

#[test]
#[ignore = "writes the fixtures of a release"]
fn write_fixtures() {
    let program = PathBuf::from(std::env::var_os(RELEASE_VARIABLE).unwrap());
    for (kind, codex) in stores() {
        let (mut rig, fixture) = (
            Rig::new(&codex),
            fixtures().join(program.file_name().unwrap()).join(kind),
        );
        let postgres = (kind == "postgres").then(|| Postgres::new().unwrap());
        rig.program.clone_from(&program);
        start(&mut rig, postgres.as_ref());
        use_as_people_do(&rig);
        let mut files = vec![(
            "expected.json".into(),
            format!("{}\n", all_that_is_stored(&rig)).into_bytes(),
        )];
        rig.end_host(15);
        files.extend(
            postgres.map(|postgres| (PathBuf::from("dump.sql"), postgres.dump().into_bytes())),
        );
        for (path, bytes) in rig.scratch.files(STATE) {
            let (name, kept) = (
                path.file_name().unwrap().to_str().unwrap(),
                Path::new("state").join(path.strip_prefix(rig.scratch.path(STATE)).unwrap()),
            );
            if name.starts_with("rollout-") {
                files.push((
                    kept,
                    String::from_utf8(bytes)
                        .unwrap()
                        .lines()
                        .map(|line| without_codexs_prompts(line) + "\n")
                        .collect::<String>()
                        .into_bytes(),
                ));
            } else if ["sessions.db", "home-id"].contains(&name) {
                files.push((kept, bytes));
            }
        }
        for (path, bytes) in files {
            fs::create_dir_all(fixture.join(&path).parent().unwrap())
                .and_then(|()| fs::write(fixture.join(path), bytes))
                .unwrap();
        }
    }
}
