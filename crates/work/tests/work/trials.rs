//! What a check sees of a worktree's ignored files, and what is left of them afterwards.

use std::path::Path;

use crossdex_testkit::assert_has;
use crossdex_work::EarlierPackages;
use fastrand::Rng;

use crate::rig::{Disk, Rig, disk};

const SET_UP: &str = "mkdir -p made/deep; echo set-up | tee made/a made/deep/a";
const PLACES: [&str; 8] = [
    "made/a",
    "made/new",
    "made/deep",
    "own/a",
    "own/deep/a",
    "src/a.log",
    "a b.log",
    ".env",
];

fn rig() -> Rig {
    let rig = Rig::new();
    rig.sh("printf '%s\\n' made own '*.log' _version.py .env node_modules target > .gitignore; echo user > .env
        echo \"worktree.copy = ['.env']\" > .crossdex.toml; mkdir src; touch src/code; git add -A; git commit -qm ignore");
    rig
}

/// Puts a file, a folder or a link with this word at some of the places.
fn scribble(random: &mut Rng, word: &str) -> String {
    let count = random.usize(1..4);
    let mut script = String::new();
    for place in random.choose_multiple(PLACES, count) {
        let make = match random.u8(..4) {
            0 => format!("ln -s {word} \"$0\""),
            1 if place != ".env" => format!("mkdir \"$0\"; echo {word} > \"$0/inner\""),
            _ => format!("echo {word} > \"$0\""),
        };
        script +=
            &format!("sh -ec 'rm -rf \"$0\"; mkdir -p \"$(dirname \"$0\")\"; {make}' '{place}'\n");
    }
    script
}

#[test]
fn a_check_sees_nothing_ignored_of_an_agents_and_loses_none_of_it() {
    let rig = rig();
    for seed in 0..12 {
        let mut random = Rng::with_seed(seed);
        let job = rig.job(&format!("job-{seed}"));
        let root = &job.session.workspace;
        rig.sh_in(root, SET_UP);
        job.note_set_up().unwrap();
        for _ in 0..3 {
            let rename = format!("mv src/code* src/code-{}\n", random.u64(..));
            rig.turn(&job, &(rename + &scribble(&mut random, "agent")));
            let mut own = disk(root);
            own.retain(|_, content| content.contains("agent"));

            let trial = job.begin_trial().unwrap();
            let seen = format!("{:?}", disk(root));
            assert!(!seen.contains("agent"), "seed {seed}: {seen}");
            // Git is the judge: all that is left of what it ignores is the user's own copy.
            let ignored = "git ls-files --others --ignored --exclude-standard; cat .env";
            assert_eq!(rig.sh_in(root, ignored), ".env\nuser", "seed {seed}");
            if random.bool() {
                assert!(job.clear_for_set_up().unwrap());
                rig.sh_in(root, &format!("test ! -e made; {SET_UP}"));
                job.after_set_up().unwrap();
                if random.bool() {
                    job.drop_half_made().unwrap();
                    job.show_first_files().unwrap();
                    rig.sh_in(root, "test -e src/code");
                    job.show_tried_files().unwrap();
                    assert_eq!(rig.sh_in(root, "git status --porcelain"), "");
                }
            }
            rig.sh_in(root, &scribble(&mut random, "check"));
            // Dropping it is as a kill: whoever comes next ends it.
            if random.bool() {
                assert_eq!(trial.end().unwrap(), [""; 0]);
            } else {
                drop(trial);
                job.begin_turn(None).unwrap();
            }
            let mut left = disk(root);
            left.retain(|_, content| content.contains("agent"));
            assert_eq!(left, own, "seed {seed}");
        }
    }
}

#[test]
fn packages_and_caches_stay_in_place_and_each_check_leaves_its_own_report() {
    let rig = rig();
    let job = rig.job("job");
    let root = &job.session.workspace;
    rig.turn(
        &job,
        "mkdir node_modules target; touch node_modules/dep target/CACHEDIR.TAG",
    );
    let before = disk(root);
    for (script, left) in [
        ("mkdir own; echo first > own/a", "first"),
        ("mkdir own; echo second > own/a", "second"),
        ("true", "second"),
        ("mkdir own; echo third > own/a", "third"),
    ] {
        let trial = job.begin_trial().unwrap();
        assert_eq!((&disk(root), &trial.unseen), (&before, &None));
        rig.sh_in(root, script);
        trial.end().unwrap();
        assert_eq!(rig.sh_in(root, "cat own/a"), left);
    }
}

#[test]
fn earlier_packages_are_lent_only_as_the_set_up_would_install_them() {
    let rig = rig();
    let install = "mkdir -p node_modules/dep made/env; touch made/env/pyvenv.cfg made/built src/_version.py
        echo code > node_modules/dep/main; chmod +x node_modules/dep/main; ln -s dep/main node_modules/link";
    let local = r#"echo '{"dir_info": {}}' > made/env/direct_url.json"#;
    for (number, (more, turn, objection)) in [
        ("", "touch node_modules/dep/added src/more", None),
        ("", "echo x >> node_modules/dep/main", Some("dep/main was")),
        ("", "rm -r made", Some("pyvenv.cfg was")),
        ("", "touch src/requirements-dev.txt", Some("requirements")),
        (
            "",
            "echo pins.txt > src/setup.sh; touch pins.txt",
            Some("pins.txt"),
        ),
        ("", "touch notes.txt", None),
        (local, "true", Some("own code")),
    ]
    .into_iter()
    .enumerate()
    {
        let job = rig.job(&format!("job-{number}"));
        let root = &job.session.workspace;
        rig.sh_in(root, &format!("{install}\n{more}"));
        job.note_set_up().unwrap();
        let packages = |mut files: Disk| {
            files.retain(|name, _| {
                ["node_modules", "made", "src/_version.py"]
                    .iter()
                    .any(|top| Path::new(name).starts_with(top))
            });
            files
        };
        let mut installed = packages(disk(root));
        installed.retain(|name, _| name != "made/built");
        rig.turn(&job, turn);
        let before = disk(root);

        let trial = job.begin_trial().unwrap();
        assert!(job.clear_for_set_up().unwrap());
        rig.sh_in(root, "mkdir node_modules; touch node_modules/half");
        job.drop_half_made().unwrap();
        match (job.lend_packages().unwrap(), objection) {
            (EarlierPackages::Copied, None) => {
                assert_eq!(packages(disk(root)), installed);
                rig.sh_in(root, "echo check > node_modules/dep/main");
            }
            (EarlierPackages::Unfit(reason), Some(words)) => assert_has(&reason, &[words]),
            (lent, _) => panic!("{turn}: {lent:?}"),
        }
        trial.end().unwrap();
        assert_eq!(disk(root), before, "{turn}");
    }
}

#[test]
fn a_new_set_up_replaces_the_old_one_and_none_of_the_users_files() {
    let rig = rig();
    let job = rig.job("job");
    let root = &job.session.workspace;
    rig.sh_in(root, SET_UP);
    job.note_set_up().unwrap();
    rig.sh_in(root, "echo mine | tee .env notes.log made/deep/a made/c");
    rig.sh_in(root, "touch -d yesterday made/c");
    let trial = job.begin_trial().unwrap();
    assert!(job.clear_for_set_up().unwrap());
    rig.sh_in(root, "mkdir made; echo new > made/b");
    assert_eq!(trial.keep_the_set_up().unwrap(), [""; 0]);
    assert_eq!(
        rig.sh_in(root, "echo made/* $(cat .env notes.log made/deep/a made/c)"),
        "made/b made/c made/deep mine mine mine mine"
    );
}

#[test]
fn a_users_file_in_the_way_of_a_new_set_up_costs_none_of_the_others() {
    let rig = rig();
    let job = rig.job("job");
    let root = &job.session.workspace;
    rig.sh_in(root, SET_UP);
    job.note_set_up().unwrap();
    // Folders are read in any order, so some of these come before the one that is in the way.
    rig.sh_in(root, "cd made; touch $(seq 50) clash $(seq 51 99)");
    let before = disk(root);
    let trial = job.begin_trial().unwrap();
    assert!(job.clear_for_set_up().unwrap());
    rig.sh_in(root, "mkdir -p made/clash; touch made/clash/new");
    assert_has(&trial.keep_the_set_up().unwrap().concat(), &["in the way"]);
    assert_eq!(disk(root), before);
}

#[test]
fn a_link_that_a_check_leaves_leads_nothing_outside() {
    let rig = rig();
    let job = rig.job("job");
    let root = &job.session.workspace;
    rig.sh_in(root, SET_UP);
    job.note_set_up().unwrap();
    rig.turn(&job, "echo agent > made/a");
    let trial = job.begin_trial().unwrap();
    rig.sh_in(root, "mkdir ../outside; ln -s ../outside made");
    trial.end().unwrap();
    assert_eq!(rig.sh_in(root, "cat made/a"), "agent");
    assert_eq!(rig.sh_in(root, "ls ../outside"), "");
}

#[test]
fn a_rollback_names_the_edits_by_hand_that_it_takes_back() {
    let rig = Rig::new();
    let session = rig.session("work");
    let first = rig.turn(&session, "echo one > new");
    rig.sh("echo mine >> a.txt");
    rig.turn(&session, "echo two > new");
    let warnings = session
        .roll_back(&first, "before", "back")
        .unwrap()
        .concat();
    assert!(warnings.ends_with("has it: a.txt"), "{warnings}");
}
