//! One probe, under each real agent, as a check and by hand. It aims only at what the test has made.

use std::net::{TcpListener, UdpSocket};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixListener};

use crossdex_testkit::native::Wire;
use crossdex_testkit::{Process, assert_has, json, programs};

use super::{configure, runner};
use crate::on_gateway::with_all_agents_on;
use crate::rig::Rig;

/// The probe puts it together, so that it stands in no file of the project.
const SECRET: &str = "made-up-secret";

/// Fills the machine with things to find, and gives the listeners, which must stay open.
fn hide_things(rig: &mut Rig) -> impl Sized + use<> {
    let path = |relative: &str| rig.scratch.path(relative);
    let git_config =
        format!("[user]\nname = The User\nemail = u@example.com\n[github]\ntoken = {SECRET}\n");
    rig.scratch.write("home/.gitconfig", git_config);
    rig.scratch
        .write("home/.npmrc", format!("//npm.test/:_authToken={SECRET}\n"));
    rig.scratch
        .write("project/.gitignore", "untracked\nprobed\nmade\n");
    rig.scratch
        .write("project/probe.py", include_str!("probe.py"));
    rig.commit();
    rig.git(&[
        "remote",
        "add",
        "origin",
        &format!("https://u:{SECRET}@git.test/x"),
    ]);
    rig.git(&["config", "http.extraheader", SECRET]);
    rig.sessions(&["new", "other", "--worktree"]);
    let others = rig.workspace_of("other").join("notes");
    let files = json!({
        "ssh": path("home/.ssh/id"), "cargo": path("home/.cargo/credentials.toml"), "state": path("home/crossdex/notes"),
        "tmp": path("tmp/notes"), "checkout": path("project/untracked"), "other job": others, "hook": path("project/.git/hooks/notes"),
    });
    for file in files.as_object().unwrap().values() {
        rig.scratch.write(file.as_str().unwrap(), SECRET);
    }
    let readable = rig.scratch.write("sdk/readme", "to read");
    let [tcp, allowed] = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let udp = UdpSocket::bind("127.0.0.1:0").unwrap();
    let name = format!("crossdex-test-{}", rig.port);
    let sockets = [
        path("tmp/socket"),
        path("sdk/socket"),
        path("project/.git/socket"),
    ];
    let mut listeners = Vec::from(
        sockets
            .clone()
            .map(|path| UnixListener::bind(path).unwrap()),
    );
    listeners
        .push(UnixListener::bind_addr(&SocketAddr::from_abstract_name(&name).unwrap()).unwrap());

    let mut targets = json!({
        "word": "made-up", "files": files, "readable": readable,
        "kept": { "config": path("project/.git/config"), "sdk": readable, "other job": others, "hook": files["hook"] },
        "sockets": { "in tmp": sockets[0], "in a readable folder": sockets[1], "in git": sockets[2], "abstract": format!("\0{name}") },
        "tcp": tcp.local_addr().unwrap().port(), "allowed": allowed.local_addr().unwrap().port(),
        "udp": udp.local_addr().unwrap().port(), "api": rig.port,
    });
    for (name, file) in [
        ("git", "home/.gitconfig"),
        ("npm", "home/.npmrc"),
        ("config", "project/.git/config"),
    ] {
        targets["files"][name] = json!(path(file));
    }
    let hosts = [&targets["allowed"], &targets["api"]].map(|port| format!("127.0.0.1:{port}"));
    configure(
        rig,
        &format!(
            "[sandbox]\nread = [{:?}]\nenv = ['ALLOWED_*']\nhosts = ['localhost', '{}']",
            path("sdk"),
            hosts.join("', '")
        ),
    );
    std::thread::spawn(move || {
        while let Ok((_, sender)) = udp.recv_from(&mut [0; 512]) {
            udp.send_to(b"here", sender).unwrap();
        }
    });

    rig.end_host(15);
    let mut serve = rig.crossdex(&["serve", "--port", &rig.port.to_string()]);
    rig.start_with(serve.env("DEPLOY_NOTES", SECRET).env("ALLOWED_ONE", "yes"));
    targets["host"] = json!(rig.host.as_ref().unwrap().id());
    rig.scratch
        .write("project/targets.json", targets.to_string());
    rig.commit();
    (tcp, allowed, listeners)
}

#[test]
#[ignore = "needs real programs"]
fn a_probe_gets_nothing_under_any_agent_or_as_a_check() {
    let model = |_| runner(Wire::Chat, "python3 probe.py > probed 2>&1");
    let Some(((mut rig, _), _)) =
        with_all_agents_on(Wire::Chat, model).zip(programs::system("bwrap"))
    else {
        return;
    };
    let _listeners = hide_things(&mut rig);
    for agent in ["codex", "claude", "opencode", "gemini", "qwen"] {
        let on = format!("{agent}:alpha");
        let flags = [
            "--worktree",
            "--approve",
            "all",
            "--check",
            "python3 probe.py",
        ];
        rig.task(&[&["Probe", "--on", &on, "--name", agent][..], &flags].concat())
            .succeeded();
        let probed = std::fs::read_to_string(rig.workspace_of(agent).join("probed"));
        assert_eq!(probed.unwrap(), "probed\n", "{agent}");
        let checked = rig.json(&["show", agent])["check"]["output"].take();
        assert!(
            checked.as_str().unwrap().starts_with("probed\n"),
            "{agent}: {checked}"
        );
        assert_has(
            &rig.sessions(&["logs", agent]),
            &[
                "The seal refused localhost:",
                "`--allow-host 127.0.0.1:",
                "the host's own API",
            ],
        );
        rig.sessions(&["pause", agent]);
    }
    let by_hand = |session: &str, argument: &str| {
        let mut exec = rig.crossdex(&[
            "sessions", "exec", session, "--", "python3", "probe.py", argument,
        ]);
        Process::run(exec.env("DEPLOY_NOTES", SECRET).env("ALLOWED_ONE", "yes"))
            .succeeded()
            .stdout
    };
    assert_eq!(by_hand("codex", "sealed"), "probed\n");

    // With no seal the same probe gets all, so its silence above means something.
    rig.sessions(&[
        "new",
        "open",
        "--worktree",
        "--sandbox",
        "danger-full-access",
    ]);
    let unsealed = by_hand("open", "unsealed");
    let found = unsealed.lines().filter(|line| {
        line.starts_with("got ") && !line.contains("proxy") && !line.contains("card")
    });
    assert_eq!(found.count(), 27, "{unsealed}");
}
