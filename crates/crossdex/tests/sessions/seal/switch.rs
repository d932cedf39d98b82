//! What decides whether there is a seal and how wide it is, and what users are told of that.

use std::net::TcpListener;

use crossdex_testkit::{Fake, Process, assert_has, json, programs};

use super::{configure, rig};
use crate::acp_agents::opencode;
use crate::manifests::created;
use crate::rig::{Rig, versions};

fn sandbox_of(rig: &Rig, session: &str) -> String {
    let shown = rig.sessions(&["show", session]);
    let line = shown.lines().find_map(|line| line.strip_prefix("Sandbox"));
    line.unwrap().trim().to_owned()
}

#[test]
#[ignore = "needs real programs"]
fn each_mode_means_the_same_for_codex_and_another_agent() {
    let Some((rig, _)) = versions()
        .first()
        .and_then(opencode)
        .zip(programs::system("bwrap"))
    else {
        return;
    };
    let provider = format!("reaches 127.0.0.1:{}", rig.model.fake.port);
    for (agent, network) in [("codex", "no network"), ("opencode", &provider)] {
        for (mode, inside, outside) in [
            ("read-only", false, false),
            ("workspace-write", true, false),
            ("danger-full-access", true, true),
        ] {
            let name = format!("{agent}-{mode}");
            let files = [
                rig.scratch.path("project").join(&name),
                rig.scratch.path("home").join(&name),
            ];
            let prompt = format!("RUN sh -c 'touch {name} $HOME/{name}'");
            rig.task(&[
                "--agent",
                agent,
                "--name",
                &name,
                "--approve",
                "all",
                "--sandbox",
                mode,
                &prompt,
            ])
            .succeeded();
            assert_eq!(files.map(|file| file.exists()), [inside, outside], "{name}");
            let expected = if outside {
                format!("{mode}; not sealed")
            } else {
                format!("sealed, {mode}; {network}")
            };
            assert_eq!(sandbox_of(&rig, &name), expected);
            rig.sessions(&["pause", &name]);
        }
    }
    rig.sessions(&["new", "watched", "--agent", "opencode"]);
    assert_eq!(
        sandbox_of(&rig, "watched"),
        "as in opencode's own settings; not sealed"
    );
    rig.sessions(&[
        "new",
        "asked",
        "--agent",
        "opencode",
        "--sandbox",
        "workspace-write",
    ]);
    rig.sessions(&[
        "fork",
        "codex-workspace-write",
        "heir",
        "--agent",
        "opencode",
    ]);
    for name in ["asked", "heir"] {
        assert_eq!(
            sandbox_of(&rig, name),
            format!("sealed, workspace-write; {provider}")
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn a_job_does_not_start_without_its_seal() {
    let Some(mut rig) = rig() else { return };
    super::start_with_bwrap(&mut rig, "echo 'no namespaces for you' >&2; exit 1");
    let refused = rig.task(&["SAY hello"]);
    assert_eq!(refused.code, Some(1));
    assert_has(
        &refused.stderr,
        &["no namespaces for you", "--sandbox danger-full-access"],
    );
    assert_eq!(rig.json(&["list"]), json!([]));
    assert!(rig.model.fake.requests().is_empty());
    rig.task(&["--sandbox", "danger-full-access", "SAY hello"])
        .succeeded();

    configure(&rig, "[sandbox]\nrequired = false");
    assert_has(
        &rig.task(&["SAY hello"]).succeeded().stderr,
        &[
            "it is not sealed, since",
            "by codex's own sandbox; not sealed",
        ],
    );
    assert_has(
        &rig.task(&["--allow-host", "a.test", "SAY hello"]).stderr,
        &["cannot be sealed"],
    );
    configure(&rig, "[agents.codex]\nsandbox = true");
    assert_has(
        &rig.refused(&["new", "--sandbox", "danger-full-access"]),
        &["[agents.codex] has `sandbox = true`"],
    );

    std::fs::remove_file(rig.scratch.path("bin/bwrap")).unwrap();
    assert_has(
        &rig.task(&["SAY hello"]).succeeded().stderr,
        &["sealed, workspace-write"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn codex_does_without_its_own_sandbox_where_that_cannot_be_made_inside() {
    let Some((mut rig, real)) = rig().zip(programs::system("bwrap")) else {
        return;
    };
    let script = format!(
        "case \"$1 $2\" in '--unshare-user-try '*) exec {} --unshare-user --disable-userns \"$@\";; esac; exit 1",
        real.display()
    );
    super::start_with_bwrap(&mut rig, &script);
    for (mode, writes) in [("workspace-write", true), ("read-only", false)] {
        rig.task(&[
            "--sandbox",
            mode,
            "--name",
            mode,
            &format!("RUN echo $((6*7)); touch {mode} ~/outside"),
        ])
        .succeeded();
        rig.sessions(&["pause", mode]);
        assert_has(&rig.turn(mode, "RUN echo again-$((6*7))"), &["again-42"]);
        assert_eq!(rig.scratch.path("project").join(mode).exists(), writes);
    }
    assert!(!rig.scratch.path("home/outside").exists());
}

#[test]
#[ignore = "needs real programs"]
fn a_host_is_opened_by_a_flag_the_config_a_manifest_or_a_trusted_project() {
    let Some(mut rig) = rig() else { return };
    rig.start().commit();
    let server = Fake::saying("");
    let host = format!("127.0.0.1:{}", server.port);
    let fetch = format!("RUN curl -s --noproxy '' {}/models", server.url());
    let reaches = |flags: &[&str]| {
        let before = server.received().len();
        let done = rig.task(&[flags, &[&fetch]].concat()).succeeded();
        (server.received().len() > before, done.stderr)
    };
    let (reached, said) = reaches(&["--name", "first"]);
    assert!(!reached);
    let advice = format!("`--allow-host {host}`");
    assert_has(&said, &["sealed, workspace-write; no network", &advice]);
    assert_has(
        &rig.model.last_request().to_string(),
        &[&advice, "You work in a sandbox"],
    );
    assert!(reaches(&["--allow-host", &host]).0);

    rig.scratch.write(
        "project/.crossdex.toml",
        format!("\u{feff}[sandbox]\r\nhosts = [' {host}']\r\n"),
    );
    let (reached, said) = reaches(&[]);
    assert!(
        !reached && said.contains("[sandbox] in .crossdex.toml is not used"),
        "{said}"
    );
    rig.trust_the_project();
    assert!(reaches(&["--check", "! echo >> .crossdex.toml"]).0);
    std::fs::remove_file(rig.scratch.path("project/.crossdex.toml")).unwrap();

    let id = created(
        &rig,
        &format!("egress: {{ allow_hosts: ['{host}'] }}\npermissions: {{ default: allow }}"),
    )
    .0["session_id"]
        .take();
    let before = server.received().len();
    rig.turn(id.as_str().unwrap(), &fetch);
    assert_eq!(
        sandbox_of(&rig, id.as_str().unwrap()),
        format!("sealed, workspace-write; reaches {host}")
    );

    // The first job's agent is still running, in the seal that it started in, and its next turn gets a new one.
    configure(&rig, &format!("[sandbox]\nhosts = ['{host}']"));
    assert_has(&sandbox_of(&rig, "first"), &[&host]);
    rig.turn("first", &fetch);
    assert_eq!(server.received().len(), before + 2);
}

#[test]
#[ignore = "needs real programs"]
fn two_jobs_have_the_same_port_at_once() {
    let Some(mut rig) = rig() else { return };
    rig.start();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let port = taken.local_addr().unwrap().port();
    let serve = format!(
        "import os, socket, sys, time\ns = socket.create_server(('127.0.0.1', {port}))\nopen(sys.argv[1], 'w')\n\
         while not os.path.exists(sys.argv[2]): time.sleep(0.05)\nsocket.create_connection(s.getsockname())"
    );
    rig.scratch.write("project/serve.py", serve);
    let checks = ["python3 serve.py a b", "python3 serve.py b a"];
    let jobs = checks
        .map(|check| Process::spawn(&mut rig.crossdex(&["task", "--check", check, "SAY hello"])));
    for job in jobs {
        job.finish().succeeded();
    }
}

#[test]
#[ignore = "needs real programs"]
fn a_fork_keeps_its_memory_and_the_last_removal_takes_the_seals_home() {
    let Some(mut rig) = rig() else { return };
    rig.start().commit();
    rig.task(&["--worktree", "--name", "first", "apple"])
        .succeeded();
    assert_eq!(rig.json(&["fork", "first", "second"])["origin"], "fork");
    rig.sessions(&["rm", "first"]);
    assert_has(&rig.turn("second", "cherry"), &["remembers apple+cherry."]);
    let lifted = rig.json(&["fork", "second", "third", "--sandbox", "danger-full-access"]);
    assert_eq!(
        json!([lifted["origin"], lifted["confinement"]["kind"]]),
        json!(["hand_over", "open"])
    );
    rig.sessions(&["rm", "second"]);
    assert_eq!(
        std::fs::read_dir(rig.scratch.path("home/crossdex/sandboxes"))
            .unwrap()
            .count(),
        0
    );
}

#[test]
#[ignore = "needs real programs"]
fn doctor_starts_each_installed_agent_in_a_seal() {
    let Some((rig, opencode)) = rig().zip(programs::opencode()) else {
        return;
    };
    let outside = rig.scratch.write("home/tools/agent.sh", "");
    let wrapper = rig
        .scratch
        .script("wrapper", &format!(". {}", outside.display()));
    configure(
        &rig,
        &format!(
            "[agents.opencode]\ncommand = [{opencode:?}, 'acp']\n[agents.wrapped]\ncommand = [{wrapper:?}]"
        ),
    );
    let report =
        Process::run(&mut rig.crossdex(&["doctor", "--base-url", &rig.model.fake.url()])).stdout;
    assert_has(
        &report,
        &[
            "it can be made",
            "codex starts in it",
            "opencode starts in it",
            "wrapped does not start in it",
            "tools/agent.sh",
        ],
    );
    assert_eq!(
        std::fs::read_dir(rig.scratch.path("home/crossdex/sandboxes"))
            .unwrap()
            .count(),
        0
    );
}
