//! A machine with no config file, and the commands that write one.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};

use crossdex_testkit::{Fake, Process, Scratch, Terminal, assert_has, json};

use crate::{KEY, crossdex, refusal};

const CONFIG: &str = "home/crossdex/config.toml";

fn server(model: &str) -> Fake {
    Fake::saying("fine").listing(json!([{ "id": model, "context_length": 200_000 }]))
}

/// In place of Codex, a script prints the model that it was given.
fn finding(scratch: &Scratch, arguments: &[&str], servers: &[(&str, &Fake)]) -> Command {
    let servers: Vec<_> = servers
        .iter()
        .map(|(name, fake)| format!("{name}={}", fake.url()))
        .collect();
    let mut command = crossdex(scratch, arguments);
    command.env(
        "CROSSDEX_CODEX",
        scratch.script("codex", r#"printf '%s\n' "$@" | grep ^model="#),
    );
    if !servers.is_empty() {
        command.env("CROSSDEX_LOCAL_SERVERS", servers.join(","));
    }
    command
}

fn with_input(scratch: &Scratch, arguments: &[&str], input: &str) -> Output {
    let input = File::open(scratch.write("tmp/input", input)).unwrap();
    crossdex(scratch, arguments).stdin(input).output().unwrap()
}

#[test]
fn one_server_is_used_and_of_several_the_user_chooses() {
    let (scratch, first, second) = (Scratch::default(), server("small"), server("large"));
    let finished = Process::run(&mut finding(&scratch, &["run"], &[("vllm", &first)])).succeeded();
    assert_has(
        &(finished.stderr + &finished.stdout),
        &["using vllm", "small"],
    );

    let both = [("vllm", &first), ("lmstudio", &second)];
    assert_has(
        &refusal(&mut finding(&scratch, &["run"], &both)),
        &["vllm, lmstudio", "crossdex run --provider vllm"],
    );
    assert_has(
        &Process::run(&mut finding(&scratch, &["models"], &both))
            .succeeded()
            .stdout,
        &["vllm/small", "lmstudio/large"],
    );
    let mut terminal = Terminal::spawn(&finding(&scratch, &["run"], &both));
    terminal.see("Start on which?");
    terminal.press("2\r");
    terminal.see("model=\"lmstudio/large\"");
    assert_eq!(terminal.exit_code(), 0);
}

#[test]
fn with_nothing_a_script_is_told_what_to_type_and_a_person_is_asked() {
    let (scratch, fake) = (Scratch::default(), server("small"));
    for command in ["run", "models"] {
        assert_has(
            &refusal(&mut finding(&scratch, &[command], &[])),
            &["crossdex providers add NAME", "codex login"],
        );
    }
    fake.demand_token(KEY);
    let mut terminal = Terminal::spawn(&finding(&scratch, &["run"], &[]));
    for (question, answer) in [
        ("Name or URL", &*fake.url()),
        ("A short name", "Lab"),
        ("it will not show", KEY),
    ] {
        terminal.see(question);
        terminal.press(&format!("{answer}\r"));
    }
    terminal.see("model=\"small\"");
    assert_eq!(terminal.exit_code(), 0);
    assert!(!terminal.screen().contains(KEY) && !scratch.read(CONFIG).contains(KEY));
}

#[test]
fn added_provider_is_tried_and_removing_it_leaves_the_file_as_it_was() {
    let (scratch, fake, other) = (Scratch::default(), server("small"), server("large"));
    let before = format!(
        "\u{feff}# mine\r\n[providers.other] # keep\r\nbase_url = '{}'\r\n",
        other.url()
    );
    scratch.write(CONFIG, &before);
    fake.demand_token(KEY);
    let add = ["providers", "add", "lab", "--base-url", &fake.url()];
    let refused = with_input(&scratch, &add, "sk-a-wrong-key");
    let said = String::from_utf8_lossy(&refused.stderr);
    assert!(
        said.contains("nothing was saved") && !said.contains("sk-a-wrong-key"),
        "{said}"
    );
    assert_eq!(scratch.read(CONFIG), before);

    assert!(
        with_input(&scratch, &add, &format!(" {KEY}\r\n"))
            .status
            .success()
    );
    assert!(scratch.read(CONFIG).starts_with(&before));
    let keys = scratch.path("home/crossdex/keys.json").metadata().unwrap();
    assert_eq!(keys.permissions().mode() & 0o777, 0o600);
    assert_has(
        &Process::run(&mut crossdex(&scratch, &["models"]))
            .succeeded()
            .stdout,
        &["lab/small", "other/large"],
    );

    assert_has(
        &refusal(&mut crossdex(&scratch, &["providers", "remove", "lap"])),
        &["did you mean lab?"],
    );
    Process::run(&mut crossdex(&scratch, &["providers", "remove", "LAB"])).succeeded();
    assert_eq!(scratch.read(CONFIG), before);
    assert!(!scratch.read("home/crossdex/keys.json").contains(KEY));
}

#[test]
fn slips_get_the_near_name_or_the_missing_part() {
    let (scratch, fake) = (Scratch::default(), server("qwen3-coder"));
    let (url, bare) = (fake.url(), format!("http://127.0.0.1:{}/api", fake.port));
    let slips: [(&[&str], &str); 4] = [
        (&["run", "--provider", "deepsek"], "deepseek"),
        (
            &["run", "--base-url", &url, "--model", "qwen3-codr"],
            "qwen3-coder",
        ),
        (&["run", "--base-url", &bare], "/v1"),
        (&["run", "exec", "hello"], "goes after `--`"),
    ];
    for (arguments, hint) in slips {
        assert_has(
            &Process::run(&mut finding(&scratch, arguments, &[])).stderr,
            &[hint],
        );
    }
}
