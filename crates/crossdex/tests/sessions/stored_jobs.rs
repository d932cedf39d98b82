//! A worktree job that a release stored, with a fork and its usage, must still be read, merged and removed.
//!
//! A worktree is tied to its repository by full paths. In the fixture they begin with `{root}`.

use std::fs;
use std::path::{Path, PathBuf};

use crossdex_testkit::{Postgres, Value, assert_has, eventually, json};

use crate::releases::{RELEASE_VARIABLE, assert_keeps, start};
use crate::rig::{Rig, versions};

const ROOT: &str = "{root}";
const DATABASE: &str = "home/crossdex/sessions.db";
/// Git would not keep a file or folder of its own name.
const DOT_GIT: &str = "dot-git";

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/stored-jobs")
}

fn root_of(rig: &Rig) -> String {
    rig.scratch
        .path("home")
        .parent()
        .unwrap()
        .display()
        .to_string()
}

fn replaced(bytes: Vec<u8>, old: &str, new: &str) -> Vec<u8> {
    String::from_utf8(bytes).map_or_else(
        |binary| binary.into_bytes(),
        |text| text.replace(old, new).into_bytes(),
    )
}

fn all_that_is_shown(rig: &Rig) -> Value {
    let session = |name| json!({ "record": rig.json(&["show", name]), "diff": rig.sessions(&["diff", name]) });
    let usage: Value = rig
        .run(&["usage", "--json", "--by", "day,model,thread"])
        .parse()
        .unwrap();
    json!({ "sessions": (["job", "variant"].map(session)), "usage": usage })
}

fn restore(rig: &Rig, fixture: &Path, postgres: Option<&Postgres>) {
    let root = root_of(rig);
    let files = walkdir::WalkDir::new(fixture.join("files"))
        .into_iter()
        .flatten();
    for file in files.filter(|file| file.path().is_file()) {
        let inside = file.path().strip_prefix(fixture.join("files")).unwrap();
        let inside = inside.to_str().unwrap().replace(DOT_GIT, ".git");
        rig.scratch.write(
            &inside,
            replaced(fs::read(file.path()).unwrap(), ROOT, &root),
        );
    }
    match postgres {
        Some(postgres) => postgres.restore(
            &fs::read_to_string(fixture.join("dump.sql"))
                .unwrap()
                .replace(ROOT, &root),
        ),
        None => move_sessions(rig, ROOT, &root),
    }
}

fn move_sessions(rig: &Rig, from: &str, to: &str) {
    let database = rusqlite::Connection::open(rig.scratch.path(DATABASE)).unwrap();
    let update = "UPDATE sessions SET record = replace(record, ?1, ?2), workspace = replace(workspace, ?1, ?2)";
    database.execute(update, [from, to]).unwrap();
}

#[test]
#[ignore = "needs real programs"]
fn a_stored_job_is_shown_as_it_was_and_merges() {
    let Some(codex) = versions().into_iter().next() else {
        return;
    };
    for release in fs::read_dir(fixtures()).unwrap().flatten() {
        for kind in ["sqlite", "postgres"] {
            let postgres = match (kind == "postgres").then(Postgres::new) {
                Some(None) => continue,
                postgres => postgres.flatten(),
            };
            let fixture = release.path().join(kind);
            let mut rig = Rig::new(&codex);
            restore(&rig, &fixture, postgres.as_ref());
            start(&mut rig, postgres.as_ref());
            let expected = fs::read_to_string(fixture.join("expected.json")).unwrap();
            let expected = expected.replace(ROOT, &root_of(&rig)).parse().unwrap();
            assert_keeps(&all_that_is_shown(&rig), &expected, kind);

            assert_has(&rig.refused(&["rm", "variant"]), &["not merged"]);
            rig.sessions(&["merge", "variant"]);
            assert_eq!(rig.git(&["show", "main:made.txt"]), "patched line");
            assert_eq!(rig.git(&["show", "main:more.txt"]), "more");
            rig.sessions(&["rm", "variant"]);
            assert_eq!(rig.git(&["worktree", "list"]).lines().count(), 2);
        }
    }
}

#[test]
#[ignore = "writes the fixtures of a release"]
fn write_fixtures() {
    let program = PathBuf::from(std::env::var_os(RELEASE_VARIABLE).unwrap());
    for kind in ["sqlite", "postgres"] {
        let fixture = fixtures().join(program.file_name().unwrap()).join(kind);
        let postgres = (kind == "postgres").then(|| Postgres::new().unwrap());
        let mut rig = Rig::new(&versions()[0]);
        rig.program.clone_from(&program);
        rig.scratch.write("project/first.txt", "first\n");
        rig.commit();
        start(&mut rig, postgres.as_ref());
        rig.task(&[
            "--worktree",
            "--name",
            "job",
            "--check",
            "test -f made.txt",
            "WORK",
        ])
        .succeeded();
        rig.sessions(&["fork", "job", "variant"]);
        rig.turn("variant", "RUN echo more > more.txt");
        for name in ["job", "variant"] {
            rig.sessions(&["pause", name]);
        }
        let requests = format!(",{},0,", rig.model.fake.requests().len());
        eventually(
            || {
                rig.run(&["usage", "--csv"])
                    .contains(&requests)
                    .then_some(())
            },
            || rig.run(&["usage"]),
        );
        let mut files = vec![(
            "expected.json".to_owned(),
            format!("{}\n", all_that_is_shown(&rig)).into_bytes(),
        )];
        rig.end_host(15);

        let root = root_of(&rig);
        match postgres {
            Some(postgres) => files.push(("dump.sql".to_owned(), postgres.dump().into_bytes())),
            None => move_sessions(&rig, &root, ROOT),
        }
        for folder in [
            "project",
            "home/crossdex/workspaces",
            "home/crossdex/home-id",
            DATABASE,
        ] {
            for (path, bytes) in rig.scratch.files(folder) {
                let inside = path.strip_prefix(&root).unwrap().to_str().unwrap();
                if !inside.contains(".git/hooks")
                    && !inside.ends_with(".git/info/exclude")
                    && !inside.ends_with("description")
                {
                    files.push((format!("files/{}", inside.replace(".git", DOT_GIT)), bytes));
                }
            }
        }
        for (path, bytes) in files {
            fs::create_dir_all(fixture.join(&path).parent().unwrap()).unwrap();
            fs::write(fixture.join(path), replaced(bytes, &root, ROOT)).unwrap();
        }
    }
}
