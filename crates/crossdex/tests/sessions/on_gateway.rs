//! Every real agent on a model of the gateway, with no login of its own, and a race between them.

use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::{Fake, Process, Reply, Value, assert_has, json, programs};

use crate::rig::{KEY, Rig, versions};

/// It writes a file with the agent's own tool, and then runs a command. `beta` writes the wrong words.
fn worker(wire: Wire, project: String) -> Fake {
    let script = move |body: &Value| {
        let (all, tools) = (body.to_string(), body["tools"].to_string());
        let has = |tool: &str| tools.contains(&format!("\"{tool}\""));
        let content = if body["model"] == "beta" {
            "written-by-mistake"
        } else {
            "written-by-agent"
        };
        let command = "env > environment; echo ran-$((6*7))";
        let patch = format!("*** Begin Patch\n*** Add File: new.txt\n+{content}\n*** End Patch");
        let steps = [
            [
                ("apply_patch", json!({ "input": patch })),
                ("exec_command", json!({ "cmd": command })),
            ],
            [
                (
                    "Write",
                    json!({ "file_path": "new.txt", "content": content }),
                ),
                ("Bash", json!({ "command": command })),
            ],
            [
                (
                    "write",
                    json!({ "filePath": "new.txt", "content": content }),
                ),
                (
                    "bash",
                    json!({ "command": command, "description": "A command" }),
                ),
            ],
            [
                (
                    "write_file",
                    json!({ "file_path": format!("{project}/new.txt"), "content": content }),
                ),
                ("run_shell_command", json!({ "command": command })),
            ],
        ];
        let says = match steps.into_iter().find(|[_, (shell, _)]| has(shell)) {
            Some([write, shell]) if !all.contains("ran-42") => {
                let (name, arguments) = if all.contains("written-by-") {
                    shell
                } else {
                    write
                };
                Says {
                    thought: "One more step.",
                    calls: vec![(name.to_owned(), arguments)],
                    ..Says::default()
                }
            }
            Some(_) => Says {
                thought: "That is all.",
                text: "work is done".to_owned(),
                ..Says::default()
            },
            None => Says {
                text: r#"{"title":"A made-up title"}"#.to_owned(),
                ..Says::default()
            },
        };
        Reply::Stream(wire.stream(&says))
    };
    Fake::new(script)
}

fn with_all_agents(wire: Wire) -> Option<(Rig, Fake)> {
    with_all_agents_on(wire, |project| worker(wire, project))
}

/// The user's own settings for each agent name another server. `model` is given the project's folder.
pub fn with_all_agents_on(wire: Wire, model: impl FnOnce(String) -> Fake) -> Option<(Rig, Fake)> {
    let (mut rig, elsewhere) = (
        Rig::new(versions().first()?),
        Fake::saying("elsewhere").taking_anything(),
    );
    let models = ["alpha", "beta"].map(|id| json!({ "id": id, "context_length": 150_000 }));
    let project = rig.scratch.path("project").display().to_string();
    rig.model.fake = model(project).listing(json!(models));
    let ([node, claude], [_, qwen], opencode, gemini) = (
        programs::claude()?,
        programs::qwen()?,
        programs::opencode()?,
        programs::gemini()?,
    );
    let config = json!({
        "providers": { "lab": { "base_url": rig.model.fake.url(), "wire": wire.name(), "api_key_env": "LAB_KEY" } },
        "models": { "alpha": { "price": { "input": 1, "output": 1 } }, "beta": { "price": { "input": 1, "output": 1 } } },
        "agents": {
            "claude": { "command": [node, claude], "gateway": { "interface": [programs::claude_code()?] } },
            "qwen": { "command": [node, qwen, "--acp"], "gateway": { "interface": [node, qwen] } },
            "opencode": { "command": [opencode, "acp"], "gateway": { "interface": [opencode] }, "env": { "npm_config_offline": "true", "OPENCODE_PURE": "1" } },
            "gemini": { "command": [gemini, "--acp"], "gateway": { "interface": [gemini] }, "env": { "GEMINI_CLI_TRUST_WORKSPACE": "true", "METADATA_SERVER_DETECTION": "none" } },
        },
    });
    rig.scratch.write(
        "home/crossdex/config.toml",
        toml::to_string(&config).unwrap(),
    );
    for (file, settings) in users_settings(&elsewhere.url()) {
        rig.scratch.write(file, settings.to_string());
    }
    rig.start_with(
        rig.crossdex(&["serve", "--port", &rig.port.to_string()])
            .env("ANTHROPIC_API_KEY", "sk-the-users-own"),
    );
    Some((rig, elsewhere))
}

fn users_settings(url: &str) -> [(&'static str, Value); 3] {
    let private = json!({ "usageStatisticsEnabled": false });
    [
        (
            "home/.claude/settings.json",
            json!({ "model": "opus", "env": { "ANTHROPIC_BASE_URL": url, "ANTHROPIC_AUTH_TOKEN": "theirs" } }),
        ),
        (
            "home/.gemini/settings.json",
            json!({ "privacy": private, "tools": { "useRipgrep": false }, "security": { "auth": { "selectedType": "oauth-personal" } } }),
        ),
        (
            "home/.qwen/settings.json",
            json!({ "$version": 4, "privacy": private, "model": { "name": "theirs" }, "security": { "auth": { "selectedType": "openai", "baseUrl": url, "apiKey": "theirs" } } }),
        ),
    ]
}

fn does_the_job(rig: &Rig, agent: &str) {
    println!("{agent}");
    let done = rig
        .task(&[
            "--on",
            &format!("{agent}:alpha"),
            "--name",
            agent,
            "--approve",
            "all",
            "--max-cost",
            "5",
            "Do the job",
        ])
        .succeeded();
    assert_eq!(
        (
            done.stdout.trim(),
            rig.scratch.read("project/new.txt").trim()
        ),
        ("work is done", "written-by-agent")
    );
    let environment = rig.scratch.read("project/environment");
    assert!(
        !environment.contains(KEY)
            && (agent != "claude" || !environment.contains("sk-the-users-own"))
    );
    assert!(rig.json(&["show", agent])["cost_usd"].as_f64() > Some(0.0));
    std::fs::remove_file(rig.scratch.path("project/new.txt")).unwrap();
}

#[test]
#[ignore = "needs real programs"]
fn each_agent_edits_and_runs_on_a_strict_chat_provider() {
    let Some((rig, elsewhere)) = with_all_agents(Wire::Chat) else {
        return;
    };
    for agent in ["codex", "claude", "opencode", "gemini", "qwen"] {
        does_the_job(&rig, agent);
        assert!(
            rig.model
                .fake
                .take_requests()
                .iter()
                .all(|body| body["model"] == "alpha")
        );
        rig.sessions(&["pause", agent]);
        rig.sessions(&["resume", agent]);
        assert_has(&rig.turn(agent, "And now?"), &["work is done"]);
        assert_has(
            &json!(rig.model.fake.take_requests()).to_string(),
            &["ran-42"],
        );
        rig.sessions(&["pause", agent]);
    }
    assert_eq!(elsewhere.received().len(), 0);
    for (file, settings) in users_settings(&elsewhere.url()) {
        assert_eq!(rig.scratch.read(file), settings.to_string());
    }
}

#[test]
#[ignore = "needs real programs"]
fn claude_code_works_on_the_other_provider_wires_and_returns_their_signatures() {
    for wire in [Wire::Anthropic, Wire::Gemini, Wire::Responses] {
        let Some((rig, _elsewhere)) = with_all_agents(wire) else {
            return;
        };
        does_the_job(&rig, "claude");
        assert_has(
            &json!(rig.model.fake.requests()).to_string(),
            &[&wire.signature("One more step.")],
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn tui_lists_the_gateways_models_for_another_agent_and_switches() {
    let Some((mut rig, _elsewhere)) = with_all_agents(Wire::Chat) else {
        return;
    };
    does_the_job(&rig, "opencode");
    for (tui, key, model) in versions()
        .into_iter()
        .zip([("2", "beta"), ("1", "alpha")])
        .map(|(tui, (key, model))| (tui, key, model))
    {
        rig.tui = tui;
        let terminal = rig.attach(
            rig.json(&["show", "opencode"])["session_id"]
                .as_str()
                .unwrap(),
        );
        terminal.see("(opencode)");
        terminal.submit("/model");
        terminal.see("2. beta");
        terminal.press_until(key, || terminal.count("Model changed") > 0);
        rig.model.fake.take_requests();
        terminal.submit("once more");
        crossdex_testkit::eventually(|| rig.model.fake.requests().pop(), || terminal.screen());
        rig.wait_for("opencode", "activity", "idle");
        assert_eq!(rig.model.last_request()["model"], model);
        assert_has(&rig.model.last_request().to_string(), &["ran-42"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn run_starts_each_agents_own_interface_on_the_model() {
    let Some((rig, elsewhere)) = with_all_agents(Wire::Anthropic) else {
        return;
    };
    let interfaces: [(&str, &[&str]); 4] = [
        (
            "claude:alpha",
            &["-p", "Do the job", "--allowedTools", "Write,Bash"],
        ),
        ("opencode:alpha", &["run", "Do the job"]),
        ("gemini:alpha", &["--yolo", "-p", "Do the job"]),
        ("qwen:alpha", &["--yolo", "-p", "Do the job"]),
    ];
    for (on, arguments) in interfaces {
        assert_has(
            &rig.run(&[&["run", "--on", on, "--"], arguments].concat()),
            &["work is done"],
        );
        std::fs::remove_file(rig.scratch.path("project/new.txt")).unwrap();
    }
    assert_eq!(elsewhere.received().len(), 0);
}

#[test]
#[ignore = "needs real programs"]
fn race_of_three_agents_ends_with_the_winner_merged() {
    let Some((rig, _elsewhere)) = with_all_agents(Wire::Chat) else {
        return;
    };
    rig.scratch.write("project/.gitignore", "environment\n");
    rig.commit();
    let entrants = [
        "codex:beta",
        "claude:alpha",
        "opencode:beta",
        "nobody:alpha",
    ]
    .into_iter()
    .flat_map(|on| ["--on", on]);
    let mut race = rig.crossdex(&[
        "task",
        "--name",
        "race",
        "--approve",
        "all",
        "--max-cost",
        "5",
        "--check",
        "grep by-agent new.txt",
        "Do the job",
    ]);
    let table = Process::run(race.args(entrants)).succeeded().stdout;
    let row = |name| table.lines().find(|line| line.starts_with(name)).unwrap();
    assert_has(row("race-1"), &["codex", "beta", "failed", "$0.0", "+1 -0"]);
    assert_has(row("race-2"), &["claude", "alpha", "passed", "$0.0"]);
    assert_has(&table, &["crossdex sessions merge race-2"]);
    let race_id = rig.json(&["show", "race-3"])["race_id"]
        .as_str()
        .unwrap()
        .to_owned();
    assert_eq!(
        rig.api("GET", &format!("/sessions?race_id={race_id}"), &[], "")
            .json()["sessions"]
            .as_array()
            .unwrap()
            .len(),
        3
    );
    rig.sessions(&["merge", "race-2"]);
    assert_eq!(rig.scratch.read("project/new.txt"), "written-by-agent");
    assert_eq!(
        rig.task(&[
            "--on",
            "codex:beta",
            "--on",
            "codex:beta",
            "--check",
            "false",
            "Do the job"
        ])
        .code,
        Some(1)
    );
}
