//! The steps. Each gives a word for how it ended.

use std::ffi::OsStr;

use crossdex_session::{Merge, MergeOutcome};

use super::edits::{OUTSIDE_THE_PATTERNS, keep_both_sides};
use super::judge::words_on;
use super::{Past, Words, World};
use crate::faults::{Deed, Fault, under};
use crate::rig::{disk, ended};

const MOST_SESSIONS: usize = 4;
const COMMIT: &str = "git add -A; git commit -qm work";
const BACK_TO_MAIN: &str = "git rebase --abort || true; git bisect reset; git switch main";
/// Any of them may fail.
const USERS_COMMANDS: [&str; 14] = [
    COMMIT,
    COMMIT,
    COMMIT,
    COMMIT,
    BACK_TO_MAIN,
    BACK_TO_MAIN,
    "git add -A",
    "git stash -u",
    "git add -A; git commit --amend -qm amended",
    "[ $(git rev-list --count HEAD) -gt 3 ] && git reset --keep HEAD~",
    "git switch -C side",
    "git rebase -x false HEAD~",
    "git bisect start",
    "git gc -q --prune=now",
];

impl World {
    pub fn step(&mut self) -> &'static str {
        let place = self.random.usize(..self.sessions.len());
        let job = self.random.usize(1..self.sessions.len().max(2));
        let kind = self.random.u8(..100);
        self.story
            .push(format!("step {kind}, session {place} or job {job}"));
        match kind {
            0..12 if self.sessions.len() < MOST_SESSIONS => self.start_job(place),
            _ if self.sessions.len() == 1 => self.start_job(place),
            0..32 => self.turn(job),
            32..40 => self.turn(0),
            40..56 => self.users_command(),
            56..60 => self.edit_by_hand(place),
            60..82 => self.merge(job),
            82..92 => self.undo(place),
            92..95 => self.redo(place),
            _ => self.remove(job),
        }
    }

    fn fault(&mut self, steps: usize) -> Option<Fault> {
        let step = self.random.usize(1..steps);
        let fault = match self.random.u8(..16) {
            0 | 1 => Fault::Kill(step),
            2 => Fault::KillBeforeRefsMove,
            3 | 4 => Fault::FullDisk(step, [0, 2000][self.random.usize(..2)]),
            _ => return None,
        };
        self.story.push(format!("  {fault:?}"));
        Some(fault)
    }

    fn id(&mut self) -> String {
        self.counter += 1;
        format!("id{}x", self.counter)
    }

    fn start_job(&mut self, place: usize) -> &'static str {
        let name = self.id();
        let parent = (place > 0).then(|| self.sessions[place].clone());
        let turn = parent
            .as_ref()
            .and_then(|parent| self.random.choice(&parent.turns));
        let turn = if self.random.bool() { turn } else { None };
        let before = self.users();
        let from = parent
            .as_ref()
            .map(|parent| (&parent.work, turn.map(|turn| turn.id.as_str())));
        let work = self
            .rig
            .try_job(&name, parent.is_none().then_some("main"), from)
            .unwrap();
        assert_eq!(self.users(), before);
        if let Some(parent) = &parent {
            let expected = turn.map_or_else(
                || disk(&parent.work.session.workspace),
                |turn| turn.before.clone(),
            );
            // A sparse checkout has some files only in its commit.
            let branch = &work.session.worktree.as_ref().unwrap().branch;
            assert!(self.words_in(branch).is_superset(&words_on(&expected)));
            assert!(words_on(&disk(&work.session.workspace)).is_subset(&words_on(&expected)));
        }
        self.add(work, parent);
        if place > 0 { "forked" } else { "started" }
    }

    fn users_command(&mut self) -> &'static str {
        let project = self.rig.project.clone();
        self.edit(&project);
        let command = USERS_COMMANDS[self.random.usize(..USERS_COMMANDS.len())];
        self.story.push(format!("  {command}"));
        self.rig.attempt(&project, command);
        "user's command"
    }

    fn edit_by_hand(&mut self, place: usize) -> &'static str {
        let folder = self.sessions[place].work.session.workspace.clone();
        let words = self.edit(&folder);
        self.sessions[place].written.extend(words);
        "edited by hand"
    }

    fn turn(&mut self, place: usize) -> &'static str {
        let run = self.id();
        let work = self.sessions[place].work.clone();
        let folder = &work.session.workspace;
        let mut before = disk(folder);
        let users = self.users();
        work.begin_turn(Some(&run)).unwrap();
        assert_eq!(self.users(), users);
        // A conflict that was put in for this turn counts as a part of it.
        let began_at = format!(
            "git rev-parse refs/crossdex/sessions/{}^2 HEAD",
            work.session.session_id
        );
        if self
            .rig
            .sh_in(folder, &began_at)
            .split_once('\n')
            .is_some_and(|(start, head)| start != head)
        {
            let copy = self.rig.path(&run);
            let script = "GIT_INDEX_FILE=$TO.index git --work-tree=$TO -c core.sparseCheckout=false read-tree --reset -u HEAD^";
            self.rig.sh_in(
                folder,
                &format!("TO={}; mkdir $TO; {script}", copy.display()),
            );
            before = disk(&copy);
        }
        if self.random.u8(..4) > 0 {
            keep_both_sides(folder);
        }
        for _ in 0..self.random.usize(1..3) {
            self.edit_by_hand(place);
            self.judge_the_repository();
        }
        if place > 0 && self.random.u8(..5) == 0 {
            self.story.push("  the agent commits".to_owned());
            self.rig.attempt(folder, COMMIT);
        }
        let after = disk(folder);
        let users = self.users();
        let struck = self
            .fault(14)
            .filter(|fault| under(&self.rig, *fault, &work, Deed::EndTurn(run.clone())).1);
        // As a host does when it is back.
        assert_eq!(work.end_turn(&ended(&run, "work")).unwrap(), [""; 0]);
        assert_eq!((&self.users(), &disk(folder)), (&users, &after));
        if let Some(worktree) = &work.session.worktree {
            assert_eq!(self.rig.sh_in(folder, "git status --porcelain"), "");
            assert!(
                self.words_in(&worktree.branch)
                    .is_superset(&words_on(&after))
            );
        }
        let session = &mut self.sessions[place];
        session.turns.push(Past {
            id: run,
            before,
            after,
        });
        session.undone = None;
        struck.map_or("turn", outcome_of)
    }

    fn merge(&mut self, place: usize) -> &'static str {
        let work = self.sessions[place].work.clone();
        let asked = Merge {
            resolve: self.random.bool(),
            as_it_is: self.random.bool(),
            squash: self.random.u8(..4) == 0,
            ..Merge::default()
        };
        self.story.push(format!("  {asked:?}"));
        let before = self.users();
        let diff = work.diff(false).unwrap();
        assert_eq!(self.users(), before);
        let jobs_words = words_on(&disk(&work.session.workspace));
        let (outcome, says_merged) = match self.fault(45) {
            Some(fault) => {
                let (has_succeeded, has_struck) =
                    under(&self.rig, fault, &work, Deed::Merge(asked));
                let is_mixed =
                    disk(&self.rig.project) != before.disk && self.users().main == before.main;
                let said = work.diff(false).unwrap().warnings.concat();
                assert!(!is_mixed || said.contains("is finished now"), "{said}");
                let outcome = if has_struck {
                    outcome_of(fault)
                } else {
                    "spared by a fault"
                };
                (outcome, has_succeeded && diff.conflicts.is_empty())
            }
            None => match work.merge(&asked, &[]).map(|merged| merged.outcome) {
                Ok(MergeOutcome::Merged { .. }) => ("merged", true),
                Ok(MergeOutcome::NothingToMerge { .. }) => ("nothing to merge", true),
                Ok(MergeOutcome::Resolving { .. }) => ("resolving", false),
                Err(refusal) => {
                    let causes = ["conflict", "uncommitted changes", "in the middle of"];
                    assert!(
                        causes
                            .iter()
                            .any(|cause| refusal.to_string().contains(cause)),
                        "{refusal}"
                    );
                    self.story.push(format!("  {refusal}"));
                    ("merge refused", false)
                }
            },
        };
        if says_merged || self.users().main != before.main {
            assert_eq!(diff.conflicts, [""; 0]);
            self.judge_merge(place, &before, &diff);
        } else {
            assert_eq!(self.users(), before);
        }
        let own = &(&jobs_words & &self.sessions[place].written) - &self.landed;
        assert!(
            words_on(&disk(&work.session.workspace)).is_superset(&own),
            "the job has lost lines"
        );
        outcome
    }

    fn undo(&mut self, place: usize) -> &'static str {
        let count = self.sessions[place].turns.len();
        if count == 0 {
            return self.turn(place);
        }
        let kept = count - self.random.usize(1..=count.min(2));
        let turns = self.sessions[place].turns[kept..].to_vec();
        let (outcome, undo) = self.take_back(place, &turns);
        if let Some(undo) = undo {
            self.sessions[place].turns.truncate(kept);
            self.sessions[place].undone = Some((undo, turns));
        }
        outcome
    }

    fn redo(&mut self, place: usize) -> &'static str {
        let Some((undo, turns)) = self.sessions[place].undone.clone() else {
            return self.undo(place);
        };
        let (outcome, redo) = self.take_back(place, &[undo]);
        if redo.is_some() {
            self.sessions[place].turns.extend(turns);
            self.sessions[place].undone = None;
        }
        outcome
    }

    fn take_back(&mut self, place: usize, steps: &[Past]) -> (&'static str, Option<Past>) {
        let id = self.id();
        let work = self.sessions[place].work.clone();
        let ids: Vec<_> = steps.iter().map(|step| step.id.clone()).collect();
        let before = disk(&work.session.workspace);
        let users = self.users();
        let is_undisturbed = steps.last().unwrap().after == before
            && steps.windows(2).all(|two| two[0].after == two[1].before);
        let outcome = match self.fault(35) {
            Some(fault) => match under(&self.rig, fault, &work, Deed::TakeBack(ids, id.clone())) {
                (_, true) => outcome_of(fault),
                (_, false) => "spared by a fault",
            },
            None => match work
                .take_back(&ids, &id)
                .map_err(|refusal| refusal.to_string())
            {
                Ok(_) => "undone",
                Err(refusal) => {
                    assert!(
                        refusal.contains("in the middle of")
                            || (refusal.contains("clash") && !is_undisturbed),
                        "{refusal}"
                    );
                    "undo refused"
                }
            },
        };
        let has_happened = work.has_step(&id).unwrap();
        let after = disk(&work.session.workspace);
        assert_eq!(self.users().git, users.git);
        if !has_happened {
            assert_ne!(outcome, "undone");
            assert_eq!(after, before);
            return (outcome, None);
        }
        if is_undisturbed {
            let (mut actual, mut expected) = (after.clone(), steps[0].before.clone());
            // A sparse checkout may have these in its tree and not on its disk.
            for name in OUTSIDE_THE_PATTERNS.map(OsStr::new) {
                if self.is_sparse && actual.contains_key(name) != expected.contains_key(name) {
                    actual.remove(name);
                    expected.remove(name);
                }
            }
            assert_eq!(actual, expected);
        }
        let by_the_steps: Words = steps
            .iter()
            .flat_map(|step| &words_on(&step.after) - &words_on(&step.before))
            .collect();
        assert_eq!(
            &(&words_on(&before) - &by_the_steps) - &words_on(&after),
            Words::new(),
            "others' lines are gone"
        );
        (outcome, Some(Past { id, before, after }))
    }

    fn remove(&mut self, place: usize) -> &'static str {
        let work = self.sessions[place].work.clone();
        let force = self.random.bool();
        let unmerged = &self.unmerged_words(place) - &self.words_in("main");
        let users = self.users();
        let checkpointed =
            &unmerged & &self.words_in(&work.session.worktree.as_ref().unwrap().branch);
        let struck = self
            .fault(25)
            .filter(|fault| under(&self.rig, *fault, &work, Deed::Remove { force }).1);
        if !force && work.unmerged_work().unwrap().is_some() {
            assert!(work.session.workspace.is_dir());
            return "removal refused";
        }
        let was_begun = !work.session.workspace.is_dir();
        let removed = work.remove_worktree(force).unwrap();
        work.forget_checkpoints().unwrap();
        assert_eq!(self.users(), users);
        assert!(!work.session.workspace.exists());
        assert!(
            !self
                .rig
                .sh("git worktree list; git branch")
                .contains(&work.session.name)
        );
        // On a full disk, what no checkpoint had may be lost, and that is said.
        let owed = if matches!(struck, Some(Fault::FullDisk(..))) && force {
            checkpointed
        } else {
            unmerged
        };
        let kept = match removed.commit {
            Some(commit) if !was_begun => self.words_in(&commit),
            _ => self.words_in("main $(git for-each-ref --format='%(refname)' refs/crossdex/removed refs/heads/side)"),
        };
        assert_eq!(&owed - &kept, Words::new());
        self.sessions.remove(place);
        struck.map_or("removed", outcome_of)
    }
}

fn outcome_of(fault: Fault) -> &'static str {
    match fault {
        Fault::Kill(_) | Fault::KillBeforeRefsMove => "killed",
        Fault::FullDisk(..) => "disk full",
    }
}
