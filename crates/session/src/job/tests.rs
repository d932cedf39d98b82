//! The steps of a job's life.

use super::*;

/// Takes steps, written as words, from a queued job with this plan. Gives the stage after each.
fn stages(plan: &str, steps: &str) -> String {
    let mut job = Job {
        stage: Stage::Queued,
        plan: serde_json::from_str(plan).unwrap(),
        ..Job::default()
    };
    let text = String::new;
    let mut stages = Vec::new();
    for word in steps.split_whitespace() {
        let (word, trouble) = word.split_once('+').unwrap_or((word, ""));
        job.trouble = match trouble {
            "cut" => Some(Trouble::CutShort(text())),
            "outage" => Some(Trouble::Outage {
                reason: text(),
                until: None,
            }),
            "kill" => Some(Trouble::HostStops),
            _ => None,
        };
        let happening = match word {
            "place" => Happening::Placed,
            "turn" => Happening::TurnBegan(None),
            "message" => Happening::TurnBegan(Some("more".to_owned())),
            "end" => Happening::TurnEnded(TurnEnding::Completed),
            "fail" => Happening::TurnEnded(TurnEnding::Failed(text())),
            "stop" => Happening::TurnEnded(TurnEnding::Interrupted),
            "wake" => Happening::WaitIsOver,
            "late" => Happening::AtALimit(text()),
            "recheck" => Happening::Recheck,
            "green" => Happening::Checked,
            "red" => Happening::Setback {
                reason: text(),
                message: text(),
                tree: None,
            },
            "approve" => Happening::Reviewed,
            "land" => Happening::Merged,
            "cancel" => Happening::Cancelled,
            "edit" => Happening::FilesChanged,
            other => panic!("{other}"),
        };
        job.step(happening, Time(0));
        stages.push(
            serde_json::json!(job.stage)["name"]
                .as_str()
                .unwrap()
                .to_owned(),
        );
    }
    stages[2..].join(" ")
}

#[test]
fn each_happening_leads_where_the_diagram_says() {
    let all = r#"{ "retries": 2, "merge": true, "review": { "agent": "a" } }"#;
    for (plan, steps, expected) in [
        (
            "{}",
            "end green edit recheck green",
            "checking done unchecked checking done",
        ),
        (
            r#"{ "merge": true }"#,
            "end green land edit recheck green",
            "checking merging merged unchecked checking done",
        ),
        ("{}", "end red land", "checking failed merged"),
        (
            all,
            "end green approve land",
            "checking reviewing merging merged",
        ),
        (
            all,
            "end red turn end green red turn end red",
            "checking starting running checking reviewing starting running checking failed",
        ),
        (
            all,
            "end cancel recheck red",
            "checking interrupted checking failed",
        ),
        (
            "{}",
            "end+cut recheck green edit message end green",
            "failed checking failed failed running checking done",
        ),
        (
            "{}",
            "fail+outage wake turn end+outage late",
            "waiting starting running waiting limit",
        ),
        ("{}", "stop+kill turn end+kill", "starting running checking"),
        (
            "{}",
            "stop+outage green land",
            "interrupted interrupted merged",
        ),
        (
            "{}",
            "green approve land edit recheck",
            "running running running running running",
        ),
    ] {
        assert_eq!(
            stages(plan, &format!("place turn {steps}")),
            expected,
            "{steps}"
        );
    }
}

#[test]
fn a_job_that_is_cut_off_each_time_ends() {
    assert!(
        stages("{}", &format!("place {}", "turn stop+kill ".repeat(51)))
            .ends_with("starting running failed")
    );
}
