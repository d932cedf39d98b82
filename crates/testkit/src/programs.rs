//! The real programs that `cargo xtask test` installs.

use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};

pub const TESTED_CODEX_VERSIONS: &str = include_str!("../../setup/codex-versions.txt");
/// Names the versions to test in place of those.
pub const CODEX_VERSIONS_VARIABLE: &str = "CROSSDEX_TEST_CODEX";
/// Names a file to which each skipped test adds a line.
pub const SKIPPED_VARIABLE: &str = "CROSSDEX_TEST_SKIPPED";
/// Names the program that installs one of the others.
pub const INSTALLER_VARIABLE: &str = "CROSSDEX_TEST_INSTALLER";
pub const MCP_SERVER_PACKAGE: &str = "@modelcontextprotocol/server-everything@2025.9.25";
pub const OPENCODE_PACKAGE: &str = "opencode-ai@1.19.5";
pub const GEMINI_PACKAGE: &str = "@google/gemini-cli@0.72.0";
pub const CLAUDE_PACKAGE: &str = "@agentclientprotocol/claude-agent-acp@0.101.0";
pub const QWEN_PACKAGE: &str = "@qwen-code/qwen-code@0.24.4";
pub const CODEX_ACP_PACKAGE: &str = "@agentclientprotocol/codex-acp@2.13.0";
/// Those two need it, and Debian's is older.
pub const NODE_PACKAGE: &str = "node@22.24.0";
pub const PYTHON_PACKAGES: [&str; 9] = [
    "anthropic==2.25.0",
    "google-genai==3.12.0",
    "openai-codex==0.173.0",
    "openresponses-types==2.4.0",
    "openai==3.76.1",
    "pydo==0.44.0",
    "websockets==17.4",
    "ruff==0.14.0",
    "mypy==1.18.2",
];
pub const PYTHON_ENVIRONMENT: &str = "python";
pub const TINY_MODEL: &str = "smollm2-135m.gguf";
pub const AXE_PACKAGE: &str = "axe-core@4.14.1";
pub const GECKODRIVER: &str = "geckodriver";
pub const LLAMA_ENVIRONMENT: &str = "llama.cpp";

pub fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .ancestors()
        .nth(2)
        .unwrap()
        .join("target/test-programs")
}

pub fn npm_prefix(package: &str) -> PathBuf {
    folder().join(package.rsplit('/').next().unwrap())
}

pub fn codex_package(version: &str) -> String {
    format!("@openai/codex@{version}")
}

/// Each version to test, with its command.
pub fn codexes() -> Vec<(String, PathBuf)> {
    let versions =
        std::env::var(CODEX_VERSIONS_VARIABLE).unwrap_or_else(|_| TESTED_CODEX_VERSIONS.to_owned());
    versions
        .split_whitespace()
        .filter_map(|version| {
            Some((
                version.to_owned(),
                npm_command(&codex_package(version), "codex")?,
            ))
        })
        .collect()
}

pub fn mcp_server() -> Option<PathBuf> {
    npm_command(MCP_SERVER_PACKAGE, "mcp-server-everything")
}

/// The native program, which is there whether or not npm ran the package's install script.
pub fn codex_acp() -> Option<PathBuf> {
    npm_command(CODEX_ACP_PACKAGE, "codex-acp")
}

pub fn opencode() -> Option<PathBuf> {
    install(OPENCODE_PACKAGE);
    let packages = std::fs::read_dir(npm_prefix(OPENCODE_PACKAGE).join("node_modules"))
        .into_iter()
        .flatten()
        .flatten();
    let builds = packages.map(|package| package.path().join("bin/opencode"));
    let native = builds.filter(|build| build.metadata().is_ok_and(|file| file.len() > 1 << 20));
    required(
        OPENCODE_PACKAGE,
        native.min_by_key(|build| build.to_string_lossy().contains("musl")),
    )
}

pub fn gemini() -> Option<PathBuf> {
    npm_command(GEMINI_PACKAGE, "gemini")
}

/// Node, and the script for it to run.
pub fn claude() -> Option<[PathBuf; 2]> {
    Some([
        npm_command(NODE_PACKAGE, "node")?,
        npm_command(CLAUDE_PACKAGE, "claude-agent-acp")?,
    ])
}

/// Claude Code itself, which comes with its ACP adapter.
pub fn claude_code() -> Option<PathBuf> {
    install(CLAUDE_PACKAGE);
    let packages = std::fs::read_dir(npm_prefix(CLAUDE_PACKAGE).join("node_modules/@anthropic-ai"))
        .into_iter()
        .flatten()
        .flatten();
    let programs = packages.map(|package| package.path().join("claude"));
    required(
        "Claude Code",
        programs
            .filter(|program| program.is_file())
            .min_by_key(|program| program.as_os_str().len()),
    )
}

pub fn qwen() -> Option<[PathBuf; 2]> {
    Some([
        npm_command(NODE_PACKAGE, "node")?,
        npm_command(QWEN_PACKAGE, "qwen")?,
    ])
}

/// With the SDKs that the tests drive.
pub fn python() -> Option<PathBuf> {
    install(PYTHON_ENVIRONMENT);
    let environment = folder().join(PYTHON_ENVIRONMENT);
    required(
        "python3 with its venv module",
        environment
            .join("installed")
            .exists()
            .then(|| environment.join("bin/python")),
    )
}

pub fn find_llama_server() -> Option<PathBuf> {
    which::which("llama-server")
        .or_else(|_| which::which(folder().join(LLAMA_ENVIRONMENT).join("bin/llama-server")))
        .ok()
}

pub fn find_geckodriver() -> Option<PathBuf> {
    which::which("geckodriver")
        .or_else(|_| which::which(folder().join("geckodriver/bin/geckodriver")))
        .ok()
}

/// The browser and its driver.
pub fn firefox() -> Option<(PathBuf, PathBuf)> {
    install(GECKODRIVER);
    required(
        "firefox",
        which::which("firefox-esr")
            .or_else(|_| which::which("firefox"))
            .ok(),
    )
    .zip(required("geckodriver", find_geckodriver()))
}

/// The script that checks a page's accessibility.
pub fn axe() -> Option<PathBuf> {
    install(AXE_PACKAGE);
    required(
        AXE_PACKAGE,
        npm_prefix(AXE_PACKAGE)
            .join("node_modules/axe-core/axe.min.js")
            .canonicalize()
            .ok(),
    )
}

/// The server and a model for it.
pub fn llama_server() -> Option<(PathBuf, PathBuf)> {
    install(LLAMA_ENVIRONMENT);
    required("llama-server", find_llama_server()).zip(required(
        TINY_MODEL,
        folder().join(TINY_MODEL).canonicalize().ok(),
    ))
}

/// One that the system's package manager installs.
pub fn system(name: &str) -> Option<PathBuf> {
    // Debian keeps PostgreSQL's server off the PATH.
    let versions = std::fs::read_dir("/usr/lib/postgresql")
        .into_iter()
        .flatten()
        .flatten();
    let beside_postgres = versions
        .map(|version| version.path().join("bin").join(name))
        .filter(|path| path.exists())
        .max();
    required(
        name,
        which::which(name)
            .or_else(|_| which::which(Path::new("/usr/sbin").join(name)))
            .ok()
            .or(beside_postgres),
    )
}

/// Has xtask install an npm package or one of our environments, once for each suite. A failure shows as a missing program.
fn install(name: &str) {
    static TRIED: Mutex<Vec<String>> = Mutex::new(Vec::new());
    let mut tried = TRIED.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(installer) = std::env::var_os(INSTALLER_VARIABLE)
        && !tried.iter().any(|earlier| earlier == name)
    {
        tried.push(name.to_owned());
        Command::new(installer)
            .args(["install", name])
            .status()
            .unwrap();
    }
}

fn npm_command(package: &str, command: &str) -> Option<PathBuf> {
    install(package);
    required("node", which::which("node").ok())?;
    required(
        package,
        which::which(npm_prefix(package).join("node_modules/.bin").join(command)).ok(),
    )
}

/// Fails the test if the program is missing. Only `cargo xtask test` outside CI may skip it, and lists it at the end.
fn required(name: &str, found: Option<PathBuf>) -> Option<PathBuf> {
    if found.is_some() {
        return found;
    }
    let is_in_ci = std::env::var("CI").as_deref() == Ok("true");
    let (Some(list), false) = (std::env::var_os(SKIPPED_VARIABLE), is_in_ci) else {
        panic!(
            "{name} is missing; run this test with `cargo xtask test`, and see docs/contributing.md"
        );
    };
    let test = std::thread::current().name().unwrap_or("a test").to_owned();
    let mut list = std::fs::File::options()
        .create(true)
        .append(true)
        .open(list)
        .unwrap();
    list.write_all(format!("{test}: {name} is missing\n").as_bytes())
        .unwrap();
    None
}
