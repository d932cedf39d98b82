//! The ChatGPT plan beside another provider, with real Codex and a fake of OpenAI's backend.

use std::path::PathBuf;
use std::process::Command;

use crossdex_testkit::chat::{calling, messages, stream, text_of, tool_names};
use crossdex_testkit::plan::{Plan, SEALED, now};
use crossdex_testkit::programs::codexes;
use crossdex_testkit::{
    Fake, Finished, Process, Reply, Scratch, Terminal, Value, assert_has, eventually, json,
};

use crate::{EXEC, Server, configured, crossdex, refusal, task, trust_project};

struct User {
    scratch: Scratch,
    codex: PathBuf,
    plan: Plan,
    lab: Fake,
}

/// After `TOUCH` it runs a command and makes a patch.
fn lab_reply(body: &Value) -> Reply {
    let all = messages(body);
    let typed = all
        .iter()
        .rposition(|message| message["role"] == "user")
        .unwrap();
    let results = all[typed..]
        .iter()
        .filter(|message| message["role"] == "tool")
        .count();
    let patch = json!({ "input": "*** Begin Patch\n*** Add File: patched\n+line\n*** End Patch" });
    Reply::Stream(match (text_of(&all[typed]).ends_with("TOUCH"), results) {
        (true, 0) => calling("exec_command", r#"{"cmd":"touch by-lab"}"#),
        (true, 1) => calling("apply_patch", &patch.to_string()),
        _ => stream([json!({ "reasoning_content": "hm" }), json!("lab answers")]),
    })
}

fn users(under_plan: &'static str) -> impl Iterator<Item = User> {
    codexes().into_iter().map(move |(version, codex)| {
        println!("Codex {version}");
        let (scratch, lab) = (Scratch::default(), Fake::new(lab_reply));
        trust_project(&scratch);
        let plan = Plan::new(&scratch, &codex);
        let config = format!(
            "{}{under_plan}\n[providers.lab]\nbase_url = '{}'\n",
            plan.table(),
            lab.url()
        );
        scratch.write("home/crossdex/config.toml", config);
        User {
            scratch,
            codex,
            plan,
            lab,
        }
    })
}

impl User {
    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = configured(&self.scratch, &self.codex, arguments);
        self.plan.serve(&mut command);
        command
    }

    fn exec(&self, arguments: &[&str]) -> Finished {
        Process::run(self.command(&EXEC).args(arguments))
    }

    #[track_caller]
    fn answer(&self, arguments: &[&str]) -> String {
        self.exec(arguments).succeeded().stdout.trim().to_owned()
    }

    fn gpt(&self) -> String {
        format!("chatgpt/{}", self.plan.model)
    }

    fn check_that_the_login_stayed_with_codex(&self) {
        let elsewhere = format!(
            "{:?}{:?}",
            self.lab.received(),
            self.scratch.outside.received()
        );
        for secret in ["firstsignature", "secondsignature", "acct-1", SEALED] {
            assert!(!elsewhere.contains(secret), "{secret}");
        }
        for (file, bytes) in self
            .scratch
            .files("home/crossdex")
            .into_iter()
            .chain(self.scratch.files("project"))
        {
            let text = String::from_utf8_lossy(&bytes);
            assert!(
                !text.contains("firstsignature") && !text.contains("secondsignature"),
                "{}",
                file.display()
            );
        }
    }
}

#[test]
#[ignore = "needs real programs"]
fn thread_crosses_both_ways_with_tools_and_after_a_compaction() {
    for user in users("") {
        let gpt = user.gpt();
        assert_eq!(user.answer(&["TOUCH"]), "plan: TOUCH");
        let first = &user.plan.backend.requests()[0];
        assert_eq!(first["model"], *user.plan.model);
        assert_has(&first.to_string(), &["You are Codex"]);
        let environment = user.scratch.read("project/by-plan");
        assert!(
            environment
                .lines()
                .all(|line| !line.starts_with("CROSSDEX_GATEWAY_TOKEN=") || line.ends_with('=')),
            "{environment}"
        );

        let resume = |model: &str, more: &[&str], text: &str| {
            user.answer(&[more, &["resume", "--last", "-m", model, text]].concat())
        };
        let calls_of_plan = user.plan.backend.requests().len();
        assert_eq!(resume("lab/test-model", &[], "TOUCH"), "lab answers");
        assert_eq!(user.scratch.read("project/patched"), "line\n");
        assert_eq!(user.plan.backend.requests().len(), calls_of_plan);
        assert_has(&user.lab.requests()[0].to_string(), &["plan: TOUCH"]);
        assert_eq!(resume(&gpt, &[], "back"), "plan: back");
        assert_has(
            &user.plan.backend.requests().pop().unwrap().to_string(),
            &["lab answers", SEALED],
        );

        let compacting = ["-c", "model_auto_compact_token_limit=110"];
        assert_eq!(resume(&gpt, &compacting, "short"), "plan: short");
        assert_eq!(resume("lab/test-model", &[], "over"), "lab answers");
        assert!(
            !user
                .lab
                .requests()
                .pop()
                .unwrap()
                .to_string()
                .contains("by-lab"),
            "it was not compacted"
        );
        assert_eq!(
            resume("lab/test-model", &compacting, "shorter"),
            "lab answers"
        );
        assert_eq!(resume(&gpt, &[], "again"), "plan: again");
        user.check_that_the_login_stayed_with_codex();
    }
}

#[test]
#[ignore = "needs real programs"]
fn codex_renews_its_one_login_and_another_providers_refusal_renews_nothing() {
    for user in users("") {
        let renewals = || {
            user.plan
                .accounts
                .received()
                .iter()
                .filter(|request| request.line == "POST /token")
                .count()
        };
        user.answer(&["hi"]);
        user.plan.backend.demand_token(&user.plan.renewed_token);
        assert_eq!(user.answer(&["hi"]), "plan: hi");
        assert_has(&user.scratch.read("home/.codex/auth.json"), &["rt-2"]);
        assert_eq!(renewals(), 1);

        user.lab.demand_token("another");
        assert_eq!(user.exec(&["-m", "lab/test-model", "hi"]).code, Some(1));
        assert_eq!(renewals(), 1);
        user.check_that_the_login_stayed_with_codex();
    }
}

#[test]
#[ignore = "needs real programs"]
fn spent_plan_without_a_fallback_ends_the_turn_in_codexs_words() {
    for user in users("") {
        user.plan.spend_until(now() + 7200);
        let finished = user.exec(&["hi"]);
        assert_eq!(finished.code, Some(1));
        assert_has(&finished.stderr, &["usage limit"]);
        assert_eq!(
            (
                user.lab.requests().len(),
                user.plan.backend.requests().len()
            ),
            (0, 1)
        );
    }
}

const FALLBACK: &str = "fallback = ['lab/test-model']";

#[test]
#[ignore = "needs real programs"]
fn spent_plan_hands_the_turn_to_the_fallback_with_its_tools_and_one_line() {
    for user in users(FALLBACK) {
        user.answer(&["first"]);
        user.plan.spend_until(4_102_444_800);
        let finished = user.exec(&["resume", "--last", "TOUCH"]).succeeded();
        assert_eq!(finished.stdout, "lab answers\n");
        assert_eq!(
            finished
                .stderr
                .matches("whose limit is reached until Fri, 01 Jan 2100")
                .count(),
            1,
            "{}",
            finished.stderr
        );
        assert!(
            user.scratch.path("project/by-lab").exists()
                && user.scratch.path("project/patched").exists()
        );
        assert_eq!(user.plan.backend.requests().len(), 2);
        let request = user.lab.requests().pop().unwrap();
        assert!(
            !tool_names(&request).contains(&"exec")
                && !request.to_string().contains("You are Codex")
        );

        user.answer(&[
            "-c",
            "model_auto_compact_token_limit=110",
            "resume",
            "--last",
            "short",
        ]);
        user.plan.spend_until(0);
        assert_eq!(user.answer(&["resume", "--last", "back"]), "plan: back");
        user.check_that_the_login_stayed_with_codex();
    }
}

#[test]
#[ignore = "needs real programs"]
fn tui_lists_both_shows_the_meters_and_returns_to_the_plan_at_the_reset() {
    for user in users(FALLBACK) {
        let terminal = Terminal::spawn(&user.command(&["--no-alt-screen"]));
        terminal.see(&format!("· {}", user.scratch.path("project").display()));
        terminal.submit("first words");
        terminal.see("plan: first");
        terminal.submit("/status");
        terminal.see("58% left");
        terminal.press_until("\x1b", || terminal.count("esc close") == 0);

        let reset = now() + 8;
        user.plan.spend_until(reset);
        terminal.submit("second words");
        terminal.see("lab answers");
        terminal.see("whose limit is reached until");
        eventually(|| (now() > reset).then_some(()), String::new);
        terminal.submit("third words");
        terminal.see("plan: third");
        terminal.submit("/model");
        terminal.see("lab/test-model");
        user.plan.backend.requests();
    }
}

#[test]
#[ignore = "needs real programs"]
fn tui_on_another_model_sends_the_plan_nothing_of_its_thread() {
    for user in users("") {
        let terminal = Terminal::spawn(&user.command(&["--no-alt-screen", "-m", "lab/test-model"]));
        terminal.see(&format!("· {}", user.scratch.path("project").display()));
        terminal.submit("private words");
        terminal.see("lab answers");
        terminal.submit("/review this");
        terminal.see("review finished");
        assert_eq!(user.plan.backend.requests().len(), 0);
        assert!(
            tool_names(&user.lab.requests()[0])
                .iter()
                .all(|name| !name.contains("image_gen"))
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn client_without_a_login_of_its_own_does_not_get_the_plan() {
    let Some(user) = users("").next() else { return };
    let mut serve = crossdex(&user.scratch, &["serve", "--port", "0"]);
    let server = Server::start(
        user.plan
            .serve(&mut serve)
            .env("CROSSDEX_CODEX", &user.codex),
    );
    assert!(!server.get("/v1/models", &[]).text().contains("chatgpt/"));
    let mut request = task();
    request["model"] = json!(user.gpt());
    assert_has(&server.post(&[], &request).text(), &["signed in"]);
    assert_eq!(user.plan.backend.requests().len(), 0);

    std::fs::remove_file(user.scratch.path("home/.codex/auth.json")).unwrap();
    assert_has(
        &refusal(&mut crossdex(
            &user.scratch,
            &["run", "--provider", "chatgpt"],
        )),
        &["codex login", "keyring"],
    );
}

/// Puts TLS before a fake. Gives its https origin, and the certificate to trust.
#[allow(deprecated, reason = "ring is the one crypto library that we build")]
fn behind_tls(fake: &Fake) -> (String, String) {
    use tokio_rustls::rustls::{ServerConfig, crypto, pki_types::PrivateKeyDer};

    let made = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(made.signing_key.serialize_der()).unwrap();
    let config = ServerConfig::builder_with_provider(crypto::ring::default_provider().into())
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth()
        .with_single_cert(vec![made.cert.der().clone()], key)
        .unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(std::sync::Arc::new(config));
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    listener.set_nonblocking(true).unwrap();
    let (origin, port) = (
        format!("https://{}", listener.local_addr().unwrap()),
        fake.port,
    );
    let serving = async move {
        let listener = tokio::net::TcpListener::from_std(listener).unwrap();
        while let Ok((socket, _)) = listener.accept().await {
            let accepting = acceptor.accept(socket);
            tokio::spawn(async move {
                let mut inner = tokio::net::TcpStream::connect(("127.0.0.1", port)).await?;
                tokio::io::copy_bidirectional(&mut accepting.await?, &mut inner).await
            });
        }
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    std::thread::spawn(move || runtime.block_on(serving));
    (origin, made.cert.pem())
}

#[test]
#[ignore = "needs real programs"]
fn workspace_gets_its_conversations_at_its_own_origin_or_not_at_all() {
    for mut user in users("") {
        let (origin, certificate) = behind_tls(&user.plan.backend);
        let account = json!({ "id": "acct-1", "workspace_backend_origin": origin, "account_routing_override": "us" });
        let check = "/backend-api/wham/accounts/check";
        user.plan.accounts = user
            .plan
            .accounts
            .page(check, 200, json!({ "accounts": [account] }));
        let refused = user.exec(&["hi"]);
        assert_eq!(
            (refused.code, user.plan.backend.requests().len()),
            (Some(1), 0)
        );
        assert_has(&refused.stderr, &["region `us`"]);

        // As at OpenAI, one origin now has both the accounts and the usual backend.
        let table = format!(
            "[providers.chatgpt]\nbase_url = '{}'",
            user.plan.accounts.url()
        );
        user.scratch.write("home/crossdex/config.toml", table);
        let trusted = user.scratch.write("ca.pem", certificate);
        let answer = Process::run(user.command(&EXEC).arg("hi").env("SSL_CERT_FILE", trusted));
        assert_eq!(answer.succeeded().stdout.trim(), "plan: hi");
        let sent = user.plan.backend.received().pop().unwrap();
        assert_eq!(sent.headers["x-openai-account-routing-override"], "us");
        assert_eq!(user.plan.accounts.requests().len(), 0);

        user.plan.accounts = user
            .plan
            .accounts
            .page(check, 200, json!({ "accounts": [] }));
        assert_eq!(user.exec(&["hi"]).code, Some(1));
        assert_eq!(
            (
                user.plan.accounts.requests().len(),
                user.plan.backend.requests().len()
            ),
            (0, 1)
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn notes_and_history_are_relayed_only_for_a_thread_on_the_plan() {
    let Some(mut user) = users("").next() else {
        return;
    };
    let routes = [
        "/v1/alpha/notes/v2/read_file",
        "/v1/alpha/history/v2/list_items",
    ];
    for route in routes {
        user.plan.backend = user
            .plan
            .backend
            .page(route, 200, json!({ "text": "noted" }));
    }
    let mut serve = crossdex(&user.scratch, &["serve", "--port", "0"]);
    let server = Server::start(
        user.plan
            .serve(&mut serve)
            .env("CROSSDEX_CODEX", &user.codex),
    );
    let bearer = format!("Bearer {}", user.plan.token);
    let login = [
        ("authorization", &*bearer),
        ("chatgpt-account-id", "acct-1"),
    ];
    for (model, is_relayed) in [(user.gpt(), true), ("lab/test-model".to_owned(), false)] {
        let mut request = task();
        request["model"] = json!(model);
        request["prompt_cache_key"] = json!(model);
        assert_has(
            &server.post(&login, &request).text(),
            &["response.completed"],
        );
        let call = json!({ "context": { "session_id": model } }).to_string();
        for route in routes {
            let answer = crossdex_testkit::http::send(
                &format!("{}{route}", server.url),
                &login,
                Some(&call),
            );
            assert_eq!(answer.text().contains("noted"), is_relayed, "{model}");
        }
    }
}
