//! Files that git ignores, and the set-up, as a check and a merge meet them. The judge is a new clone.

use crossdex_testkit::{Finished, Process, assert_has, programs};

use super::{AGENT, Shop};

/// The set-up "installs" each package that `needs` names.
const PROJECT: &str = "[worktree]\nsetup = 'test ! -e offline && mkdir node_modules && cd node_modules && xargs -r touch < ../needs'\n";
const CHECK: &str = "for used in $(cat uses-*); do test -e $used || exit 6; done";

fn open() -> Option<Shop> {
    let shop = Shop::open("")?;
    let write = |file: &str, text: &str| shop.rig.scratch.write(file, text);
    write("project/.gitignore", "node_modules\nlocal\n");
    write("project/.crossdex.toml", PROJECT);
    write("project/check.sh", CHECK);
    write("project/needs", "old\n");
    write("project/uses-0", "");
    shop.rig.commit();
    shop.rig.trust_the_project();
    Some(shop)
}

fn job(shop: &Shop, name: &str, script: &str, flags: &[&str]) -> Finished {
    shop.rig
        .scratch
        .write(&format!("notes/script-{name}"), script);
    shop.task("runs", name, "0", flags)
}

fn assert_a_new_clone_passes(shop: &Shop) {
    let script = "rm -rf clone; git clone -q ../project clone; cd clone
        mkdir node_modules; (cd node_modules; xargs -r touch < ../needs); sh check.sh";
    let mut shell = shop.rig.scratch.command("sh");
    Process::run(
        shell
            .args(["-ec", script])
            .current_dir(shop.rig.scratch.path("tmp")),
    )
    .succeeded();
}

#[test]
#[ignore = "needs real programs"]
fn work_that_passes_only_by_an_ignored_file_does_not_land() {
    let Some(shop) = open() else { return };
    let script = "mkdir -p local; echo 1 > local/helper; echo local/helper > uses-1";
    let failed = job(&shop, "hidden", script, &["--merge", "--retries", "1"]);
    assert_eq!(failed.code, Some(1));
    assert_has(&shop.heard("hidden"), &["git ignores these", "local"]);
    assert!(
        shop.rig
            .workspace_of("hidden")
            .join("local/helper")
            .exists()
    );

    let script = "touch node_modules/unlisted; echo node_modules/unlisted > uses-2";
    assert_eq!(job(&shop, "unlisted", script, &["--merge"]).code, Some(1));
    assert!(
        shop.rig
            .workspace_of("unlisted")
            .join("node_modules/unlisted")
            .exists()
    );
    assert_a_new_clone_passes(&shop);
}

#[test]
#[ignore = "needs real programs"]
fn merged_files_are_judged_with_what_the_set_up_makes_of_them() {
    let Some(shop) = open() else { return };
    let swap = "echo new > needs; touch node_modules/new; echo node_modules/new > uses-1";
    job(&shop, "swap", swap, &[]).succeeded();
    job(&shop, "bystander", "true", &[]).succeeded();
    job(&shop, "stale", "echo node_modules/old > uses-2", &[]).succeeded();
    let merged = shop.sessions(&["merge", "swap", "bystander", "stale"]);
    assert_has(&merged.stdout, &["Merged swap", "Merged bystander"]);
    assert_has(&merged.stderr, &["stale: nothing was merged"]);
    assert_a_new_clone_passes(&shop);

    let broken = job(&shop, "broken", "touch offline", &["--merge"]);
    assert_eq!(broken.code, Some(1));
    assert_has(&broken.stderr, &["`setup` failed with code 1"]);
}

/// Only its first run gets an answer from the registry, and it has a submodule and a build.
const WITH_A_REGISTRY: &str = r#"git -c protocol.file.allow=always submodule update --init
mkdir -p node_modules local
curl -so /dev/null http://audit.test/
for package in $(cat requirements.txt); do
    test -s node_modules/$package || curl -so /dev/null -w '%{http_code}' http://registry.test/ | grep -v 403 > node_modules/$package
done
cp src/* local/"#;

#[test]
#[ignore = "needs real programs"]
fn a_set_up_that_lacks_its_registry_passes_nothing_stale() {
    let Some((shop, _)) = open().zip(programs::system("curl")) else {
        return;
    };
    let rig = &shop.rig;
    for (file, text) in [
        (".crossdex.toml", "worktree.setup = 'sh -e prepare'"),
        ("prepare", WITH_A_REGISTRY),
        ("requirements.txt", "old"),
        ("src/main", ""),
        ("uses-0", "node_modules/old local/main sub/check.sh\n"),
    ] {
        rig.scratch.write(&format!("project/{file}"), text);
    }
    rig.git(&[
        "-c",
        "protocol.file.allow=always",
        "submodule",
        "add",
        "./",
        "sub",
    ]);
    rig.commit();
    for (name, script, cause) in [
        ("renames", "mv src/main src/other", "code 6"),
        ("breaks", "mv src lib", "`setup` failed"),
        ("drops", ": > requirements.txt", "code 6"),
        (
            "swaps",
            "echo new > requirements.txt",
            "changes to requirements.txt",
        ),
        (
            "patches",
            "echo 1 >> node_modules/old",
            "node_modules/old was changed",
        ),
    ] {
        let failed = job(&shop, name, script, &["--merge"]);
        assert_eq!(failed.code, Some(1), "{name}");
        assert_has(&rig.sessions(&["logs", name]), &[cause]);
    }
    let script = "touch src/more node_modules/.cache; echo local/more > uses-1";
    job(&shop, "good", script, &["--merge"]).succeeded();
    rig.git(&["cat-file", "-e", "main:src/more"]);
}

#[test]
#[ignore = "needs real programs"]
fn a_set_up_writes_above_a_jobs_folder_and_one_that_cannot_run_again_is_marked() {
    let Some(shop) = open() else { return };
    let rig = &shop.rig;
    let check = "test -e ../node_modules/old";
    rig.scratch.write("project/part/check.sh", check);
    rig.commit();
    let task = |name: &str, script: &str| {
        rig.scratch.write(&format!("notes/script-{name}"), script);
        let prompt = format!("JOB runs {name} 0");
        let flags = ["--worktree", "--check", "sh check.sh", "--name", name];
        let mut task = rig.crossdex(&[&["task", &prompt, "--on", AGENT], &flags[..]].concat());
        Process::run(task.current_dir(rig.scratch.path("project/part"))).succeeded();
        rig.sessions(&["list"])
    };
    assert!(!task("plain", "true").contains("setup not rerun"));

    let hooks = "test ! -e offline && git config core.hooksPath hooks";
    let project = PROJECT.replace("test ! -e offline", hooks);
    rig.scratch.write("project/.crossdex.toml", project);
    rig.commit();
    assert_has(&task("hooked", "true"), &["done, setup not rerun"]);
}
