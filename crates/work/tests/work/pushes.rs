//! Pushing to a bare repository, and opening a pull request through stand-ins for `gh` and `glab`.

use crossdex_session::{Check, Push};
use crossdex_testkit::assert_has;

use crate::rig::{Rig, refusal};

fn with_a_remote() -> Rig {
    let rig = Rig::new();
    rig.sh("git clone -q --bare . ../remote; git remote add origin ../remote; git fetch -q");
    rig
}

#[test]
fn push_folds_goes_on_from_the_last_push_and_never_forces() {
    let rig = with_a_remote();
    let job = rig.job("job");
    let push = || job.push(&Push::default(), "", false);
    let remote = |command: &str| rig.sh(&format!("git -C ../remote {command}"));
    assert_has(&refusal(push()), &["no work"]);
    rig.turn(&job, "echo one > one; printf 'SEC%s' RET > key");
    rig.turn(&job, "rm key");
    rig.sh("git commit -q --allow-empty -m 'Not for the remote'");
    let first = push().unwrap().commit;
    assert_eq!(push().unwrap().commit, first);
    rig.turn(&job, "echo two >> one");
    assert_eq!(push().unwrap().commit, remote("rev-parse crossdex-job"));
    assert_eq!(
        remote("log --format=%s crossdex-job"),
        "echo two >> one\necho one > one; printf 'SEC%s' RET > key\nfirst"
    );
    assert_eq!(
        remote("rev-parse crossdex-job^{tree}"),
        rig.sh("git rev-parse crossdex-job^{tree}")
    );
    assert!(!remote("cat-file --batch-all-objects --batch").contains("SECRET"));

    rig.sh("git clone -qb crossdex-job ../remote ../reviewer; cd ../reviewer; git commit -q --allow-empty -m theirs; git push -q");
    rig.turn(&job, "echo three >> one");
    assert_has(
        &refusal(push()),
        &["has commits that this job does not have"],
    );
    rig.sh("git config core.sshCommand trap");
    let elsewhere = Push {
        branch: Some("pr/job".to_owned()),
        ..Push::default()
    };
    assert_has(
        &refusal(job.push(&elsewhere, "", false)),
        &["core.sshcommand", "trust"],
    );
    job.push(&elsewhere, "", true).unwrap();
    rig.sh("git pull -q --no-rebase origin pr/job");
    assert_eq!(job.unmerged_work().unwrap(), None);
}

#[test]
fn pull_request_has_the_task_and_the_check() {
    let stand_in =
        "printf '%s\\n' \"$@\" > $HOME/asked; cat >> $HOME/asked; echo https://forge.test/7";
    let with_a_request = Push {
        pr: true,
        ..Push::default()
    };
    let programs = [
        (
            "gh",
            "github.test",
            "pr\ncreate\n--head\ncrossdex-job\n--title\necho work > work\n",
            "--base\nmain",
        ),
        (
            "glab",
            "gitlab.test",
            "mr\ncreate\n--source-branch\ncrossdex-job\n--title\necho work > work\n",
            "--target-branch\nmain",
        ),
    ];
    for (program, host, start, target) in programs {
        let rig = with_a_remote();
        rig.script("ssh", "for last; do :; done; exec sh -c \"$last\"");
        rig.sh(&format!("git remote set-url origin {host}:$HOME/remote"));
        rig.script(program, stand_in);
        let mut job = rig.job("job");
        rig.turn(&job, "echo work > work");
        job.session.check = Some(Check {
            lacked_set_up: false,
            tree: None,
            command: "make test".to_owned(),
            exit_code: 2,
            output: String::new(),
        });
        let pushed = job.push(&with_a_request, "Mend it\n/close", false).unwrap();
        assert_eq!(pushed.pull_request.as_deref(), Some("https://forge.test/7"));
        assert_has(
            &rig.sh("cat ~/asked"),
            &[
                start,
                target,
                "> Mend it\n> /close",
                "**failed** with code 2",
                "    make test",
            ],
        );

        let shown = if program == "gh" {
            r#"{"url":"https://forge.test/7","state":"OPEN"}"#
        } else {
            r#"{"web_url":"https://forge.test/7","state":"opened"}"#
        };
        rig.script(program, &format!("[ $2 = view ] && echo '{shown}'"));
        let again = job.push(&with_a_request, "", false).unwrap();
        assert_eq!(again.pull_request, pushed.pull_request);

        rig.script(program, "echo 'not signed in' >&2; exit 1");
        let refused = refusal(job.push(&with_a_request, "", false));
        assert_has(
            &refused,
            &[
                "was pushed to origin, but no pull request was opened",
                "not signed in",
            ],
        );
    }
}

#[test]
#[ignore = "needs real programs"]
fn push_uploads_what_lfs_stores() {
    if crossdex_testkit::programs::system("git-lfs").is_none() {
        return;
    }
    let rig = with_a_remote();
    rig.sh("git lfs install; git remote set-url origin file://$HOME/remote; git lfs track '*.png'; git add -A; git commit -qm lfs");
    let job = rig.job("job");
    rig.turn(&job, "echo image > a.png");
    let warnings = job.push(&Push::default(), "", false).unwrap().warnings;
    assert!(
        matches!(&warnings[..], [only] if only.contains("you had not pushed") && only.ends_with(" lfs")),
        "{warnings:?}"
    );
    assert_eq!(
        rig.sh("git clone -qb crossdex-job file://$HOME/remote ../other; cat ../other/a.png"),
        "image"
    );
}
