//! Three nodes on a real PostgreSQL.

use std::time::Duration;

use crossdex_testkit::{
    Link, Postgres, Process, Value, assert_has, eventually, free_port, json, refusal,
};

use crate::rig::{Rig, footer, versions};
use crate::tui::APPROVAL;

struct Node {
    process: Process,
    port: u16,
    /// Its way to the database.
    link: Link,
}

struct Cluster {
    nodes: Vec<Node>,
    rig: Rig,
    postgres: Postgres,
}

impl Cluster {
    /// One node for each state folder, all started at once on an empty database. They are named n0,
    /// n1 and so on.
    fn start(homes: [&str; 3]) -> Option<Self> {
        let (mut rig, postgres) = (Rig::new(versions().first()?), Postgres::new()?);
        let start = |(number, home): (usize, &str)| {
            let link = Link::to(postgres.port);
            rig.port = free_port();
            let mut command = rig.serve_command();
            command.args([
                "--node",
                &format!("n{number}"),
                "--graceful-shutdown-timeout",
                "60000",
            ]);
            command
                .env("CROSSDEX_STORE", postgres.url_at(link.port))
                .env("CROSSDEX_HOME", rig.scratch.path("home").join(home));
            Node {
                process: Process::spawn(&mut command),
                port: rig.port,
                link,
            }
        };
        let nodes: Vec<_> = homes.into_iter().enumerate().map(start).collect();
        nodes
            .iter()
            .for_each(|node| drop(node.process.line_with("listening on")));
        Some(Self {
            nodes,
            rig,
            postgres,
        })
    }

    fn sharing_a_home() -> Option<Self> {
        Self::start(["crossdex"; 3])
    }

    fn on(&mut self, node: usize) -> &Rig {
        self.rig.port = self.nodes[node].port;
        self.rig.node_url = Some(format!("http://127.0.0.1:{}", self.rig.port));
        &self.rig
    }

    fn wait_for_text(&mut self, node: usize, text: &str) {
        let rig = self.on(node);
        eventually(
            || rig.sessions(&["logs", "work"]).contains(text).then_some(()),
            || rig.sessions(&["logs", "work"]),
        );
    }

    fn wait_until_ended(&self, agents: &[u32]) {
        eventually(
            || {
                self.rig
                    .agents()
                    .iter()
                    .all(|agent| !agents.contains(agent))
                    .then_some(())
            },
            || format!("{agents:?} live on"),
        );
    }

    fn wait_until_still(&self) {
        let is_still = |agent: &u32| {
            std::fs::read_to_string(format!("/proc/{agent}/status"))
                .unwrap()
                .contains("State:\tT")
        };
        eventually(
            || {
                Some(self.rig.agents())
                    .filter(|agents| !agents.is_empty() && agents.iter().all(is_still))
            },
            String::new,
        );
    }
}

fn streamed_text(events: &[Value]) -> String {
    events
        .iter()
        .filter(|event| event["type"] == "run.token_delta")
        .filter_map(|event| event["data"]["text"].as_str())
        .collect()
}

fn lines(count: u32) -> String {
    (1..=count)
        .map(|number| format!("line {number} of the answer\n\n"))
        .collect::<String>()
        + "the end"
}

#[test]
#[ignore = "needs real programs"]
fn tui_on_one_node_drives_an_agent_on_another() {
    let Some(mut cluster) = Cluster::start(["a", "b", "c"]) else {
        return;
    };
    let id = cluster.on(0).session("work");
    let terminal = cluster
        .rig
        .terminal_at(cluster.nodes[1].port, &["resume", &id]);
    terminal.see(&footer(&cluster.rig.scratch.path("project")));
    terminal.submit("ASK first");
    terminal.see(APPROVAL);
    assert_eq!(cluster.on(2).json(&["show", "work"])["node"], "n0");
    terminal.answer(APPROVAL, "y");
    terminal.see("work is done");
    cluster.on(2).wait_for("work", "activity", "idle");
    terminal.submit("!echo relayed-$((6*7))");
    terminal.see("relayed-42");
    let fork = cluster.on(2).api(
        "POST",
        "/sessions",
        &[],
        json!({ "name": "copy", "fork": { "session_id": id } }).to_string(),
    );
    assert_eq!(fork.status(), 200);
    assert_has(
        &cluster.on(1).turn("copy", "banana"),
        &["remembers ASK+banana."],
    );

    cluster.nodes[0].process.signal(9);
    assert_has(
        &cluster.on(2).sessions(&["logs", "work"]),
        &["work is done"],
    );
    let url = cluster.rig.node_url.clone().unwrap();
    assert_has(
        &refusal(
            &mut cluster
                .rig
                .crossdex(&["sessions", "--url", &url, "send", "work", "cherry"]),
        ),
        &["needs the node n0"],
    );
    cluster.rig.sessions(&["rm", "work"]);
    assert!(
        cluster
            .nodes
            .iter()
            .all(|node| !node.process.stdout().contains(Postgres::PASSWORD))
    );
}

#[test]
#[ignore = "needs real programs"]
fn input_waits_for_the_takeover_of_a_killed_nodes_session() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    let id = cluster.on(0).session("work");
    cluster.rig.turn("work", "apple");
    let terminal = cluster
        .rig
        .terminal_at(cluster.nodes[2].port, &["resume", &id]);
    terminal.see("remembers apple.");
    cluster.rig.sessions(&["send", "work", "SLOW start"]);
    let answer = cluster.rig.model.slow_answer();
    answer.say(1..=3);
    terminal.see("line 2 of");
    cluster.nodes[0].process.signal(9);
    assert_has(&cluster.on(1).sessions(&["logs", "work"]), &["line 2 of"]);
    assert_has(
        &cluster.rig.turn("work", "cherry"),
        &["[interrupted]", "remembers apple+SLOW+cherry."],
    );
    terminal.see("remembers apple+SLOW+cherry.");
    assert_eq!(cluster.rig.json(&["show", "work"])["node"], "n1");
}

#[test]
#[ignore = "needs real programs"]
fn frozen_node_writes_nothing_once_it_wakes() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    let id = cluster.on(0).session("work");
    cluster.rig.sessions(&["send", "work", "SLOW start"]);
    let answer = cluster.rig.model.slow_answer();
    answer.say(1..=1);
    cluster.wait_for_text(0, "line 1 of");
    let old_agents = cluster.rig.agents();
    cluster.nodes[0].process.signal(19);
    answer.say(2..=9);
    answer.end();
    assert_has(
        &cluster.on(1).turn("work", "cherry"),
        &["remembers SLOW+cherry."],
    );
    cluster.nodes[0].process.signal(18);
    cluster.wait_until_ended(&old_agents);
    assert_has(
        &cluster.on(0).turn("work", "date"),
        &["remembers SLOW+cherry+date."],
    );
    let log = cluster.rig.log(&id);
    assert!(
        !json!(log).to_string().contains("line 2 of")
            && log.iter().all(|event| event["type"] != "run.failed")
    );
    assert_eq!(cluster.rig.json(&["show", "work"])["node"], "n1");
}

#[test]
#[ignore = "needs real programs"]
fn node_that_is_cut_off_holds_its_agent_still_and_ends_it_when_it_is_back() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    let id = cluster.on(0).session("work");
    cluster.rig.turn(&id, "apple");
    let old_agents = cluster.rig.agents();
    cluster.nodes[0].link.set_down(true);
    cluster.wait_until_still();
    assert_has(
        &cluster.on(1).turn("work", "cherry"),
        &["remembers apple+cherry."],
    );
    cluster.nodes[0].link.set_down(false);
    cluster.wait_until_ended(&old_agents);
}

#[test]
#[ignore = "needs real programs"]
fn database_that_is_away_for_longer_than_a_lease_loses_and_doubles_nothing() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    let token = cluster.rig.run(&[
        "token",
        "add",
        "ci",
        "--scope",
        "gateway",
        "--store",
        &cluster.postgres.url(),
    ]);
    let id = cluster.on(0).session("work");
    cluster.rig.turn(&id, "!");
    let events = cluster.on(1).events(&id, "");
    let models = |rig: &Rig| rig.api_as(&token, "GET", "/v1/models", &[], "").status();
    assert_eq!(models(cluster.on(2)), 200);
    cluster.rig.sessions(&["send", "work", "SLOW start"]);
    let answer = cluster.rig.model.slow_answer();
    answer.say(1..=20);
    cluster.wait_for_text(2, "line 1 of");
    cluster.postgres.stop();
    answer.say(21..=40);
    cluster.wait_until_still();
    let refused = cluster.on(2).api(
        "POST",
        &format!("/sessions/{id}/input"),
        &[],
        r#"{"text":"too soon"}"#,
    );
    assert_eq!(
        (refused.status(), refused.header("retry-after")),
        (503, Some("1"))
    );
    assert_has(&refused.text(), &["database is unavailable", "try again"]);
    std::thread::sleep(Duration::from_secs(10));
    assert_eq!(
        (
            models(&cluster.rig),
            cluster.rig.api_as("", "GET", "/readyz", &[], "").status()
        ),
        (200, 503)
    );
    cluster.postgres.start("");
    answer.end();
    let received: Vec<_> = events
        .take_while(|event| event["type"] != "run.completed")
        .collect();
    assert_eq!(streamed_text(&received), lines(40));
    let log = cluster.on(1).log(&id);
    assert!(log.windows(received.len()).any(|logged| logged == received));
    assert_eq!(
        log.iter()
            .rfind(|event| event["type"] == "run.completed")
            .unwrap()["data"]["interrupted"],
        false
    );
}

#[test]
#[ignore = "needs real programs"]
fn commit_whose_answer_is_lost_is_not_doubled() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    let id = cluster.on(0).session("work");
    cluster.rig.sessions(&["send", "work", "SLOW start"]);
    let answer = cluster.rig.model.slow_answer();
    cluster.nodes[0].link.cut_after(|sent| {
        sent.ends_with(b"COMMIT\0") && String::from_utf8_lossy(sent).contains("line 1 of")
    });
    answer.say(1..=2);
    answer.end();
    cluster.on(1).wait_for("work", "activity", "idle");
    assert!(cluster.nodes[0].link.has_cut());
    assert_eq!(streamed_text(&cluster.rig.log(&id)), lines(2));
}

#[test]
#[ignore = "needs real programs"]
fn sigterm_finishes_the_turn_and_hands_the_session_over() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    let id = cluster.on(0).session("work");
    cluster.rig.sessions(&["send", &id, "SLOW start"]);
    let (answer, leaving) = (cluster.rig.model.slow_answer(), cluster.nodes.remove(0));
    leaving.process.signal(15);
    leaving.process.line_with("stopping once");
    answer.end();
    assert_eq!(leaving.process.finish().code, Some(0));
    assert_eq!(
        cluster
            .postgres
            .query("SELECT count(*), (SELECT count(holder) FROM sessions) FROM nodes"),
        "2|0"
    );
    assert_has(
        &cluster.on(0).sessions(&["logs", "work"]),
        &["the end\n[done]"],
    );
    assert_has(
        &cluster.rig.turn("work", "cherry"),
        &["remembers SLOW+cherry."],
    );
}

#[test]
#[ignore = "needs real programs"]
fn forwarded_input_runs_once_though_the_answer_to_its_posting_is_lost() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    let id = cluster.on(0).session("work");
    cluster.rig.turn(&id, "apple");
    cluster.nodes[1].link.cut_after(|sent| {
        sent.ends_with(b"COMMIT\0") && String::from_utf8_lossy(sent).contains("INSERT INTO mail")
    });
    cluster.postgres.query(
        "CREATE TABLE seen (text TEXT); CREATE FUNCTION note() RETURNS trigger LANGUAGE plpgsql \
 AS 'BEGIN INSERT INTO crossdex.seen VALUES (NEW::text); RETURN NEW; END'; \
 CREATE TRIGGER noting AFTER INSERT ON mail FOR EACH ROW EXECUTE FUNCTION note()",
    );
    assert_has(
        &cluster.on(1).turn(&id, "banana"),
        &["remembers apple+banana."],
    );
    // A command may hold a secret answer, so none is stored in clear.
    assert_eq!(
        cluster
            .postgres
            .query("SELECT count(*) > 0, bool_or(text LIKE '%banana%') FROM seen"),
        "t|f"
    );
    assert!(cluster.nodes[1].link.has_cut());
    assert_eq!(
        cluster
            .rig
            .log(&id)
            .iter()
            .filter(|event| event["type"] == "run.started")
            .count(),
        2
    );
}

#[test]
#[ignore = "needs real programs"]
fn turn_on_a_draining_node_can_be_cancelled_through_another() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    let id = cluster.on(0).session("work");
    cluster.rig.sessions(&["send", &id, "SLOW start"]);
    let (_answer, leaving) = (cluster.rig.model.slow_answer(), cluster.nodes.remove(0));
    leaving.process.signal(15);
    leaving.process.line_with("stopping once");
    assert_eq!(cluster.on(0).json(&["cancel", "work"])["outcome"], "acked");
    assert!(
        !leaving
            .process
            .finish()
            .succeeded()
            .stdout
            .contains("cutting")
    );
}

#[test]
#[ignore = "needs real programs"]
fn limits_and_worktrees_work_from_a_node_that_lacks_the_session() {
    let Some(mut cluster) = Cluster::start(["crossdex", "b", "c"]) else {
        return;
    };
    let rig = cluster.on(0);
    rig.price("");
    rig.commit();
    rig.sessions(&["new", "work", "--worktree", "--max-cost", "2"]);
    let rig = cluster.on(1);
    rig.turn("work", "RUN echo x > made");
    rig.sessions(&["send", "work", "hello"]);
    rig.wait_for("work", "last_turn_status", "failed");
    assert_eq!(rig.json(&["show", "work"])["cost_usd"], 2.0);
    rig.sessions(&["limit", "work", "--max-cost", "3"]);
    rig.turn("work", "hello");
    assert!(rig.sessions(&["diff", "work"]).contains("+x"));
    rig.sessions(&["merge", "work"]);
    rig.sessions(&["rm", "work"]);
    assert_eq!(rig.scratch.read("project/made"), "x\n");
}

#[test]
#[ignore = "needs real programs"]
fn job_goes_on_on_another_node_with_nobody_asking() {
    let Some(mut cluster) = Cluster::sharing_a_home() else {
        return;
    };
    cluster.rig.commit();
    let rig = cluster.on(0);
    let entrant = json!({ "workspace": rig.scratch.path("project"), "may_edit": true });
    let job =
        json!({ "prompt": "SLOW job", "name": "work", "check": "true", "entrants": [entrant] });
    assert!(rig.post("/jobs", &job).status() < 300);
    let _first = rig.model.slow_answer();
    let holder = rig.json(&["show", "work"])["node"].as_str().unwrap()[1..]
        .parse::<usize>()
        .unwrap();
    cluster.nodes[holder].process.signal(9);
    cluster.rig.model.slow_answer().end();
    assert_has(
        &cluster.on((holder + 1) % 3).sessions(&["wait", "work"]),
        &["work: done", "the check passed"],
    );
}
