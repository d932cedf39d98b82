//! The files in the seal of an agent that has `sandbox = true`.

use crossdex_testkit::{assert_has, json, programs};

use crate::rig::{Rig, TOKEN, versions};

/// Prints a word for each thing that it can do.
const PROBE: &str = r#"
echo kept > own.txt && echo wrote-workspace
echo kept > "$HOME/own.txt" && echo wrote-home
cat ROOT/tools/readme
for file in ROOT/home/crossdex/token ROOT/home/crossdex/config.toml ROOT/tools/store.db ROOT/tools/other/notes ROOT/home/notes; do
  [ -s $file ] && echo LEAKED $file
done
grep -qs the-hosts-'token' /proc/*/environ && echo LEAKED environment
for folder in /etc /usr ROOT/tools /; do touch $folder/made-in-a-sandbox 2>/dev/null && echo LEAKED $folder; done
echo probed
"#;

fn boxed(rig: &mut Rig) {
    let tools = rig
        .scratch
        .write("tools/readme", "read-tools\n")
        .parent()
        .unwrap()
        .to_owned();
    rig.scratch.write(
        "home/crossdex/config.toml",
        format!(
            "[agents.codex]\nsandbox = true\nsandbox_read = ['{}']",
            tools.display()
        ),
    );
    for file in ["tools/other/notes", "home/notes", "home/crossdex/token"] {
        rig.scratch.write(file, TOKEN);
    }
    rig.scratch.write(
        "project/probe.sh",
        PROBE.replace("ROOT/", rig.scratch.path("").to_str().unwrap()),
    );
    rig.start_with(
        rig.serve_command()
            .arg("--store")
            .arg(tools.join("store.db")),
    );
    rig.sessions(&[
        "new",
        "other",
        "--workspace",
        tools.join("other").to_str().unwrap(),
    ]);
}

#[test]
#[ignore = "needs real programs"]
fn agent_and_exec_see_only_their_own() {
    for codex in programs::system("bwrap")
        .map(|_| versions())
        .unwrap_or_default()
    {
        let mut rig = Rig::new(&codex);
        boxed(&mut rig);
        let id = rig.json(&["new", "work", "--sandbox", "danger-full-access"])["session_id"].take();
        let exec = json!({ "argv": ["sh", "probe.sh"] }).to_string();
        let by_exec = rig
            .api(
                "POST",
                &format!("/sessions/{}/sandbox/exec", id.as_str().unwrap()),
                &[],
                exec,
            )
            .text();
        for output in [by_exec, rig.turn("work", "RUN sh probe.sh")] {
            assert_has(
                &output,
                &["wrote-workspace", "wrote-home", "read-tools", "probed"],
            );
            assert!(!output.contains("LEAKED"), "{output}");
        }
        assert!(
            rig.scratch.path("project/own.txt").exists()
                && !rig.scratch.path("home/own.txt").exists()
        );
        rig.sessions(&["pause", "work"]);
        assert_has(&rig.turn("work", "cherry"), &["remembers RUN+cherry."]);

        let home = rig.scratch.path("home");
        assert_has(
            &rig.refused(&["new", "--workspace", home.to_str().unwrap()]),
            &["holds crossdex's own files"],
        );
        rig.end_host(9);
    }
}

#[test]
#[ignore = "needs real programs"]
fn git_reads_as_the_user_in_a_subfolder_a_linked_worktree_and_a_shared_clone() {
    let Some((mut rig, _)) = versions()
        .first()
        .map(Rig::new)
        .zip(programs::system("bwrap"))
    else {
        return;
    };
    rig.scratch.write(
        "home/crossdex/config.toml",
        "[agents.codex]\nsandbox = true",
    );
    rig.scratch.write(
        "home/.gitconfig",
        "[user]\nname = The \\\"User\\\"\n[github]\ntoken = secret\n",
    );
    rig.scratch.write("project/below/file", "x");
    rig.start().commit();
    rig.git(&["worktree", "add", "--quiet", "--detach", "../linked"]);
    rig.git(&["clone", "--quiet", "--shared", ".", "../shared"]);
    let git_dir = rig.scratch.path("project/.git");
    rig.scratch
        .write("forged/.git", format!("gitdir: {}", git_dir.display()));
    let probe = |flags: &[&str]| {
        let id = rig.json(&[&["new", "--workspace"], flags].concat())["session_id"].take();
        let exec = json!({ "argv": ["sh", "-c", "git config user.name; git config github.token; git log --format=%s"] });
        let route = format!("/sessions/{}/sandbox/exec", id.as_str().unwrap());
        rig.api("POST", &route, &[], exec.to_string()).json()["stdout"].take()
    };
    for flags in [&["below"][..], &["../linked"], &["../shared", "--worktree"]] {
        assert_eq!(probe(flags), "The \"User\"\nWork by hand\n", "{flags:?}");
    }
    assert!(!probe(&["../forged"]).to_string().contains("Work by hand"));
}

#[test]
#[ignore = "needs real programs"]
fn links_that_a_job_leaves_behind_open_nothing_at_its_next_start() {
    let Some(mut rig) = super::rig() else { return };
    let notes = rig.scratch.write("home/private/notes", "private words");
    rig.scratch
        .write("home/private/HEAD", "ref: refs/heads/main\n");
    rig.scratch.write("home/.cargo/bin/tool", "");
    rig.scratch.write("project/bin/tool", "");
    let path = format!(
        "{}:{}",
        rig.scratch.path("project/bin").display(),
        std::env::var("PATH").unwrap()
    );
    rig.start_with(rig.serve_command().env("PATH", path));
    rig.task(&["--name", "job", "SAY hello"]).succeeded();
    let private = notes.parent().unwrap().display();
    let plant = format!(
        "rm -rf bin .git; for name in bin .git .venv .crossdex.toml; do ln -s {private} $name; done
         mv ~/.cargo ~/moved; ln -s {private} ~/.cargo; ln -sf {private}/notes ~/.gitconfig; ln -sf {private}/notes ~/.profile"
    );
    let before = rig.scratch.files("home/private");
    rig.sessions(&["exec", "job", "--", "sh", "-ec", &plant]);
    let look = format!("cat {private}/notes bin/notes .git/notes ~/.gitconfig 2>&1; true");
    assert!(
        !rig.sessions(&["exec", "job", "--", "sh", "-c", &look])
            .contains("private words")
    );
    assert_eq!(rig.scratch.files("home/private"), before);
    assert!(!rig.scratch.path("home/private/bin").exists());
}

#[test]
#[ignore = "needs real programs"]
fn commands_work_with_a_linked_home_a_readable_home_and_in_a_subfolder() {
    let Some(mut rig) = super::rig() else { return };
    rig.scratch.write("project/top.txt", "top");
    rig.scratch.write("project/sub/own.txt", "own");
    rig.commit();
    let link = rig.scratch.path("linked-home");
    std::os::unix::fs::symlink(rig.scratch.path("home"), &link).unwrap();
    let mut serve = rig.serve_command();
    rig.start_with(serve.env("HOME", &link));
    for (file, config) in [("first", ""), ("second", "[sandbox]\nread = ['~']")] {
        super::configure(&rig, config);
        let prompt = format!(
            "RUN touch ~/mine && git status --short > /tmp/status && cp /tmp/status {file}"
        );
        let mut task = rig.crossdex(&["task", "--check", "git diff --exit-code", &prompt]);
        crossdex_testkit::Process::run(task.current_dir(rig.scratch.path("project/sub")))
            .succeeded();
        assert!(
            !rig.scratch
                .read(&format!("project/sub/{file}"))
                .contains("top.txt")
        );
    }
    assert!(!rig.scratch.path("home/mine").exists());
}

#[test]
#[ignore = "needs real programs"]
fn ctrl_c_in_exec_is_the_programs_to_handle() {
    let Some(mut rig) = super::rig() else { return };
    rig.start().task(&["--name", "job", "apple"]).succeeded();
    let script = "trap 'exit 9' INT; echo ready; sleep 60";
    let mut terminal = crossdex_testkit::Terminal::spawn(
        &rig.crossdex(&["sessions", "exec", "job", "--", "sh", "-c", script]),
    );
    terminal.see("ready");
    terminal.press("\x03");
    assert_eq!(terminal.exit_code(), 9);
}
