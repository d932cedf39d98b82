//! A made-up ChatGPT login, and a backend that refuses what OpenAI's is reported to refuse.

use std::path::Path;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::SeqCst;
use std::time::{SystemTime, UNIX_EPOCH};

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use serde_json::{Value, json};

use crate::chat::event;
use crate::native::Wire;
use crate::{Fake, Process, Received, Reply, Scratch};

/// What only this backend can read.
pub const SEALED: &str = "sealed-by-openai";
const ACCOUNT: &str = "acct-1";

/// Its models answer `plan: WORD`, with the first word that the user typed last. After `TOUCH` they
/// first make the file `by-plan`.
pub struct Plan {
    pub backend: Fake,
    /// Renews logins, and says which account is whose.
    pub accounts: Fake,
    /// The first of Codex's own list, without our prefix.
    pub model: String,
    pub token: String,
    pub renewed_token: String,
    spent_until: Arc<AtomicU64>,
}

pub fn now() -> u64 {
    SystemTime::now()
        .duration_since(UNIX_EPOCH)
        .unwrap()
        .as_secs()
}

fn token(signature: &str) -> String {
    let account = json!({ "chatgpt_plan_type": "plus", "chatgpt_account_id": ACCOUNT, "chatgpt_user_id": "user-1" });
    let claims = json!({ "exp": now() + 86_400, "email": "user@example.com", "https://api.openai.com/auth": account });
    let [head, claims] = [json!({ "alg": "none" }), claims]
        .map(|part| BASE64_URL_SAFE_NO_PAD.encode(part.to_string()));
    format!("{head}.{claims}.{signature}")
}

impl Plan {
    /// Signs the user of this machine in.
    pub fn new(scratch: &Scratch, codex: &Path) -> Self {
        let mut listing = scratch.command(codex);
        listing
            .args(["debug", "models", "--bundled"])
            .env("HOME", scratch.path("tmp"));
        let catalog: Value =
            serde_json::from_str(&Process::run(&mut listing).succeeded().stdout).unwrap();
        let listed = catalog["models"]
            .as_array()
            .unwrap()
            .iter()
            .filter(|entry| entry["visibility"] == "list");
        let first = listed
            .min_by_key(|entry| entry["priority"].as_i64())
            .unwrap();
        let model = first["slug"].as_str().unwrap().to_owned();

        let spent_until = Arc::new(AtomicU64::new(0));
        let until = spent_until.clone();
        let backend = Fake::new(move |body| reply(body, until.load(SeqCst)))
            .with_rules(broken_rule)
            .with_header("x-codex-primary-used-percent", "42")
            .with_header("x-codex-primary-window-minutes", "300")
            .with_header("x-codex-primary-reset-at", &(now() + 3600).to_string())
            .page("/v1/models", 200, catalog);
        let [token, renewed_token] = ["firstsignature", "secondsignature"].map(token);
        backend.demand_token(&token);

        let account = json!({ "id": ACCOUNT, "workspace_backend_origin": "https://127.0.0.1:9", "account_routing_override": "NO_CONSTRAINT" });
        let window = json!({ "used_percent": 42, "limit_window_seconds": 18_000, "reset_after_seconds": 3600, "reset_at": now() + 3600 });
        let allowance =
            json!({ "allowed": true, "limit_reached": false, "primary_window": window });
        let usage = json!({ "plan_type": "plus", "rate_limit": allowance });
        let accounts = Fake::saying("")
            .page("/backend-api/wham/usage", 200, usage)
            .page(
                "/backend-api/wham/accounts/check",
                200,
                json!({ "accounts": [account] }),
            )
            .page(
                "/token",
                200,
                json!({ "access_token": renewed_token, "refresh_token": "rt-2" }),
            );
        let tokens = json!({ "id_token": token, "access_token": token, "refresh_token": "rt-1", "account_id": ACCOUNT });
        let login = json!({ "auth_mode": "chatgpt", "last_refresh": "2099-01-01T00:00:00Z", "tokens": tokens });
        scratch.write("home/.codex/auth.json", login.to_string());
        let settings =
            std::fs::read_to_string(scratch.path("home/.codex/config.toml")).unwrap_or_default();
        scratch.write(
            "home/.codex/config.toml",
            format!(
                "chatgpt_base_url = 'http://127.0.0.1:{}/backend-api/'\n{settings}",
                accounts.port
            ),
        );
        Self {
            backend,
            accounts,
            model,
            token,
            renewed_token,
            spent_until,
        }
    }

    /// For our config file.
    pub fn table(&self) -> String {
        format!("[providers.chatgpt]\nbase_url = '{}'\n", self.backend.url())
    }

    /// Has a Codex that this command starts renew its login here.
    pub fn serve<'c>(&self, command: &'c mut Command) -> &'c mut Command {
        let url = format!("http://127.0.0.1:{}/token", self.accounts.port);
        command
            .env("CODEX_REFRESH_TOKEN_URL_OVERRIDE", url)
            .env("NO_PROXY", "127.0.0.1")
    }

    /// In Unix seconds.
    pub fn spend_until(&self, time: u64) {
        self.spent_until.store(time, SeqCst);
    }
}

fn items(body: &Value) -> &[Value] {
    body["input"].as_array().map_or(&[], Vec::as_slice)
}

fn broken_rule(_: Wire, received: &Received) -> Option<&'static str> {
    let (body, headers) = (&received.body, &received.headers);
    let any = |is_wrong: fn(&Value) -> bool| items(body).iter().any(is_wrong);
    let rules = [
        (
            headers
                .get("chatgpt-account-id")
                .is_none_or(|id| id != ACCOUNT),
            "no account is named",
        ),
        (
            headers.keys().any(|name| name.contains("crossdex")),
            "the gateway's token came along",
        ),
        (
            body["model"]
                .as_str()
                .is_none_or(|model| model.contains('/')),
            "there is no such model",
        ),
        (
            body["store"] != false || body["stream"] != true,
            "store must be false, and stream true",
        ),
        (
            !body["max_output_tokens"].is_null(),
            "max_output_tokens is not supported",
        ),
        (
            any(|item| {
                item["encrypted_content"]
                    .as_str()
                    .is_some_and(|sealed| sealed != SEALED)
            }),
            "invalid_encrypted_content",
        ),
        (
            any(|item| {
                item["type"] == "reasoning"
                    && (item["encrypted_content"].is_null()
                        || !item["content"][0].is_null()
                        || !item["status"].is_null())
            }),
            "reasoning is not ours",
        ),
        (
            any(|item| {
                item["id"]
                    .as_str()
                    .is_some_and(|id| id.ends_with("c0de55dc"))
            }),
            "an item was not found",
        ),
        (
            any(|item| item["call_id"].as_str().is_some_and(|id| id.len() > 64)),
            "a call id is too long",
        ),
    ];
    rules
        .into_iter()
        .find_map(|(is_broken, rule)| is_broken.then_some(rule))
}

fn reply(body: &Value, spent_until: u64) -> Reply {
    if now() < spent_until {
        let error =
            json!({ "type": "usage_limit_reached", "plan_type": "plus", "resets_at": spent_until });
        return Reply::Json {
            status: 429,
            headers: Vec::new(),
            body: json!({ "error": error }),
        };
    }
    let (all, serial) = (items(body), items(body).len());
    let said = |item: &Value| {
        item["content"][0]["text"]
            .as_str()
            .unwrap_or_default()
            .to_owned()
    };
    let is_typed =
        |item: &Value| item["role"] == "user" && said(item).starts_with(char::is_alphanumeric);
    let since = &all[all.iter().rposition(is_typed).unwrap_or(0)..];
    let typed = said(&since[0]);
    let word = typed.split(' ').next().unwrap_or_default();
    let item = if word == "TOUCH" && since.iter().all(|item| item["call_id"].is_null()) {
        let arguments = json!({ "cmd": "env > by-plan" }).to_string();
        json!({ "type": "function_call", "id": format!("fc_{serial}"), "call_id": format!("call_{serial}"), "name": "exec_command", "arguments": arguments })
    } else {
        let content = json!([{ "type": "output_text", "text": format!("plan: {word}") }]);
        json!({ "type": "message", "id": format!("msg_{serial}"), "role": "assistant", "content": content })
    };
    let thought = json!({ "type": "reasoning", "id": format!("rs_{serial}"), "summary": [], "content": null, "encrypted_content": SEALED });
    let usage = json!({ "input_tokens": 100, "output_tokens": 20, "total_tokens": 120 });
    let events = [
        json!({ "type": "response.created", "response": { "id": "resp_plan" } }),
        json!({ "type": "response.output_item.done", "item": thought }),
        json!({ "type": "response.output_item.done", "item": item }),
        json!({ "type": "response.completed", "response": { "id": "resp_plan", "usage": usage } }),
    ];
    Reply::Stream(events.iter().map(event).collect())
}
