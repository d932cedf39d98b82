//! Real Codex at work through `crossdex run`.

use crossdex_testkit::chat::{self, fragment, messages, text_of, tool_names};
use crossdex_testkit::programs::{codexes, mcp_server};
use crossdex_testkit::{Fake, Process, Reply, Scratch, Value, json};

use crate::{assert_has, exec_command};

/// Four red pixels by four.
const PNG: &[u8] = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x04\0\0\0\x04\x08\x02\0\0\0&\x93\t)\0\0\0\x10IDATx\x9cc\xfc\xcf\x80\0L\x0cDq\x003\xd1\x01\x07:\x84>\xb8\0\0\0\0IEND\xaeB`\x82";

/// A model that thinks, then makes these batches of calls one after another, then says "finished".
fn worker(batches: Vec<Vec<(&'static str, Value)>>) -> Fake {
    let mut batches = batches.into_iter().enumerate();
    Fake::new(move |body| {
        if messages(body)
            .iter()
            .any(|message| message["role"] == "assistant" && message["reasoning_content"].is_null())
        {
            return Reply::refusal(403, "the reasoning of an earlier step was lost");
        }
        let Some((step, calls)) = batches.next() else {
            return Reply::Stream(chat::stream([
                json!({ "reasoning_content": "all done" }),
                json!("finished"),
            ]));
        };
        // The ids recur in every step, as Kimi's do.
        let calls = calls.iter().zip(0..).map(|((name, arguments), index)| {
            fragment(index, format!("call:{index}"), *name, arguments.to_string())
        });
        Reply::Stream(chat::stream(
            [json!({ "reasoning_content": format!("thought {step} \"é\"\n") })]
                .into_iter()
                .chain(calls),
        ))
    })
}

fn results(body: &Value) -> Vec<String> {
    messages(body)
        .iter()
        .filter(|message| message["role"] == "tool")
        .map(text_of)
        .collect()
}

#[test]
#[ignore = "needs real programs"]
fn reads_patches_runs_calls_mcp_views_an_image_and_resumes_with_its_reasoning() {
    let Some(mcp) = mcp_server() else { return };
    for (_, codex) in codexes() {
        let scratch = Scratch::default();
        scratch.write("project/sum.sh", "echo $((2 - 3))\n");
        scratch.write("project/red.png", PNG);
        scratch.write("home/.codex/config.toml", format!("[mcp_servers.demo]\ncommand = {mcp:?}\nrequired = true\nstartup_timeout_sec = 60\ndefault_tools_approval_mode = 'approve'"));
        let fake = worker(vec![
            vec![(
                "exec_command",
                json!({ "cmd": "cat sum.sh", "yield_time_ms": 30000.0 }),
            )],
            vec![(
                "apply_patch",
                json!({ "input": "```diff\n--- a/sum.sh\n+++ b/sum.sh\n@@ -1 +1 @@\n-echo $((2 - 3))\n+echo sum=$((2 + 3))\n```" }),
            )],
            vec![
                ("exec_command", json!({ "cmd": "sh sum.sh" })),
                ("mcp__demo__add", json!({ "a": 20, "b": "22" })),
                ("view_image", json!({ "path": "red.png" })),
            ],
            vec![("mcp__demo__getTinyImage", json!({}))],
        ]);
        assert_eq!(
            Process::run(&mut exec_command(&scratch, &fake, &codex, &["fix it"]))
                .succeeded()
                .stdout,
            "finished\n"
        );
        assert_eq!(scratch.read("project/sum.sh"), "echo sum=$((2 + 3))\n");
        Process::run(&mut exec_command(
            &scratch,
            &fake,
            &codex,
            &["resume", "--last", "and now?"],
        ))
        .succeeded();

        let requests = fake.requests();
        let resumed = requests.last().unwrap();
        assert_eq!((requests.len(), results(resumed).len()), (6, 6));
        for (result, expected) in results(resumed).iter().zip([
            "echo $((2 - 3))",
            "Success",
            "sum=5",
            "is 42",
            "Image 1",
            "Image 1",
        ]) {
            assert_has(result, &[expected]);
        }
        assert_eq!(
            resumed
                .to_string()
                .matches("data:image/png;base64,")
                .count(),
            2
        );
        let thoughts: Vec<_> = messages(resumed)
            .iter()
            .filter_map(|message| message["reasoning_content"].as_str())
            .collect();
        assert_eq!(
            thoughts,
            [
                "thought 0 \"é\"\n",
                "thought 1 \"é\"\n",
                "thought 2 \"é\"\n",
                "thought 3 \"é\"\n",
                "all done"
            ]
        );
        for pair in requests.windows(2) {
            assert!(
                messages(&pair[1]).starts_with(messages(&pair[0]))
                    && pair[0]["tools"] == pair[1]["tools"],
                "a cache would miss: {pair:?}"
            );
        }
    }
}

#[test]
#[ignore = "needs real programs"]
fn repaired_patches_apply() {
    for (_, codex) in codexes() {
        let scratch = Scratch::default();
        scratch.write(
            "project/a.py",
            "class A:\n    def f():\n        return 1\nclass B:\n    def f():\n        return 1\n",
        );
        let nested = "*** Begin Patch ***\n*** Update File: a.py\n@@ class B:\n@@     def f(): @@\n-        return 1\n+        return 2\n*** Add File: b.txt\none\n\ntwo\n+*** End Patch";
        let fake = worker(vec![vec![("apply_patch", json!({ "patch": nested }))]]);
        Process::run(&mut exec_command(&scratch, &fake, &codex, &["go"])).succeeded();
        assert_has(&results(&fake.requests()[1])[0], &["Success"]);
        assert_eq!(
            scratch.read("project/a.py"),
            "class A:\n    def f():\n        return 1\nclass B:\n    def f():\n        return 2\n"
        );
        assert_eq!(scratch.read("project/b.txt"), "one\n\ntwo\n");
    }
}

/// Gives these replies in turn, and a summary to any request without tools.
fn summariser<const N: usize>(turns: [Reply; N]) -> Fake {
    let mut turns = turns.into_iter();
    Fake::new(move |body| {
        if tool_names(body).is_empty() {
            Reply::text("THE SUMMARY")
        } else {
            turns.next().unwrap()
        }
    })
}

#[test]
#[ignore = "needs real programs"]
fn compacts_when_the_window_fills() {
    for (_, codex) in codexes() {
        let full = chat::chunk(fragment(
            0,
            "a",
            "exec_command",
            r#"{"cmd":"echo EVIDENCE"}"#,
        )) + &chat::finish("tool_calls")
            + &chat::usage(195_000);
        let fake = summariser([Reply::Stream(full), Reply::text("finished")]);
        assert_eq!(
            Process::run(&mut exec_command(
                &Scratch::default(),
                &fake,
                &codex,
                &["work"]
            ))
            .succeeded()
            .stdout,
            "finished\n"
        );
        let holds =
            |body: &Value| ["EVIDENCE", "THE SUMMARY"].map(|text| body.to_string().contains(text));
        assert_eq!(
            fake.requests().iter().map(holds).collect::<Vec<_>>(),
            [[false, false], [true, false], [false, true]]
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn compacts_in_the_turn_after_an_overflow() {
    for (_, codex) in codexes() {
        let fake = summariser([
            Reply::refusal(400, "Prompt exceeds max length"),
            Reply::text("recovered"),
        ]);
        let scratch = Scratch::default();
        let exec = |arguments| Process::run(&mut exec_command(&scratch, &fake, &codex, arguments));
        assert_eq!(exec(&["work"]).code, Some(1));
        assert_eq!(
            exec(&["resume", "--last", "again"]).succeeded().stdout,
            "recovered\n"
        );
        assert_has(&fake.requests()[2].to_string(), &["THE SUMMARY"]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn retries_what_may_pass_and_shows_what_is_final() {
    for (_, codex) in codexes() {
        let cut = Reply::Stream(chat::chunks([
            json!({ "reasoning": "hm" }),
            json!("half a sent"),
        ]));
        let mut replies = [
            cut,
            Reply::refusal(429, "try again in 10ms"),
            Reply::refusal(402, "Insufficient Balance"),
        ]
        .into_iter();
        let (scratch, fake) = (
            Scratch::default(),
            Fake::new(move |_| replies.next().unwrap()),
        );
        let finished = Process::run(&mut exec_command(&scratch, &fake, &codex, &["work"]));
        assert_has(&finished.stderr, &["Insufficient Balance"]);
        assert_eq!((finished.code, fake.requests().len()), (Some(1), 3));
        assert_eq!(fake.requests()[2], fake.requests()[0]);
    }
}

#[test]
#[ignore = "needs real programs"]
fn small_window_gets_the_lean_tool_set() {
    for (_, codex) in codexes() {
        let models = json!([{ "id": "small", "context_length": 16_000 }, { "id": "large", "context_length": 200_000 }]);
        let (scratch, fake) = (Scratch::default(), Fake::saying("fine").listing(models));
        for (model, has_extras) in [("small", false), ("large", true)] {
            Process::run(&mut exec_command(
                &scratch,
                &fake,
                &codex,
                &["-m", model, "hi"],
            ))
            .succeeded();
            let tools = tool_names(fake.requests().last().unwrap()).join(" ");
            assert_has(&tools, &["exec_command", "apply_patch"]);
            assert_eq!(
                [tools.contains("spawn_agent"), tools.contains("goal")],
                [has_extras; 2],
                "{tools}"
            );
        }
    }
}
