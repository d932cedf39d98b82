//! Several providers at once: names, aliases, retries, fallback, keys and reloading.

use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::responses::with;
use crossdex_testkit::{
    Fake, Process, Reply, Scratch, Value, assert_has, free_port, json, refusal,
};

use crate::{KEY, Server, crossdex, serve_command, task};

const CONFIG: &str = "home/crossdex/config.toml";

fn for_model(model: &str) -> Value {
    with(
        task(),
        json!({ "model": model, "reasoning": { "effort": "high" } }),
    )
}

fn serve(scratch: &Scratch, config: String) -> Server {
    scratch.write(CONFIG, config);
    Server::start(&mut crossdex(
        scratch,
        &["serve", "--port", "0", "--dump", "dumps"],
    ))
}

#[test]
fn each_provider_has_its_own_names_settings_and_key() {
    let (scratch, one, two) = (
        Scratch::default(),
        Fake::saying("from one"),
        Fake::saying("from two").listing(json!([{ "id": "org/big" }])),
    );
    let vault = scratch.script("vault", &format!("echo {KEY}; echo a note"));
    let server = serve(
        &scratch,
        format!(
            "aliases.quick = 'two/org/big'\n[providers.one]\nbase_url = '{}'\n[providers.deepseek]\n[providers.two]\nbase_url = '{}'\n\
         api_key_command = [{vault:?}]\nefforts = ['low']\nheaders.x-team = 'blue'\nextra_body = {{ top_k = 3, stream_options.more = true }}",
            one.url(),
            two.url()
        ),
    );
    let listed = server.get("/models", &[]).json()["data"]
        .as_array()
        .unwrap()
        .iter()
        .map(|model| model["id"].clone())
        .collect::<Vec<_>>();
    assert_eq!(listed, ["one/test-model", "two/org/big", "quick"]);
    let answers =
        ["one/test-model", "org/big", "quick"].map(|model| server.ask(&for_model(model)).text());
    assert_eq!(answers, ["from one", "from two", "from two"]);
    assert!(
        one.requests()
            .iter()
            .all(|body| body["model"] == "test-model")
            && one
                .received()
                .iter()
                .all(|sent| !sent.headers.contains_key("authorization"))
    );
    let sent = two.received().pop().unwrap();
    assert_eq!(
        [&sent.headers["authorization"], &sent.headers["x-team"]],
        [&format!("Bearer {KEY}"), "blue"]
    );
    let extras = json!([
        sent.body["model"],
        sent.body["reasoning_effort"],
        sent.body["top_k"],
        sent.body["stream_options"]
    ]);
    assert_eq!(
        extras,
        json!(["org/big", "low", 3, { "include_usage": true, "more": true }])
    );

    let printed = |command| {
        Process::run(&mut crossdex(&scratch, &[command]))
            .succeeded()
            .stdout
    };
    assert_has(
        &printed("models"),
        &[
            "one/test-model",
            "200000 (listing)",
            "32768 (default)",
            "low (config)",
        ],
    );
    assert_has(
        &printed("providers"),
        &[
            "vault (command)",
            "DEEPSEEK_API_KEY (not set)",
            "anthropic (preset)",
        ],
    );
}

#[test]
fn passing_faults_are_retried_and_fallback_comes_only_before_output() {
    let busy = |wait: &str| Reply::Json {
        status: 429,
        headers: vec![("retry-after", wait.to_owned())],
        body: json!({}),
    };
    let cut = Reply::Stream(crossdex_testkit::chat::chunk("half"));
    let replies = [
        busy("0"),
        Reply::refusal(503, "down"),
        Reply::text("third try"),
        busy("600"),
        Reply::refusal(401, KEY),
        cut,
    ];
    let mut replies = replies.into_iter();
    let (scratch, first, spare) = (
        Scratch::default(),
        Fake::new(move |_| replies.next().unwrap()),
        Fake::saying("spare"),
    );
    let server = serve(
        &scratch,
        format!(
            "models.'one/m'.fallback = ['gone/m', 'two/m']\nproviders.one = {{ base_url = '{}', api_key_command = ['echo', '{KEY}'] }}\n\
         providers.two.base_url = '{}'\nproviders.gone = {{ base_url = 'http://127.0.0.1:{}', retries = 0 }}",
            first.url(),
            spare.url(),
            free_port()
        ),
    );
    assert_eq!(server.ask(&for_model("one/m")).text(), "third try");
    let response = server
        .post(&[], &with(for_model("one/m"), json!({ "stream": false })))
        .json();
    assert_eq!(
        json!([
            response["model"],
            response["output"][0]["content"][0]["text"]
        ]),
        json!(["two/m", "spare"])
    );
    assert_eq!(
        [(); 2].map(|()| server.ask(&for_model("one/m")).outcome().to_owned()),
        ["invalid_prompt", "server_error"]
    );
    assert_eq!(spare.requests().len(), 1);

    let dumps = crossdex_testkit::eventually(
        || Some(scratch.files("project/dumps")).filter(|files| files.len() == 4),
        String::new,
    );
    let dumps = String::from_utf8(dumps.into_values().flatten().collect()).unwrap();
    assert!(
        dumps.contains("provider_request")
            && dumps.contains("third try")
            && dumps.contains("[key]")
            && !dumps.contains(KEY)
    );
}

#[test]
fn sighup_reloads_the_config_unless_it_is_wrong() {
    let (scratch, old, new) = (Scratch::default(), Fake::saying("old"), Fake::saying("new"));
    let server = serve(
        &scratch,
        format!("providers.lab.base_url = '{}'", old.url()),
    );
    for (key, logged, answer) in [
        ("base_ulr", "keeping the old config", "old"),
        ("base_url", "reloaded", "new"),
    ] {
        scratch.write(CONFIG, format!("[providers.lab]\n{key} = '{}'", new.url()));
        server.process.signal(1);
        server.process.line_with(logged);
        assert_eq!(server.ask(&task()).text(), answer);
    }
    assert_has(
        &server.process.line_with("keeping"),
        &[
            "config.toml, line 2, `base_ulr`",
            "did you mean `base_url`?",
        ],
    );
    for (line, part) in [
        ("wire = 'antropic'", "did you mean `anthropic`?"),
        (
            &format!("api_key_command = 'echo {KEY}'"),
            "expected a sequence",
        ),
    ] {
        scratch.write(CONFIG, format!("[providers.lab]\n{line}"));
        let said = refusal(&mut crossdex(&scratch, &["models"]));
        assert!(said.contains(part) && !said.contains(KEY), "{said}");
    }
}

#[test]
fn listings_are_paged_and_presets_send_their_own_headers() {
    let claude = |id| json!({ "type": "model", "id": id, "max_input_tokens": 500_000 });
    let gemini = |id: &str, method| json!({ "name": format!("models/{id}"), "inputTokenLimit": 500_000, "supportedGenerationMethods": [method] });
    let anthropic = [
        json!({ "data": [claude("claude-haiku-4-5")], "has_more": true, "last_id": "a" }),
        json!({ "data": [claude("claude-opus-5")] }),
    ];
    let google = [
        json!({ "models": [gemini("gemini-x", "embedContent")], "nextPageToken": "a" }),
        json!({ "models": [gemini("gemini-3-pro", "generateContent")] }),
    ];
    for (wire, [first, second], query, model, header, thinking) in [
        (
            Wire::Anthropic,
            anthropic,
            "after_id",
            "claude-opus-5",
            "x-api-key",
            "adaptive",
        ),
        (
            Wire::Gemini,
            google,
            "pageToken",
            "gemini-3-pro",
            "x-goog-api-key",
            "thinkingLevel",
        ),
    ] {
        let fake = Fake::new(move |_| {
            Reply::Stream(wire.stream(&Says {
                text: "fine".to_owned(),
                ..Says::default()
            }))
        });
        let (scratch, fake) = (
            Scratch::default(),
            fake.page("/v1/models", 200, first)
                .page(&format!("/v1/models?{query}=a"), 200, second),
        );
        let server = Server::start(
            serve_command(&scratch, &fake)
                .args(["--provider", &wire.name()])
                .env(format!("{}_API_KEY", wire.name().to_uppercase()), KEY),
        );
        let last = server.get("/models", &[]).json()["models"][1].take();
        assert_eq!(
            json!([last["slug"], last["context_window"]]),
            json!([model, 500_000])
        );
        assert_eq!(server.ask(&for_model(model)).text(), "fine");
        assert!(
            fake.received()
                .iter()
                .all(|sent| sent.headers[header] == KEY)
                && fake.requests()[0].to_string().contains(thinking)
        );
    }
}

#[test]
fn openai_preset_passes_codexs_own_tools_through() {
    let says = Says {
        text: "fine".to_owned(),
        ..Says::default()
    };
    let (scratch, fake) = (
        Scratch::default(),
        Fake::new(move |_| Reply::Stream(Wire::Responses.stream(&says))).taking_anything(),
    );
    let server = Server::start(
        serve_command(&scratch, &fake)
            .args(["--provider", "openai"])
            .env("OPENAI_API_KEY", KEY),
    );
    assert_eq!(
        server
            .post(&[], &with(task(), json!({ "stream": false })))
            .json()["id"],
        "resp_theirs"
    );
    assert_eq!(fake.requests(), [task()]);
}

#[test]
fn side_request_goes_to_its_own_threads_provider_or_nowhere() {
    let (scratch, one, two) = (
        Scratch::default(),
        Fake::saying("from one"),
        Fake::saying("from two"),
    );
    let providers = format!(
        "[providers.one]\nbase_url = '{}'\n[providers.two]\nbase_url = '{}'\n",
        one.url(),
        two.url()
    );
    let review = |server: &Server, parent| {
        server
            .post(
                &[("x-codex-parent-thread-id", parent)],
                &for_model("codex-auto-review"),
            )
            .text()
    };
    let server = serve(&scratch, providers.clone());
    for (thread, model) in [("private", "two/test-model"), ("other", "one/test-model")] {
        server
            .post(&[("thread-id", thread)], &for_model(model))
            .text();
    }
    assert_has(&review(&server, "private"), &["from two"]);
    assert_has(
        &review(&server, "unheard-of"),
        &["sent to none", "[aliases]"],
    );
    assert_has(
        &server.post(&[], &for_model("three/test-model")).text(),
        &["no provider three"],
    );
    let of_a_sub_agent = [
        ("thread-id", "helper"),
        ("x-codex-parent-thread-id", "private"),
    ];
    assert_has(
        &server
            .post(&of_a_sub_agent, &for_model("one/test-model"))
            .text(),
        &["is on two/test-model"],
    );
    assert_eq!([one.requests().len(), two.requests().len()], [1, 2]);
    drop(server);
    assert_has(
        &review(
            &serve(
                &scratch,
                format!("aliases.codex-auto-review = 'one/test-model'\n{providers}"),
            ),
            "private",
        ),
        &["from one"],
    );
}

#[test]
fn mistyped_fallback_stops_the_start_and_the_reload() {
    let (scratch, first) = (Scratch::default(), Fake::saying("first"));
    let config = |fallback: &str| {
        let url = first.url();
        format!(
            "aliases.spare = 'lab2/m'\nproviders.first.base_url = '{url}'\nproviders.lab = {{ base_url = '{url}', fallback = ['{fallback}'] }}"
        )
    };
    for wrong in ["lab2/m", "spare", "deepseek/deepseek-v4-pro"] {
        scratch.write("home/crossdex/config.toml", config(wrong));
        let said = crate::refusal(&mut crossdex(&scratch, &["serve", "--port", "0"]));
        assert_has(&said, &["names no provider"]);
    }
    scratch.write("home/crossdex/config.toml", config("first/"));
    let said = crate::refusal(&mut crossdex(&scratch, &["serve", "--port", "0"]));
    assert_has(&said, &["names no model"]);
    scratch.write(
        "home/crossdex/config.toml",
        config("first/m") + "\nmodels.'frist/m'.images = false",
    );
    let listed = Process::run(&mut crossdex(&scratch, &["models"])).succeeded();
    assert_has(&listed.stderr, &["did you mean `first/m`"]);

    let server = serve(&scratch, config(" First/test-model"));
    scratch.write("home/crossdex/config.toml", config("lab2/m"));
    server.process.signal(1);
    assert_has(
        &server.process.line_with("keeping the old config"),
        &["lab2/m"],
    );
}

#[test]
fn name_in_the_config_that_no_provider_has_does_not_go_to_the_first() {
    let scratch = Scratch::default();
    let first = Fake::saying("first").listing(json!([{ "id": "org/big" }]));
    let lab = Fake::new(|_| Reply::refusal(503, "down"));
    let config = format!(
        "model = 'lab2/m'\naliases = {{ bare = 'qwen', long = 'lab2/qwen' }}\nproviders.first.base_url = '{}'\n\
         providers.lab = {{ base_url = '{}', retries = 0, fallback = ['qwen', 'bare'] }}",
        first.url(),
        lab.url()
    );
    let server = serve(&scratch, config);
    for model in ["lab/test-model", "bare", "long", "lab2/m"] {
        assert_ne!(server.post(&[], &for_model(model)).status(), 200, "{model}");
    }
    assert_eq!((first.requests().len(), lab.requests().len()), (0, 1));
}
