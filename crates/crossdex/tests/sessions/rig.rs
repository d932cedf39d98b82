//! A host in a scratch home, with its model and the ways to reach it.

use std::io::Write;
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::process::Command;

use crossdex_testkit::Finished;
use crossdex_testkit::programs::codexes;
use crossdex_testkit::{
    Link, Process, RpcClient, Scratch, Terminal, Value, eventually, free_port, http, json,
    processes_in, refusal,
};

use crate::model::Model;

pub const TOKEN: &str = "the-hosts-token";
pub const KEY: &str = "sk-provider-secret";
/// Sandboxes that may all write in /tmp make and remove the same folders there, and trip over each
/// other.
const AGENT_CONFIG: &str = "sandbox_mode = 'workspace-write'\napproval_policy = 'on-request'\nsandbox_workspace_write.exclude_slash_tmp = true\n";
const TUI_CONFIG: &str = "check_for_update_on_startup = false\nmodel_provider = 'remote'\n\
    model_providers.remote = { name = 'remote', base_url = 'http://127.0.0.1:0' }\n\
    analytics.enabled = false\nfeatures = { plugins = false, apps = false }\ntui = { animations = false, show_tooltips = false }\n";

#[derive(Clone)]
pub struct Codex {
    pub version: String,
    pub path: PathBuf,
}

pub fn versions() -> Vec<Codex> {
    codexes()
        .into_iter()
        .map(|(version, path)| Codex { version, path })
        .collect()
}

/// Runs a scenario on each version with all native frames, and on the newest with every other one and with none.
pub fn in_every_mode(scenario: impl Fn(&mut Rig)) {
    for withheld in ["none", "alternate", "all"] {
        on_each_version_withholding(withheld, &scenario);
    }
}

pub fn on_each_version(scenario: impl Fn(&mut Rig)) {
    on_each_version_withholding("none", &scenario);
}

/// For what does not depend on the version.
pub fn on_newest(scenario: impl FnOnce(&mut Rig)) {
    if let Some(codex) = versions().first() {
        scenario(Rig::new(codex).start());
    }
}

fn on_each_version_withholding(withheld: &'static str, scenario: &impl Fn(&mut Rig)) {
    let most = if withheld == "none" { usize::MAX } else { 1 };
    for codex in versions().into_iter().take(most) {
        println!("Codex {}, withholding {withheld}", codex.version);
        let mut rig = Rig::new(&codex);
        rig.withheld = withheld;
        scenario(rig.start());
        rig.check_frames();
    }
}

pub struct Rig {
    pub program: PathBuf,
    pub host: Option<Process>,
    pub scratch: Scratch,
    pub model: Model,
    pub agent: Codex,
    pub tui: Codex,
    pub port: u16,
    pub withheld: &'static str,
    /// Which of several hosts the commands use.
    pub node_url: Option<String>,
    /// Every TUI and client comes through here.
    pub link: Link,
}

impl Rig {
    pub fn new(codex: &Codex) -> Self {
        let (scratch, port) = (Scratch::default(), free_port());
        scratch.write("home/.codex/config.toml", AGENT_CONFIG);
        scratch.write("laptop/.codex/config.toml", TUI_CONFIG);
        let (agent, tui) = (codex.clone(), codex.clone());
        Self {
            program: env!("CARGO_BIN_EXE_crossdex").into(),
            host: None,
            scratch,
            model: Model::new(),
            agent,
            tui,
            port,
            withheld: "none",
            node_url: None,
            link: Link::to(port),
        }
    }

    pub fn crossdex(&self, arguments: &[&str]) -> Command {
        let mut command = self.scratch.command(&self.program);
        command
            .args(arguments)
            .env("CROSSDEX_CODEX", &self.agent.path)
            .env("CROSSDEX_TOKEN", TOKEN)
            .env("LAB_KEY", KEY);
        command
    }

    pub fn serve_command(&self) -> Command {
        let (port, url) = (self.port.to_string(), self.model.fake.url());
        let mut command = self.crossdex(&[
            "serve",
            "--port",
            &port,
            "--base-url",
            &url,
            "--api-key-env",
            "LAB_KEY",
        ]);
        command.env("CROSSDEX_WITHHOLD_RAW", self.withheld);
        command
    }

    pub fn start(&mut self) -> &mut Self {
        self.start_with(&mut self.serve_command())
    }

    /// A host on the providers of the config file.
    pub fn start_on(&mut self, providers: &[(&str, &Model)]) -> &mut Self {
        self.configure(providers);
        self.start_with(
            self.crossdex(&["serve", "--port", &self.port.to_string()])
                .env("NO_PROXY", "127.0.0.1"),
        )
    }

    pub fn configure(&self, providers: &[(&str, &Model)]) {
        let table = |(name, model): &(&str, &Model)| {
            format!(
                "[providers.{name}]\nbase_url = '{}'\nretries = 0\n",
                model.fake.url()
            )
        };
        self.scratch.write(
            "home/crossdex/config.toml",
            providers.iter().map(table).collect::<String>(),
        );
    }

    /// Each reply of `alpha` then costs a dollar, and `beta` has no price.
    pub fn price(&self, more_config: &str) {
        let config = "[models.alpha]\nprice = { input = 10000, output = 0 }\n";
        self.scratch.write(
            "home/crossdex/config.toml",
            format!("{config}{more_config}"),
        );
    }

    /// In the project.
    #[track_caller]
    pub fn git(&self, arguments: &[&str]) -> String {
        let mut git = self.scratch.command("git");
        git.args([
            "-c",
            "user.name=User",
            "-c",
            "user.email=user@example.com",
            "-c",
            "protocol.file.allow=always",
        ])
        .args(arguments);
        Process::run(&mut git).succeeded().stdout.trim().to_owned()
    }

    /// Tells Codex to trust the project, as its user would.
    pub fn trust_the_project(&self) {
        let file = "home/.codex/config.toml";
        let earlier = std::fs::read_to_string(self.scratch.path(file)).unwrap_or_default();
        let project = self.scratch.path("project");
        let entry = format!("[projects.{project:?}]\ntrust_level = 'trusted'\n");
        self.scratch.write(file, format!("{earlier}\n{entry}"));
    }

    /// Commits all that the project holds, and makes it a repository first if need be.
    pub fn commit(&self) {
        self.git(&["init", "--quiet", "--initial-branch=main"]);
        self.git(&["add", "--all"]);
        self.git(&[
            "commit",
            "--quiet",
            "--allow-empty",
            "--message=Work by hand",
        ]);
    }

    pub fn task(&self, arguments: &[&str]) -> Finished {
        Process::run(self.crossdex(&["task"]).args(arguments))
    }

    pub fn workspace_of(&self, session: &str) -> PathBuf {
        self.json(&["show", session])["workspace"]
            .as_str()
            .unwrap()
            .into()
    }

    /// The one line with which `crossdex sessions` refuses.
    #[track_caller]
    pub fn refused(&self, arguments: &[&str]) -> String {
        refusal(self.crossdex(&["sessions"]).args(arguments))
    }

    /// Sends a request and reads no reply. Dropping the socket hangs up.
    pub fn post_and_linger(&self, path: &str, kind: &str, body: &str) -> TcpStream {
        let mut socket = TcpStream::connect(("127.0.0.1", self.port)).unwrap();
        let head = format!(
            "POST /v2/agents{path} HTTP/1.1\r\nhost: 127.0.0.1\r\nauthorization: Bearer {TOKEN}"
        );
        write!(
            socket,
            "{head}\r\ncontent-type: {kind}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
        .unwrap();
        socket
    }

    pub fn post(&self, path: &str, body: &Value) -> http::Response {
        self.api(
            "POST",
            path,
            &[("content-type", "application/json")],
            body.to_string(),
        )
    }

    pub fn start_with(&mut self, command: &mut Command) -> &mut Self {
        self.host
            .insert(Process::spawn(command))
            .line_with("listening on");
        self
    }

    /// Ends the host with this signal, and waits until its agents have gone too.
    pub fn end_host(&mut self, signal: i32) -> Option<i32> {
        let host = self.host.take().unwrap();
        host.signal(signal);
        let code = host.finish().code;
        eventually(
            || self.agents().is_empty().then_some(()),
            || format!("{:?} outlived the host", self.agents()),
        );
        code
    }

    pub fn agents(&self) -> Vec<u32> {
        let project = self.scratch.path("project");
        ["app-server", "acp", "--acp"]
            .iter()
            .flat_map(|argument| processes_in(&project, argument))
            .collect()
    }

    /// The output of `crossdex sessions`.
    #[track_caller]
    pub fn sessions(&self, arguments: &[&str]) -> String {
        let node = self.node_url.iter().flat_map(|url| ["--url", url]);
        Process::run(self.crossdex(&["sessions"]).args(node).args(arguments))
            .succeeded()
            .stdout
    }

    #[track_caller]
    pub fn json(&self, arguments: &[&str]) -> Value {
        serde_json::from_str(&self.sessions(&[arguments, &["--json"]].concat())).unwrap()
    }

    /// The id of a new session.
    pub fn session(&self, name: &str) -> String {
        self.json(&["new", name])["session_id"]
            .as_str()
            .unwrap()
            .to_owned()
    }

    /// Runs a turn to its end.
    #[track_caller]
    pub fn turn(&self, session: &str, text: &str) -> String {
        self.sessions(&["send", session, "--wait", text])
    }

    /// Runs a turn with an image of 3 MB, and gives its URL. Each seed makes another.
    pub fn send_large_image(&self, id: &str, seed: u32) -> String {
        let data: String = (0..375_000)
            .map(|place| format!("{seed}{place:07}"))
            .collect();
        let image = format!("data:image/png;base64,{data}");
        let input = json!({"text": "SAY seen.", "images": [image]});
        assert!(self.post(&format!("/sessions/{id}/input"), &input).status() < 300);
        self.wait_for(id, "activity", "idle");
        image
    }

    #[track_caller]
    pub fn wait_for(&self, session: &str, member: &str, value: &str) {
        let shown = || self.json(&["show", session]);
        eventually(
            || (shown()[member] == value).then_some(()),
            || self.sessions(&["logs", session]),
        );
    }

    pub fn api(
        &self,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> http::Response {
        self.api_as(TOKEN, method, &format!("/v2/agents{path}"), headers, body)
    }

    pub fn api_as(
        &self,
        token: &str,
        method: &str,
        path: &str,
        headers: &[(&str, &str)],
        body: impl AsRef<[u8]>,
    ) -> http::Response {
        let (url, token) = (
            format!("http://127.0.0.1:{}{path}", self.port),
            format!("Bearer {token}"),
        );
        let body = (method != "GET" && method != "DELETE").then_some(body.as_ref());
        http::request(
            method,
            &url,
            &[headers, &[("authorization", &token)]].concat(),
            body,
        )
        .unwrap()
    }

    /// The events of a stream with this query, as they come.
    pub fn events(&self, id: &str, query: &str) -> impl Iterator<Item = Value> + Send + use<> {
        let lines = self
            .api("GET", &format!("/sessions/{id}/events?{query}"), &[], "")
            .lines();
        let events = lines
            .filter_map(|line| serde_json::from_str::<Value>(line.strip_prefix("data: ")?).ok());
        events.filter(|event| event["type"] != "stream.state")
    }

    pub fn log(&self, id: &str) -> Vec<Value> {
        self.events(id, "replay_only=true").collect()
    }

    /// The output of any command.
    #[track_caller]
    pub fn run(&self, arguments: &[&str]) -> String {
        Process::run(&mut self.crossdex(arguments))
            .succeeded()
            .stdout
            .trim()
            .to_owned()
    }

    pub fn client(&self) -> RpcClient {
        self.client_named("test", "1")
    }

    pub fn client_named(&self, name: &str, version: &str) -> RpcClient {
        let mut client = RpcClient::connect(self.link.port, TOKEN).unwrap();
        client.call(
            "initialize",
            json!({ "clientInfo": { "name": name, "version": version } }),
        );
        client
    }

    /// The stock TUI on another machine, with nothing of ours.
    pub fn terminal(&self, arguments: &[&str]) -> Terminal {
        self.terminal_at(self.link.port, arguments)
    }

    pub fn terminal_at(&self, port: u16, arguments: &[&str]) -> Terminal {
        Terminal::spawn(&self.tui_command(port, arguments))
    }

    pub fn tui_command(&self, port: u16, arguments: &[&str]) -> Command {
        let (mut command, laptop) = (
            self.scratch.command(&self.tui.path),
            self.scratch.path("laptop"),
        );
        command.args(arguments).args([
            "--remote",
            &format!("ws://127.0.0.1:{port}"),
            "--no-alt-screen",
        ]);
        command
            .args(["--remote-auth-token-env", "TOKEN"])
            .env("TOKEN", TOKEN)
            .env("NO_PROXY", "127.0.0.1");
        command.env("HOME", &laptop).current_dir(&laptop);
        command
    }

    /// A TUI that is ready for typing.
    #[track_caller]
    pub fn attach(&self, session: &str) -> Terminal {
        let terminal = self.terminal(&["resume", session]);
        terminal.see(&footer(&self.scratch.path("project")));
        terminal
    }

    /// Each frame must suit the version that both ends have, and those that we made must suit every
    /// version.
    pub fn check_frames(&self) {
        let is_ours = |method: &str| {
            let is_rebuilt = [
                "item/",
                "turn/",
                "thread/resume",
                "thread/read",
                "thread/tokenUsage",
            ];
            [
                "initialize",
                "account/read",
                "model/list",
                "thread/list",
                "thread/status/changed",
            ]
            .contains(&method)
                || (self.withheld == "all"
                    && is_rebuilt.iter().any(|start| method.starts_with(start)))
        };
        for conversation in self.link.conversations() {
            conversation.check_schemas(|version, method| {
                is_ours(method)
                    || [&self.tui, &self.agent]
                        .iter()
                        .all(|codex| codex.version == version)
            });
            conversation.check_items();
        }
    }
}

/// Ends a background host even if the test fails.
pub struct Stop<'r>(pub &'r Rig);

impl Drop for Stop<'_> {
    fn drop(&mut self) {
        Process::run(&mut self.0.crossdex(&["stop"]));
    }
}

impl Drop for Rig {
    fn drop(&mut self) {
        for all in self
            .link
            .conversations()
            .iter()
            .filter(|_| std::thread::panicking())
        {
            let last = |frames: &[Value]| {
                frames[frames.len().saturating_sub(4)..]
                    .iter()
                    .for_each(|frame| println!("{:.200}", frame.to_string()))
            };
            last(&all.from_client);
            last(&all.from_server);
        }
    }
}

pub fn footer(folder: &Path) -> String {
    format!("· {}", folder.display())
}
