//! A user with a repository, and sessions in it.

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Output};

use crossdex_session::{Merge, Merged, Result, SessionId, SessionRecord, Variables};
use crossdex_work::{TurnEnd, Work, WorktreeOrder};
use tempfile::TempDir;

/// Each file of a folder, with a letter for its kind before its content.
pub type Disk = BTreeMap<OsString, String>;

pub struct Rig {
    scratch: TempDir,
    pub project: PathBuf,
    pub variables: Variables,
}

impl Rig {
    /// With `a.txt` committed on `main`.
    pub fn new() -> Self {
        let scratch = TempDir::new().unwrap();
        let top = scratch.path().canonicalize().unwrap();
        let path = format!("{}/bin:{}", top.display(), std::env::var("PATH").unwrap());
        let variables = [
            ("HOME", top.to_str().unwrap()),
            ("PATH", &path),
            ("GIT_CONFIG_NOSYSTEM", "1"),
            ("GIT_EDITOR", "true"),
        ];
        let rig = Self {
            project: top.join("project"),
            variables: variables
                .into_iter()
                .map(|(name, value)| (name.into(), value.into()))
                .collect(),
            scratch,
        };
        let config = "[user]\nname = User\nemail = user@example.org\n[protocol.file]\nallow = always\n\
            [init]\ndefaultBranch = main\n[uploadpack]\nallowFilter = true\n[core]\nfsync = none\n";
        fs::write(top.join(".gitconfig"), config).unwrap();
        rig.sh_in(&top, "mkdir bin; git init -q project; cd project; seq 20 > a.txt; git add -A; git commit -qm first");
        rig
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.scratch.path().canonicalize().unwrap().join(name)
    }

    /// Puts a program first on the user's `PATH`.
    pub fn script(&self, name: &str, text: &str) {
        let text = format!(
            "cat > bin/{name} <<'END_OF_SCRIPT'\n#!/bin/sh\n{text}\nEND_OF_SCRIPT\nchmod +x bin/{name}"
        );
        self.sh_in(&self.path(""), &text);
    }

    pub fn attempt(&self, folder: &Path, script: &str) -> Output {
        let mut shell = Command::new("/bin/sh");
        shell
            .args(["-ec", script])
            .current_dir(folder)
            .env_clear()
            .envs(&self.variables)
            .output()
            .unwrap()
    }

    #[track_caller]
    pub fn sh_in(&self, folder: &Path, script: &str) -> String {
        let output = self.attempt(folder, script);
        let printed = String::from_utf8_lossy(&output.stdout);
        assert!(
            output.status.success(),
            "{script}: {printed}{}",
            String::from_utf8_lossy(&output.stderr)
        );
        printed.trim_end().to_owned()
    }

    #[track_caller]
    pub fn sh(&self, script: &str) -> String {
        self.sh_in(&self.project, script)
    }

    /// A session in the user's own checkout.
    pub fn session(&self, name: &str) -> Work {
        let mut session = SessionRecord {
            session_id: SessionId::new_v4(),
            name: name.to_owned(),
            agent: "codex".to_owned(),
            workspace: self.project.clone(),
            start_commit: crossdex_work::head_of(&self.variables, &self.project),
            ..SessionRecord::default()
        };
        session.settings.model = Some("lab/alpha".to_owned());
        Work {
            session,
            variables: self.variables.clone(),
            records: self.path("state/records"),
            store_files: Vec::new(),
        }
    }

    pub fn job(&self, name: &str) -> Work {
        self.try_job(name, None, None).unwrap()
    }

    /// A job from this base, or a fork of this parent from before this run.
    pub fn try_job(
        &self,
        name: &str,
        base: Option<&str>,
        parent: Option<(&Work, Option<&str>)>,
    ) -> Result<Work> {
        let mut work = self.session(name);
        let root = self.path(&format!("jobs/{name}"));
        fs::create_dir_all(&root).unwrap();
        let start = parent
            .map(|(parent, run)| parent.start_of_fork(run, false))
            .transpose()?;
        let order = WorktreeOrder {
            variables: self.variables.clone(),
            records: work.records.clone(),
            store_files: Vec::new(),
            root,
            folder: parent
                .map_or(&self.project, |(parent, _)| &parent.session.workspace)
                .clone(),
            parent: parent.and_then(|(parent, _)| parent.session.worktree.clone()),
            base: base.map(str::to_owned),
            start: start.map(|(commit, _)| commit),
            names: [name.to_owned(), format!("{name}-long")],
            is_sealed: true,
        };
        let made = order.make(|_| Ok(()))?;
        work.session.workspace = made.workspace;
        work.session.worktree = Some(made.worktree);
        if let Some((parent, _)) = parent {
            work.inherit_checkpoints(parent.session.session_id)?;
        }
        Ok(work)
    }

    /// One turn, whose message is the script that its agent runs. Gives its run.
    #[track_caller]
    pub fn turn(&self, work: &Work, script: &str) -> String {
        let run = SessionId::new_v4().to_string();
        work.begin_turn(Some(&run)).unwrap();
        self.sh_in(&work.session.workspace, script);
        work.end_turn(&ended(&run, script)).unwrap();
        run
    }
}

pub fn ended(run: &str, asked: &str) -> TurnEnd {
    TurnEnd {
        run: run.to_owned(),
        asked: asked.to_owned(),
        last_heard: None,
    }
}

pub fn merge(work: &Work) -> Result<Merged> {
    work.merge(&Merge::default(), &[])
}

#[track_caller]
pub fn refusal<T>(result: Result<T>) -> String {
    result.map(drop).unwrap_err().to_string()
}

/// All files but git's own, and those that wait to be put in place.
pub fn disk(folder: &Path) -> Disk {
    let entries = walkdir::WalkDir::new(folder).into_iter();
    let entries = entries.filter_entry(|entry| {
        entry.file_name() != ".git" && entry.file_name() != ".crossdex-staging"
    });
    let mut files = Disk::new();
    for entry in entries
        .flatten()
        .filter(|entry| !entry.file_type().is_dir())
    {
        let content = match fs::read_link(entry.path()) {
            Ok(target) => format!("l{}", target.display()),
            Err(_) => {
                let is_a_program = entry.metadata().unwrap().permissions().mode() & 0o100 != 0;
                let text = String::from_utf8_lossy(&fs::read(entry.path()).unwrap()).into_owned();
                format!("{}{text}", if is_a_program { 'x' } else { 'f' })
            }
        };
        files.insert(entry.path().strip_prefix(folder).unwrap().into(), content);
    }
    files
}
