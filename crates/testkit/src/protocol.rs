//! What must hold for all that an app-server sends: Codex's own JSON schema, and items that open
//! and finish once.

use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::{LazyLock, Mutex};

use jsonschema::Validator;
use serde_json::{Value, json};

use crate::{Conversation, Process, Scratch, programs};

/// Each installed Codex generates its own.
static SCHEMAS: LazyLock<Vec<(String, Mutex<Schema>)>> = LazyLock::new(|| {
    programs::codexes()
        .into_iter()
        .map(|(version, codex)| (version, Mutex::new(Schema::generate(&codex))))
        .collect()
});

struct Schema {
    files: HashMap<String, Value>,
    validators: HashMap<String, Option<Validator>>,
}

impl Schema {
    fn generate(codex: &Path) -> Self {
        let scratch = Scratch::default();
        let arguments = [
            "app-server",
            "generate-json-schema",
            "--experimental",
            "--out",
            ".",
        ];
        Process::run(scratch.command(codex).args(arguments)).succeeded();
        let files = scratch.files("project").into_iter().map(|(path, bytes)| {
            (
                path.file_stem().unwrap().to_string_lossy().into_owned(),
                serde_json::from_slice(&bytes).unwrap(),
            )
        });
        Self {
            files: files.collect(),
            validators: HashMap::new(),
        }
    }

    fn params(&self, union: &str, method: &str) -> Option<&Value> {
        let mut variants = self.files[union]["oneOf"]
            .as_array()
            .unwrap()
            .iter()
            .map(|variant| &variant["properties"]);
        Some(&variants.find(|members| members["method"]["enum"][0] == method)?["params"])
    }

    fn of(&self, union: &str, method: &str) -> Option<Value> {
        let params = self.params(union, method)?;
        if union != "ClientRequest" {
            return Some(
                json!({ "allOf": [params], "definitions": self.files[union]["definitions"] }),
            );
        }
        let name = params["$ref"]
            .as_str()?
            .rsplit('/')
            .next()?
            .replace("Params", "Response");
        self.files.get(&name).cloned()
    }

    /// A version ignores methods that it does not know.
    fn check(&mut self, version: &str, union: &str, method: &str, value: &Value) {
        let key = format!("{union} {method}");
        if !self.validators.contains_key(&key) {
            let validator = self
                .of(union, method)
                .map(|schema| jsonschema::validator_for(&schema).unwrap());
            self.validators.insert(key.clone(), validator);
        }
        let Some(validator) = &self.validators[&key] else {
            return;
        };
        if let Err(error) = validator.validate(value) {
            let place = &error.instance_path;
            panic!(
                "Codex {version} would not take this {key}, at {place}: {:.300}\n{value}",
                error.to_string()
            );
        }
    }
}

impl Conversation {
    /// Checks against the schema of each version that `is_meant` for.
    pub fn check_schemas(&self, is_meant: impl Fn(&str, &str) -> bool) {
        for frame in self
            .from_server
            .iter()
            .filter(|frame| frame["error"].is_null())
        {
            let asked = || {
                self.from_client
                    .iter()
                    .find(|asked| asked["id"] == frame["id"] && asked["method"].is_string())
            };
            let (union, method, value) = match frame["method"].as_str() {
                Some(method) if frame["id"].is_null() => {
                    ("ServerNotification", method, &frame["params"])
                }
                Some(method) => ("ServerRequest", method, &frame["params"]),
                None => (
                    "ClientRequest",
                    asked().unwrap()["method"].as_str().unwrap(),
                    &frame["result"],
                ),
            };
            for (version, schema) in SCHEMAS
                .iter()
                .filter(|(version, _)| is_meant(version, method))
            {
                schema
                    .lock()
                    .unwrap_or_else(std::sync::PoisonError::into_inner)
                    .check(version, union, method, value);
            }
        }
    }

    /// No item opens or finishes twice, has a delta while it is not open, or outlives its turn.
    pub fn check_items(&self) {
        let (mut open, mut seen) = (HashMap::new(), HashSet::new());
        for frame in &self.from_server {
            let params = &frame["params"];
            let id = params["item"]["id"].as_str().or(params["itemId"].as_str());
            let key = (
                params["threadId"].as_str(),
                params["turnId"].as_str(),
                id,
                params["item"]["type"].as_str(),
            );
            let item = (key.0, key.2);
            match frame["method"].as_str().unwrap_or_default() {
                "item/started" => assert!(
                    seen.insert(key) && open.insert(item, key).is_none(),
                    "opens twice: {frame}"
                ),
                "item/completed" => assert!(open.remove(&item).is_some(), "was not open: {frame}"),
                "turn/completed" => {
                    let dangling = open
                        .values()
                        .find(|item| item.0 == key.0 && item.1 == params["turn"]["id"].as_str());
                    assert_eq!(dangling, None, "outlives its turn");
                }
                method
                    if method.starts_with("item/") && method.to_lowercase().ends_with("delta") =>
                {
                    assert!(open.contains_key(&item), "is not open: {frame}");
                }
                _ => {}
            }
        }
    }
}
