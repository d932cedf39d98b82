//! A checkpoint for each turn, and undo.

use std::time::SystemTime;

use crossdex_testkit::assert_has;
use crossdex_work::TurnEnd;

use crate::rig::{Rig, disk, ended, merge, refusal};

const USERS_STATE: &str =
    "git ls-files --stage -v; git rev-parse HEAD; git stash list; cksum .git/index";

#[test]
fn jobs_branch_has_each_turn_with_what_was_asked_and_by_whom() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo one > b.txt");
    rig.turn(&job, "true");
    rig.sh_in(
        &job.session.workspace,
        "git update-index --assume-unchanged a.txt; echo hand >> a.txt",
    );
    let run = rig.turn(&job, "git mv b.txt c.txt");
    let log = rig.sh("git log --format='%an: %s|%(trailers:key=Crossdex-Agent,key=Crossdex-Model,valueonly,separator=%x20)' main..crossdex-job");
    assert_eq!(
        log,
        "User: git mv b.txt c.txt|codex lab/alpha\nUser: Save what was changed outside a turn|\nUser: echo one > b.txt|codex lab/alpha"
    );
    assert_has(
        &rig.sh("git log -1 crossdex-job"),
        &[&job.session.session_id.to_string()],
    );
    assert_eq!(
        rig.sh_in(
            &job.session.workspace,
            "git status --porcelain; git show HEAD:a.txt | tail -1"
        ),
        "hand"
    );
    let paths: Vec<_> = job
        .diff_of_turn(&run)
        .unwrap()
        .files
        .iter()
        .map(|file| file.paths())
        .collect();
    assert_eq!(paths, ["b.txt → c.txt"]);
}

#[test]
fn untouched_untracked_files_stay_out_of_git_and_a_touched_one_comes_back() {
    let rig = Rig::new();
    rig.sh("echo '*.key' > .gitignore; git add -A; git commit -qm ignore; echo stashed >> a.txt; git stash -q
        echo staged >> a.txt; git add a.txt; echo bystander > still; echo notes > notes; echo secret > my.key
        mkdir loose; echo plain > loose/plain; echo secret > loose/its.key
        echo gone > gone; seq 400000 > data");
    let session = rig.session("here");
    let state = rig.sh(USERS_STATE);
    let mut before = disk(&rig.project);
    let run = rig.turn(
        &session,
        "echo more | tee -a notes a.txt data new; rm gone .gitignore",
    );
    assert_eq!(rig.sh(USERS_STATE), state);
    assert_eq!(
        rig.sh("git hash-object still data my.key | git cat-file --batch-check | grep -c missing"),
        "3"
    );

    let undone = session.take_back(&[run], "undo").unwrap();
    assert_eq!(
        undone.files,
        [".gitignore", "a.txt", "gone", "new", "notes"]
    );
    assert_has(&undone.warnings.concat(), &["stay as they are: data"]);
    before
        .get_mut(std::ffi::OsStr::new("data"))
        .unwrap()
        .push_str("more\n");
    assert!(disk(&rig.project) == before);
    assert_eq!(rig.sh(USERS_STATE), state);
    session.forget_checkpoints().unwrap();
    assert_eq!(rig.sh("git for-each-ref refs/crossdex"), "");
}

#[test]
fn undo_keeps_the_users_later_edits_and_changes_nothing_on_a_clash() {
    let rig = Rig::new();
    for work in [rig.job("job"), rig.session("here")] {
        let folder = &work.session.workspace;
        let first = rig.turn(&work, "sed -i 1s/.*/agent/ a.txt");
        rig.sh_in(folder, "sed -i 10s/.*/between/ a.txt");
        let second = rig.turn(&work, "echo new > new; git add -A");
        rig.sh_in(folder, "sed -i 20s/.*/after/ a.txt; echo mine >> new");
        let runs = [first, second];
        let before = disk(folder);
        assert_has(
            &refusal(work.take_back(&runs, "no")),
            &["nothing was undone", "clash with it in new"],
        );
        assert_eq!(disk(folder), before);

        rig.sh_in(folder, "echo new > new");
        let before = disk(folder);
        work.take_back(&runs, "undo").unwrap();
        assert_eq!(
            rig.sh_in(folder, "ls; sed -n '1p;10p;20p' a.txt"),
            "a.txt\n1\nbetween\nafter"
        );
        work.take_back(&["undo".to_owned()], "redo").unwrap();
        assert_eq!(disk(folder), before);
    }
}

#[test]
fn undo_of_a_turn_that_took_in_the_target_does_not_take_back_the_targets_work() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo work > work");
    rig.sh("echo theirs > theirs; git add -A; git commit -qm theirs");
    let run = rig.turn(
        &job,
        "git merge -q main; echo key > key; git add -A; git commit -qm key",
    );
    job.take_back(&[run], "undo").unwrap();
    merge(&job).unwrap();
    assert_eq!(
        rig.sh("ls; git log --format=%s"),
        "a.txt\ntheirs\nwork\necho work > work\ntheirs\nfirst"
    );
}

#[test]
fn edits_made_while_the_host_was_dead_are_not_the_turns() {
    let rig = Rig::new();
    let session = rig.session("here");
    session.begin_turn(Some("run")).unwrap();
    rig.sh("echo agent > agents");
    let last_heard = Some(SystemTime::now());
    rig.sh("sleep 0.05; echo user | tee -a users a.txt");
    session
        .end_turn(&TurnEnd {
            last_heard,
            ..ended("run", "work")
        })
        .unwrap();
    let undone = session.take_back(&["run".to_owned()], "undo").unwrap();
    assert_eq!(undone.files, ["agents"]);
    assert_has(&undone.warnings.concat(), &["a.txt, users"]);
}

#[test]
fn what_no_checkpoint_can_hold_is_named_and_is_neither_merged_nor_removed() {
    let rig = Rig::new();
    rig.sh("echo '*.enc filter=own' > .gitattributes; git add -A; git commit -qm filter; git config filter.own.clean rev");
    let job = rig.job("job");
    job.begin_turn(Some("run")).unwrap();
    rig.sh_in(
        &job.session.workspace,
        "truncate -s 51M huge 'vol. 2'; echo plain > a.enc; git init -q inner; echo ok > small",
    );
    let names = [
        "over 50 MiB, so no checkpoint holds them: huge",
        "a.enc",
        "inner",
    ];
    assert_has(
        &job.end_turn(&ended("run", "work")).unwrap().concat(),
        &names,
    );
    assert_eq!(rig.sh("git diff --name-only main crossdex-job"), "small");
    assert_has(&refusal(merge(&job)), &names);
    assert!(job.unmerged_work().unwrap().is_some());
    assert_has(
        &job.remove_worktree(true).unwrap().warnings.concat(),
        &["deleted for good", "huge, vol. 2"],
    );
}

#[test]
fn what_a_set_up_made_is_no_work_until_a_turn_touches_it() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.sh_in(&job.session.workspace, "echo made | tee one two");
    job.note_set_up().unwrap();
    let run = rig.turn(&job, "echo more >> two");
    assert_eq!(rig.sh("git diff --name-only main crossdex-job"), "two");
    job.take_back(&[run], "undo").unwrap();
    assert_eq!(
        rig.sh_in(&job.session.workspace, "cat one two"),
        "made\nmade"
    );
}

#[test]
fn removed_work_is_kept_for_30_days() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo one > one");
    rig.sh_in(&job.session.workspace, "echo two > two");
    let old = "refs/crossdex/removed/1000-abc";
    rig.sh(&format!("git update-ref {old} HEAD"));
    let commit = job.remove_worktree(true).unwrap().commit.unwrap();
    job.forget_checkpoints().unwrap();
    let after_gc = format!(
        "git reflog expire --expire=now --all; git gc -q --prune=now; git show {commit}:one {commit}:two"
    );
    assert_eq!(rig.sh(&after_gc), "one\ntwo");
    assert_eq!(
        rig.sh("git for-each-ref --format='%(objectname)' refs/crossdex; git branch"),
        format!("{commit}\n* main")
    );
}

#[test]
fn forced_removal_keeps_the_work_in_a_submodule_and_in_a_new_repository() {
    let rig = Rig::new();
    rig.sh("git clone -q . ../library; git submodule -q add ../library library; git commit -qm library");
    let job = rig.job("job");
    rig.turn(&job, "git submodule -q update --init; git init -q new; echo fresh > new/work
        cd library; echo tagged > work; git add -A; git commit -qm own; git tag own; git checkout -q HEAD~");
    assert_has(
        &job.unmerged_work().unwrap().unwrap(),
        &["inside it: library, new"],
    );
    let said = job.remove_worktree(true).unwrap().warnings;
    let commit = |place: usize| said[place].rsplit(' ').next().unwrap();
    assert_eq!(
        rig.sh(&format!(
            "git show {}:work; git fsck --no-dangling",
            commit(1)
        )),
        "fresh"
    );
    assert_has(&rig.sh(&format!("git log -p {}", commit(0))), &["+tagged"]);
}

#[test]
fn in_a_home_that_is_a_repository_only_the_sessions_folder_is_undone_and_never_the_hosts_state() {
    let rig = Rig::new();
    let home = rig.path("");
    rig.sh_in(&home, "git init -q; git add .gitconfig; git commit -qm settings; mkdir -p notes state/workspaces/made");
    let mut session = rig.session("here");
    for (workspace, undone) in [
        ("notes", &["notes/new"][..]),
        ("", &["history", "notes/new"]),
    ] {
        session.session.workspace = home.join(workspace);
        let run = rig.turn(
            &session,
            "cd; echo more | tee -a notes/new history state/sessions.db",
        );
        assert_eq!(session.take_back(&[run], "undo").unwrap().files, undone);
    }
    session.session.workspace = home.join("state/workspaces/made");
    assert!(!session.is_in_git());
}
