//! Real agents whose requests lose something, or whose replies are not whole. A person must hear of it.

use crossdex_testkit::chat::{DONE, chunk, event, finish, tool_names};
use crossdex_testkit::native::Wire;
use crossdex_testkit::{Fake, Finished, Process, Reply, Value, assert_has, json};

use crate::on_gateway::with_all_agents_on;
use crate::rig::Rig;

/// Side requests, such as for a title, have no tools and get a whole answer.
fn rig_with(step: impl Fn(&Value) -> Reply + Send + 'static) -> Option<(Rig, Fake)> {
    let fake = Fake::new(move |body| match tool_names(body).len() {
        0 => Reply::text(r#"{"title":"A made-up title"}"#),
        _ => step(body),
    });
    with_all_agents_on(Wire::Chat, |_| fake)
}

/// With the number of steps that the provider was asked for.
fn run(rig: &Rig, agent: &str) -> (Finished, usize) {
    let on = format!("{agent}:alpha");
    let finished = Process::run(&mut rig.crossdex(&["run", "--on", &on, "--", "-p", "Do the job"]));
    let requests = rig.model.fake.take_requests();
    let steps = requests.iter().filter(|body| !tool_names(body).is_empty());
    (finished, steps.count())
}

#[test]
#[ignore = "needs real programs"]
fn a_reply_that_is_stopped_or_cut_fails_the_run() {
    // Straight at a provider, Claude Code asks once more after a stop, and goes on thrice after a cut.
    for (reason, claudes_steps) in [("content_filter", 2), ("length", 4)] {
        let stream = chunk("Half an ans") + &finish(reason) + DONE;
        let Some((rig, _elsewhere)) = rig_with(move |_| Reply::Stream(stream.clone())) else {
            return;
        };
        for (agent, most_steps) in [("gemini", 1), ("claude", claudes_steps)] {
            let (finished, steps) = run(&rig, agent);
            let said = finished.stdout + &finished.stderr;
            assert_eq!(finished.code, Some(1), "{agent} {reason}: {said}");
            assert!(
                (1..=most_steps).contains(&steps),
                "{agent} {reason}: {steps}"
            );
        }
    }
}

#[test]
#[ignore = "needs real programs"]
fn gemini_cli_hears_of_an_error_inside_a_stream() {
    let error = json!({ "error": { "code": 402, "message": "Insufficient Balance" } });
    let stream = chunk("Half an ans") + &event(&error);
    let Some((rig, _elsewhere)) = rig_with(move |_| Reply::Stream(stream.clone())) else {
        return;
    };
    let (finished, steps) = run(&rig, "gemini");
    assert_ne!(finished.code, Some(0));
    assert_has(&finished.stderr, &["Insufficient Balance"]);
    assert_eq!(steps, 1);
}

#[test]
#[ignore = "needs real programs"]
fn a_tool_that_an_agent_goes_without_is_told_after_run_and_in_the_log() {
    let Some((rig, _elsewhere)) = rig_with(|body| {
        let names = tool_names(body);
        match names.iter().position(|name| *name == "WebFetch") {
            Some(place) => Reply::refusal(400, &format!("tools[{place}].function is invalid")),
            None => Reply::text("work is done"),
        }
    }) else {
        return;
    };
    let finished = run(&rig, "claude").0.succeeded();
    assert_has(&finished.stdout, &["work is done"]);
    assert_has(&finished.stderr, &["WebFetch"]);

    rig.task(&["--on", "claude:alpha", "--name", "job", "Do the job"])
        .succeeded();
    let id = rig.json(&["show", "job"])["session_id"].take();
    let log = rig.log(id.as_str().unwrap());
    let is_the_note = |event: &&Value| event.to_string().contains("crossdex changed a request");
    let notes: Vec<_> = log.iter().filter(is_the_note).collect();
    assert_has(&json!(notes).to_string(), &["WebFetch"]);
}
