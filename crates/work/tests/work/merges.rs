//! The states in which a merge goes ahead, its conflicts, and the history that it leaves.

use crossdex_session::{Merge, MergeOutcome};
use crossdex_testkit::assert_has;
use crossdex_work::{Occupant, Work};

use crate::rig::{Rig, disk, merge, refusal};

fn resolve(job: &Work) {
    let asked = Merge {
        resolve: true,
        ..Merge::default()
    };
    assert!(matches!(
        job.merge(&asked, &[]).unwrap().outcome,
        MergeOutcome::Resolving { .. }
    ));
}

#[test]
fn every_other_state_is_refused_by_name() {
    let diverge =
        "git switch -qc side HEAD~; echo side > a.txt; git commit -qam side; git switch -q -";
    let states = [
        ("! git rebase -x false HEAD~", "middle of a rebase"),
        ("git bisect start HEAD HEAD~2", "middle of a bisect"),
        ("! git merge side", "middle of a merge"),
        ("! git cherry-pick side", "middle of a cherry-pick"),
        ("git revert -n HEAD", "middle of a revert"),
        (
            "echo s > a.txt; git stash; echo t > a.txt; git commit -am t; ! git stash pop",
            "middle of a conflict",
        ),
    ];
    for (script, words) in states {
        for is_in_the_worktree in [false, true] {
            let rig = Rig::new();
            rig.sh(&format!("git commit -q --allow-empty -m second; echo main > a.txt; git commit -qam main; {diverge}"));
            let job = rig.job("job");
            rig.turn(&job, "echo work > work");
            if is_in_the_worktree {
                rig.turn(&job, script);
            } else {
                rig.sh(script);
            }
            let before = (disk(&rig.project), rig.sh("git rev-parse main"));
            assert_has(&refusal(merge(&job)), &["nothing was merged", words]);
            assert_eq!((disk(&rig.project), rig.sh("git rev-parse main")), before);
        }
    }

    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo work > work");
    for workspace in [rig.project.join("below"), job.session.workspace.clone()] {
        let occupant = Occupant {
            name: "busy".to_owned(),
            workspace,
        };
        assert_has(
            &refusal(job.merge(&Merge::default(), &[occupant])),
            &["the session busy is working"],
        );
    }
    rig.turn(&job, "git switch -qc other");
    assert_has(&refusal(merge(&job)), &["is on the branch other"]);
    rig.sh("git clone -q . ../again; rm -rf .git; mv ../again/.git .");
    assert_has(&refusal(merge(&job)), &["no longer belongs"]);
}

#[test]
fn key_that_was_made_and_deleted_stays_behind_and_the_agents_own_commits_go_along() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo one > one; git add -A; git commit -qm 'Own one'");
    let own = rig.sh("git rev-parse crossdex-job");
    rig.turn(&job, "printf 'SEC%s' RET > key; echo loose > loose");
    rig.turn(&job, "echo two > two; git add two; git commit -qm 'Own two' --author 'Agent <agent@example.org>'");
    rig.turn(&job, "rm key");
    rig.sh("echo theirs > theirs; git add -A; git commit -qm theirs");
    let tree = job.diff(false).unwrap().tree;
    merge(&job).unwrap();
    assert_eq!(rig.sh("git rev-parse main^{tree}"), tree);
    assert_eq!(rig.sh("ls"), "a.txt\nloose\none\ntheirs\ntwo");
    let history = rig.sh("git log -p -m main");
    assert_has(&history, &[&own, "Own two", "Author: Agent"]);
    assert!(
        !history.contains("SECRET") && !history.contains("Crossdex-Checkpoint"),
        "{history}"
    );

    rig.turn(&job, "printf 'SEC%s' RET > key; git add -A; git commit -qm slip; git rm -q key; echo three >> two");
    assert_has(
        &job.diff(false).unwrap().warnings.concat(),
        &["only --squash leaves those behind: key"],
    );
    let before = rig.sh("git rev-parse main");
    job.merge(
        &Merge {
            squash: true,
            ..Merge::default()
        },
        &[],
    )
    .unwrap();
    assert_eq!(
        rig.sh("git log -1 --format=%P; cat two"),
        format!("{before}\ntwo\nthree")
    );
    assert!(!rig.sh("git log -p -m main").contains("SECRET"));
}

#[test]
fn fork_from_any_turn_merges_after_its_parent_is_merged_and_gone() {
    let rig = Rig::new();
    let parent = rig.job("parent");
    rig.turn(&parent, "seq 10 > new");
    let second = rig.turn(&parent, "echo late > late");
    let fork = rig
        .try_job("fork", None, Some((&parent, Some(&second))))
        .unwrap();
    assert_eq!(rig.sh_in(&fork.session.workspace, "ls"), "a.txt\nnew");
    rig.turn(&fork, "echo 11 >> new");
    merge(&parent).unwrap();
    assert_eq!(parent.remove_worktree(false).unwrap().commit, None);
    parent.forget_checkpoints().unwrap();
    rig.sh("git reflog expire --expire=now --all; git gc -q --prune=now");
    merge(&fork).unwrap();
    assert_eq!(
        rig.sh("tail -1 new; cat late; git log --format=%s"),
        "11\nlate\necho 11 >> new\nseq 10 > new\nfirst"
    );
}

#[test]
fn into_holds_for_one_merge_and_a_dropped_base_is_not_brought_back() {
    let rig = Rig::new();
    rig.sh("echo key > key; git add -A; git commit -qm slip; git branch other");
    let job = rig.job("job");
    rig.turn(&job, "echo work > work; git add -A; git commit -qm own");
    job.merge(
        &Merge {
            into: Some("other".to_owned()),
            ..Merge::default()
        },
        &[],
    )
    .unwrap();
    assert_eq!(job.unmerged_work().unwrap(), None);
    rig.sh("git reset -q --hard HEAD~");
    merge(&job).unwrap();
    assert_eq!(rig.sh("ls; git log --format=%s"), "a.txt\nwork\nown\nfirst");
}

#[test]
fn diff_that_was_read_holds_while_the_merge_would_do_the_same() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo one > one; echo two > two");
    let read = || Merge {
        tree: Some(job.diff(false).unwrap().tree),
        ..Merge::default()
    };
    let asked = read();
    rig.turn(&job, "rm two");
    assert_has(&refusal(job.merge(&asked, &[])), &["read it again"]);
    let asked = read();
    let own = job.diff(false).unwrap().worktree_tree.unwrap();
    rig.sh("echo theirs > theirs; git add -A; git commit -qm theirs");
    assert_eq!(job.diff(false).unwrap().worktree_tree, Some(own));
    job.merge(&asked, &[]).unwrap();
    assert_eq!(rig.sh("ls"), "a.txt\none\ntheirs");
}

#[test]
fn merge_tries_again_when_the_target_moves_under_it() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo work > work");
    let git = crossdex_testkit::programs::system("git").unwrap();
    let (git, project) = (git.display(), rig.project.display());
    let overtake = format!(
        "[ $1 = read-tree ] && mkdir $HOME/once && env -i HOME=$HOME {git} -C {project} commit -q --allow-empty -m quicker"
    );
    rig.script("git", &format!("{overtake}\nexec {git} \"$@\""));
    merge(&job).unwrap();
    assert_eq!(
        rig.sh("git log --format=%s; git status --porcelain"),
        "echo work > work\nquicker\nfirst"
    );
}

#[test]
fn markers_are_known_by_what_git_wrote_and_not_by_their_look() {
    let rig = Rig::new();
    rig.sh("echo 'a.txt conflict-marker-size=32' > .gitattributes; git add -A; git commit -qm attributes");
    let job = rig.job("job");
    rig.turn(&job, r"sed -i -e 1s/.*/job/ -e 20s/.*/job/ a.txt; printf '<<<<<<< a\n=======\n>>>>>>> b\n' > lesson");
    rig.sh("sed -i -e 1s/.*/mine/ -e 20s/.*/mine/ a.txt; git commit -qam mine");
    assert_eq!(job.diff(false).unwrap().conflicts, ["a.txt"]);
    resolve(&job);
    rig.turn(
        &job,
        "sed -i '1,5{/^[<=>]/d}' a.txt; mv a.txt b.txt; git add -A; git commit -qm half",
    );
    assert_has(&refusal(merge(&job)), &["markers are still in b.txt."]);
    rig.turn(&job, "mv b.txt a.txt; sed -i '/^[<=>]/d' a.txt");
    merge(&job).unwrap();
    assert_eq!(disk(&rig.project), disk(&job.session.workspace));

    rig.turn(&job, "echo job > a.txt; git commit -qam job");
    rig.sh("echo mine > a.txt; git commit -qam mine");
    rig.turn(&job, "! git merge main; git commit -qam 'Its own merge'");
    assert_has(&refusal(merge(&job)), &["markers are still in a.txt"]);
}

#[test]
#[ignore = "needs real programs"]
fn conflict_in_an_lfs_file_leaves_a_real_version() {
    if crossdex_testkit::programs::system("git-lfs").is_none() {
        return;
    }
    let rig = Rig::new();
    rig.sh("git lfs install --local; git lfs track '*.png'; echo old > a.png; git add -A; git commit -qm image");
    let job = rig.job("job");
    rig.turn(&job, "echo job > a.png");
    rig.sh("echo mine > a.png; git commit -qam mine");
    resolve(&job);
    assert_has(
        &refusal(merge(&job)),
        &["a.png had a conflict that no marker can show"],
    );
    job.merge(
        &Merge {
            as_it_is: true,
            ..Merge::default()
        },
        &[],
    )
    .unwrap();
    assert_eq!(
        rig.sh("cat a.png; git status --porcelain; git show main:a.png | head -c 7"),
        "job\nversion"
    );
}

#[test]
fn edit_that_the_index_is_told_to_overlook_is_in_the_way() {
    for mark in ["--assume-unchanged", "--skip-worktree"] {
        let rig = Rig::new();
        let job = rig.job("job");
        rig.turn(&job, "echo job >> a.txt");
        rig.sh(&format!("git update-index {mark} a.txt; echo mine > a.txt"));
        assert_has(&refusal(merge(&job)), &["uncommitted changes in a.txt"]);
    }
}

#[test]
fn author_is_the_one_that_the_users_own_commit_would_have() {
    let rig = Rig::new();
    rig.sh("git config -f ~/work user.email work@example.org; git config commit.gpgsign true
        git config --global includeIf.gitdir:$PWD/.git.path ~/work; echo false > .git/hooks/pre-commit");
    let job = rig.job("job");
    rig.turn(&job, "echo work > work");
    assert_has(
        &merge(&job).unwrap().warnings.concat(),
        &["not signed", "did not run: pre-commit"],
    );
    assert_eq!(
        rig.sh("git log -1 --format='%ae %ce'"),
        "work@example.org work@example.org"
    );
}

#[test]
fn repositories_of_other_kinds_merge() {
    let kinds = [
        "git init -q --separate-git-dir ../elsewhere",
        "mv .git ../bare; rm a.txt; git -C ../bare config core.bare true; git -C ../bare worktree add -q \"$PWD\" main",
        "rm -rf .git; git init -q --object-format=sha256; git add -A; git commit -qm first",
        "git config core.autocrlf true; rm a.txt; git checkout -q a.txt",
    ];
    for kind in kinds {
        let rig = Rig::new();
        rig.sh(kind);
        let job = rig.job("job");
        rig.turn(&job, "sed -i 1d a.txt; mkdir shared; ln -s shared link");
        merge(&job).unwrap();
        assert_eq!(disk(&rig.project), disk(&job.session.workspace), "{kind}");
        assert_eq!(rig.sh("git status --porcelain"), "", "{kind}");
    }
}

#[test]
fn merge_into_another_branch_brings_only_the_jobs_own_work() {
    let rig = Rig::new();
    rig.sh("git branch release; echo unreleased > early; git add -A; git commit -qm early");
    let job = rig.job("job");
    rig.sh("echo unreleased > late; git add -A; git commit -qm late");
    rig.turn(
        &job,
        "echo fix > fix; git add -A; git commit -qm own; git merge -q main",
    );
    let tree = job
        .diff_in(
            &crossdex_session::DiffScope {
                into: Some("release".to_owned()),
                ..Default::default()
            },
            None,
            false,
        )
        .unwrap()
        .tree;
    let asked = Merge {
        into: Some("release".to_owned()),
        resolve: true,
        ..Merge::default()
    };
    job.merge(&asked, &[]).unwrap();
    assert_eq!(
        rig.sh("git rev-parse release^{tree}; git ls-tree --name-only release"),
        format!("{tree}\na.txt\nfix")
    );
    assert!(!rig.sh("git log -p -m release").contains("unreleased"));
    rig.turn(&job, "echo more >> early");
    assert_has(
        &refusal(job.merge(&asked, &[])),
        &["lacks commits that it stands on"],
    );
}

#[test]
fn undo_takes_a_conflict_out_again_and_never_lets_its_markers_through() {
    let rig = Rig::new();
    let job = rig.job("job");
    rig.turn(&job, "echo job > a.txt");
    rig.sh("echo mine > a.txt; git commit -qam mine");
    resolve(&job);
    let idle = rig.turn(&job, "true");
    job.take_back(&[idle], "first").unwrap();
    assert_eq!(rig.sh_in(&job.session.workspace, "cat a.txt"), "job");

    resolve(&job);
    rig.turn(&job, "true");
    let mending = rig.turn(&job, "echo both > a.txt");
    merge(&job).unwrap();
    assert_has(
        &job.take_back(&[mending], "second")
            .unwrap()
            .warnings
            .concat(),
        &["main has that work already"],
    );
    assert_has(&refusal(merge(&job)), &["markers are still in a.txt"]);
}

#[test]
fn commit_is_named_for_the_jobs_own_turn_or_for_its_undo() {
    let rig = Rig::new();
    let lower = rig.job("lower");
    let first = rig.turn(&lower, "echo lower > lower");
    let upper = rig.try_job("upper", Some("crossdex-lower"), None).unwrap();
    let second = rig.turn(&upper, "echo upper > upper");
    lower.take_back(&[first], "undo").unwrap();
    merge(&upper).unwrap();
    assert_eq!(lower.unmerged_work().unwrap(), None);
    upper.take_back(&[second], "undo").unwrap();
    merge(&upper).unwrap();
    assert_eq!(
        rig.sh("ls; git log --format=%s"),
        "a.txt\nlower\nTake back earlier changes\necho upper > upper\nfirst"
    );
}
