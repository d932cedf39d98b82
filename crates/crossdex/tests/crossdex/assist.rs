//! Web search and image descriptions, for models that have neither.

use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use crossdex_testkit::chat::{calling, messages, stream, text_of, tool_names};
use crossdex_testkit::programs::codexes;
use crossdex_testkit::responses::{PNG_BASE64, request, user};
use crossdex_testkit::{Fake, Process, Reply, Scratch, Terminal, Value, assert_has, json};

use crate::{EXEC, Server, configured, crossdex, trust_project};

const PAGE: &str = "https://docs.example/otters";

/// It searches as often as the user's last word says, and then answers.
fn curious() -> Fake {
    Fake::new(|body| {
        let all = messages(body);
        let typed = all
            .iter()
            .rposition(|message| message["role"] == "user")
            .unwrap();
        let wanted = text_of(&all[typed])
            .rsplit(' ')
            .next()
            .and_then(|word| word.parse().ok());
        let done = all[typed..]
            .iter()
            .filter(|message| message["role"] == "tool")
            .count();
        match done < wanted.unwrap_or(0) && tool_names(body).contains(&"web_search") {
            true => Reply::Stream(calling("web_search", r#"{"query":"sea otters & kelp"}"#)),
            false => Reply::text("that is all"),
        }
    })
}

fn searxng() -> Fake {
    Fake::saying("").page(
        "/search",
        200,
        json!({ "results": [{ "title": "Otters", "url": PAGE, "content": "They hold hands." }] }),
    )
}

fn configure(scratch: &Scratch, model: &Fake, search: &str) {
    scratch.write(
        "home/crossdex/config.toml",
        format!("[providers.lab]\nbase_url = '{}'\n{search}", model.url()),
    );
}

fn search_table(service: &str, fake: &Fake) -> String {
    format!(
        "[search]\nservice = '{service}'\nbase_url = 'http://127.0.0.1:{}'\n",
        fake.port
    )
}

#[track_caller]
fn exec(scratch: &Scratch, codex: &Path, arguments: &[&str]) -> String {
    Process::run(configured(scratch, codex, &EXEC).args(arguments))
        .succeeded()
        .stdout
}

fn last_result(model: &Fake) -> String {
    let request = model.requests().pop().unwrap();
    text_of(
        messages(&request)
            .iter()
            .rfind(|message| message["role"] == "tool")
            .unwrap(),
    )
}

#[test]
#[ignore = "needs real programs"]
fn results_stay_in_the_thread_and_searches_are_bounded_and_counted() {
    for (_, codex) in codexes() {
        let (scratch, model, service) = (Scratch::default(), curious(), searxng());
        configure(
            &scratch,
            &model,
            &(search_table("SearXNG", &service) + "max_per_turn = 2"),
        );
        assert_has(
            &exec(&scratch, &codex, &["--json", "search 1"]),
            &["web_search", "sea otters & kelp", "that is all"],
        );
        assert_has(
            &last_result(&model),
            &["untrusted", PAGE, "They hold hands."],
        );

        exec(&scratch, &codex, &["resume", "--last", "thanks"]);
        assert_has(&last_result(&model), &[PAGE]);
        assert_eq!(service.received().len(), 1);

        exec(&scratch, &codex, &["resume", "--last", "search 3"]);
        assert_has(&last_result(&model), &["limit of 2 searches"]);
        assert_eq!(service.received().len(), 3);
        let usage = Process::run(&mut crossdex(
            &scratch,
            &["usage", "--by", "model", "--csv"],
        ))
        .stdout;
        assert_has(&usage, &["search/searxng,3,"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn tui_shows_a_search() {
    for (_, codex) in codexes() {
        let (scratch, model, service) = (Scratch::default(), curious(), searxng());
        trust_project(&scratch);
        configure(&scratch, &model, &search_table("searxng", &service));
        let terminal = Terminal::spawn(&configured(&scratch, &codex, &["--no-alt-screen"]));
        terminal.see(&format!("· {}", scratch.path("project").display()));
        terminal.submit("search 1");
        terminal.see("that is all");
        terminal.see("sea otters & kelp");
    }
}

#[test]
#[ignore = "needs real programs"]
fn failed_search_is_told_to_the_model_and_without_the_table_there_is_no_search() {
    for (_, codex) in codexes() {
        let (scratch, model) = (Scratch::default(), curious());
        let service = Fake::saying("").page("/search", 403, json!({}));
        configure(&scratch, &model, &search_table("searxng", &service));
        assert_eq!(exec(&scratch, &codex, &["search 1"]), "that is all\n");
        assert_has(
            &last_result(&model),
            &["The search failed", "search.formats"],
        );

        configure(&scratch, &model, "");
        exec(&scratch, &codex, &["search 1"]);
        assert!(!tool_names(&model.requests().pop().unwrap()).contains(&"web_search"));
        assert_eq!(
            (service.received().len(), scratch.outside.received().len()),
            (1, 0)
        );
    }
}

/// What the model is told after one search through `serve`.
fn told_after_a_search(search: &str) -> String {
    told_in(&Scratch::default(), search)
}

fn told_in(scratch: &Scratch, search: &str) -> String {
    let model = curious();
    configure(scratch, &model, search);
    let keys = ["BRAVE_API_KEY", "TAVILY_API_KEY", "EXA_API_KEY"].map(|name| (name, "search-key"));
    let server = Server::start(crossdex(scratch, &["serve", "--port", "0"]).envs(keys));
    let ask = |input: Vec<Value>| {
        let mut request = request(input);
        request["model"] = json!("lab/test-model");
        request["tools"] = json!([{ "type": "web_search" }]);
        server.ask(&request).items()
    };
    let searched = ask(vec![user("search 1")]);
    ask([vec![user("search 1")], searched].concat());
    server.process.signal(15);
    server.process.finish();
    last_result(&model)
}

#[test]
fn each_service_is_asked_in_its_own_way() {
    let hit =
        |excerpt: &str| json!([{ "title": "Otters", "url": PAGE, excerpt: "They hold hands." }]);
    let services = [
        (
            "brave",
            "GET /res/v1/web/search",
            ("x-subscription-token", "search-key"),
            json!({ "web": { "results": hit("description") } }),
        ),
        (
            "tavily",
            "POST /search",
            ("authorization", "Bearer search-key"),
            json!({ "results": hit("content") }),
        ),
        (
            "exa",
            "POST /search",
            ("x-api-key", "search-key"),
            json!({ "results": hit("text") }),
        ),
    ];
    for (name, line, (header, key), answer) in services {
        let service = Fake::saying("").page(line.split(' ').nth(1).unwrap(), 200, answer);
        assert_has(
            &told_after_a_search(&search_table(name, &service)),
            &[PAGE, "They hold hands."],
        );
        let asked = service.received().pop().unwrap();
        assert!(
            asked.line.starts_with(line) && asked.headers[header] == key,
            "{asked:?}"
        );
        assert!(
            asked.body["query"] == "sea otters & kelp"
                || asked.line.contains("q=sea+otters+%26+kelp"),
            "{asked:?}"
        );
    }
}

#[test]
fn model_that_can_search_stands_in_for_a_service() {
    let cited = json!({ "content": "They hold hands.", "annotations": [{ "url_citation": { "url": PAGE, "title": "Otters" } }] });
    let finder = Fake::new(move |_| Reply::Stream(stream([cited.clone()])));
    let tables = format!(
        "[providers.finder]\nbase_url = '{}'\n[search]\nmodel = 'finder/test-model'",
        finder.url()
    );
    assert_has(
        &told_after_a_search(&tables),
        &["untrusted", PAGE, "They hold hands."],
    );
    let [asked] = &finder.requests()[..] else {
        panic!()
    };
    assert!(
        asked["web_search_options"].is_object() && !asked.to_string().contains("search 1"),
        "{asked}"
    );
}

#[test]
#[ignore = "needs real programs"]
fn image_is_described_once_for_a_model_that_cannot_see() {
    for (_, codex) in codexes() {
        let (scratch, blind, seeing) = (
            Scratch::default(),
            Fake::saying("fine"),
            Fake::saying("a red square"),
        );
        let config = format!(
            "vision_model = 'eye/test-model'\n[providers.lab]\nbase_url = '{}'\n[providers.eye]\nbase_url = '{}'\n[models.'lab/test-model']\nimages = false",
            blind.url(),
            seeing.url()
        );
        scratch.write("home/crossdex/config.toml", config);
        scratch.write(
            "project/red.png",
            BASE64_STANDARD.decode(PNG_BASE64).unwrap(),
        );
        exec(&scratch, &codex, &["what is this?", "--image", "red.png"]);
        exec(&scratch, &codex, &["resume", "--last", "and now?"]);

        let [first, second] = &blind.requests()[..] else {
            panic!()
        };
        assert!(
            first.to_string().contains("a red square") && !first.to_string().contains("base64,")
        );
        assert!(messages(second).starts_with(messages(first)));
        let [asked] = &seeing.requests()[..] else {
            panic!()
        };
        assert!(
            asked.to_string().contains("base64,") && !asked.to_string().contains("what is this?")
        );
    }
}

#[test]
fn report_with_no_source_is_a_failed_search() {
    let finder = Fake::saying("From memory: they hold hands.");
    let tables = format!(
        "[providers.finder]\nbase_url = '{}'\n[search]\nmodel = 'finder/test-model'",
        finder.url()
    );
    let told = told_after_a_search(&tables);
    assert!(
        told.contains("The search failed") && !told.contains("hands"),
        "{told}"
    );
}

#[test]
fn searxngs_answers_and_troubles_reach_the_model() {
    let told = |status, answer| {
        let service = Fake::saying("").page("/search", status, answer);
        told_after_a_search(&search_table("searxng", &service))
    };
    let infobox = json!({ "infobox": "Otter", "id": PAGE, "content": "A mustelid." });
    let direct = json!({ "results": [], "answers": ["Thirteen species."], "infoboxes": [infobox] });
    assert_has(
        &told(200, direct),
        &["Thirteen species.", "A mustelid.", PAGE],
    );
    let empty = told(
        200,
        json!({ "results": [], "unresponsive_engines": [["slow", "timeout"]] }),
    );
    assert!(
        empty.contains("Nothing was found") && empty.contains("slow") && !empty.contains("failed"),
        "{empty}"
    );
    assert_has(&told(429, json!("Too Many Requests")), &["limiter"]);
}

#[test]
fn busy_service_is_asked_again() {
    let brave = Fake::saying("").page("/res/v1/web/search", 429, json!({}));
    assert_has(
        &told_after_a_search(&search_table("brave", &brave)),
        &["The search failed"],
    );
    assert_eq!(brave.received().len(), 3);
}

#[test]
fn search_costs_what_its_service_states_or_is_unknown() {
    let counted = |name, limits: &str, answer| {
        let (scratch, service) = (
            Scratch::default(),
            Fake::saying("").page("/search", 200, answer),
        );
        told_in(&scratch, &(search_table(name, &service) + limits));
        let report = Process::run(&mut crossdex(
            &scratch,
            &["usage", "--json", "--by", "model"],
        ));
        let rows: Vec<Value> = serde_json::from_str(&report.stdout).unwrap();
        let row = rows
            .iter()
            .find(|row| row["model"] == format!("search/{name}"))
            .unwrap();
        json!([row["cost_usd"], row["unpriced_requests"]])
    };
    let limits = "[limits]\ndaily_cost = 9\n[models.test-model]\nprice = { input = 1, output = 1 }";
    let charged = json!({ "results": [], "costDollars": { "total": 0.007 } });
    assert_eq!(counted("exa", limits, charged), json!([0.007, 0]));
    assert_eq!(
        counted("tavily", "", json!({ "results": [] })),
        json!([null, 1])
    );
}
