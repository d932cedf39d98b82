//! Seeded random use of real Codex on two providers, against a plain model of what each session
//! should remember.
//!
//! Every message is a word of its own. After each step the sessions that it touched are sent one
//! more, and their model must get exactly the words of their history. No word may ever reach the
//! other provider.

use std::collections::HashMap;
use std::time::Duration;

use crossdex_testkit::{Value, assert_has, eventually, json, usually};
use rustix::process::{Pid, Signal, kill_process};

use crate::model::{Model, progress};
use crate::rig::{Codex, Rig, TOKEN, versions};

const PROVIDERS: [&str; 2] = ["one", "two"];
const MOST_SESSIONS: usize = 4;
const SEED_VARIABLE: &str = "CROSSDEX_TEST_SEED";

#[derive(Clone)]
struct Expected {
    id: String,
    provider: usize,
    model: &'static str,
    turns: Vec<Turn>,
}

#[derive(Clone)]
struct Turn {
    run: String,
    word: String,
    /// The turn was cut before the agent confirmed its message, and the history says so.
    is_in_doubt: bool,
}

struct World {
    rig: Rig,
    models: [Model; 2],
    random: fastrand::Rng,
    /// The providers of the config file, in its order.
    configured: Vec<usize>,
    sessions: Vec<Expected>,
    /// The provider that each word was meant for. One that was refused is meant for none.
    meant_for: HashMap<String, usize>,
    words: usize,
}

fn words_in(request: &Value) -> Vec<String> {
    progress(request)
        .0
        .iter()
        .map(|text| text.trim_start_matches("SLOW ").to_owned())
        .collect()
}

impl World {
    fn new(codex: &Codex, seed: u64) -> Self {
        let (rig, models, random) = (
            Rig::new(codex),
            [Model::new(), Model::new()],
            fastrand::Rng::with_seed(seed),
        );
        let mut world = Self {
            rig,
            models,
            random,
            configured: vec![0, 1],
            sessions: Vec::new(),
            meant_for: HashMap::new(),
            words: 0,
        };
        world.start_host();
        world
    }

    fn start_host(&mut self) {
        let providers: Vec<_> = self
            .configured
            .iter()
            .map(|place| (PROVIDERS[*place], &self.models[*place]))
            .collect();
        self.rig.start_on(&providers);
    }

    fn restart(&mut self, signal: i32) {
        self.rig.end_host(signal);
        self.start_host();
    }

    fn wait_a_moment(&mut self) {
        let longest = [10, 100, 600][self.random.usize(..3)];
        std::thread::sleep(Duration::from_millis(self.random.u64(..longest)));
    }

    fn snapshot(&self, id: &str) -> Value {
        self.rig
            .api("GET", &format!("/sessions/{id}/snapshot"), &[], "")
            .json()
    }

    fn runs_of(&self, id: &str) -> Vec<String> {
        self.snapshot(id)["turns"]
            .as_array()
            .unwrap()
            .iter()
            .map(|turn| turn["id"].as_str().unwrap().to_owned())
            .collect()
    }

    /// The turn's status.
    fn wait_until_idle(&self, id: &str) -> Value {
        let session = || {
            self.rig
                .api("GET", &format!("/sessions/{id}"), &[], "")
                .json()["session"]
                .take()
        };
        eventually(
            || Some(session()).filter(|now| now["activity"] == "idle"),
            || self.rig.sessions(&["logs", id]),
        )["last_turn_status"]
            .take()
    }

    /// False if the session refused, as it must while its provider is gone.
    fn send(&mut self, at: usize, manner: &str) -> bool {
        self.words += 1;
        let (word, session) = (format!("word{}", self.words), &mut self.sessions[at]);
        let reply = self
            .rig
            .post(
                &format!("/sessions/{}/input", session.id),
                &json!({ "text": format!("{manner}{word}") }),
            )
            .json();
        if !self.configured.contains(&session.provider) {
            assert_has(&reply.to_string(), &["is not available"]);
            return false;
        }
        let run = reply["run_id"]
            .as_str()
            .unwrap_or_else(|| panic!("{reply}"))
            .to_owned();
        self.meant_for.insert(word.clone(), session.provider);
        session.turns.push(Turn {
            run,
            word,
            is_in_doubt: false,
        });
        true
    }

    fn check(&mut self, at: usize) {
        if !self.send(at, "") {
            return;
        }
        let session = self.sessions[at].clone();
        assert_eq!(
            self.wait_until_idle(&session.id),
            "completed",
            "{}",
            self.rig.sessions(&["logs", &session.id])
        );
        let request = self.models[session.provider].last_request();
        let sent = words_in(&request);
        let remembered = session
            .turns
            .iter()
            .filter(|turn| !turn.is_in_doubt || sent.contains(&turn.word));
        assert_eq!(
            sent,
            remembered.map(|turn| turn.word.clone()).collect::<Vec<_>>(),
            "{}",
            self.rig.sessions(&["logs", &session.id])
        );
        assert_eq!(request["model"], session.model);
        assert_eq!(
            self.runs_of(&session.id),
            session
                .turns
                .iter()
                .map(|turn| turn.run.clone())
                .collect::<Vec<_>>()
        );
    }

    fn check_no_word_strayed(&self) {
        for (provider, model) in self.models.iter().enumerate() {
            for word in model.fake.take_requests().iter().flat_map(words_in) {
                assert_eq!(
                    self.meant_for.get(&word),
                    Some(&provider),
                    "{word} reached {}",
                    PROVIDERS[provider]
                );
            }
        }
    }

    fn add_session(&mut self) {
        let (provider, model) = (
            self.configured[self.random.usize(..self.configured.len())],
            ["alpha", "beta"][self.random.usize(..2)],
        );
        let made = self.rig.json(&[
            "new",
            "-s",
            "read-only",
            "-m",
            &format!("{}/{model}", PROVIDERS[provider]),
        ]);
        self.sessions.push(Expected {
            id: made["session_id"].as_str().unwrap().to_owned(),
            provider,
            model,
            turns: Vec::new(),
        });
        self.check(self.sessions.len() - 1);
    }

    /// While the model answers, or at any moment after the message was taken.
    fn cut_a_turn(&mut self, at: usize) {
        let waits_for_the_model = self.random.bool();
        if !self.send(at, if waits_for_the_model { "SLOW " } else { "" }) {
            return;
        }
        let Expected { id, provider, .. } = self.sessions[at].clone();
        let answer = waits_for_the_model.then(|| self.models[provider].slow_answer());
        answer.iter().for_each(|answer| answer.say(1..=2));
        self.wait_a_moment();
        match self.random.usize(..4) {
            0 => drop(self.rig.sessions(&["cancel", &id])),
            1 => drop(self.rig.sessions(&["pause", &id])),
            2 => self.kill_agents(),
            _ => self.restart(9),
        }
        self.wait_until_idle(&id);
        let told = self.snapshot(&id)["turns"]
            .as_array()
            .unwrap()
            .last()
            .unwrap()
            .to_string();
        self.sessions[at].turns.last_mut().unwrap().is_in_doubt = told.contains("may not have it");
    }

    /// Returns once the host has noticed, or the next message would go to a dead agent and fail.
    fn kill_agents(&self) {
        let kill = |process: u32| {
            kill_process(Pid::from_raw(process.cast_signed()).unwrap(), Signal::KILL)
        };
        let figures = || self.rig.api_as(TOKEN, "GET", "/metrics", &[], "").text();
        eventually(
            || {
                self.rig
                    .agents()
                    .into_iter()
                    .for_each(|process| _ = kill(process));
                figures().contains("crossdex_host_agents 0").then_some(())
            },
            figures,
        );
    }

    /// The reply may be awaited, or the client may hang up, or the host be killed. True in the
    /// first case.
    fn request(&mut self, path: &str, body: &Value) -> bool {
        let fate = self.random.usize(..4);
        if fate < 2 {
            let reply = self.rig.post(path, body);
            assert!(reply.status() < 300, "{}", reply.text());
            return true;
        }
        let socket = self
            .rig
            .post_and_linger(path, "application/json", &body.to_string());
        self.wait_a_moment();
        drop(socket);
        // A gentle stop lets whatever the hang-up has left running come to its end.
        if fate == 2 {
            std::thread::sleep(Duration::from_millis(500));
        }
        self.restart(if fate == 2 { 15 } else { 9 });
        false
    }

    fn fork(&mut self, at: usize) {
        let mut copy = self.sessions[at].clone();
        let kept = self.random.usize(..=copy.turns.len());
        let name = format!("fork-{}", self.words);
        let before = copy
            .turns
            .split_off(kept)
            .first()
            .map(|turn| turn.run.clone());
        let is_sure = self.request(
            "/sessions",
            &json!({ "name": name, "fork": { "session_id": copy.id, "before_run_id": before } }),
        );
        let listed = self
            .rig
            .api("GET", &format!("/sessions?name={name}"), &[], "")
            .json();
        match listed["sessions"][0]["session_id"].as_str() {
            Some(id) => {
                self.sessions.push(Expected {
                    id: id.to_owned(),
                    ..copy
                });
                self.check(self.sessions.len() - 1);
            }
            None => assert!(!is_sure, "the fork is missing"),
        }
    }

    fn go_back(&mut self, at: usize) {
        let Expected { id, turns, .. } = self.sessions[at].clone();
        let Some(kept) = self.random.choice(0..turns.len()) else {
            return;
        };
        let is_sure = self.request(
            &format!("/sessions/{id}/roll-back"),
            &json!({ "before_run_id": turns[kept].run }),
        );
        if is_sure || self.runs_of(&id).len() < turns.len() {
            self.sessions[at].turns.truncate(kept);
        }
    }

    fn change_the_config(&mut self) {
        self.configured =
            [&[0, 1][..], &[1, 0], &[0, 1], &[1, 0], &[0], &[1]][self.random.usize(..6)].to_vec();
        if self.random.bool() {
            return self.restart(15);
        }
        let providers: Vec<_> = self
            .configured
            .iter()
            .map(|place| (PROVIDERS[*place], &self.models[*place]))
            .collect();
        self.rig.configure(&providers);
        let host = self.rig.host.as_ref().unwrap();
        let reloads = || host.stdout().matches("reloaded the config").count();
        let before = reloads();
        host.signal(1);
        eventually(|| (reloads() > before).then_some(()), || host.stdout());
    }

    fn step(&mut self) -> &'static str {
        let Some(at) = self.random.choice(0..self.sessions.len()) else {
            self.add_session();
            return "new";
        };
        let steps = [
            "send", "cut", "cut", "fork", "fork", "go back", "go back", "pause", "kill", "config",
            "new",
        ];
        let step = steps[self.random.usize(..steps.len())];
        match step {
            "fork" | "new" if self.sessions.len() == MOST_SESSIONS => {
                self.rig.sessions(&["rm", &self.sessions.remove(at).id]);
                self.check(at % self.sessions.len());
                return "rm";
            }
            "new" => self.add_session(),
            "cut" => self.cut_a_turn(at),
            "fork" => self.fork(at),
            "go back" => self.go_back(at),
            "pause" => drop(self.rig.sessions(&["pause", &self.sessions[at].id])),
            "kill" => self.restart(9),
            "config" => self.change_the_config(),
            _ => {}
        }
        self.check(at);
        step
    }
}

/// The long run has 2,000 steps in all.
#[test]
#[ignore = "needs real programs"]
fn each_model_is_sent_its_sessions_history_and_nothing_else() {
    let first_seed = std::env::var(SEED_VARIABLE).map_or(1, |seed| seed.parse().unwrap());
    let codexes = versions();
    std::thread::scope(|scope| {
        for (seed, codex) in (first_seed..).zip(codexes.iter().cycle().take(usually(2, 4))) {
            scope.spawn(move || {
                let mut world = World::new(codex, seed);
                for number in 1..=usually(30, 500) {
                    println!(
                        "Codex {}, seed {seed}, step {number}: {}",
                        codex.version,
                        world.step()
                    );
                    world.check_no_word_strayed();
                }
                (0..world.sessions.len()).for_each(|at| world.check(at));
            });
        }
    });
}
