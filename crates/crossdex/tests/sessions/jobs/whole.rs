//! Many jobs of every kind, with the host killed in every state. Git judges what has landed.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use crossdex_testkit::{Process, Value, usually};

use super::{AGENT, Shop};

/// Each kind of job, and the states in which it may end.
const KINDS: [(&str, &[&str]); 13] = [
    ("pass", &["merged"]),
    ("mend", &["merged"]),
    ("ugly", &["merged"]),
    ("outage", &["merged"]),
    ("conflict", &["merged", "failed"]),
    ("seat", &["merged", "failed"]),
    ("nothing", &["done"]),
    ("fail", &["failed"]),
    ("stuck", &["failed"]),
    ("cut", &["failed"]),
    ("crash", &["failed"]),
    ("loop", &["limit"]),
    ("hang", &["limit"]),
];
const PASSING_STATES: [&str; 6] = [
    "waiting",
    "queued",
    "running",
    "checking",
    "reviewing",
    "merging",
];
const JOBS_A_GROUP: usize = 40;
const LONGEST_STANDSTILL: Duration = Duration::from_secs(180);

/// Gives the jobs, and returns each one's kind by its name.
fn hand_over(
    shop: &Shop,
    count: usize,
    random: &mut fastrand::Rng,
) -> BTreeMap<String, &'static str> {
    let mut kinds: Vec<_> = KINDS
        .iter()
        .map(|(kind, _)| *kind)
        .cycle()
        .take(count)
        .collect();
    random.shuffle(&mut kinds);
    let mut requests: BTreeMap<&[&str], Vec<_>> = BTreeMap::new();
    let mut jobs = BTreeMap::new();
    for (number, kind) in kinds.into_iter().enumerate() {
        let name = format!("job{number}");
        let flags: &[&str] = match kind {
            "hang" => &["--max-time", "1s"],
            "ugly" => &["--review", AGENT],
            _ => &[],
        };
        let group = (number / JOBS_A_GROUP).to_string();
        requests
            .entry(flags)
            .or_default()
            .push(shop.file(kind, &name, &group));
        jobs.insert(name, kind);
    }
    for (flags, files) in requests {
        for files in files.chunks(JOBS_A_GROUP) {
            let usual = [
                "task",
                "--detach",
                "--merge",
                "--on",
                AGENT,
                "--check",
                "sh check.sh",
                "--retries",
                "2",
            ];
            Process::run(
                shop.rig
                    .crossdex(&usual)
                    .args(flags)
                    .arg("--from")
                    .args(files),
            )
            .succeeded();
        }
    }
    jobs
}

fn all_sessions(shop: &Shop) -> Vec<Value> {
    let mut sessions = Vec::new();
    let mut query = "page_size=200".to_owned();
    loop {
        let page = shop
            .rig
            .api("GET", &format!("/sessions?{query}"), &[], "")
            .json();
        sessions.extend(page["sessions"].as_array().unwrap().iter().cloned());
        match page["next_page_token"].as_str() {
            None | Some("") => return sessions,
            Some(token) => query = format!("page_size=200&page_token={token}"),
        }
    }
}

/// Lets the jobs run to their end. Gives the number of kills, and the states that jobs were seen in just before one.
fn run_with_kills(shop: &mut Shop, random: &mut fastrand::Rng) -> (u32, BTreeSet<String>) {
    let mut kills = 0;
    let mut hit = BTreeSet::new();
    let mut last_kill = Instant::now();
    let mut progress = (usize::MAX, Instant::now());
    loop {
        let sessions = all_sessions(shop);
        let states = sessions
            .iter()
            .map(|session| session["state"].as_str().unwrap().to_owned());
        let states: Vec<_> = states
            .filter(|state| PASSING_STATES.contains(&state.as_str()))
            .collect();
        if states.is_empty() {
            return (kills, hit);
        }
        if states.len() < progress.0 {
            progress = (states.len(), Instant::now());
        }
        assert!(
            progress.1.elapsed() < LONGEST_STANDSTILL,
            "no job ends: {}",
            shop.rig.sessions(&["list"])
        );
        let is_due = last_kill.elapsed() > Duration::from_millis(random.u64(4000..20_000));
        if is_due || states.iter().any(|state| !hit.contains(state)) {
            shop.rig.end_host(9);
            hit.extend(states);
            kills += 1;
            shop.start();
            last_kill = Instant::now();
        }
        std::thread::sleep(Duration::from_millis(
            random.u64(10..40) + sessions.len() as u64,
        ));
    }
}

/// The check's rules, read from git's own list of files.
fn passes(files: &BTreeSet<String>) -> bool {
    let seats: Vec<_> = files
        .iter()
        .filter_map(|file| file.strip_prefix("seat-")?.split('-').next())
        .collect();
    let is_foreign = |file: &String| file.starts_with("bad-") || file == "left-by-the-check";
    BTreeSet::from_iter(&seats).len() == seats.len() && !files.iter().any(is_foreign)
}

#[test]
#[ignore = "needs real programs"]
fn every_job_ends_truly_and_the_target_stays_green() {
    let Some(mut shop) = Shop::open("jobs = 4") else {
        return;
    };
    let mut random = fastrand::Rng::with_seed(27);
    let jobs = hand_over(&shop, usually(39, 1000), &mut random);
    let (kills, hit) = run_with_kills(&mut shop, &mut random);
    // A short run may give no sight of a brief state.
    assert!(
        hit.len() >= usually(4, PASSING_STATES.len()),
        "killed only in {hit:?}"
    );

    let commits = shop.rig.git(&["rev-list", "--first-parent", "main"]);
    for commit in commits.lines() {
        assert!(passes(&shop.files_of(commit)), "{commit} fails the check");
    }
    let on_main = shop.files_of("main");
    let sessions = all_sessions(&shop);
    assert_eq!(sessions.len(), jobs.len());
    let mut counts: BTreeMap<_, usize> = BTreeMap::new();
    for session in &sessions {
        let [name, state] = ["name", "state"].map(|member| session[member].as_str().unwrap());
        let (kind, allowed) = KINDS.iter().find(|(kind, _)| *kind == jobs[name]).unwrap();
        let story = || {
            format!(
                "{kind} {name} is {state}:\n{}",
                shop.rig.sessions(&["logs", name])
            )
        };
        assert!(allowed.contains(&state), "{}", story());
        assert_eq!(
            on_main.contains(&format!("work-{name}")),
            state == "merged",
            "{}",
            story()
        );
        assert!(
            !shop
                .rig
                .scratch
                .path(&format!("notes/twice-{name}"))
                .exists(),
            "{}",
            story()
        );
        if state == "done" {
            let tree = shop
                .rig
                .git(&["rev-parse", &format!("crossdex-{name}^{{tree}}")]);
            assert!(
                session["check"]["tree"] == tree && session["check"]["exit_code"] == 0,
                "{}",
                story()
            );
        }
        *counts.entry(state).or_default() += 1;
    }
    assert_eq!(commits.lines().count(), 1 + counts["merged"]);
    assert_eq!(shop.rig.git(&["status", "--porcelain"]), "");
    assert!(!shop.rig.git(&["log", "-p", "main"]).contains("<<<<<<<"));
    println!("{counts:?} after {kills} kills, in {hit:?}");
}
