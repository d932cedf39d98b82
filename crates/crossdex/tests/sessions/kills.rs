//! SIGKILL for the host or the agent, at random moments.

use std::time::Duration;

use crossdex_testkit::{Process, Value, assert_has, eventually, processes_in, usually};

use crate::acp_agents::{gemini, opencode};
use crate::rig::{Rig, on_each_version, on_newest, versions};

fn kill_agent(rig: &Rig) {
    let agents = eventually(
        || Some(rig.agents()).filter(|agents| !agents.is_empty()),
        || "no agent runs".to_owned(),
    );
    // One that the first kill has ended is no failure.
    Process::run(
        rig.scratch
            .command("sh")
            .args(["-c", "kill -9 \"$@\"", "kill"])
            .args(agents.iter().map(u32::to_string)),
    );
    eventually(
        || rig.agents().is_empty().then_some(()),
        || format!("{:?} outlived the kill", rig.agents()),
    );
}

#[test]
#[ignore = "needs real programs"]
fn every_event_that_a_client_got_is_in_the_log_once_and_in_order() {
    on_newest(|rig| {
        let (id, mut random) = (rig.session("work"), fastrand::Rng::with_seed(1));
        rig.turn("work", "apple");
        let mut received = rig.log(&id);
        for _ in 0..usually(12, 200) {
            let cursor = received.last().unwrap()["event_id"].as_str().unwrap();
            let events = rig.events(&id, &format!("cursor={cursor}"));
            let (sender, heard) = std::sync::mpsc::channel();
            std::thread::spawn(move || events.into_iter().try_for_each(|event| sender.send(event)));
            rig.sessions(&["send", "work", "STREAM on"]);
            // Half of the kills fall while the agent starts, and the others inside the answer.
            if random.bool() {
                for event in &heard {
                    let has_begun = event["type"] == "run.token_delta";
                    received.push(event);
                    if has_begun {
                        break;
                    }
                }
            }
            std::thread::sleep(Duration::from_millis(random.u64(..500)));
            if random.bool() {
                rig.end_host(9);
                received.extend(heard);
                rig.start();
            } else {
                kill_agent(rig);
                rig.wait_for("work", "activity", "idle");
                received.extend(heard.try_iter());
            }
        }
        assert_has(
            &rig.turn("work", "cherry"),
            &["remembers apple+", "+cherry."],
        );
        let log = rig.log(&id);
        assert!(
            log.starts_with(&received),
            "the log differs from what was received"
        );
        assert!(log.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
        let count = |kinds: &[&str]| {
            log.iter()
                .filter(|event: &&Value| kinds.iter().any(|kind| event["type"] == *kind))
                .count()
        };
        assert_eq!(
            count(&["run.started"]),
            count(&["run.completed", "run.failed"])
        );
        rig.end_host(9);
        let store =
            rusqlite::Connection::open(rig.scratch.path("home/crossdex/sessions.db")).unwrap();
        assert_eq!(
            store
                .query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0))
                .unwrap(),
            "ok"
        );
        println!(
            "{} of {} events were received before a kill",
            received.len(),
            log.len()
        );
    });
}

fn ends_its_commands(rig: &mut Rig, options: &[&str]) {
    rig.sessions(&[&["new", "work"], options].concat());
    let project = rig.scratch.path("project");
    let wait_for = |rig: &Rig, count, argument| {
        let is_so = || {
            if rig.json(&["show", "work"])["activity"] == "waiting_for_approval" {
                rig.sessions(&["approve", "work"]);
            }
            (processes_in(&project, argument).len() == count).then_some(())
        };
        eventually(is_so, || format!("not {count} processes with `{argument}`"));
    };
    rig.scratch.write(
        "project/daemon.sh",
        "while [ -e daemon.sh ]; do sleep 1; done",
    );
    rig.scratch.write(
        "project/work.sh",
        "setsid -f sh daemon.sh > /dev/null 2>&1; sleep 200 > output 2>&1 & sleep 200",
    );
    for (daemons, ends_host) in [(1, false), (2, true)] {
        rig.sessions(&["send", "work", "RUN sh work.sh; echo woken"]);
        wait_for(rig, 2, "200");
        wait_for(rig, daemons, "daemon.sh");
        if ends_host {
            rig.end_host(9);
            rig.start();
        } else {
            kill_agent(rig);
            rig.wait_for("work", "activity", "idle");
        }
        wait_for(rig, 0, "200");
        wait_for(rig, daemons, "daemon.sh");
    }
}

#[test]
#[ignore = "needs real programs"]
fn a_command_ends_with_codex_or_its_host_and_a_daemon_stays() {
    on_each_version(|rig| ends_its_commands(rig, &["--sandbox", "danger-full-access"]));
}

#[test]
#[ignore = "needs real programs"]
fn a_command_ends_with_opencode_or_its_host_and_a_daemon_stays() {
    versions()
        .first()
        .and_then(opencode)
        .iter_mut()
        .for_each(|rig| ends_its_commands(rig, &["--agent", "opencode"]));
}

#[test]
#[ignore = "needs real programs"]
fn a_command_ends_with_gemini_or_its_host_and_a_daemon_stays() {
    versions()
        .first()
        .and_then(gemini)
        .iter_mut()
        .for_each(|rig| ends_its_commands(rig, &["--agent", "gemini"]));
}
