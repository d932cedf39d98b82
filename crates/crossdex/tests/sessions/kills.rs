//! SIGKILL for the host or the agent, at random moments.

use std::time::Duration;

use crossdex_testkit::{Process, Value, assert_has, usually};

use crate::rig::on_newest;

#[test]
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
                Process::run(
                    rig.scratch
                        .command("sh")
                        .args(["-c", "kill -9 \"$@\"", "kill"])
                        .args(rig.agents().iter().map(u32::to_string)),
                );
                rig.wait_for("work", "activity", "idle");
                received.extend(heard.try_iter());
            }
        }
        assert_has(&rig.turn("work", "cherry"), &["remembers apple+", "+cherry."]);
        let log = rig.log(&id);
        assert!(log.starts_with(&received), "the log differs from what was received");
        assert!(log.iter().zip(1..).all(|(event, seq)| event["seq"] == seq));
        let count = |kinds: &[&str]| {
            log.iter().filter(|event: &&Value| kinds.iter().any(|kind| event["type"] == *kind)).count()
        };
        assert_eq!(count(&["run.started"]), count(&["run.completed", "run.failed"]));
        rig.end_host(9);
        let store = rusqlite::Connection::open(rig.scratch.path("home/crossdex/sessions.db")).unwrap();
        assert_eq!(store.query_row("PRAGMA integrity_check", [], |row| row.get::<_, String>(0)).unwrap(), "ok");
        println!("{} of {} events were received before a kill", received.len(), log.len());
    });
}
