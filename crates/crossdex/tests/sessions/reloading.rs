//! A running host and a config file that changes, and sessions on the ChatGPT plan.

use std::fs::File;

use crossdex_testkit::plan::{Plan, now};
use crossdex_testkit::{Process, assert_has, refusal};

use crate::model::Model;
use crate::rig::{KEY, Rig, Stop, versions};

#[test]
#[ignore = "needs real programs"]
fn background_host_takes_a_new_provider_and_its_key_without_ending_a_turn() {
    for codex in versions() {
        let (rig, other) = (Rig::new(&codex), Model::new());
        let _stop = Stop(&rig);
        rig.configure(&[("lab", &rig.model)]);
        rig.sessions(&["new", "old"]);
        rig.sessions(&["send", "old", "SLOW"]);
        let answer = rig.model.slow_answer();

        other.fake.demand_token(KEY);
        let mut add = rig.crossdex(&["providers", "add", "other", "--base-url", &other.fake.url()]);
        let key = File::open(rig.scratch.write("tmp/key", KEY)).unwrap();
        assert!(add.stdin(key).output().unwrap().status.success());
        rig.sessions(&["new", "new", "--model", "other/beta"]);
        assert_has(&rig.turn("new", "hello"), &["beta remembers hello."]);
        assert_has(
            &rig.run(&["status"]),
            &["config.toml", "lab  http", "other  http", "1 working"],
        );

        let good = rig.scratch.read("home/crossdex/config.toml");
        rig.scratch
            .write("home/crossdex/config.toml", "[providers.lab");
        assert_has(
            &refusal(&mut rig.crossdex(&["reload"])),
            &["keeps its old config"],
        );
        assert_has(&rig.turn("new", "again"), &["hello+again"]);
        rig.scratch.write(
            "home/crossdex/config.toml",
            format!("webhook = 'http://127.0.0.1:9'\n{good}"),
        );
        assert_has(&rig.run(&["reload"]), &["webhook needs `crossdex restart`"]);
        answer.end();
        rig.wait_for("old", "last_turn_status", "completed");

        rig.sessions(&["send", "old", "SLOW"]);
        let answer = rig.model.slow_answer();
        let restart = Process::spawn(&mut rig.crossdex(&["restart"]));
        let said = restart.finish().succeeded();
        drop(answer);
        assert_has(&said.stderr, &["will be interrupted", "old"]);
        assert_has(&rig.turn("new", "third"), &["hello+again+third"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn session_runs_on_the_plan_shows_its_meters_and_falls_back() {
    for codex in versions() {
        let mut rig = Rig::new(&codex);
        let plan = Plan::new(&rig.scratch, &codex.path);
        let config = format!(
            "{}fallback = ['lab/beta']\n[providers.lab]\nbase_url = '{}'\n",
            plan.table(),
            rig.model.fake.url()
        );
        rig.scratch.write("home/crossdex/config.toml", config);
        let mut serve = rig.crossdex(&["serve", "--port", &rig.port.to_string()]);
        rig.start_with(plan.serve(&mut serve));
        let id = rig.session("job");
        let terminal = rig.attach(&id);
        terminal.submit("TOUCH it");
        terminal.see("plan: TOUCH");
        terminal.submit("/status");
        terminal.see("58% left");
        terminal.press_until("\x1b", || terminal.count("esc close") == 0);

        plan.spend_until(now() + 3600);
        assert_has(
            &rig.turn("job", "WORK"),
            &["whose limit is reached until", "work is done"],
        );
        assert_eq!(rig.scratch.read("project/made.txt"), "patched line\n");
        terminal.submit("/model");
        terminal.see("Select Model");
        terminal.press_until("\x1b[A", || terminal.count("lab/") > 0);
        plan.backend.requests();
        let stored = rig
            .scratch
            .files("home/crossdex")
            .into_values()
            .flatten()
            .collect::<Vec<_>>();
        assert!(!String::from_utf8_lossy(&stored).contains(&plan.token));
    }
}

#[test]
#[ignore = "needs real programs"]
fn attach_with_no_provider_and_no_login_opens_no_tui() {
    for codex in versions() {
        let rig = Rig::new(&codex);
        let _stop = Stop(&rig);
        let said = Process::run(&mut rig.crossdex(&["attach"])).stderr;
        assert_has(&said, &["crossdex providers add NAME", "codex login"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn live_codex_gets_an_mcp_server_that_its_user_has_added() {
    let Some(server) = crossdex_testkit::programs::mcp_server() else {
        return;
    };
    crate::rig::on_newest(|rig| {
        rig.turn(&rig.session("work"), "apple");
        let config = rig.scratch.read("home/.codex/config.toml");
        rig.scratch.write(
            "home/.codex/config.toml",
            format!("{config}[mcp_servers.all]\ncommand = {server:?}\nrequired = true\n"),
        );
        assert_has(&rig.turn("work", "banana"), &["apple+banana"]);
        assert_has(&rig.model.last_request().to_string(), &["mcp__all__echo"]);
    });
}
