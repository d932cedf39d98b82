//! A provider's key. One that comes from a command is fetched again when it expires or is refused.

use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD;
use secrecy::{ExposeSecret, SecretString};
use serde_json::Value;

/// Keys that were replaced may still be valid, and still be quoted in an error.
const MOST_KEPT: usize = 64;
const RENEW_EARLY_BY: Duration = Duration::from_secs(300);
const WAIT_AFTER_A_FAILURE: Duration = Duration::from_secs(30);

pub struct Key {
    command: Option<KeyCommand>,
    state: Mutex<KeyState>,
    /// Held while the command runs, so that requests which come together share one run.
    running: Mutex<()>,
}

pub struct KeyCommand {
    /// The program and its arguments.
    pub words: Vec<String>,
    pub timeout: Duration,
    pub lasts: Option<Duration>,
}

struct KeyState {
    current: SecretString,
    replaced: Vec<SecretString>,
    /// By the wall clock, which goes on while the machine sleeps.
    renew_at: Option<SystemTime>,
    runs: u64,
    /// Why the last run gave no key.
    trouble: Option<String>,
}

/// The key that one request is sent with.
pub(crate) struct KeyInUse {
    pub secret: SecretString,
    runs: u64,
}

impl Key {
    pub fn fixed(key: String) -> Result<Arc<Self>, String> {
        Ok(Self::new(checked(key)?, None))
    }

    /// Blocks while the command runs.
    pub fn from_command(command: KeyCommand) -> Result<Arc<Self>, String> {
        Ok(Self::new(command.run()?, Some(command)))
    }

    fn new(current: SecretString, command: Option<KeyCommand>) -> Arc<Self> {
        let renew_at = command
            .as_ref()
            .and_then(|command| command.renewal_of(&current));
        let state = KeyState {
            current,
            replaced: Vec::new(),
            renew_at,
            runs: 0,
            trouble: None,
        };
        Arc::new(Self {
            command,
            state: Mutex::new(state),
            running: Mutex::default(),
        })
    }

    fn state(&self) -> MutexGuard<'_, KeyState> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The present key and those before it.
    pub fn all(&self) -> Vec<SecretString> {
        let state = self.state();
        state
            .replaced
            .iter()
            .chain([&state.current])
            .cloned()
            .collect()
    }

    fn in_use(&self) -> KeyInUse {
        let state = self.state();
        KeyInUse {
            secret: state.current.clone(),
            runs: state.runs,
        }
    }

    /// If it is due and cannot be renewed, the old key is tried: it may have minutes left.
    pub(crate) async fn fresh(self: &Arc<Self>) -> KeyInUse {
        let key = self.in_use();
        let is_due = self
            .state()
            .renew_at
            .is_some_and(|time| time <= SystemTime::now());
        if is_due && let Err(trouble) = self.renew(&key).await {
            tracing::warn!(target: "gateway", "keeping the old key: {trouble}");
        }
        if is_due { self.in_use() } else { key }
    }

    /// `None` if there is no other key to be had.
    pub(crate) async fn renew(
        self: &Arc<Self>,
        used: &KeyInUse,
    ) -> Result<Option<KeyInUse>, String> {
        if self.command.is_none() {
            return Ok(None);
        }
        let (key, runs) = (self.clone(), used.runs);
        let _ = tokio::task::spawn_blocking(move || key.run_unless_done_since(runs)).await;
        if let Some(trouble) = self.state().trouble.clone() {
            return Err(trouble);
        }
        Ok(Some(self.in_use())
            .filter(|new| new.secret.expose_secret() != used.secret.expose_secret()))
    }

    fn run_unless_done_since(&self, runs: u64) {
        let _running = self.running.lock().unwrap_or_else(PoisonError::into_inner);
        let Some(command) = self.command.as_ref().filter(|_| self.state().runs == runs) else {
            return;
        };
        let outcome = command.run();
        let mut state = self.state();
        state.runs += 1;
        state.trouble = outcome.as_ref().err().cloned();
        let Ok(key) = outcome else {
            state.renew_at = state
                .renew_at
                .map(|due| due.max(SystemTime::now() + WAIT_AFTER_A_FAILURE));
            return;
        };
        state.renew_at = command.renewal_of(&key);
        if key.expose_secret() != state.current.expose_secret() {
            let old = std::mem::replace(&mut state.current, key);
            state.replaced.insert(0, old);
            state.replaced.truncate(MOST_KEPT);
        }
    }
}

impl KeyCommand {
    /// Its first line, as password managers print notes below. It may ask on the terminal.
    fn run(&self) -> Result<SecretString, String> {
        let (program, arguments) = self
            .words
            .split_first()
            .ok_or("the api_key_command is empty")?;
        let spawned = Command::new(program)
            .args(arguments)
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn();
        let mut child = spawned
            .map_err(|error| format!("cannot run {program}, the api_key_command: {error}"))?;
        let (printed, first_line) = mpsc::channel();
        let output = child.stdout.take();
        std::thread::spawn(move || {
            let lines = output
                .into_iter()
                .flat_map(|output| BufReader::new(output).split(b'\n'))
                .map_while(Result::ok);
            let lines = lines.map(|line| String::from_utf8_lossy(&line).trim().to_owned());
            let mut printed = Some(printed);
            // To the end, so that the command never writes to a closed pipe.
            for line in lines.filter(|line| !line.is_empty()) {
                printed.take().map(|printed| printed.send(line));
            }
        });
        let deadline = Instant::now() + self.timeout;
        let status = loop {
            match child.try_wait() {
                Ok(Some(status)) => break status,
                Ok(None) if Instant::now() < deadline => {
                    std::thread::sleep(Duration::from_millis(10))
                }
                _ => {
                    let _ = child.kill();
                    let _ = child.wait();
                    return Err(format!(
                        "{program}, the api_key_command, took over {} s; api_key_timeout_seconds allows more",
                        self.timeout.as_secs()
                    ));
                }
            }
        };
        match first_line.recv_timeout(Duration::from_secs(1)) {
            Ok(key) if status.success() => checked(key),
            _ => Err(format!(
                "{program}, the api_key_command, gave no key ({status})"
            )),
        }
    }

    fn renewal_of(&self, key: &SecretString) -> Option<SystemTime> {
        let now = SystemTime::now();
        let left = expiry_of(key.expose_secret())
            .map(|expiry| expiry.duration_since(now).unwrap_or_default());
        let by_its_own_word = left.map(|left| left - RENEW_EARLY_BY.min(left / 2));
        now.checked_add(self.lasts.into_iter().chain(by_its_own_word).min()?)
    }
}

fn checked(key: String) -> Result<SecretString, String> {
    if !key.bytes().all(|byte| byte.is_ascii_graphic()) {
        return Err(
            "the provider's key holds a space or a non-ASCII character; copy it again".to_owned(),
        );
    }
    Ok(key.into())
}

/// A JSON Web Token, as Entra gives, says when it ends.
pub(crate) fn expiry_of(key: &str) -> Option<SystemTime> {
    let claims = URL_SAFE_NO_PAD.decode(key.split('.').nth(1)?).ok()?;
    let seconds = serde_json::from_slice::<Value>(&claims).ok()?["exp"].as_u64()?;
    UNIX_EPOCH.checked_add(Duration::from_secs(seconds))
}
