//! What `crossdex run` does around Codex, seen from a shell script in its place.

use std::net::TcpListener;

use crossdex_testkit::{Fake, Process, Scratch, Terminal, free_port, http, json};

use crate::{KEY, assert_has, crossdex, refusal, run_command};

const PRINT_ARGUMENTS: &str = r#"printf '%s\n' "$@""#;

#[test]
fn arguments_and_exit_code_pass_through_and_stdout_is_codexs_alone() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let codex = scratch.script("codex", &format!("{PRINT_ARGUMENTS}; exit 7"));
    let arguments = [
        "exec",
        "-c",
        "a=1",
        "--json",
        "--config=b=2",
        "two words",
        "-cc=3",
        "--",
        "-c",
        "kept=1",
    ];
    let finished = Process::run(&mut run_command(&scratch, &fake, &codex, &arguments));
    assert_eq!((finished.code, &*finished.stderr), (Some(7), ""));
    assert!(
        finished.stdout.starts_with("-c\n")
            && finished
                .stdout
                .ends_with("-c\na=1\n-c\nb=2\n-c\nc=3\nexec\n--json\ntwo words\n--\n-c\nkept=1\n"),
        "{}",
        finished.stdout
    );
}

#[test]
fn signals_reach_codex_once() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let codex = scratch.script("codex", "trap 'n=$((n+1)); echo caught $n' INT; trap 'exit $((40+n))' TERM; n=0; echo ready $PPID; while :; do sleep 0.05; done");
    let process = Process::spawn(&mut run_command(&scratch, &fake, &codex, &[]));
    process.line_with("ready");
    process.signal(2);
    process.line_with("caught 1");
    process.signal(1);
    assert_eq!(process.finish().code, Some(128 + 1));

    let codex = scratch.script("typed", "trap 'n=$((n+1))' INT; n=0; test -t 0 && echo ready; while [ $n = 0 ]; do sleep 0.05; done; sleep 0.5; exit $((40+n))");
    let mut terminal = Terminal::spawn(&run_command(&scratch, &fake, &codex, &[]));
    terminal.see("ready");
    terminal.press("\x03");
    assert_eq!(terminal.exit_code(), 41);
}

#[test]
fn private_gateway_needs_its_own_token_and_leaves_nothing_behind() {
    let (scratch, fake, port) = (
        Scratch::default(),
        Fake::saying("fine"),
        free_port().to_string(),
    );
    let codex = scratch.script(
        "codex",
        "echo token $(cat $CROSSDEX_HOME/run-*/token); exec sleep 100",
    );
    let mut command = crossdex(
        &scratch,
        &["run", "--base-url", &fake.url(), "--port", &port],
    );
    let process = Process::spawn(
        command
            .env("CROSSDEX_CODEX", codex)
            .env("CROSSDEX_TOKEN", "the-hosts"),
    );
    let status = |token: &str| {
        http::send(
            &format!("http://127.0.0.1:{port}/v1/models"),
            &[("authorization", &format!("Bearer {token}"))],
            None,
        )
        .status()
    };
    assert_eq!(
        [
            status(process.line_with("token")["token".len()..].trim()),
            status("the-hosts")
        ],
        [200, 401]
    );
    process.signal(15);
    process.finish();
    assert!(
        scratch
            .files("home")
            .keys()
            .all(|file| !file.ends_with("token"))
    );
}

#[test]
fn keys_are_withheld_and_generic_variables_are_the_projects() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    scratch.write(
        "home/.codex/config.toml",
        "[mcp_servers.art]\ncommand = 'art'\nenv_vars = ['GEMINI_API_KEY']",
    );
    scratch.write("home/.codex/.env", "FROM_DOTENV=1\nGROQ_API_KEY=withheld");
    let mut command = run_command(&scratch, &fake, &scratch.script("codex", "env"), &[]);
    command
        .envs(["OPENAI_API_KEY", "CODEX_API_KEY", "CROSSDEX_TOKEN"].map(|name| (name, "withheld")))
        .env("COPY", KEY);
    command
        .envs(
            [
                "PORT",
                "BASE_URL",
                "API_KEY",
                "MODELS_PATH",
                "LOG_LEVEL",
                "GEMINI_API_KEY",
            ]
            .map(|name| (name, "kept")),
        )
        .env("no_proxy", "a.test");
    let environment = Process::run(&mut command).succeeded().stdout;
    assert!(
        !environment.contains(KEY) && !environment.contains("withheld"),
        "{environment}"
    );
    assert_eq!(environment.matches("=kept").count(), 6);
    assert_has(
        &environment,
        &["NO_PROXY=a.test,127.0.0.1\n", "FROM_DOTENV=1"],
    );
    assert_has(
        &Process::run(command.env("NO_PROXY", "*")).stdout,
        &["NO_PROXY=*\n"],
    );
}

#[test]
fn settings_saved_in_a_run_last_until_the_user_changes_their_own() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let show = scratch.script(
        "codex",
        "cd $CODEX_HOME; cat config.toml *.config.toml rules/* skills/*/SKILL.md; true",
    );
    let shown = || {
        Process::run(&mut run_command(&scratch, &fake, &show, &[]))
            .succeeded()
            .stdout
    };
    scratch.write(
        "home/.codex/config.toml",
        "personality = 'a'\nfile_opener = 'a'\nmodel_instructions_file = 'mine.md'\nsqlite_home = '/theirs'",
    );
    let files = [
        ("work.config.toml", "model = 'theirs'\nweb = 'PROFILE'"),
        ("rules/default.rules", "RULE"),
        ("skills/s/SKILL.md", "SKILL"),
    ];
    let files = files.map(|(name, content)| scratch.write(&format!("home/.codex/{name}"), content));
    let first = shown();
    assert_has(
        &first,
        &[
            scratch.path("home/.codex/mine.md").to_str().unwrap(),
            "PROFILE",
            "RULE",
            "SKILL",
        ],
    );
    assert!(!first.contains("theirs"), "{first}");

    let private = "home/crossdex/codex/config.toml";
    scratch.write(private, scratch.read(private).replace("\"a\"", "\"saved\""));
    scratch.write(
        "home/.codex/config.toml",
        "personality = 'a'\nfile_opener = 'b'",
    );
    files
        .iter()
        .for_each(|file| std::fs::remove_file(file).unwrap());
    let second = shown();
    assert_has(&second, &["personality = \"saved\"", "file_opener = \"b\""]);
    assert!(
        ["mine.md", "PROFILE", "RULE", "SKILL"]
            .iter()
            .all(|gone| !second.contains(gone)),
        "{second}"
    );
}

#[test]
fn provider_is_the_configs_or_the_one_whose_key_is_set() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let run = || {
        let mut command = crossdex(&scratch, &["run"]);
        command
            .env("CROSSDEX_CODEX", scratch.script("codex", PRINT_ARGUMENTS))
            .env("GROQ_API_KEY", KEY);
        command
    };
    // The test's proxy refuses the tunnel, which shows where it was to lead.
    assert_has(&refusal(&mut run()), &["https://api.groq.com"]);
    assert_has(
        &refusal(run().env("XAI_API_KEY", KEY)),
        &["groq, xai", "--provider"],
    );
    scratch.write(
        "home/crossdex/config.toml",
        format!("[providers.lab]\nbase_url = '{}'", fake.url()),
    );
    assert_has(
        &Process::run(&mut run()).succeeded().stdout,
        &["model=\"test-model\""],
    );
    let prefixed = Process::run(run().args(["--", "exec", "-m", "lab/test-model"]))
        .succeeded()
        .stdout;
    assert!(
        prefixed.contains("model=\"test-model\"") && !prefixed.contains("lab/"),
        "{prefixed}"
    );
}

#[test]
fn without_codex_the_tested_version_runs_through_npx() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let mut command = crossdex(&scratch, &["run", "--base-url", &fake.url()]);
    assert_has(
        &refusal(command.env("PATH", scratch.path("bin"))),
        &["npm install -g @openai/codex@"],
    );
    scratch.script("npx", PRINT_ARGUMENTS);
    let finished = Process::run(&mut command).succeeded();
    let package = format!(
        "@openai/codex@{}",
        crossdex_testkit::programs::TESTED_CODEX_VERSIONS
            .lines()
            .next()
            .unwrap()
    );
    assert!(
        finished
            .stdout
            .starts_with(&format!("--yes\n{package}\n-c\n")),
        "{}",
        finished.stdout
    );
    assert_has(&finished.stderr, &[&package, "npx"]);
}

#[test]
fn each_mistake_is_one_line_before_codex_starts() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let locked = Fake::saying("fine").page(
        "/v1/models",
        401,
        json!({ "error": { "message": "who are you" } }),
    );
    let unlisted = Fake::saying("fine").page("/v1/models", 404, json!({}));
    let busy = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = busy.local_addr().unwrap().port().to_string();
    let url = fake.url();
    let down = format!("http://127.0.0.1:{}/v1", free_port());
    let cases: [(&[&str], &[&str]); 12] = [
        (
            &["--provider", "deepseek"],
            &["DEEPSEEK_API_KEY is not set"],
        ),
        (
            &["--provider", "deepsek"],
            &["no provider `deepsek`", "deepseek"],
        ),
        (&["--base-url", &down], &[&down, "start the server"]),
        (
            &["--base-url", url.trim_end_matches("/v1")],
            &[&format!("use --base-url {url}")],
        ),
        (
            &["--base-url", &format!("{url}/wrong")],
            &["no Chat Completions API"],
        ),
        (
            &["--base-url", &locked.url()],
            &["needs a key", "--api-key-env"],
        ),
        (
            &["--base-url", &locked.url(), "--api-key-env", "LAB_KEY"],
            &["who are you", "correct LAB_KEY"],
        ),
        (&["--base-url", &unlisted.url()], &["--model"]),
        (
            &["--base-url", &url, "--model", "tset-model"],
            &["no model `tset-model`", "(test-model)"],
        ),
        (
            &["--base-url", &url, "--", "exec", "-m", "gpt"],
            &["no model `gpt`"],
        ),
        (
            &["--base-url", &url, "--", "-c", "model_provider=openai"],
            &["off crossdex"],
        ),
        (
            &["--base-url", &url, "--port", &port],
            &["in use", "--port"],
        ),
    ];
    let codex = scratch.script("codex", PRINT_ARGUMENTS);
    for (arguments, parts) in cases {
        assert_has(
            &refusal(
                crossdex(&scratch, &["run"])
                    .args(arguments)
                    .env("CROSSDEX_CODEX", &codex)
                    .env("LAB_KEY", KEY),
            ),
            parts,
        );
    }
    let mut naming = run_command(&scratch, &unlisted, &codex, &["-m", "any"]);
    let named = Process::run(&mut naming).succeeded();
    assert_has(
        &named.stderr,
        &[
            "context window of any is unknown",
            "`context_window` under [models.\"any\"]",
        ],
    );
}

#[test]
fn ollama_is_asked_to_load_the_model_and_a_tiny_window_is_pointed_out() {
    let (scratch, ollama) = (Scratch::default(), || {
        Fake::saying("fine").listing(json!([{ "id": "m:latest", "owned_by": "library" }]))
    });
    let codex = scratch.script("codex", "");
    let idle = ollama();
    Process::run(&mut run_command(&scratch, &idle, &codex, &["-m", "m"])).succeeded();
    assert!(
        idle.received()
            .iter()
            .any(|received| received.line == "POST /api/generate" && received.body["model"] == "m")
    );
    let loaded = ollama().page(
        "/api/ps",
        200,
        json!({ "models": [{ "name": "m:latest", "context_length": 4096 }] }),
    );
    assert_has(
        &Process::run(&mut run_command(&scratch, &loaded, &codex, &[])).stderr,
        &["4096", "OLLAMA_CONTEXT_LENGTH"],
    );
}
