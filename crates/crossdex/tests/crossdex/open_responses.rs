//! Our events against the published types of the Open Responses spec.

use crossdex_testkit::chat::{DONE, chunk, finish};
use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::programs::python;
use crossdex_testkit::{Fake, Process, Reply, Scratch, Value, json};

use crate::{Server, serve_command};

#[test]
#[ignore = "needs real programs"]
fn every_event_that_the_spec_knows_is_valid() {
    let Some(python) = python() else { return };
    let script = |body: &Value| match body["model"].as_str() {
        Some("cut") => Reply::Stream(chunk("Half") + &finish("length") + DONE),
        Some("broken") => Reply::Stream(chunk("Half")),
        _ => Reply::Stream(Wire::Chat.stream(&Says {
            thought: "I think.",
            text: "Here.".to_owned(),
            calls: vec![("look".to_owned(), json!({ "at": "sky" }))],
        })),
    };
    let (scratch, fake) = (Scratch::default(), Fake::new(script));
    let server = Server::start(&mut serve_command(&scratch, &fake));
    let check = concat!(
        env!("CARGO_MANIFEST_DIR"),
        "/tests/crossdex/open_responses.py"
    );
    Process::run(
        scratch
            .command(python)
            .args([check, &server.url])
            .env("NO_PROXY", "127.0.0.1"),
    )
    .succeeded();
}
