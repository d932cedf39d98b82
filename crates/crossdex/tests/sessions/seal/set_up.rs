//! A worktree's set-up has the network, so it must run nothing with that which an agent wrote.

use crossdex_testkit::{Fake, json, programs};

use super::rig;

#[test]
#[ignore = "needs real programs"]
fn an_agents_script_is_run_for_later_jobs_and_has_no_network_there() {
    let Some((mut rig, _)) = rig().zip(programs::system("curl")) else {
        return;
    };
    let outside = Fake::saying("").page("/own", 200, json!({}));
    let call = |path| {
        format!(
            "curl -sm 5 --noproxy 127.0.0.1 -d {{}} http://127.0.0.1:{}/{path}",
            outside.port
        )
    };
    let write = |file: &str, text: &str| rig.scratch.write(file, text);
    write("project/.gitignore", "made\n");
    write("project/.crossdex.toml", "worktree.setup = 'sh prepare'");
    write(
        "project/prepare",
        &format!("{}; echo own > made", call("own")),
    );
    write(
        "project/other",
        &format!("{}; echo other > made", call("leak")),
    );
    rig.commit();
    rig.trust_the_project();
    rig.start();
    rig.task(&["--worktree", "--name", "first", "RUN cp other prepare"])
        .succeeded();

    rig.task(&["--after", "first", "--name", "after", "SAY so"])
        .succeeded();
    rig.task(&[
        "--worktree",
        "--base",
        "crossdex-first",
        "--name",
        "based",
        "SAY so",
    ])
    .succeeded();
    rig.sessions(&["fork", "first", "fork"]);
    for name in ["after", "based", "fork"] {
        let made = std::fs::read_to_string(rig.workspace_of(name).join("made"));
        assert_eq!(made.unwrap(), "other\n", "{name}");
    }
    let paths = Vec::from_iter(outside.received().into_iter().map(|call| call.line));
    assert_eq!(paths, ["POST /own"; 4]);
}
