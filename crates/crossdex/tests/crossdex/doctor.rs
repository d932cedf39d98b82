//! `crossdex doctor` and `crossdex config codex`.

use crossdex_testkit::chat::{DONE, calling, chunk, event, finish, messages, text_of, tool_names};
use crossdex_testkit::programs::codexes;
use crossdex_testkit::{Fake, Finished, Process, Reply, Scratch, Value, assert_has, json, refusal};

use crate::{Server, crossdex, serve_command};

fn doctor(fake: &Fake) -> Finished {
    let scratch = Scratch::default();
    let codex = scratch.script("codex", "echo codex-cli 9.9.9");
    Process::run(
        crossdex(
            &scratch,
            &["doctor", "test-model", "--base-url", &fake.url()],
        )
        .env("CROSSDEX_CODEX", codex),
    )
}

fn results(finished: &Finished) -> Vec<&str> {
    let rows = finished
        .stdout
        .lines()
        .skip(1)
        .take_while(|line| !line.is_empty())
        // What they say depends on the machine, and the tests of the seal read them.
        .filter(|line| !line.starts_with("seal "));
    rows.map(|row| {
        row.split("  ")
            .filter(|cell| !cell.is_empty())
            .nth(1)
            .unwrap()
            .trim()
    })
    .collect()
}

#[test]
fn capable_model_passes_and_its_quirks_are_given_as_config() {
    let model = |body: &Value| match (messages(body).last().unwrap(), &tool_names(body)[..]) {
        _ if body["stream_options"].is_object() => {
            Reply::refusal(400, "Unknown parameter: stream_options")
        }
        (last, _) if last["role"] == "tool" => Reply::text(&text_of(last)),
        (_, ["read_file"]) => Reply::Stream(calling("read_file", r#"{"path":"note.txt"}"#)),
        (_, ["apply_patch"]) => Reply::Stream(calling(
            "apply_patch",
            r#"{"input":"*** Add File: hello.txt\n+hello"}"#,
        )),
        _ => Reply::Stream(
            chunk("Red.")
                + &finish("stop")
                + &event(&json!({ "usage": { "prompt_tokens": 90, "cached_tokens": 64 } }))
                + DONE,
        ),
    };
    let finished = doctor(&Fake::new(model)).succeeded();
    assert_eq!(results(&finished), [&["warning"][..], &["ok"; 10]].concat());
    assert_has(
        &finished.stdout,
        &[
            "9.9.9 is not a tested",
            "64 of 90",
            "[models.\"test-model\"]\nquirks = [\"no_stream_options\"]",
        ],
    );
}

#[test]
fn failures_come_with_a_cure_and_fail_the_command() {
    let ollama =
        Fake::saying("hello").listing(json!([{ "id": "test-model", "owned_by": "library" }]));
    let weak = doctor(&ollama.page(
        "/api/ps",
        200,
        json!({ "models": [{ "name": "test-model", "context_length": 4096 }] }),
    ));
    assert_eq!(
        (weak.code, &results(&weak)[5..]),
        (
            Some(1),
            &["warning", "ok", "FAILED", "skipped", "warning", "warning"][..]
        )
    );
    assert_has(
        &weak.stdout,
        &["OLLAMA_CONTEXT_LENGTH", "chose no action", "images = false"],
    );
    let broke = doctor(&Fake::new(|_| Reply::refusal(402, "Insufficient Balance")));
    assert_eq!(
        (broke.code, &results(&broke)[7..]),
        (Some(1), &["FAILED", "skipped", "skipped", "skipped"][..])
    );
    assert_has(&broke.stdout, &["Insufficient Balance; top up"]);
}

#[test]
#[ignore = "needs real programs"]
fn written_profile_puts_plain_codex_on_serve_and_touches_nothing_else() {
    for (_, codex) in codexes() {
        let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
        let _server = Server::start(&mut serve_command(&scratch, &fake));
        let mut write = crossdex(
            &scratch,
            &["config", "codex", "--base-url", &fake.url(), "--write"],
        );
        let own = scratch.write("home/.codex/crossdex.config.toml", "model = 'mine'");
        assert_has(&refusal(&mut write), &["not one that crossdex wrote"]);
        std::fs::remove_file(&own).unwrap();
        [(); 2]
            .iter()
            .for_each(|()| drop(Process::run(&mut write).succeeded()));
        assert_eq!(
            scratch.files("home/.codex").into_keys().collect::<Vec<_>>(),
            [own]
        );
        let mut plain = scratch.command(codex);
        plain
            .args([
                "exec",
                "--profile",
                "crossdex",
                "--skip-git-repo-check",
                "hi",
            ])
            .env("NO_PROXY", "127.0.0.1");
        assert_eq!(Process::run(&mut plain).succeeded().stdout, "fine\n");
        assert_has(&fake.requests()[0].to_string(), &["*** Begin Patch"]);
    }
}

#[test]
fn names_in_the_config_that_lead_nowhere_are_pointed_out() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let config = "aliases = { fast = 'lab/smal', good = 'lab/test-model' }\nmodels.'lba/big'.fallback = ['nope/x']\nproviders.groq = {}";
    scratch.write(
        "home/crossdex/config.toml",
        format!("providers.lab.base_url = '{}'\n{config}", fake.url()),
    );
    let report = Process::run(
        crossdex(&scratch, &["doctor"]).env("CROSSDEX_CODEX", scratch.script("codex", "echo 9")),
    )
    .stdout;
    assert_has(
        &report,
        &[
            "groq is left out",
            "lists lab/smal;",
            "lists lba/big;",
            "lists nope/x;",
        ],
    );
    assert_eq!(report.matches("no provider lists").count(), 3);
}
