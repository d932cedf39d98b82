//! The traps in launching a user's own Codex, with real Codex.

use crossdex_testkit::chat::{calling, messages, text_of};
use crossdex_testkit::programs::codexes;
use crossdex_testkit::{Fake, Process, Reply, Scratch, Terminal, Value, json};

use crate::{KEY, Server, assert_has, exec_command, run_command, serve_command};

fn two_models() -> Fake {
    let model = |id| json!({ "id": id, "context_length": 200_000, "reasoning": { "supported_efforts": ["low"] } });
    Fake::new(|body| Reply::text(&format!("answer of {}", body["model"].as_str().unwrap())))
        .listing(json!([model("alpha"), model("beta")]))
}

#[test]
#[ignore = "needs real programs"]
fn users_settings_carry_over_but_not_their_model_or_login_and_their_home_is_untouched() {
    for (_, codex) in codexes() {
        let (scratch, fake) = (Scratch::default(), two_models());
        let config = "model = 'gpt-5.5'\nreview_model = 'gpt-5.5'\nmodel_provider = 'theirs'\nmodel_context_window = 50\nmodel_reasoning_effort = 'xhigh'\n\
            developer_instructions = 'FROM CONFIG'\n[model_providers.theirs]\nname = 'theirs'\nbase_url = 'http://theirs.test/v1'";
        scratch.write("home/.codex/config.toml", config);
        scratch.write(
            "home/.codex/auth.json",
            r#"{"OPENAI_API_KEY":"sk-their-login"}"#,
        );
        scratch.write("home/.codex/AGENTS.md", "FROM AGENTS");
        scratch.write(
            "home/.codex/skills/my-skill/SKILL.md",
            "---\nname: my-skill\ndescription: Mine.\n---\nDo it.",
        );
        let before = scratch.files("home/.codex");
        // With `-c` after `exec`, where users often put it.
        let finished = Process::run(&mut exec_command(
            &scratch,
            &fake,
            &codex,
            &["--strict-config", "hi"],
        ))
        .succeeded();
        assert_eq!(finished.stdout, "answer of alpha\n");
        assert!(!finished.stderr.contains("metadata"), "{}", finished.stderr);
        assert_has(
            &fake.requests()[0].to_string(),
            &[
                "FROM CONFIG",
                "FROM AGENTS",
                "my-skill/SKILL.md",
                "You are a coding agent working",
                r#""reasoning_effort":"low""#,
            ],
        );
        Process::run(&mut exec_command(
            &scratch,
            &fake,
            &codex,
            &["review", "check it"],
        ))
        .succeeded();
        assert!(
            fake.requests().iter().all(|body| body["model"] == "alpha")
                && fake.requests().len() == 2
        );
        assert_eq!(scratch.files("home/.codex"), before);
        assert!(
            scratch.outside.received().is_empty(),
            "{:?}",
            scratch.outside.received()
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn users_rules_apply_and_the_models_shell_sees_no_key() {
    for (_, codex) in codexes() {
        let mut commands = ["env", "touch banned"]
            .map(|cmd| Reply::Stream(calling("exec_command", &json!({ "cmd": cmd }).to_string())))
            .into_iter();
        let (scratch, fake) = (
            Scratch::default(),
            Fake::new(move |_| commands.next().unwrap_or_else(|| Reply::text("fine"))),
        );
        scratch.write(
            "home/.codex/rules/default.rules",
            "prefix_rule(pattern = ['touch'], decision = 'forbidden')",
        );
        Process::run(
            exec_command(&scratch, &fake, &codex, &["hi"]).env("OPENAI_API_KEY", "sk-their-login"),
        )
        .succeeded();
        let environment = text_of(messages(&fake.requests()[1]).last().unwrap());
        assert!(
            environment.contains("HOME=") && !environment.contains("sk-"),
            "{environment}"
        );
        assert!(!scratch.path("project/banned").exists());
        assert!(
            scratch
                .files("home")
                .values()
                .all(|bytes| !String::from_utf8_lossy(bytes).contains(KEY))
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn resumed_thread_keeps_its_own_model() {
    for (_, codex) in codexes() {
        let (scratch, fake) = (Scratch::default(), two_models());
        let exec = |arguments: &[&str]| {
            Process::run(&mut exec_command(&scratch, &fake, &codex, arguments))
                .succeeded()
                .stdout
        };
        let started: Value = serde_json::from_str(
            exec(&["--json", "-m", "beta", "hi"])
                .lines()
                .next()
                .unwrap(),
        )
        .unwrap();
        assert_eq!(exec(&["resume", "--last", "again"]), "answer of beta\n");
        assert_eq!(exec(&["another thread"]), "answer of alpha\n");
        let thread = started["thread_id"].as_str().unwrap();
        assert_eq!(exec(&["resume", thread, "again"]), "answer of beta\n");
        assert_eq!(
            exec(&["resume", "-m", "alpha", thread, "again"]),
            "answer of alpha\n"
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn two_runs_at_once_keep_to_their_own_providers() {
    for (_, codex) in codexes() {
        let scratch = Scratch::default();
        let fakes = ["one", "two"].map(|name| Fake::saying(name).listing(json!([{ "id": name }])));
        let runs = fakes
            .each_ref()
            .map(|fake| Process::spawn(&mut exec_command(&scratch, fake, &codex, &["hi"])));
        assert_eq!(
            runs.map(|run| run.finish().succeeded().stdout),
            ["one\n", "two\n"]
        );
        assert_eq!(
            fakes.map(|fake| fake.requests()[0]["model"].clone()),
            ["one", "two"]
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn tui_lists_the_providers_models_and_remembers_the_pick_privately() {
    for (_, codex) in codexes() {
        let (scratch, fake) = (Scratch::default(), two_models());
        let config = format!(
            "[projects.{:?}]\ntrust_level = 'trusted'\n",
            scratch.path("project")
        );
        scratch.write("home/.codex/config.toml", &config);
        let mut terminal =
            Terminal::spawn(&run_command(&scratch, &fake, &codex, &["--no-alt-screen"]));
        terminal.see("alpha default ·");
        terminal.submit("/model");
        terminal.see("2. beta");
        assert!(!terminal.screen().contains("gpt-"), "{}", terminal.screen());
        terminal.press("2");
        terminal.see("beta low ·");
        terminal.submit("hello there");
        terminal.see("answer of beta");
        terminal.submit("/quit");
        assert_eq!(terminal.exit_code(), 0);
        assert_eq!(
            scratch
                .files("home/.codex")
                .into_values()
                .collect::<Vec<_>>(),
            [config.into_bytes()]
        );
        // A daemon would have copied Codex itself into the home.
        assert!(scratch.files("home").values().map(Vec::len).sum::<usize>() < 50 << 20);
        assert_eq!(
            Process::run(&mut exec_command(&scratch, &fake, &codex, &["hi"]))
                .succeeded()
                .stdout,
            "answer of beta\n"
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn plain_codex_takes_the_catalog_from_serve() {
    for (_, codex) in codexes() {
        let (scratch, fake) = (Scratch::default(), two_models());
        let server = Server::start(serve_command(&scratch, &fake).env("CROSSDEX_TOKEN", "sesame"));
        let config = format!(
            "model = 'beta'\nmodel_provider = 'gw'\n[model_providers.gw]\nname = 'gw'\nbase_url = '{}/v1'\nauth = {{ command = 'echo', args = ['sesame'] }}",
            server.url
        );
        scratch.write("home/.codex/config.toml", config);
        let finished = Process::run(
            scratch
                .command(codex)
                .args(["exec", "--skip-git-repo-check", "hi"])
                .env("NO_PROXY", "127.0.0.1"),
        )
        .succeeded();
        assert_eq!(finished.stdout, "answer of beta\n");
        assert_has(
            &fake.requests()[0].to_string(),
            &["You are a coding agent working", "*** Begin Patch"],
        );
    }
}

#[test]
fn old_codex_is_refused_with_the_way_to_upgrade() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let old = scratch.script("codex", "echo codex-cli 0.142.5");
    let ran = Process::run(&mut crate::run_command(&scratch, &fake, &old, &[]));
    assert_eq!(ran.code, Some(1));
    assert_has(&ran.stderr, &["0.142.5 is too old", "npm install -g"]);
}
