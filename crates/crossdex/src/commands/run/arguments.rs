//! Reads just enough of the arguments for Codex to launch it safely.

use std::ffi::OsString;
use std::path::PathBuf;

use anyhow::{Result, bail};
use crossdex_setup::codex::options::{VALUED, split_option};
use crossdex_setup::codex::threads::Thread;

/// The arguments that the user gave for Codex.
#[derive(Default)]
pub struct CodexArguments {
    /// The values of `-c`, wherever they stood. They are checked, and go right after ours.
    pub overrides: Vec<String>,
    pub rest: Vec<OsString>,
    pub model: Option<String>,
    pub resumed: Option<Thread>,
}

impl CodexArguments {
    /// Reads them, and refuses any that would take Codex off the gateway.
    pub fn parse(arguments: Vec<OsString>) -> Result<Self> {
        let mut parsed = Self::default();
        let mut words = Vec::new();
        let mut folder = None;
        let mut model_flag = None;
        let mut arguments = arguments.into_iter();
        while let Some(argument) = arguments.next() {
            let text = argument.to_string_lossy().into_owned();
            let (option, attached) = split_option(&text);
            let separate = (attached.is_none() && VALUED.contains(&option))
                .then(|| arguments.next())
                .flatten();
            let value = attached
                .map(str::to_owned)
                .or_else(|| Some(separate.as_ref()?.to_string_lossy().into_owned()));
            match (option, value) {
                ("-c" | "--config", Some(setting)) => {
                    parsed.take_override(setting)?;
                    continue;
                }
                // It returns as an override, under the provider's own id.
                ("-m" | "--model", Some(model))
                    if words.first().is_none_or(|word| word != "sandbox") =>
                {
                    model_flag = Some(model);
                    continue;
                }
                ("-C" | "--cd", path) => folder = path.map(PathBuf::from),
                ("--oss" | "--local-provider", _) => {
                    bail!(
                        "{option} would take Codex off crossdex; use --provider ollama or --provider lmstudio"
                    )
                }
                _ if !text.starts_with('-') => words.push(text.clone()),
                _ => {}
            }
            parsed.rest.push(argument);
            parsed.rest.extend(separate);
            // What follows is a prompt, or another program's command line.
            if text == "--" || (words.len() > 1 && words[0] == "sandbox") {
                parsed.rest.extend(arguments.by_ref());
            }
        }
        parsed.model = model_flag.or(parsed.model.take());
        let words: Vec<_> = words.iter().map(String::as_str).collect();
        if let ["resume" | "fork", named @ ..] | ["exec" | "e", "resume" | "fork", named @ ..] =
            &words[..]
        {
            let within = || {
                std::fs::canonicalize(folder.unwrap_or(".".into()))
                    .ok()
                    .filter(|_| !parsed.has("--all"))
            };
            let is_exec = words[0].starts_with('e');
            let latest = parsed.has("--last").then(|| Thread::Latest {
                within: within(),
                interactive_only: !is_exec && !parsed.has("--include-non-interactive"),
            });
            parsed.resumed = latest.or_else(|| Some(Thread::Named((*named.first()?).to_owned())));
        }
        Ok(parsed)
    }

    /// Whether this flag is among them.
    pub fn has(&self, flag: &str) -> bool {
        self.rest.iter().any(|argument| argument == flag)
    }

    fn take_override(&mut self, setting: String) -> Result<()> {
        let (key, value) = setting.split_once('=').unwrap_or((&setting, ""));
        match key.trim() {
            "model" => self.model = Some(value.trim().trim_matches(['"', '\'']).to_owned()),
            key @ ("model_provider" | "model_providers") => {
                bail!(
                    "-c {key} would take Codex off crossdex; choose the provider with --provider or --base-url"
                )
            }
            _ => self.overrides.push(setting),
        }
        Ok(())
    }
}
