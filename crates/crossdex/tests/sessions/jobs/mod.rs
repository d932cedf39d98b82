//! Jobs from the command to their end, with a scripted agent, real git and the real seal.

mod clock;
mod forwarding;
mod ignored;
mod landing;
mod queue;
mod triggers;
mod verdicts;
mod whole;

use std::collections::BTreeSet;
use std::path::PathBuf;

use crossdex_testkit::{Fake, Finished, Process, Reply, Value, chat, json, programs};

use crate::rig::{Rig, versions};

/// It fails for what it left the last time, for a file `bad-*`, and for two files `seat-GROUP-*` of one group.
const CHECK: &str = "echo checking; test ! -e left-by-the-check || exit 5; touch left-by-the-check; sleep 0.1\n\
    if ls | grep '^bad-'; then echo 'FAILED: a bad file'; exit 3; fi\n\
    if ls | grep '^seat-' | cut -d- -f2 | uniq -d | grep .; then echo 'FAILED: one seat for two'; exit 4; fi\n";
const AGENT: &str = "worker:lab/alpha";

/// A host with the scripted agent, and a repository for it.
struct Shop {
    rig: Rig,
    /// Kept alive for the host. It is away for each job's first request.
    _provider: Fake,
}

impl Shop {
    /// `None` if this machine lacks a program. `limits` are lines for `[limits]`.
    fn open(limits: &str) -> Option<Self> {
        programs::system("bwrap")?;
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sessions/jobs/agent.py");
        let command = json!([programs::python()?, "-S", script, "acp"]);
        let rig = Rig::new(versions().first()?);
        let mut refused = BTreeSet::new();
        let provider =
            Fake::new(
                move |body| match refused.insert(chat::text_of(&body["messages"][0])) {
                    true => Reply::refusal(503, "back soon"),
                    false => Reply::text("here"),
                },
            )
            .listing(json!([{ "id": "alpha" }, { "id": "beta" }]));
        let notes = rig.scratch.write("notes/empty", "").with_file_name("");
        let config = format!(
            "[providers.lab]\nbase_url = '{}'\nretries = 0\n\
             [agents.worker]\ncommand = {command}\nenv = {{ NOTES = {notes:?} }}\n\
             gateway.env = {{ URL = '{{url}}', TOKEN = '{{token}}', MODEL = '{{model}}' }}\n\
             [sandbox]\nwrite = [{notes:?}]\n[limits]\n{limits}\n",
            provider.url()
        );
        rig.scratch.write("home/crossdex/config.toml", config);
        rig.scratch.write("project/check.sh", CHECK);
        rig.scratch
            .write("project/tests/test_a.py", "assert True\n");
        rig.commit();
        let mut shop = Self {
            rig,
            _provider: provider,
        };
        shop.start();
        Some(shop)
    }

    fn start(&mut self) {
        let mut serve = self
            .rig
            .crossdex(&["serve", "--port", &self.rig.port.to_string()]);
        self.rig.start_with(serve.env("NO_PROXY", "127.0.0.1"));
    }

    /// One job of this kind, in a worktree and with the check.
    fn task(&self, kind: &str, name: &str, group: &str, flags: &[&str]) -> Finished {
        let prompt = format!("JOB {kind} {name} {group}");
        let usual = [
            &prompt,
            "--on",
            AGENT,
            "--worktree",
            "--name",
            name,
            "--check",
            "sh check.sh",
        ];
        self.rig.task(&[&usual, flags].concat())
    }

    /// The file of a task, for `--from`.
    fn file(&self, kind: &str, name: &str, group: &str) -> PathBuf {
        self.rig.scratch.write(
            &format!("tasks/{name}.md"),
            format!("JOB {kind} {name} {group}\n"),
        )
    }

    fn sessions(&self, arguments: &[&str]) -> Finished {
        Process::run(self.rig.crossdex(&["sessions"]).args(arguments))
    }

    fn state(&self, name: &str) -> Value {
        self.rig.json(&["show", name])["state"].take()
    }

    /// All messages that the job's agent has got.
    fn heard(&self, name: &str) -> String {
        self.rig.scratch.read(&format!("notes/heard-{name}"))
    }

    /// The files at the top of a commit.
    fn files_of(&self, commit: &str) -> BTreeSet<String> {
        self.rig
            .git(&["ls-tree", "--name-only", commit])
            .lines()
            .map(str::to_owned)
            .collect()
    }
}
