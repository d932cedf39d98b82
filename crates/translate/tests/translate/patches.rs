use crossdex_testkit::chat::calling;
use crossdex_testkit::json;

use crate::{read, sent, task};

const GOOD: &str =
    "*** Begin Patch\n*** Update File: a.py\n@@\n x = 1\n-y = 2\n+y = 3\n*** End Patch";

fn delivered(arguments: &str) -> String {
    let answer = read(&calling("apply_patch", arguments));
    assert_eq!(answer.calls()[0]["type"], "custom_tool_call");
    answer.arguments().remove(0)
}

#[track_caller]
fn check(written: &str, expected: &str) {
    assert_eq!(
        delivered(&json!({ "input": written }).to_string()),
        expected,
        "from:\n{written}"
    );
}

fn enveloped(body: &str) -> String {
    format!("*** Begin Patch\n{body}\n*** End Patch")
}

#[test]
fn model_is_told_the_format() {
    let description = sent(&task())["tools"][1]["function"]["description"]
        .as_str()
        .unwrap()
        .to_owned();
    assert!(description.contains("*** Update File:") && !description.contains("never JSON"));
}

#[test]
fn valid_patch_passes_byte_for_byte() {
    for valid in [
        format!("\n{GOOD}\n\n"),
        GOOD.replace('\n', "\r\n"),
        format!("<<'EOF'\n{GOOD}\nEOF\n"),
        GOOD.replace("@@\n", ""),
        enveloped("*** Add File: doc.md\n+```\n+*** Begin Patch\n+@@ -1 +1 @@\n+*** End Patch"),
        enveloped(
            "*** Update File: a.sql\n*** Move to: b.sql\n@@ select\n--- old\n+++ new\n\n *** End Patch\n*** End of File\n*** Delete File: c",
        ),
        enveloped("*** Add File: empty"),
        enveloped("*** Update File: a\n@@\n--- old\n+++ new\n@@\n+appended"),
    ] {
        check(&valid, &valid);
    }
}

#[test]
fn envelope_is_repaired() {
    for written in [
        format!("Here it is:\n```diff\n{GOOD}\n```\nDone."),
        format!("apply_patch <<'EOF'\n{GOOD}\nEOF"),
        GOOD.replace(" Patch", " Patch ***")
            .replace("a.py", "a.py ***"),
        GOOD.replace("*** Begin Patch\n", ""),
        GOOD.replace("\n*** End Patch", ""),
        format!("```\n{}\n```", GOOD.replace("\n*** End Patch", "")),
        GOOD.replace("*** End", "+*** End"),
        format!("*** Begin Patch\n{GOOD}\n*** End Patch"),
    ] {
        check(&written, GOOD);
    }
    check(
        &format!(
            "{}\n{}",
            enveloped("*** Delete File: a"),
            enveloped("*** Delete File: b")
        ),
        &enveloped("*** Delete File: a\n*** Delete File: b"),
    );
}

#[test]
fn chunk_headers_are_repaired() {
    for header in [
        "@@ -1,2 +1,2 @@",
        "@@ -1 +1 @@ x = 1",
        "--- a/a.py\n+++ b/a.py\n@@",
        "@@\n@@",
        "@@ @@",
    ] {
        check(&GOOD.replace("@@", header), GOOD);
    }
    check(
        &GOOD.replace("@@", "@@ -5 +5 @@ def f():"),
        &GOOD.replace("@@", "@@ def f():"),
    );
    check(
        &enveloped(
            "*** Update File: a\n@@ -2 +2 @@ def f():\n-1\n+2\n@@ -9 +9 @@ def f():\n-3\n+4",
        ),
        &enveloped("*** Update File: a\n@@ def f():\n-1\n+2\n@@\n-3\n+4"),
    );
    check(
        &GOOD.replace("@@", "@@ def f(): @@"),
        &GOOD.replace("@@", "@@ def f():"),
    );
    check(
        &GOOD.replace("@@", "@@ class A:\n@@ def f():"),
        &GOOD.replace("@@", "@@\n class A:\n@@ def f():"),
    );
    check(
        &GOOD.replace("+y = 3", "+y = 3\n\\ No newline at end of file"),
        GOOD,
    );
}

#[test]
fn new_file_gets_its_signs() {
    for body in ["a\n\nb", "+a\n\n+b\n", "@@\n+a\n+\n+b"] {
        check(
            &enveloped(&format!("*** Add File: n\n{body}")),
            &enveloped("*** Add File: n\n+a\n+\n+b"),
        );
    }
    check(
        &enveloped("*** Add File: n\n+a\nb\n+c"),
        &enveloped("*** Add File: n\n+a\n+b\n+c"),
    );
}

#[test]
fn unified_diff_is_converted() {
    let update = "--- a/a.py\t2026-01-01\n+++ b/a.py\n@@ -1,2 +1,2 @@\n x = 1\n-y = 2\n+y = 3\n";
    check(update, GOOD);
    check(&enveloped(update.trim_end()), GOOD);
    check(
        "diff --git a/n b/n\nnew file mode 100644\n--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+new\n\
         diff --git a/o b/o\n--- a/o\n+++ /dev/null\n@@ -1 +0,0 @@\n-old\n\
         diff --git a/p b/q\nrename from p\nrename to q\n--- a/p\n+++ b/q\n@@ -1 +1 @@\n-1\n+2\n",
        &enveloped(
            "*** Add File: n\n+new\n*** Delete File: o\n*** Update File: p\n*** Move to: q\n@@\n-1\n+2",
        ),
    );
}

#[test]
fn patch_with_two_readings_goes_to_codex_as_written() {
    for unclear in [
        enveloped("*** Update File: a\n@@ -3,0 +4 @@\n+would land at the end"),
        enveloped("*** Update File: a\n@@ -0,0 +1 @@\n+meant for the top"),
        enveloped("*** Update File: a\n@@ def f(): @@\n+meant for f"),
        enveloped("*** Delete File: a\n@@\n-only this line"),
        enveloped("*** Add File: n\n+a\nThat adds the file."),
        enveloped("*** Add File: n\n+a\n-b\n+c"),
        enveloped("*** Add File: n\n```py\na\n```"),
        enveloped("*** Add File: n\na\n  *** Add File: m\nb"),
        enveloped("*** Add File: n\n+a\n*** End File"),
        enveloped("*** Add File: n\na\n** End Patch"),
        "*** Begin Patch\n*** Add File: n\n+a\nThat adds the file.".to_owned(),
        "*** Begin Patch\n*** Add File: n\na\nThat adds the file.".to_owned(),
        "*** Begin Patch\n*** Add File: n\n+a\nEnd Patch".to_owned(),
        "*** Begin Patch\n*** Add File: n\n+a\n+*** End Patch\n```".to_owned(),
        "--- /dev/null\n+++ b/n\n@@ -0,0 +1 @@\n+a\n\nThat adds the file.".to_owned(),
        enveloped("*** Add File: list.md\nitems:\n+ one"),
        enveloped("*** Update File: a\n@@\ncontext without its space\n+x"),
        "diff --git a/i.png b/i.png\nBinary files differ\n".to_owned(),
        "no patch at all".to_owned(),
    ] {
        check(&unclear, &unclear);
    }
}

#[test]
fn patch_is_found_wherever_the_model_put_it() {
    let twice = json!({ "input": json!({ "patch": GOOD }).to_string() });
    for arguments in [
        json!({ "diff": GOOD, "why": "fix" }),
        json!({ "command": ["apply_patch", GOOD] }),
        twice,
        json!(GOOD),
    ] {
        assert_eq!(delivered(&arguments.to_string()), GOOD);
    }
    assert_eq!(delivered(GOOD), GOOD);
    assert_eq!(delivered(&format!("{{\"input\":\"{GOOD}\"}}")), GOOD);
}

#[test]
fn patch_that_was_cut_short_is_never_completed() {
    for cut in [
        "{\"input\":\"*** Begin Patch\\n*** Add File: a\\n+hal",
        "*** Begin Patch\n*** Add File: a\n+hal",
    ] {
        assert_eq!(delivered(cut), cut);
    }
}
