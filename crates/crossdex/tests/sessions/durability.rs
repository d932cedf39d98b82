//! Nothing acknowledged is lost, and no command waits in silence.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crossdex_testkit::{Postgres, Process, assert_has, eventually, json, refusal};
use rusqlite::Connection;

use crate::manifests::created;
use crate::rig::{Rig, Stop, TOKEN, on_newest, versions};

const STORE: &str = "home/crossdex/sessions.db";

#[test]
#[ignore = "needs real programs"]
fn fork_that_is_cut_short_never_shares_its_parents_thread() {
    on_newest(|rig| {
        // Codex cannot start while the gate is shut, so the kill falls between the copy and the
        // fork of the thread.
        let [gate, reached] =
            ["tmp/shut", "tmp/reached"].map(|name| rig.scratch.path(name).display().to_string());
        let script = format!(
            "while [ -e {gate} ]; do touch {reached}; sleep 0.05; done; exec {} \"$@\"",
            rig.agent.path.display()
        );
        rig.agent.path = rig.scratch.script("gated", &script);
        rig.end_host(15);
        let id = rig.start().session("work");
        rig.turn("work", "apple");
        rig.scratch.write("tmp/shut", "");
        let mut client = rig.client();
        client.send(json!({ "id": 9, "method": "thread/fork", "params": { "threadId": id } }));
        eventually(|| Path::new(&reached).exists().then_some(()), String::new);
        rig.host.as_ref().unwrap().signal(9);
        std::fs::remove_file(gate).unwrap();
        rig.end_host(9);
        for fork in rig
            .start()
            .json(&["list"])
            .as_array()
            .unwrap()
            .iter()
            .filter(|listed| listed["name"] != "work")
        {
            rig.turn(fork["name"].as_str().unwrap(), "banana");
            rig.sessions(&["pause", fork["name"].as_str().unwrap()]);
        }
        assert_has(&rig.turn("work", "cherry"), &["remembers apple+cherry."]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn transfers_keep_away_from_the_stores_own_files() {
    on_newest(|rig| {
        let home = rig.scratch.path("home/crossdex");
        let id =
            rig.json(&["new", "first", "--workspace", home.to_str().unwrap()])["session_id"].take();
        let files = format!("/sessions/{}/workspace", id.as_str().unwrap());
        std::fs::hard_link(rig.scratch.path(STORE), home.join("other-name")).unwrap();
        for path in ["sessions.db", "sessions.db-shm", "other-name"] {
            assert_has(
                &rig.api("GET", &format!("{files}/download?path={path}"), &[], "")
                    .text(),
                &["store backup"],
            );
        }
        assert_has(
            &rig.api(
                "POST",
                &format!("{files}/upload?path=sessions.db-wal"),
                &[],
                "x",
            )
            .text(),
            &["store backup"],
        );
        rig.api(
            "GET",
            &format!("{files}/download?path=.&as_archive=true"),
            &[],
            "",
        )
        .lines()
        .for_each(drop);
        rig.run(&["token", "list"]);
        rig.session("second");
        rig.end_host(9);
        assert_has(&rig.start().sessions(&["list"]), &["first", "second"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn damaged_rows_cost_only_their_own_session() {
    on_newest(|rig| {
        ["record", "event", "sound"]
            .iter()
            .for_each(|name| drop(rig.session(name)));
        rig.sessions(&["send", "event", "SLOW start"]);
        let _answer = rig.model.slow_answer();
        rig.end_host(9);
        let damage = "UPDATE sessions SET record = '{' WHERE name = 'record'; UPDATE events SET body = '{' WHERE body LIKE '%run.started%'";
        Connection::open(rig.scratch.path(STORE))
            .unwrap()
            .execute_batch(damage)
            .unwrap();
        assert_has(
            &rig.start().sessions(&["list"]),
            &["damaged", "record", "event", "sound"],
        );
        assert_has(&rig.turn("sound", "apple"), &["remembers apple."]);
        assert_has(
            &rig.refused(&["send", "record", "apple"]),
            &["record", "damaged"],
        );
        ["record", "event"]
            .iter()
            .for_each(|name| drop(rig.sessions(&["rm", name])));
        assert_eq!(rig.json(&["list"]).as_array().unwrap().len(), 1);
    });
}

#[test]
#[ignore = "needs real programs"]
fn store_that_a_kill_left_with_a_hot_journal_opens() {
    let Some(mut rig) = versions().first().map(Rig::new) else {
        return;
    };
    let writing = Connection::open(rig.scratch.path("tmp/new.db")).unwrap();
    let spilling = "PRAGMA cache_size = 1; BEGIN; CREATE TABLE filler (bytes); INSERT INTO filler VALUES (zeroblob(1000000))";
    writing.execute_batch(spilling).unwrap();
    for ending in ["", "-journal"] {
        rig.scratch.write(
            &format!("{STORE}{ending}"),
            std::fs::read(rig.scratch.path(&format!("tmp/new.db{ending}"))).unwrap(),
        );
    }
    rig.start().session("work");
}

/// A process loses its locks on a file when it closes that, however it had opened it. The kernel's list is the judge.
#[test]
#[ignore = "needs real programs"]
fn store_in_a_sessions_folder_stays_locked_and_out_of_checkpoints() {
    for ignored in [None, Some(""), Some("here.db*")] {
        let Some(mut rig) = versions().first().map(Rig::new) else {
            return;
        };
        if let Some(ignored) = ignored {
            rig.scratch.write("project/.gitignore", ignored);
            rig.scratch
                .write("project/.crossdex.toml", "worktree.copy = ['*.db*']");
            rig.commit();
        }
        rig.start_with(rig.serve_command().args(["--store", "here.db"]))
            .session("work");
        rig.turn("work", "apple");
        rig.turn("work", "banana");
        assert!(!rig.sessions(&["undo", "work"]).contains("here.db"));
        if ignored.is_some() {
            rig.sessions(&["new", "apart", "--worktree"]);
            assert!(!rig.workspace_of("apart").join("here.db").exists());
        }
        assert_has(&rig.turn("work", "cherry"), &["remembers apple+cherry."]);

        let locks = std::fs::read_to_string("/proc/locks").unwrap();
        let host = format!(" {} ", rig.host.as_ref().unwrap().id());
        for file in ["project/here.db", "project/here.db-shm"] {
            let inode = format!(":{} ", rig.scratch.path(file).metadata().unwrap().ino());
            let is_on_it = |lock: &str| lock.contains(&host) && lock.contains(&inode);
            assert!(locks.lines().any(is_on_it), "{ignored:?} {file}: {locks}");
        }
    }
}

#[test]
#[ignore = "needs real programs"]
fn backup_beside_a_busy_host_opens_whole() {
    let Some(postgres) = Postgres::new() else {
        return;
    };
    for store in ["first.db".to_owned(), postgres.url()] {
        let Some(mut rig) = versions().first().map(Rig::new) else {
            return;
        };
        rig.start_with(rig.serve_command().args(["--store", &store]))
            .session("work");
        rig.turn("work", "apple");
        rig.sessions(&["send", &rig.session("busy"), "SLOW start"]);
        let (answer, backup) = (
            rig.model.slow_answer(),
            ["store", "backup", "copy.db", "--store", &store],
        );
        let backing_up = Process::spawn(&mut rig.crossdex(&backup));
        eventually(
            || {
                answer.say(1..=5);
                backing_up.stdout().contains("Backed up").then_some(())
            },
            String::new,
        );
        assert_has(&refusal(&mut rig.crossdex(&backup)), &["exists already"]);
        rig.end_host(9);
        rig.start_with(rig.serve_command().args(["--store", "copy.db"]));
        assert_has(&rig.turn("work", "banana"), &["remembers apple+banana."]);
        assert_eq!(
            rig.json(&["show", "busy"])["last_turn_status"],
            "interrupted"
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn stop_returns_once_the_host_has_gone_and_names_the_work_that_it_cut() {
    let Some(rig) = versions().first().map(Rig::new) else {
        return;
    };
    let _stop = Stop(&rig);
    rig.configure(&[("lab", &rig.model)]);
    rig.sessions(&["send", &rig.session("work"), "ASK first"]);
    rig.wait_for("work", "activity", "waiting_for_approval");
    std::fs::remove_file(rig.scratch.path("home/crossdex/host.json")).unwrap();
    assert_has(
        &Process::run(&mut rig.crossdex(&["stop"]))
            .succeeded()
            .stderr,
        &["interrupted", "work"],
    );
    assert!(
        !rig.scratch.path(&format!("{STORE}-wal")).exists(),
        "the store is still open"
    );
    assert_has(&rig.sessions(&["list"]), &["interrupted"]);
}

#[test]
#[ignore = "needs real programs"]
fn command_says_what_it_is_waiting_for() {
    on_newest(|rig| {
        let (host, program) = (rig.host.as_ref().unwrap(), env!("CARGO_BIN_EXE_crossdex"));
        let mut command = rig.scratch.command("sh");
        host.signal(19);
        let status = Process::spawn(
            command
                .args(["-c", "\"$0\" status 2>&1", program])
                .env("CROSSDEX_TOKEN", TOKEN),
        );
        status.line_with("waiting for the host");
        host.signal(18);
        assert_has(&status.finish().succeeded().stdout, &["is running"]);
    });
}

#[test]
#[ignore = "needs real programs"]
fn workspace_of_a_killed_clone_and_a_deleted_sessions_secret_are_gone() {
    on_newest(|rig| {
        let secrets = "secrets: [{ name: PASS, source: tenantSecret, value: hunter2hunter2 }]";
        let (kept, _) = created(rig, &format!("name: kept\n{secrets}"));
        rig.scratch.script("git", "touch cloning; exec sleep 614");
        rig.end_host(15);
        let path = format!(
            "{}:{}",
            rig.scratch.path("bin").display(),
            std::env::var("PATH").unwrap()
        );
        rig.start_with(rig.serve_command().env("PATH", path));
        let cloning = rig.post_and_linger("/sessions", "application/x-yaml", "repos: ['/absent']");
        eventually(
            || {
                rig.scratch
                    .files("home/crossdex/workspaces")
                    .keys()
                    .any(|file| file.ends_with("cloning"))
                    .then_some(())
            },
            String::new,
        );
        rig.end_host(9);
        drop(cloning);
        rig.start();
        let folders = || {
            std::fs::read_dir(rig.scratch.path("home/crossdex/workspaces"))
                .unwrap()
                .flatten()
                .filter(|entry| entry.path().is_dir())
                .map(|entry| entry.path())
                .collect::<Vec<_>>()
        };
        eventually(
            || (folders() == [Path::new(kept["workspace"].as_str().unwrap())]).then_some(()),
            || format!("{:?}", folders()),
        );
        rig.sessions(&["rm", "kept"]);
        rig.end_host(15);
        assert!(
            !String::from_utf8_lossy(&std::fs::read(rig.scratch.path(STORE)).unwrap())
                .contains("hunter2")
        );
    });
}

#[test]
#[ignore = "needs real programs"]
fn postgres_is_reached_as_psql_reaches_it_and_must_be_utf8() {
    let Some((postgres, rig)) = Postgres::new().zip(versions().first().map(Rig::new)) else {
        return;
    };
    postgres.stop();
    postgres.start("-k /tmp");
    let (port, list) = (postgres.port, |url: &str| {
        let mut command = rig.crossdex(&["token", "list", "--store", url]);
        command
            .env("PGUSER", "crossdex")
            .env("PGPASSWORD", Postgres::PASSWORD);
        command
    });
    for url in [
        format!("postgres:///postgres?host=/tmp&port={port}"),
        format!("postgres://crossdex@%2Ftmp:{port}/postgres"),
        format!("postgres://crossdex@/postgres?hostaddr=127.0.0.1&port={port}"),
        format!("postgres://127.0.0.1:1,127.0.0.1:{port}/postgres"),
    ] {
        assert_has(
            &Process::run(&mut list(&url)).succeeded().stdout,
            &["no named tokens"],
        );
    }
    assert_has(
        &refusal(list(&postgres.url()).env("PGSSLMODE", "require")),
        &["TLS"],
    );
    postgres.query("CREATE DATABASE latin ENCODING 'LATIN1' LOCALE 'C' TEMPLATE template0");
    assert_has(
        &refusal(
            rig.serve_command()
                .args(["--store", &(postgres.url() + "?dbname=latin")]),
        ),
        &["LATIN1", "UTF"],
    );
}

#[test]
#[ignore = "needs real programs"]
fn warnings_of_every_part_reach_the_log() {
    on_newest(|rig| {
        rig.end_host(15);
        rig.start_with(
            rig.serve_command()
                .args(["--webhook", "http://127.0.0.1:1/"])
                .env("NO_PROXY", "127.0.0.1"),
        );
        rig.turn(&rig.session("work"), "apple");
        rig.host.as_ref().unwrap().line_with(r#""name":"webhook""#);
    });
}
