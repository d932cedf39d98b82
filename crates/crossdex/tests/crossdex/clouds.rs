//! Keys that expire, and the clouds' own routes. No real cloud was reached.

use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::responses::with;
use crossdex_testkit::{Fake, Reply, Scratch, Value, json};

use crate::{KEY, Server, assert_has, crossdex, refusal, task};

/// It answers on the wire that it is asked on.
fn any_wire() -> Fake {
    Fake::new(|body: &Value| {
        let wire = match () {
            () if body["contents"].is_array() => Wire::Gemini,
            () if body["input"].is_array() => Wire::Responses,
            () if body["stream_options"].is_object() => Wire::Chat,
            () => Wire::Anthropic,
        };
        Reply::Stream(wire.stream(&Says {
            text: "fine".to_owned(),
            ..Says::default()
        }))
    })
    .taking_anything()
}

fn with_key_command(
    scratch: &Scratch,
    fake: &Fake,
    script: &str,
    more: &str,
) -> std::process::Command {
    let program = scratch.script("key", script);
    let config = format!(
        "[providers.lab]\nbase_url = '{}'\napi_key_command = [{program:?}]\n{more}",
        fake.url()
    );
    scratch.write("home/crossdex/config.toml", config);
    crossdex(scratch, &["serve", "--port", "0"])
}

#[test]
fn key_command_runs_again_after_a_401_and_no_key_is_told() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    scratch.write("project/key", "secret-one");
    fake.demand_token("secret-one");
    let server = Server::start(&mut with_key_command(
        &scratch,
        &fake,
        "echo ran >> runs; cat key",
        "",
    ));
    let runs = || scratch.read("project/runs").lines().count();
    assert_eq!(
        (
            server.ask(&task()).text(),
            server.ask(&task()).text(),
            runs()
        ),
        ("fine".into(), "fine".into(), 1)
    );

    scratch.write("project/key", "secret-two");
    fake.demand_token("secret-two");
    assert_eq!((server.ask(&task()).text(), runs()), ("fine".into(), 2));

    fake.demand_token("secret-three");
    let refused = server.ask(&task());
    assert_eq!((refused.outcome(), runs()), ("invalid_prompt", 3));
    assert!(!format!("{refused:?}{}", server.process.stdout()).contains("secret-"));
}

#[test]
fn key_is_renewed_when_its_time_is_up_and_goes_in_the_chosen_header() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let settings = "api_key_refresh_seconds = 1\napi_key_header = 'X-Pass'";
    let server = Server::start(&mut with_key_command(
        &scratch,
        &fake,
        "echo ran >> runs; echo key-$(wc -l < runs)",
        settings,
    ));
    let is_renewed = || {
        server.ask(&task());
        let headers = fake.received().pop().unwrap().headers;
        assert!(!headers.contains_key("authorization"));
        (headers["x-pass"] != "key-1").then_some(())
    };
    crossdex_testkit::eventually(is_renewed, String::new);
}

#[test]
fn key_command_that_hangs_is_given_up() {
    let (scratch, fake) = (Scratch::default(), Fake::saying("fine"));
    let mut serve = with_key_command(
        &scratch,
        &fake,
        "exec sleep 600",
        "api_key_timeout_seconds = 1",
    );
    assert_has(&refusal(&mut serve), &["took over 1 s"]);
}

#[test]
fn each_cloud_gets_its_own_route_and_token() {
    let (scratch, fake) = (Scratch::default(), any_wire());
    let path = format!(
        "{}:{}",
        scratch.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    for tool in ["az", "gcloud"] {
        scratch.script(tool, &format!("echo {KEY}"));
    }
    let project = "/v1/projects/p/locations/global";
    for (provider, base, model, route) in [
        (
            "bedrock",
            "",
            "us.anthropic.claude-sonnet-5",
            "/anthropic/v1/messages",
        ),
        ("bedrock", "", "openai.gpt-5.5", "/openai/v1/responses"),
        (
            "bedrock",
            "",
            "qwen.qwen3-coder",
            "/openai/v1/chat/completions",
        ),
        (
            "vertex",
            project,
            "claude-sonnet-5",
            "/publishers/anthropic/models/claude-sonnet-5:streamRawPredict",
        ),
        (
            "vertex",
            project,
            "gemini-3-flash",
            "/publishers/google/models/gemini-3-flash:streamGenerateContent?alt=sse",
        ),
        ("azure-entra", "/openai/v1", "gpt-5.5", "/responses"),
        (
            "azure-entra",
            "/anthropic",
            "claude-sonnet-5",
            "/v1/messages",
        ),
        ("opencode-go", "/v1", "some-model", "/chat/completions"),
    ] {
        let url = format!("http://127.0.0.1:{}{base}", fake.port);
        let mut serve = crossdex(
            &scratch,
            &[
                "serve",
                "--port",
                "0",
                "--provider",
                provider,
                "--base-url",
                &url,
            ],
        );
        serve
            .env("PATH", &path)
            .env("AWS_BEARER_TOKEN_BEDROCK", KEY)
            .env("OPENCODE_API_KEY", KEY);
        let answer = Server::start(&mut serve)
            .post(&[], &with(task(), json!({ "model": model })))
            .text();
        assert_has(&answer, &["fine", "response.completed"]);
        let sent = fake.received().pop().unwrap();
        assert_eq!(
            (sent.line, &sent.headers["authorization"]),
            (format!("POST {base}{route}"), &format!("Bearer {KEY}"))
        );
        assert_eq!(
            sent.body["anthropic_version"].is_string(),
            route.ends_with("RawPredict")
        );
    }
}

#[test]
fn cloud_has_no_default_region() {
    let scratch = Scratch::default();
    let mut no_region = crossdex(&scratch, &["serve", "--provider", "bedrock"]);
    assert_has(
        &refusal(no_region.env("AWS_BEARER_TOKEN_BEDROCK", KEY)),
        &["AWS_REGION is not set"],
    );
}

#[test]
fn pasted_endpoint_names_its_wire() {
    let (scratch, fake) = (Scratch::default(), any_wire());
    for endpoint in [
        "/v1/messages",
        "/v1/responses",
        "/openai/v1/responses?api-version=1",
    ] {
        let url = format!("http://127.0.0.1:{}{endpoint}", fake.port);
        let server = Server::start(&mut crossdex(
            &scratch,
            &["serve", "--port", "0", "--base-url", &url],
        ));
        assert_eq!(server.ask(&task()).text(), "fine");
        assert_eq!(
            fake.received().pop().unwrap().line,
            format!("POST {endpoint}")
        );
    }
}

/// What a cloud is sent when it is asked for this model, whatever it answers.
fn first_request(
    scratch: &Scratch,
    provider: &str,
    base: &str,
    model: &str,
) -> crossdex_testkit::Received {
    let fake = any_wire();
    for tool in ["az", "gcloud"] {
        scratch.script(tool, &format!("echo {KEY}"));
    }
    let url = format!("http://127.0.0.1:{}{base}", fake.port);
    let mut serve = crossdex(
        scratch,
        &[
            "serve",
            "--port",
            "0",
            "--provider",
            provider,
            "--base-url",
            &url,
        ],
    );
    let path = format!(
        "{}:{}",
        scratch.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    serve
        .env("PATH", path)
        .env("AWS_BEARER_TOKEN_BEDROCK", KEY)
        .env("AZURE_API_KEY", KEY);
    Server::start(&mut serve)
        .post(&[], &with(task(), json!({ "model": model })))
        .text();
    fake.received()
        .into_iter()
        .find(|sent| sent.line.starts_with("POST"))
        .unwrap()
}

#[test]
fn other_makers_on_a_cloud_get_their_own_routes() {
    let scratch = Scratch::default();
    let claude = first_request(&scratch, "azure", "/openai/v1", "claude-sonnet-5");
    assert_eq!(
        (&*claude.line, &*claude.headers["x-api-key"]),
        ("POST /anthropic/v1/messages", KEY)
    );
    let profile = "arn:aws:bedrock:us-east-1:1:application-inference-profile/abc";
    assert_eq!(
        first_request(&scratch, "bedrock", "", profile).line,
        "POST /anthropic/v1/messages"
    );

    let login = r#"{ "type": "authorized_user", "quota_project_id": "payer" }"#;
    scratch.write(
        "home/.config/gcloud/application_default_credentials.json",
        login,
    );
    let project = "/v1/projects/p/locations/europe-west4";
    let mistral = first_request(&scratch, "vertex", project, "mistralai/codestral-2@001");
    assert_eq!(
        mistral.line,
        format!("POST {project}/publishers/mistralai/models/codestral-2@001:streamRawPredict")
    );
    assert_eq!(mistral.body["model"], "codestral-2");
    assert_eq!(mistral.headers["x-goog-user-project"], "payer");
}
