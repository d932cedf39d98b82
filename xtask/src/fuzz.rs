//! Builds fuzz/ with coverage for libFuzzer, which needs no nightly compiler, and runs it from
//! seeds.

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use crossdex_testkit::native::{Says, Wire};
use crossdex_testkit::responses::{assistant, call, image, output, request, result, user};
use serde_json::json;

use crate::{cargo, host_triple};

pub const TARGETS: [&str; 7] = [
    "request", "client", "stream", "patch", "leak", "envelope", "rpc",
];
const COVERAGE: &str = "-Cpasses=sancov-module -Cllvm-args=-sanitizer-coverage-level=3 \
    -Cllvm-args=-sanitizer-coverage-inline-8bit-counters -Cllvm-args=-sanitizer-coverage-pc-table \
    -Cllvm-args=-sanitizer-coverage-trace-compares";

pub fn run(seconds: u32, chosen: &[String]) -> Result<()> {
    // With a target named, build scripts are compiled without the flags.
    let (triple, folder) = (host_triple()?, Path::new("target/fuzz"));
    let mut build = cargo(&[
        "build",
        "--locked",
        "--package",
        "crossdex-fuzz",
        "--profile",
        "fuzz",
        "--target",
        &triple,
    ]);
    crate::run(build.env("RUSTFLAGS", COVERAGE))?;
    for target in TARGETS
        .into_iter()
        .filter(|target| chosen.is_empty() || chosen.iter().any(|name| name == target))
    {
        let corpus = folder.join("corpus").join(target);
        fs::create_dir_all(&corpus)?;
        fs::write(folder.join("dictionary"), dictionary()?)?;
        seeds(target)
            .iter()
            .enumerate()
            .try_for_each(|(number, seed)| {
                fs::write(corpus.join(format!("seed-{number}")), seed)
            })?;
        println!("{target}:");
        let mut fuzzer = Command::new(format!("target/{triple}/fuzz/crossdex-fuzz"));
        fuzzer.args([
            "-dict=target/fuzz/dictionary",
            "-timeout=5",
            "-verbosity=0",
            "-print_funcs=0",
            "-print_final_stats=1",
        ]);
        fuzzer.args([
            format!("-max_total_time={seconds}"),
            format!("-artifact_prefix=target/fuzz/{target}-"),
        ]);
        crate::run(fuzzer.arg(corpus).env("FUZZ_TARGET", target))?;
    }
    Ok(())
}

/// The short strings in the parsers' own source.
fn dictionary() -> Result<String> {
    let mut words = BTreeSet::new();
    for file in walkdir::WalkDir::new("crates/translate/src")
        .into_iter()
        .flatten()
        .filter(|file| file.file_type().is_file())
    {
        let text = fs::read_to_string(file.path())?;
        let quoted = text
            .lines()
            .flat_map(|line| line.split('"').skip(1).step_by(2));
        let escaped = |word: &str| {
            word.bytes()
                .map(|byte| format!("\\x{byte:02x}"))
                .collect::<String>()
        };
        words.extend(
            quoted
                .filter(|word| (2..32).contains(&word.len()))
                .map(|word| format!("\"{}\"\n", escaped(word))),
        );
    }
    Ok(words.into_iter().collect())
}

/// A seed's first byte picks the wire.
fn seeds(target: &str) -> Vec<String> {
    let patch =
        "*** Begin Patch\n*** Update File: a\n@@ b\n-c\n+d\n*** Add File: e\n+f\n*** End Patch";
    let says = Says {
        thought: "so",
        text: "well".to_owned(),
        calls: vec![("apply_patch".to_owned(), json!({ "input": patch }))],
    };
    let texts = |wire: Wire| {
        match target {
        "request" => vec![
            request([user("a"), call("b"), call("c"), result("b"), output("c", json!([image()])), assistant("d")])
                .to_string(),
        ],
        "client" => vec![
r#"{"system":"a","stop_sequences":["b"],"messages":[{"role":"assistant","content":[{"type":"tool_use","id":"c","name":"d","input":{}}]},{"role":"user","content":[{"type":"tool_result","tool_use_id":"c","content":"e","cache_control":{}}]}]}"#.to_owned(),
r#"{"messages":[{"role":"assistant","tool_calls":[{"id":"c","function":{"name":"d","arguments":"{}"}}]},{"role":"tool","content":[{"text":"e"}]}],"choices":[{"message":{"content":"f"},"finish_reason":"stop"}]}"#.to_owned(),
r#"{"contents":[{"role":"model","parts":[{"functionCall":{"name":"d"}}]},{"parts":[{"functionResponse":{"name":"d","response":{}}}]}],"tools":[{"functionDeclarations":[{"name":"d","parameters":{"type":"OBJECT"}}]}]}"#.to_owned(),
],
"stream" => vec![wire.stream(&says)],
        "patch" => vec![patch.to_owned(), "diff --git a/a b/a\n--- a/a\n+++ b/a\n@@ -1 +1 @@\n-c\n+d\n".to_owned()],
        "leak" => vec![
            r#"<think>a</think><tool_call>{"name":"exec_command","arguments":{"cmd":"ls"}}</tool_call>"#.to_owned(),
            "<tool_call><function=exec_command><parameter=cmd>ls</parameter></function></tool_call>".to_owned(),
        ],
        "envelope" => vec![String::new()],
        _ => vec![
            r#"{"id":1,"method":"item/completed","params":{"threadId":"a","item":{"type":"fileChange"}}}"#.to_owned(),
        ],
    }
    };
    Wire::ALL
        .into_iter()
        .flat_map(|wire| {
            texts(wire)
                .into_iter()
                .map(move |text| format!("{}{text}", wire as u8))
        })
        .collect()
}
