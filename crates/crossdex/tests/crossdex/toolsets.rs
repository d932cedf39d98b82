//! Real Codex under the lean and constrained toolsets. The files on disk are the judge.

use std::path::Path;

use crossdex_testkit::chat::{self, messages, text_of, tool_names};
use crossdex_testkit::programs::codexes;
use crossdex_testkit::{Fake, Process, Reply, Scratch, Terminal, Value, assert_has, json};

use crate::{crossdex, exec_command, run_command, trust_project};

/// A model that writes these actions, as calls or as JSON by what it is offered, and then says "Done."
fn acting(actions: Vec<Value>) -> Fake {
    let mut actions = actions.into_iter().enumerate();
    Fake::new(move |body| {
        let is_constrained = body["response_format"]["json_schema"]["name"] == "action";
        if body["response_format"].is_object() && !is_constrained {
            return Reply::text(r#"{"title":"A title"}"#);
        }
        match actions.next() {
            None if is_constrained => Reply::text(r#"{"action":"answer","text":"Done."}"#),
            None => Reply::text("Done."),
            Some((_, action)) if is_constrained => Reply::text(&action.to_string()),
            Some((number, mut action)) => {
                let name = action.as_object_mut().unwrap().shift_remove("action");
                let call = chat::fragment(0, format!("call_{number}"), name, action.to_string());
                Reply::Stream(chat::stream([call]))
            }
        }
    })
}

fn use_toolset(scratch: &Scratch, toolset: &str) {
    let config = format!("[models.test-model]\ntoolset = '{toolset}'\n");
    scratch.write("home/crossdex/config.toml", config);
}

/// What the model was told after each of its actions.
fn outcomes(fake: &Fake) -> Vec<String> {
    let requests = fake.requests();
    let last = |body| text_of(messages(body).last().unwrap());
    requests[1..].iter().map(last).collect()
}

fn read(scratch: &Scratch, name: &str) -> String {
    scratch.read(&format!("project/{name}"))
}

fn work(scratch: &Scratch, codex: &Path, actions: Vec<Value>) -> (Fake, String) {
    let fake = acting(actions);
    let mut command = exec_command(scratch, &fake, codex, &["--json", "Do it."]);
    let events = Process::run(&mut command).succeeded().stdout;
    (fake, events)
}

#[test]
#[ignore = "needs real programs"]
fn each_action_is_done_by_codex_and_told_back_as_the_model_wrote_it() {
    for ((_, codex), toolset) in codexes().into_iter().zip(["constrained", "lean"]) {
        let scratch = Scratch::default();
        use_toolset(&scratch, toolset);
        scratch.write("project/AGENTS.md", "Indent with tabs.\n");
        scratch.write("project/a.txt", "old_name one\nold_names two\n");
        scratch.write("project/sub/b.txt", "x\n(old_name)\n");
        scratch.write(
            "project/stack.py",
            "class Stack:\n  def push(self):\n    pass\n",
        );
        scratch.write("project/test_it.py", "assert 1 == 2, 'not equal'\n");
        let (fake, events) = work(
            &scratch,
            &codex,
            vec![
                json!({ "action": "read", "path": "sub" }),
                json!({ "action": "search", "text": "TWO" }),
                json!({ "action": "rename", "old": "old_name", "new": "fresh" }),
                json!({ "action": "replace", "path": "a.txt", "old": "one\nold_n", "new": "1\nn" }),
                json!({ "action": "append", "path": "stack.py", "text": "def pop(self):\n  pass" }),
                json!({ "action": "write", "path": "new/c.sh", "text": "if true; then\n" }),
                json!({ "action": "rename", "old": "sub/b.txt", "new": "b.txt" }),
                json!({ "action": "test" }),
                json!({ "action": "run", "command": "echo $((6 * 7)); exit 3" }),
                json!({ "action": "read" }),
            ],
        );
        assert_eq!(read(&scratch, "a.txt"), "fresh 1\nnames two\n");
        assert_eq!(read(&scratch, "b.txt"), "x\n(fresh)\n");
        assert!(read(&scratch, "stack.py").ends_with("pass\n\n  def pop(self):\n    pass\n"));
        assert_has(&events, &["file_change", r#""text":"Done.""#]);
        let expected = [
            "b.txt",
            "2:old_names two",
            "Changed a.txt, sub/b.txt.",
            "Changed a.txt.",
            "Changed stack.py.",
            "syntax error",
            "Moved",
            "not equal",
            "code 3:\n42",
            "missing field `path`",
        ];
        let told = outcomes(&fake);
        assert_eq!(told.len(), expected.len(), "{told:#?}");
        for (told, expected) in told.iter().zip(expected) {
            assert_has(told, &[expected]);
        }

        let requests = fake.requests();
        for pair in requests.windows(2) {
            assert!(messages(&pair[1]).starts_with(messages(&pair[0])));
        }
        let last = requests.last().unwrap();
        assert_eq!(tool_names(last).is_empty(), toolset == "constrained");
        let sent = last.to_string();
        assert_has(&sent, &["Indent with tabs."]);
        let folder = scratch.path("project").display().to_string();
        assert!(
            !requests[0].to_string().contains(&folder),
            "{}",
            requests[0]
        );
        assert!(
            !sent.contains("Begin Patch") && !sent.contains("Chunk ID"),
            "{sent}"
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn an_edit_that_could_lose_work_is_turned_back_with_the_file_and_changes_nothing() {
    for ((_, codex), toolset) in codexes().into_iter().zip(["lean", "constrained"]) {
        let scratch = Scratch::default();
        use_toolset(&scratch, toolset);
        let long: String = (1..=9000).map(|line| format!("line {line};\n")).collect();
        scratch.write("project/long.txt", &long);
        scratch.write("project/twice.txt", "aaa\n");
        scratch.write("project/unread.txt", "precious\n");
        scratch.write("project/stale.txt", "first\n");
        let (fake, _) = work(
            &scratch,
            &codex,
            vec![
                json!({ "action": "write", "path": "unread.txt", "text": "gone" }),
                json!({ "action": "replace", "path": "twice.txt", "old": "aa", "new": "b" }),
                json!({ "action": "replace", "path": "twice.txt", "old": "c", "new": "b" }),
                json!({ "action": "read", "path": "stale.txt" }),
                json!({ "action": "run", "command": "echo second >> stale.txt" }),
                json!({ "action": "write", "path": "stale.txt", "text": "third" }),
                json!({ "action": "write", "path": "./stale.txt", "text": "first\nsecond\nthird" }),
                json!({ "action": "read", "path": "long.txt" }),
                json!({ "action": "write", "path": "long.txt", "text": "gone" }),
                json!({ "action": "replace", "path": "long.txt", "old": "line 4500;", "new": "half" }),
                json!({ "action": "append", "path": "none/../unread.txt", "text": "gone" }),
                json!({ "action": "write", "path": "unread.txt/", "text": "gone" }),
            ],
        );
        let told = outcomes(&fake);
        assert_has(&told[0], &["Nothing was changed", "precious"]);
        assert_has(&told[1], &["more than once"]);
        assert_has(&told[2], &["not in the file"]);
        assert_has(&told[5], &["Nothing was changed", "first\nsecond"]);
        assert_has(&told[7], &["line 200;", "from_line 201"]);
        assert_has(&told[8], &["too long"]);
        assert_eq!(read(&scratch, "unread.txt"), "precious\n");
        assert_eq!(read(&scratch, "twice.txt"), "aaa\n");
        assert_eq!(read(&scratch, "stale.txt"), "first\nsecond\nthird\n");
        assert!(read(&scratch, "long.txt") == long.replace("line 4500;", "half"));
    }
}

#[test]
#[ignore = "needs real programs"]
fn an_edit_that_breaks_a_file_is_taken_back_and_the_answer_says_what_is_not_done() {
    let Some((_, codex)) = codexes().into_iter().next() else {
        return;
    };
    let scratch = Scratch::default();
    use_toolset(&scratch, "constrained");
    let sound =
        "\"\"\"About.\n\nMore.\"\"\"\ndef one():\n    return 0\n\n\ndef two():\n    return 0\n";
    scratch.write("project/sums.py", sound);
    scratch.write("project/broken.py", "a = (\nb = (\n");
    scratch.write(
        "project/test_sums.py",
        "import sums\nassert sums.two() == 2\n",
    );
    let (fake, events) = work(
        &scratch,
        &codex,
        vec![
            json!({ "action": "change" }),
            json!({ "action": "append", "path": "sums.py", "text": "def three()\n    pass" }),
            json!({ "action": "replace", "path": "sums.py", "old": "def one():", "new": "def one(" }),
            json!({ "action": "replace", "path": "sums.py", "old": "return 0", "new": "return 2" }),
            json!({ "action": "write", "path": "sums.py", "text": "def three():\n    pass" }),
            json!({ "action": "append", "path": "sums.py", "text": "def two():" }),
        ],
    );
    let told = outcomes(&fake);
    assert_has(&told[1], &["taken back", "expected ':'"]);
    assert_has(&told[2], &["taken back", "SyntaxError"]);
    assert_has(&told[3], &[r#""new":"def two():\n    return 2""#]);
    assert_has(&told[4], &["would erase"]);
    assert_eq!(read(&scratch, "sums.py"), sound);
    assert_has(&events, &["no edit was made"]);

    let (fake, events) = work(
        &scratch,
        &codex,
        vec![
            json!({ "action": "debug", "command": "touch made" }),
            json!({ "action": "replace", "path": "broken.py", "old": "a = (", "new": "a = 1" }),
            json!({ "action": "append", "path": "sums.py", "text": "import os" }),
        ],
    );
    let told = outcomes(&fake);
    assert_has(
        &told[0],
        &[
            "test_sums.py:\nimport sums",
            "sums.py:\n\"\"\"About",
            "AssertionError",
        ],
    );
    assert_has(&told[2], &["Changed sums.py.", "AssertionError"]);
    assert!(!scratch.path("project/made").exists());
    assert_eq!(read(&scratch, "broken.py"), "a = 1\nb = (\n");
    assert_eq!(
        read(&scratch, "sums.py"),
        sound.replace("def one", "import os\n\ndef one")
    );
    assert_has(&events, &["fails after it too"]);
}

#[test]
#[ignore = "needs real programs"]
fn files_that_the_user_names_are_shown_at_once_in_a_large_project() {
    let Some((_, codex)) = codexes().into_iter().next() else {
        return;
    };
    let scratch = Scratch::default();
    use_toolset(&scratch, "constrained");
    for number in 0..50 {
        scratch.write(
            &format!("project/part{number}/mod.rs"),
            format!("// part {number}."),
        );
    }
    scratch.write("project/deep/er/.settings", "depth = 2");
    let fake = acting(vec![json!({ "action": "explore" })]);
    let prompt = "See .settings, mod.rs and `part7/mod.rs`.";
    Process::run(&mut exec_command(&scratch, &fake, &codex, &[prompt])).succeeded();
    let told = outcomes(&fake).remove(0);
    assert_has(&told, &["deep/er/.settings:\ndepth = 2", "// part 7."]);
    assert_eq!(told.matches("// part").count(), 1);
}

#[test]
#[ignore = "needs real programs"]
fn a_models_text_stays_text_and_files_keep_their_bom_and_line_ends() {
    let Some((_, codex)) = codexes().into_iter().next() else {
        return;
    };
    let scratch = Scratch::default();
    use_toolset(&scratch, "lean");
    scratch.write("project/dos.txt", "\u{feff}one\r\ntwo\r\nthree\r\n");
    let name = "-n 'a' \"b\" $(touch made) `touch made`; *.txt";
    let text = "$(touch made) 'q' \\n\nEND\n*** End Patch\n*** Delete File: dos.txt\n@@\n\n-é\n";
    let (fake, _) = work(
        &scratch,
        &codex,
        vec![
            json!({ "action": "write", "path": name, "text": text }),
            json!({ "action": "read", "path": name }),
            json!({ "action": "search", "text": "$(touch made) 'q'" }),
            json!({ "action": "replace", "path": name, "old": "END\n*** End Patch", "new": "*** End Patch\n+" }),
            json!({ "action": "write", "path": "x\n*** Delete File: dos.txt", "text": "" }),
            json!({ "action": "replace", "path": "dos.txt", "old": "one\ntwo", "new": "1\n2" }),
        ],
    );
    let told = outcomes(&fake);
    assert_has(&told[1], &[text.trim_end()]);
    assert_has(&told[2], &["1:$(touch made) 'q'"]);
    assert_has(&told[4], &["not done"]);
    let edited = text.replace("END\n*** End Patch", "*** End Patch\n+");
    assert_eq!(read(&scratch, name), edited);
    assert_eq!(read(&scratch, "dos.txt"), "\u{feff}1\r\n2\r\nthree\r\n");
    assert!(!scratch.path("project/made").exists());
}

#[test]
#[ignore = "needs real programs"]
fn the_sandbox_holds_and_a_thread_goes_on_under_another_toolset() {
    let Some((_, codex)) = codexes().into_iter().next() else {
        return;
    };
    let scratch = Scratch::default();
    use_toolset(&scratch, "constrained");
    let outside = scratch.path("outside.txt");
    let (fake, _) = work(
        &scratch,
        &codex,
        vec![
            json!({ "action": "write", "path": "kept.txt", "text": "kept" }),
            json!({ "action": "write", "path": outside, "text": "out" }),
        ],
    );
    assert!(!outside.exists());
    assert_has(&outcomes(&fake)[1], &["not done"]);

    let resume = |toolset, actions| {
        use_toolset(&scratch, toolset);
        let fake = acting(actions);
        let mut command = exec_command(&scratch, &fake, &codex, &["resume", "--last", "Go on."]);
        Process::run(&mut command).succeeded();
        fake.requests().pop().unwrap()
    };
    let native = resume(
        "native",
        vec![json!({ "action": "exec_command", "cmd": "echo mine" })],
    );
    assert!(tool_names(&native).contains(&"apply_patch"));
    assert_has(&native.to_string(), &["Add File: kept.txt"]);
    let lean = resume(
        "lean",
        vec![json!({ "action": "write", "path": "kept.txt", "text": "kept\nnew" })],
    );
    assert_has(&lean.to_string(), &["Created kept.txt.", "echo mine"]);
    assert_eq!(read(&scratch, "kept.txt"), "kept\nnew\n");
}

#[test]
#[ignore = "needs real programs"]
fn the_tui_shows_an_edit_as_a_diff_and_asks_before_a_command_leaves_the_sandbox() {
    let Some((_, codex)) = codexes().into_iter().next() else {
        return;
    };
    let scratch = Scratch::default();
    use_toolset(&scratch, "constrained");
    trust_project(&scratch);
    scratch.write("project/a.txt", "limit = 30\n");
    let fake = acting(vec![
        json!({ "action": "replace", "path": "a.txt", "old": "30", "new": "60" }),
        json!({ "action": "run", "command": "touch ../home/out", "outside_sandbox": "May I leave?" }),
    ]);
    let arguments = ["-s", "workspace-write", "-a", "on-request", "Do it."];
    let tui = Terminal::spawn(&run_command(&scratch, &fake, &codex, &arguments));
    for text in ["-limit = 30", "+limit = 60", "May I leave?"] {
        tui.see(text);
    }
    assert!(!scratch.path("home/out").exists());
    tui.press_until("y", || scratch.path("home/out").exists());
    tui.see("Done.");
}

#[test]
#[ignore = "needs real programs"]
fn doctor_tries_jobs_under_each_toolset_and_names_the_best() {
    let Some((_, codex)) = codexes().into_iter().next() else {
        return;
    };
    // It can do one of the jobs, and only with plain tools.
    let fake = Fake::new(|body| match messages(body).last().unwrap() {
        last if last["role"] == "tool" => Reply::text(&text_of(last)),
        last if tool_names(body).contains(&"read") && text_of(last).contains("plan.txt") => {
            Reply::Stream(chat::calling("read", r#"{"path":"plan.txt"}"#))
        }
        _ => Reply::text("I cannot."),
    });
    let scratch = Scratch::default();
    let mut doctor = crossdex(&scratch, &["doctor", "--jobs", "--base-url", &fake.url()]);
    let output = Process::run(doctor.env("CROSSDEX_CODEX", codex)).succeeded();
    assert_has(
        &output.stderr,
        &["lean, job 1 of 4 (answer from a file): passed"],
    );
    let words = output
        .stdout
        .split_whitespace()
        .collect::<Vec<_>>()
        .join(" ");
    assert_has(
        &words,
        &[
            "native 0 of 4",
            "lean 1 of 4",
            "constrained 0 of 4",
            "[models.\"test-model\"] toolset = \"lean\"",
        ],
    );
}
