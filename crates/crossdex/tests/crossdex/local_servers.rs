//! Scripted llama-server and Ollama: what is learned of a model, loading, the window, and the line.

use std::sync::mpsc::{Sender, channel};
use std::sync::{Arc, Mutex};

use crossdex_testkit::chat::{self, messages, text_of, tool_names};
use crossdex_testkit::responses::{assistant, request, user, with};
use crossdex_testkit::{
    Answer, Fake, Process, Reply, Scratch, Value, assert_has, eventually, json,
};

use crate::{AS_CODEX, Server, crossdex, run_command, serve_command, task};

fn llama(fake: Fake, parameters: u64, caps: Value) -> Fake {
    let model =
        json!({ "id": "test-model", "owned_by": "llamacpp", "meta": { "n_params": parameters } });
    let settings = json!({ "n_ctx": 32768 });
    let properties = json!({ "total_slots": 1, "chat_template_caps": caps, "default_generation_settings": settings });
    fake.listing(json!([model])).page("/props", 200, properties)
}

fn ollama(fake: Fake, version: &str, capabilities: Value) -> Fake {
    let loaded = json!({ "name": "test-model", "context_length": 8192 });
    fake.listing(json!([{ "id": "test-model", "owned_by": "library" }]))
        .page("/api/version", 200, json!({ "version": version }))
        .page(
            "/api/show",
            200,
            json!({ "template": "T", "capabilities": capabilities }),
        )
        .page("/api/ps", 200, json!({ "models": [loaded] }))
}

#[test]
fn the_toolset_follows_the_template_the_size_and_the_config() {
    let fine = || Fake::saying("fine");
    let cases = [
        (
            llama(
                fine(),
                30_000_000_000,
                json!({ "supports_tool_calls": true }),
            ),
            "",
            "native",
        ),
        (llama(fine(), 3_000_000_000, json!({})), "", "lean"),
        (
            llama(fine(), 30_000_000_000, json!({ "supports_tools": false })),
            "",
            "constrained",
        ),
        (
            llama(
                fine(),
                3_000_000_000,
                json!({ "supports_tool_calls": false }),
            ),
            "toolset = ' Native'",
            "native",
        ),
        (
            ollama(fine(), "0.9.0", json!(["completion", "tools"])),
            "",
            "native",
        ),
        (
            ollama(fine(), "0.9.0", json!(["completion"])),
            "",
            "constrained",
        ),
    ];
    for (fake, setting, toolset) in cases {
        let scratch = Scratch::default();
        scratch.write(
            "home/crossdex/config.toml",
            format!("[models.test-model]\n{setting}"),
        );
        let mut models = crossdex(&scratch, &["models", "--json", "--base-url", &fake.url()]);
        let models: Value =
            serde_json::from_str(&Process::run(&mut models).succeeded().stdout).unwrap();
        assert_eq!(models[0]["toolset"]["value"], toolset, "{models}");

        let server = Server::start(&mut serve_command(&scratch, &fake));
        assert_eq!(server.ask(&task()).text(), "fine");
        let sent = fake.requests().pop().unwrap();
        let first_tool = tool_names(&sent).first().copied();
        let expected = match toolset {
            "native" => Some("exec_command"),
            "lean" => Some("read"),
            _ => None,
        };
        assert_eq!(first_tool, expected);
        // Another client has tools of its own, and keeps them.
        server.post(&[], &task()).text();
        assert_eq!(
            tool_names(&fake.requests().pop().unwrap())[0],
            "exec_command"
        );
    }
}

#[test]
fn a_server_that_is_loading_is_waited_for_and_said_to_be() {
    let scratch = Scratch::default();
    let loading = json!({ "error": { "code": 503, "message": "Loading model", "type": "unavailable_error" } });
    let fake = Fake::saying("fine").page("/v1/models", 503, loading);
    let codex = scratch.script("codex", "");
    let run = Process::spawn(&mut run_command(&scratch, &fake, &codex, &[]));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let waiting = server.post(&[AS_CODEX], &task());
    server.process.line_with("still loading");
    let has_asked_again = || (fake.received().len() > 6).then_some(());
    eventually(has_asked_again, String::new);

    let fake = llama(fake, 3_000_000_000, json!({}));
    assert_has(&run.finish().succeeded().stderr, &["still loading"]);
    assert_eq!(Answer::parse(&waiting.text()).text(), "fine");
    let chat = fake
        .received()
        .into_iter()
        .find(|asked| asked.line.contains("/chat/"));
    assert_eq!(tool_names(&chat.unwrap().body)[0], "read");
}

#[test]
fn ollama_is_not_asked_for_a_reply_if_it_would_drop_a_message() {
    let fake = Fake::new(|body| {
        if body["_debug_render_only"] != true {
            return Reply::text("fine");
        }
        let mut kept = messages(body).to_vec();
        while json!(kept).to_string().len() > 12_000 {
            kept.remove(0);
        }
        let prompt = json!([body["tools"], kept]).to_string();
        Reply::Json {
            status: 200,
            headers: Vec::new(),
            body: json!({ "_debug_info": { "rendered_template": prompt } }),
        }
    });
    let fake = ollama(fake.taking_anything(), "0.24.0", json!(["tools"]));
    let scratch = Scratch::default();
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let thread = |size| {
        request([
            user(&"1".repeat(size)),
            assistant("Yes."),
            user(&"2".repeat(size)),
        ])
    };
    assert_eq!(server.ask(&thread(5000)).text(), "fine");
    fake.take_requests();
    assert_eq!(
        server.ask(&thread(7000)).outcome(),
        "context_length_exceeded"
    );
    let asked = fake.requests();
    assert!(
        asked.len() == 1 && asked[0]["_debug_render_only"] == true,
        "{asked:?}"
    );
}

#[test]
fn a_reply_to_a_prompt_that_ollama_has_cut_is_not_delivered() {
    let mut counts = [8000, 8192].into_iter();
    let fake = Fake::new(move |_| {
        let usage = chat::usage(counts.next().unwrap());
        Reply::Stream(chat::chunks(["an answer"]) + &chat::finish("stop") + &usage + chat::DONE)
    });
    let fake = ollama(fake, "0.9.0", json!(["tools"]));
    let scratch = Scratch::default();
    scratch.write(
        "home/crossdex/config.toml",
        "[models.test-model]\ncontext_window = 100000",
    );
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let long = request([user(&"1234 ".repeat(1700))]);
    assert_eq!(server.ask(&long).text(), "an answer");
    let events = server.post(&[AS_CODEX], &long).text();
    assert_eq!(Answer::parse(&events).outcome(), "context_length_exceeded");
    assert!(!events.contains("an answer"), "{events}");
}

#[test]
fn a_one_slot_server_gets_one_request_at_a_time_and_a_title_only_after_the_turn() {
    let replies = Arc::new(Mutex::new(Vec::<Sender<String>>::new()));
    let senders = replies.clone();
    let fake = Fake::new(move |_| {
        let (sender, parts) = channel();
        senders.lock().unwrap().push(sender);
        Reply::Live(parts)
    });
    let fake = llama(fake, 30_000_000_000, json!({}));
    let scratch = Scratch::default();
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let post = |request: &Value| server.post(&[AS_CODEX], request);
    let open = || eventually(|| replies.lock().unwrap().pop(), String::new);
    let asked = || -> Vec<_> {
        let chats = fake
            .received()
            .into_iter()
            .filter(|asked| asked.line.contains("/chat/"));
        chats
            .map(|asked| text_of(&messages(&asked.body)[0]))
            .collect()
    };

    let first = post(&request([user("first")]));
    let reply = open();
    let metadata = json!({ "x-codex-turn-metadata": r#"{"thread_source":"thread_title"}"# });
    let title = post(&with(
        request([user("title")]),
        json!({ "client_metadata": metadata }),
    ));
    let second = post(&request([user("second")]));
    server.get("/v1/models", &[]).text();
    assert_eq!(asked(), ["first"]);
    reply
        .send(chat::calling("exec_command", r#"{"cmd":"ls"}"#))
        .unwrap();
    first.text();
    for answered in [second, title] {
        open().send(chat::stream(["fine"])).unwrap();
        assert_eq!(Answer::parse(&answered.text()).text(), "fine");
    }
    assert_eq!(asked(), ["first", "second", "title"]);
}

#[test]
fn a_model_that_ollama_has_not_loaded_shows_no_made_up_facts_and_takes_its_bare_names_config() {
    let listing = json!([{ "id": "one:latest", "owned_by": "library" }, { "id": "two:latest", "owned_by": "library" }]);
    let shown = json!({ "capabilities": ["tools"] });
    let fake = Fake::saying("fine")
        .listing(listing)
        .page("/api/show", 200, shown);
    let scratch = Scratch::default();
    scratch.write("home/crossdex/config.toml", "models.two.toolset = 'lean'");
    let mut models = crossdex(&scratch, &["models", "--json", "--base-url", &fake.url()]);
    let models: Value = Process::run(&mut models)
        .succeeded()
        .stdout
        .parse()
        .unwrap();
    let unknown = json!({ "value": null, "source": "not loaded" });
    assert_eq!([&models[0]["window"], &models[0]["toolset"]], [&unknown; 2]);
    assert_eq!(models[1]["toolset"]["value"], "lean");
}
