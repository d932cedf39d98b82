//! Seeded use of repositories of many kinds: agents' edits, the user's git commands, our commands, kills and full disks.
//!
//! Each line that anyone writes has a word of its own. Git and the disk say where each word is, before and after each step.

mod edits;
mod judge;
mod steps;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Mutex;
use std::sync::atomic::{AtomicU64, Ordering};

use crossdex_testkit::{programs, usually};
use crossdex_work::Work;
use fastrand::Rng;

use crate::rig::{Disk, Rig};

const STEPS_FOR_EACH_SEED: u64 = 50;
/// Runs only this seed, or those from one to before another, as in `7-20`.
const SEED_VARIABLE: &str = "CROSSDEX_TEST_SEED";

const CLONE: &str =
    "git commit -q --allow-empty -m more; mv .git ../origin; rm -rf ./* .git*; git clone -q";
/// Each is run in a repository that has all the files.
const KINDS: [(&str, &str); 6] = [
    ("plain", "true"),
    (
        "LFS",
        "git lfs install; git lfs track '*.bin'; git add --renormalize .; git add -A; git commit -qm lfs",
    ),
    (
        "submodule",
        "git clone -q . ../library; git submodule -q add ../library library; git commit -qm library",
    ),
    ("sparse", "git sparse-checkout set dir"),
    ("shallow", "CLONE --depth 1 file://$HOME/origin ."),
    (
        "partial",
        "CLONE --filter=blob:none --sparse file://$HOME/origin .; git sparse-checkout add dir",
    ),
];

/// The words of some lines.
type Words = BTreeSet<String>;

/// A turn or an undo that can be taken back.
#[derive(Clone)]
struct Past {
    id: String,
    before: Disk,
    after: Disk,
}

#[derive(Clone)]
struct Session {
    work: Work,
    turns: Vec<Past>,
    /// The last undo, with the turns that it took.
    undone: Option<(Past, Vec<Past>)>,
    /// Those that were written in its folder, by anyone.
    written: Words,
    /// Those that its folder, or in a sparse checkout its branch, has ever had.
    seen: Words,
}

struct World {
    rig: Rig,
    is_sparse: bool,
    random: Rng,
    /// The first is in the user's own checkout.
    sessions: Vec<Session>,
    /// Those that a merge has put on `main`, or has deleted. The user may have taken them out since.
    landed: Words,
    counter: u64,
    /// What has happened, for a failure's message.
    story: Vec<String>,
}

impl Drop for World {
    fn drop(&mut self) {
        if std::thread::panicking() {
            eprintln!("{}", self.story.join("\n"));
        }
    }
}

impl World {
    fn new(seed: u64) -> Self {
        let (kind, script) = KINDS[seed as usize % KINDS.len()];
        let rig = Rig::new();
        let mut world = Self {
            sessions: Vec::new(),
            rig,
            is_sparse: script.contains("sparse"),
            random: Rng::with_seed(seed),
            landed: Words::new(),
            counter: 0,
            story: vec![format!("{SEED_VARIABLE}={seed}, a {kind} repository")],
        };
        world.write_first_files();
        world.rig.sh(&format!(
            "git add -A; git commit -qm files; {}",
            script.replace("CLONE", CLONE)
        ));
        let here = world.rig.session("here");
        world.add(here, None);
        world
    }

    fn add(&mut self, work: Work, parent: Option<Session>) {
        let session = Session {
            work,
            turns: Vec::new(),
            undone: None,
            written: Words::new(),
            seen: parent.map(|parent| parent.seen).unwrap_or_default(),
        };
        self.sessions.push(session);
    }
}

#[test]
#[ignore = "needs real programs"]
fn nothing_is_lost_and_each_word_of_success_is_true() {
    if programs::system("git-lfs").is_none() || programs::system("prlimit").is_none() {
        return;
    }
    let seeds = match std::env::var(SEED_VARIABLE) {
        Ok(seeds) => match seeds.split_once('-') {
            Some((first, end)) => first.parse().unwrap()..end.parse().unwrap(),
            None => seeds.parse().map(|seed| seed..seed + 1).unwrap(),
        },
        Err(_) => 0..usually(600, 10_000) / STEPS_FOR_EACH_SEED,
    };
    let next = AtomicU64::new(seeds.start);
    let outcomes = Mutex::new(BTreeMap::<&str, u64>::new());
    let failed = Mutex::new(Vec::new());
    let run_seed = |seed| {
        let mut world = World::new(seed);
        for _ in 0..STEPS_FOR_EACH_SEED {
            let outcome = world.step();
            world.story.push(format!("  {outcome}"));
            *outcomes.lock().unwrap().entry(outcome).or_default() += 1;
            world.judge_the_repository();
        }
    };
    let run_seeds = || {
        let taken = std::iter::repeat_with(|| next.fetch_add(1, Ordering::Relaxed));
        for seed in taken.take_while(|seed| *seed < seeds.end) {
            if std::panic::catch_unwind(|| run_seed(seed)).is_err() {
                failed.lock().unwrap().push(seed);
            }
        }
    };
    std::thread::scope(|scope| {
        scope.spawn(run_seeds);
        run_seeds();
    });
    let outcomes = outcomes.into_inner().unwrap();
    eprintln!("{outcomes:#?}");
    assert_eq!(failed.into_inner().unwrap(), [0; 0], "these seeds failed");
    if seeds.count() > 1 {
        for outcome in [
            "merged",
            "merge refused",
            "resolving",
            "undone",
            "removed",
            "killed",
            "disk full",
        ] {
            assert!(outcomes.contains_key(outcome), "no step ended as {outcome}");
        }
    }
}
