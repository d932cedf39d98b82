//! Kills and full disks at each step of git's.
//!
//! The operation runs in a second copy of this program. A stand-in for git counts its steps, and at the chosen one kills
//! it, or takes away its right to make files grow.

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use crossdex_session::{Merge, SessionRecord};
use crossdex_testkit::{assert_has, eventually, programs};
use crossdex_work::Work;
use serde::{Deserialize, Serialize};

use crate::rig::{Rig, disk, ended, merge};

const ORDER: &str = "CROSSDEX_TEST_ORDER";
/// The test that carries out an order, if it is given one.
const CARRIER: &str = "faults::merge_that_is_cut_at_any_step_leaves_whole_files_and_is_finished";

#[derive(Clone, Serialize, Deserialize)]
pub enum Deed {
    EndTurn(String),
    Merge(Merge),
    TakeBack(Vec<String>, String),
    Remove { force: bool },
}

#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// As this step of git's begins.
    Kill(usize),
    /// When the files are in place, and the refs have yet to move.
    KillBeforeRefsMove,
    /// From this step on, no file can grow past this many bytes.
    FullDisk(usize, usize),
}

#[derive(Serialize, Deserialize)]
struct Order {
    session: SessionRecord,
    records: PathBuf,
    deed: Deed,
}

fn carry_out_any_order() {
    let Ok(order) = std::env::var(ORDER) else {
        return;
    };
    let Order {
        session,
        records,
        deed,
    } = serde_json::from_str(&order).unwrap();
    let work = Work {
        session,
        records,
        store_files: Vec::new(),
        variables: std::env::vars_os().collect(),
    };
    let has_succeeded = match deed {
        Deed::EndTurn(run) => work.end_turn(&ended(&run, "work")).is_ok(),
        Deed::Merge(asked) => work.merge(&asked, &[]).is_ok(),
        Deed::TakeBack(steps, id) => work.take_back(&steps, &id).is_ok(),
        Deed::Remove { force } => {
            (force || matches!(work.unmerged_work(), Ok(None)))
                && work.remove_worktree(force).is_ok()
        }
    };
    std::process::exit(if has_succeeded { 0 } else { 1 });
}

/// Whether it said that it succeeded, and whether the fault struck.
pub fn under(rig: &Rig, fault: Fault, work: &Work, deed: Deed) -> (bool, bool) {
    let folder = rig.path("fault");
    let _ = fs::remove_dir_all(&folder);
    fs::create_dir_all(folder.join("steps")).unwrap();
    let git = programs::system("git").unwrap();
    let git = git.display();
    let at = |step: usize, strike: &str| {
        format!("[ $(ls $F/steps | wc -l) -ge {step} ] && mkdir $F/struck 2>&- && {strike}")
    };
    let strike = match fault {
        Fault::Kill(step) => at(step, "kill -9 $PPID"),
        Fault::FullDisk(step, bytes) => at(
            step,
            &format!("prlimit --pid $PPID --fsize={bytes} && prlimit --pid $$ --fsize={bytes}"),
        ),
        Fault::KillBeforeRefsMove => format!(
            "if [ \"$1 $4\" = 'update-ref --stdin' ]; then while read -r line; do \
             if [ \"$line\" = commit ]; then mkdir $F/struck; kill -9 $PPID; break; fi; echo \"$line\"; done | {git} \"$@\"; exit; fi"
        ),
    };
    let script = format!(
        "F={}; mkdir $F/steps/$$\n{strike}\nexec {git} \"$@\"",
        folder.display()
    );
    rig.script("git", &script);
    let order = Order {
        session: work.session.clone(),
        records: work.records.clone(),
        deed,
    };
    let ran = Command::new("/bin/sh")
        .args([
            "-c",
            "trap '' XFSZ; exec \"$0\" --include-ignored --exact \"$1\"",
        ])
        .arg(std::env::current_exe().unwrap())
        .arg(CARRIER)
        .env_clear()
        .envs(&rig.variables)
        .env(ORDER, serde_json::to_string(&order).unwrap())
        .output()
        .unwrap();
    // A git that outlives its host finishes its step.
    let is_running = |step: fs::DirEntry| {
        let state = fs::read_to_string(format!("/proc/{}/stat", step.file_name().display()));
        state.is_ok_and(|state| !state.contains(") Z "))
    };
    let all_have_ended = || {
        (!fs::read_dir(folder.join("steps"))
            .unwrap()
            .flatten()
            .any(is_running))
        .then_some(())
    };
    eventually(all_have_ended, String::new);
    fs::remove_file(rig.path("bin/git")).unwrap();
    assert_ne!(
        ran.status.code(),
        Some(101),
        "{}",
        String::from_utf8_lossy(&ran.stdout)
    );
    (ran.status.success(), folder.join("struck").exists())
}

#[test]
#[ignore = "needs real programs"]
fn merge_that_is_cut_at_any_step_leaves_whole_files_and_is_finished() {
    carry_out_any_order();
    let rig = Rig::new();
    let faults: [fn(usize) -> Fault; 3] = [
        Fault::Kill,
        |step| Fault::FullDisk(step, 0),
        |step| Fault::FullDisk(step, 3000),
    ];
    rig.sh("seq 2000 > big; git add -A; git commit -qm big; echo mine > mine.txt");
    let job = rig.job("job");
    for (kind, fault) in faults.into_iter().enumerate() {
        for step in 1.. {
            let edit = format!(
                "echo {kind} {step} | tee -a big a.txt; rm -rf d*; mkdir d{kind}{step}; seq 2000 > d{kind}{step}/new"
            );
            rig.turn(&job, &edit);
            let old = disk(&rig.project);
            let mut new = disk(&job.session.workspace);
            new.insert("mine.txt".into(), "fmine\n".to_owned());
            let (has_succeeded, has_struck) =
                under(&rig, fault(step), &job, Deed::Merge(Merge::default()));
            let now = disk(&rig.project);
            assert!(
                now == new || (now == old && !has_succeeded),
                "{:?}",
                fault(step)
            );
            merge(&job).unwrap();
            assert_eq!(disk(&rig.project), new);
            assert_eq!(
                rig.sh("git status --porcelain --ignored; git fsck --no-dangling"),
                "?? mine.txt",
                "{:?}",
                fault(step)
            );
            if !has_struck {
                assert!(step > 15);
                break;
            }
        }
    }
}

#[test]
#[ignore = "needs real programs"]
fn any_next_command_finishes_a_merge_that_was_killed_among_its_renames_and_says_so() {
    let rig = Rig::new();
    let job = rig.job("job");
    let other = rig.job("other");
    rig.turn(&job, "echo job >> a.txt; echo new > b.txt");
    assert_eq!(
        under(
            &rig,
            Fault::KillBeforeRefsMove,
            &job,
            Deed::Merge(Merge::default())
        ),
        (false, true)
    );
    rig.sh(
        "seq 20 > a.txt; rm .git/index.lock; git read-tree HEAD; ln -s crossdex .git/index.lock",
    );
    assert_has(
        &other.diff(false).unwrap().warnings.concat(),
        &["the merge of job into main was cut short, and is finished now"],
    );
    assert_eq!(disk(&rig.project), disk(&job.session.workspace));
    assert_eq!(rig.sh("git status --porcelain --ignored; git show main:b.txt; git commit -q --allow-empty -m next"), "new");

    rig.turn(&job, "echo more >> b.txt");
    under(
        &rig,
        Fault::KillBeforeRefsMove,
        &job,
        Deed::Merge(Merge::default()),
    );
    rig.sh("echo mine >> b.txt");
    assert_has(
        &other.diff(false).unwrap().warnings.concat(),
        &["given up, since b.txt changed"],
    );
    assert_eq!(
        rig.sh("cat b.txt; git show main:b.txt"),
        "new\nmore\nmine\nnew"
    );
    assert!(job.unmerged_work().unwrap().is_some());
}
