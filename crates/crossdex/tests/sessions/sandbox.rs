//! Agents under bubblewrap.

use crossdex_testkit::{assert_has, json, programs, refusal};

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

        rig.sessions(&[
            "new",
            "wide",
            "--workspace",
            rig.scratch.path("home").to_str().unwrap(),
        ]);
        assert_has(
            &refusal(&mut rig.crossdex(&["sessions", "resume", "wide"])),
            &["holds crossdex's own files"],
        );
        rig.end_host(9);
    }
}

#[test]
#[ignore = "needs real programs"]
fn host_refuses_to_start_without_bubblewrap() {
    let Some(rig) = versions().first().map(Rig::new) else {
        return;
    };
    rig.scratch.write(
        "home/crossdex/config.toml",
        "agents.opencode.sandbox = true",
    );
    assert_has(
        &refusal(rig.serve_command().env("PATH", rig.scratch.path("bin"))),
        &["[agents.opencode]", "needs bubblewrap"],
    );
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
