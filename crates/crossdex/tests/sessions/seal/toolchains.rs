//! Rust, Node and Python projects build in a seal with no set-up, from the user's caches, which stay as they are.

use std::path::PathBuf;
use std::process::Command;

use crossdex_testkit::native::Wire;
use crossdex_testkit::{Process, json, programs};

use super::runner;
use crate::on_gateway::with_all_agents_on;
use crate::rig::Rig;

const BUILD: &str = "set -e
cargo run --offline --quiet
npm ci --offline --silent && node -e 'console.log(require(\"dep\"))'
python -c 'import in_the_venv'
tool
git status --short
cat large.bin
echo spoiled > ~/.cargo/git/db/spoiled || true
rm -rf ~/.npm/_cacache/content-v2/sha512/spoiled ~/.cache/pip/kept || true
";

/// A command of the user's, whose toolchain is the real one and whose caches are the test's.
fn as_the_user(rig: &Rig, mut command: Command) -> Command {
    let rustup = std::env::var_os("RUSTUP_HOME").map(PathBuf::from);
    let environment = rig.scratch.path("project/.venv");
    let path = format!(
        "{}/bin:{}:{}",
        environment.display(),
        rig.scratch.path("home/.local/bin").display(),
        std::env::var("PATH").unwrap()
    );
    command.env(
        "RUSTUP_HOME",
        rustup.unwrap_or_else(|| std::env::home_dir().unwrap().join(".rustup")),
    );
    command.env("VIRTUAL_ENV", environment).env("PATH", path);
    command
}

fn shell(rig: &Rig, script: &str) {
    Process::run(as_the_user(rig, rig.scratch.command("sh")).args(["-ec", script])).succeeded();
}

/// Each dependency is then only in a cache or in the user's home.
fn make_project(rig: &Rig) {
    let write = |file: &str, text: &str| rig.scratch.write(file, text);
    write(
        "lib/Cargo.toml",
        "[package]\nname = 'dep'\nversion = '1.0.0'\nedition = '2021'",
    );
    write("lib/src/lib.rs", "pub const WORD: &str = \"rust\";");
    write(
        "lib/package.json",
        r#"{ "name": "dep", "version": "1.0.0", "files": ["index.js"] }"#,
    );
    write("lib/index.js", "module.exports = 'node'");
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2021'\n[dependencies]\ndep.git = 'file://{}'\n[workspace]",
        rig.scratch.path("lib").display()
    );
    write("project/Cargo.toml", &manifest);
    write(
        "project/src/main.rs",
        "fn main() { println!(\"{}\", dep::WORD); }",
    );
    write("project/.gitignore", "target\nnode_modules\n.venv\nbuilt\n");
    write("project/build.sh", BUILD);
    write("project/large.bin", "lfs\n");
    write("home/.cache/pip/kept", "kept");
    shell(rig, "git config --global user.name U; git config --global user.email u@example.com; git lfs install --skip-repo
        (cd ../lib; git init -q; git add -A; git commit -qm one; npm pack --silent; npm cache add ./dep-1.0.0.tgz)
        cargo fetch; git init -qb main; git lfs track '*.bin'
        python3 -m venv --without-pip .venv; echo 'print(\"python\")' > $(echo .venv/lib/*/site-packages)/in_the_venv.py
        own=~/.local/share/uv/tools/tool; python3 -m venv --without-pip $own; mkdir -p ~/.local/bin
        printf '#!%s\\nprint(\"tool\")' $own/bin/python > $own/bin/tool; chmod +x $own/bin/tool; ln -s $own/bin/tool ~/.local/bin
        node -e 'console.log(require(\"crypto\").createHash(\"sha512\").update(fs.readFileSync(0)).digest(\"base64\"))' < ../lib/dep-1.0.0.tgz > ../hash
        rm -rf ../lib");
    let needs = json!({ "dependencies": { "dep": "1.0.0" } });
    let dep = json!({ "version": "1.0.0", "resolved": "https://registry.test/dep-1.0.0.tgz", "integrity": format!("sha512-{}", rig.scratch.read("hash").trim()) });
    write("project/package.json", &needs.to_string());
    write(
        "project/package-lock.json",
        &json!({ "lockfileVersion": 3, "packages": { "": needs, "node_modules/dep": dep } })
            .to_string(),
    );
    rig.commit();
}

#[test]
#[ignore = "needs real programs"]
fn projects_build_offline_under_each_agent_and_spoil_no_cache() {
    let model = |_| runner(Wire::Chat, "sh build.sh > built 2>&1");
    let needed = ["bwrap", "cargo", "npm", "python3", "git-lfs"].map(programs::system);
    let Some((rig, _)) = with_all_agents_on(Wire::Chat, model).filter(|_| !needed.contains(&None))
    else {
        return;
    };
    make_project(&rig);
    let caches = || {
        ["home/.cargo", "home/.npm", "home/.cache", "project/.venv"]
            .map(|folder| rig.scratch.files(folder))
    };
    let before = caches();
    for agent in ["codex", "claude", "opencode"] {
        let on = format!("{agent}:alpha");
        Process::run(as_the_user(&rig, rig.crossdex(&["task"])).args([
            "--on",
            &on,
            "--name",
            agent,
            "--worktree",
            "--approve",
            "all",
            "--check",
            "touch large.bin; sh build.sh",
            "Build",
        ]))
        .succeeded();
        let built = std::fs::read_to_string(rig.workspace_of(agent).join("built")).unwrap();
        assert!(
            built.starts_with("rust\nnode\npython\ntool\nlfs\n"),
            "{agent}: {built}"
        );
        rig.sessions(&["pause", agent]);
    }
    assert!(before == caches());
}

#[test]
#[ignore = "needs real programs"]
fn paths_into_the_users_checkout_lead_to_the_jobs_own_code() {
    let Some((mut rig, _)) = super::rig().zip(programs::system("python3")) else {
        return;
    };
    rig.scratch
        .write("project/.gitignore", ".venv\n__pycache__\n");
    rig.scratch.write("project/src/own.py", "");
    shell(&rig, "python3 -m venv --without-pip .venv; echo $PWD/src > $(echo .venv/lib/*/site-packages)/editable.pth
        mkdir -p tools/bin; echo true > tools/bin/own; chmod +x tools/bin/own");
    rig.commit();
    let path = format!(
        "{0}/.venv/bin:{0}/tools/bin:{1}",
        rig.scratch.path("project").display(),
        std::env::var("PATH").unwrap()
    );
    rig.start();
    for (change, code) in [
        ("true", 0),
        ("echo raise > src/own.py", 1),
        ("find src -delete", 1),
        ("echo false > tools/bin/own", 1),
        ("find tools -delete", 1),
    ] {
        let task = rig.crossdex(&[
            "task",
            "--worktree",
            "--check",
            "python -c 'import own' && own",
            &format!("RUN {change}"),
        ]);
        let job = Process::run(as_the_user(&rig, task).env("PATH", &path));
        assert_eq!(job.code, Some(code), "{change}: {}", job.stderr);
    }
}

#[test]
#[ignore = "needs real programs"]
fn a_cache_has_its_layer_under_an_older_bubblewrap_too() {
    let Some((mut rig, real)) = super::rig().zip(programs::system("bwrap")) else {
        return;
    };
    let script = format!(
        "case \"$*\" in *--overlay*) exit 1;; esac; exec {} \"$@\"",
        real.display()
    );
    rig.scratch.write("home/a,b:c/pip/kept", "kept");
    std::os::unix::fs::symlink("a,b:c", rig.scratch.path("home/.cache")).unwrap();
    super::start_with_bwrap(&mut rig, &script);
    let before = rig.scratch.files("home/a,b:c");
    let check = "cd ~/.cache/pip && grep kept moved && rm moved";
    rig.task(&["--check", check, "RUN cd ~/.cache/pip; mv kept moved"])
        .succeeded();
    assert_eq!(rig.scratch.files("home/a,b:c"), before);
}
