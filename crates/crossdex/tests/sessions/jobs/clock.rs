//! Schedules on two nodes, whose clock jumps both ways and which are killed at random. Git and the agent's own notes
//! say how often each has run.

use std::collections::BTreeSet;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use crossdex_testkit::{Postgres, Process, Value, eventually, free_port, json, programs, usually};

use super::{AGENT, Shop};

const HOUR: i64 = 3600;
const DAY: i64 = 24 * HOUR;
const LONGEST_STANDSTILL: Duration = Duration::from_secs(180);

/// Two nodes on one database and one state folder, with libfaketime's clock.
struct Pair {
    nodes: [Option<Process>; 2],
    ports: [u16; 2],
    shop: Shop,
    postgres: Postgres,
    /// The library that `faketime` preloads.
    preload: String,
    /// The midnight from which the test counts its time.
    midnight: i64,
}

fn now() -> i64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs() as i64
}

impl Pair {
    fn open() -> Option<Self> {
        let mut shop = Shop::open("jobs = 4")?;
        shop.rig.end_host(15);
        let mut faketime = shop.rig.scratch.command(programs::system("faketime")?);
        let preload =
            Process::run(faketime.args(["-m", "-f", "+0", "printenv", "LD_PRELOAD"])).succeeded();
        let mut pair = Self {
            nodes: [None, None],
            ports: [free_port(), free_port()],
            shop,
            postgres: Postgres::new()?,
            preload: preload.stdout.trim().to_owned(),
            midnight: (now() / DAY + 2) * DAY,
        };
        pair.set_clock(-HOUR);
        (0..2).for_each(|node| pair.start(node));
        Some(pair)
    }

    fn set_clock(&self, seconds: i64) {
        let scratch = &self.shop.rig.scratch;
        let next = scratch.write(
            "notes/next-clock",
            format!("{:+}\n", self.midnight + seconds - now()),
        );
        std::fs::rename(next, scratch.path("notes/clock")).unwrap();
    }

    fn start(&mut self, node: usize) {
        let rig = &mut self.shop.rig;
        rig.port = self.ports[node];
        let mut serve = rig.crossdex(&[
            "serve",
            "--port",
            &rig.port.to_string(),
            "--node",
            &format!("n{node}"),
        ]);
        serve
            .env("CROSSDEX_STORE", self.postgres.url())
            .env("LD_PRELOAD", &self.preload)
            .env("FAKETIME_TIMESTAMP_FILE", rig.scratch.path("notes/clock"))
            .env("FAKETIME_CACHE_DURATION", "1")
            .env("FAKETIME_DONT_FAKE_MONOTONIC", "1")
            .env("NO_FAKE_STAT", "1");
        self.nodes[node]
            .insert(Process::spawn(&mut serve))
            .line_with("listening on");
    }

    fn kill(&mut self, node: usize) {
        let process = self.nodes[node].take().unwrap();
        process.signal(9);
        process.finish();
    }

    /// Gives its id.
    fn add(&self, name: &str, cron: &str) -> String {
        let rig = &self.shop.rig;
        let url = format!("http://127.0.0.1:{}", rig.port);
        let prompt = format!("JOB pass {name} -");
        let added = rig.run(&[
            "trigger",
            "--url",
            &url,
            "--json",
            "add",
            name,
            "--cron",
            cron,
            "--timezone",
            "UTC",
            "--",
            &prompt,
            "--on",
            AGENT,
        ]);
        serde_json::from_str::<Value>(&added).unwrap()["trigger"]["trigger_id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    fn executions(&self, trigger: &str) -> Vec<Value> {
        let mut page = self
            .shop
            .rig
            .api("GET", &format!("/triggers/{trigger}/executions"), &[], "")
            .json();
        serde_json::from_value(page["executions"].take()).unwrap()
    }

    /// Kills nodes until each of these triggers has a run that has ended. Gives the number of kills.
    fn kill_until_run(&mut self, mut waiting: Vec<&String>, random: &mut fastrand::Rng) -> u32 {
        let mut kills = 0;
        let mut next_kill = Instant::now() + Duration::from_millis(random.u64(500..2500));
        let mut last_progress = Instant::now();
        while let Some(trigger) = waiting.last() {
            let runs = self.executions(trigger);
            if runs
                .iter()
                .any(|run| run["status"] == "succeeded" || run["status"] == "failed")
            {
                waiting.pop();
                last_progress = Instant::now();
                continue;
            }
            assert!(
                last_progress.elapsed() < LONGEST_STANDSTILL,
                "{}",
                json!(runs)
            );
            if Instant::now() > next_kill {
                let node = random.usize(..2);
                self.kill(node);
                self.start(node);
                kills += 1;
                next_kill = Instant::now() + Duration::from_millis(random.u64(15_000..30_000));
            }
            std::thread::sleep(Duration::from_millis(50));
        }
        kills
    }
}

#[test]
#[ignore = "needs real programs"]
fn each_schedule_fires_once_through_kills_and_changes_of_the_clock() {
    let Some(mut pair) = Pair::open() else { return };
    let (count, hours) = usually((18, 3), (1000, 10));
    let mut random = fastrand::Rng::with_seed(28);
    let names: Vec<_> = (0..count).map(|number| format!("s{number}")).collect();
    let add =
        |(number, name): (usize, &String)| pair.add(name, &format!("0 {} * * *", number % hours));
    let triggers: Vec<_> = names.iter().enumerate().map(add).collect();
    let mut kills = 0;
    for hour in 0..hours {
        pair.set_clock(hour as i64 * HOUR);
        kills += pair.kill_until_run(
            triggers.iter().skip(hour).step_by(hours).collect(),
            &mut random,
        );
        // Both nodes see an hour again that has had its firings.
        pair.set_clock(random.i64(0..=hour as i64) * HOUR - 2);
        std::thread::sleep(Duration::from_secs(4));
    }
    println!("{count} schedules, {kills} kills");
    for trigger in &triggers {
        let runs = pair.executions(trigger);
        assert!(
            runs.len() == 1 && runs[0]["status"] == "succeeded",
            "{}",
            json!(runs)
        );
    }
    let rig = &pair.shop.rig;
    let branches = rig.git(&[
        "branch",
        "--list",
        "crossdex-*",
        "--format=%(refname:short)",
    ]);
    let expected = names.iter().map(|name| format!("crossdex-{name}-1"));
    assert_eq!(
        BTreeSet::from_iter(branches.lines().map(str::to_owned)),
        expected.collect()
    );
    let notes = rig.scratch.files("notes");
    let notes_named = |start| {
        notes
            .keys()
            .filter(|file| {
                file.file_name()
                    .unwrap()
                    .to_str()
                    .unwrap()
                    .starts_with(start)
            })
            .count()
    };
    assert_eq!(
        ["task-", "heard-", "twice-"].map(notes_named),
        [count, count, 0]
    );
}

#[test]
#[ignore = "needs real programs"]
fn one_run_makes_up_for_downtime_and_says_so() {
    let Some(mut pair) = Pair::open() else { return };
    let trigger = pair.add("nightly", "0 3 * * *");
    (0..2).for_each(|node| pair.kill(node));
    pair.set_clock(4 * DAY + 12 * HOUR);
    (0..2).for_each(|node| pair.start(node));
    let has_run = |runs: &Vec<Value>| runs.iter().any(|run| run["status"] == "succeeded");
    let runs = eventually(
        || Some(pair.executions(&trigger)).filter(has_run),
        || json!(pair.executions(&trigger)).to_string(),
    );
    assert_eq!((runs.len(), &runs[0]["missed"]), (1, &json!(5)));
    let url = format!("http://127.0.0.1:{}", pair.ports[0]);
    let shown = pair
        .shop
        .rig
        .run(&["trigger", "--url", &url, "show", "nightly"]);
    assert!(shown.contains("makes up for 5 missed firings"), "{shown}");
}
