//! Which failed turns an outage or a plan's limit has caused, by the codes that agents give for them.

use crossdex_session::{Time, rpc};
use serde_json::Value;

/// What an agent has said of its plan's limits.
#[derive(Default)]
pub(crate) struct Plan {
    /// When a limit that is used up starts again.
    reset: Option<Time>,
}

fn may_pass(status: i64) -> bool {
    matches!(status, 408 | 429 | 500..=599)
}

fn time_of(seconds: &Value) -> Option<Time> {
    Some(Time(seconds.as_u64()?.saturating_mul(1000)))
}

impl Plan {
    /// Takes in the `rateLimits` of Codex.
    pub fn hear_codex(&mut self, limits: &Value) {
        let windows = [&limits["primary"], &limits["secondary"]].into_iter();
        let used_up = windows.filter(|window| window["usedPercent"].as_f64() >= Some(100.0));
        self.reset = used_up
            .filter_map(|window| time_of(&window["resetsAt"]))
            .max();
    }

    /// Takes in the `_claude/rateLimit` of Claude Code.
    pub fn hear_claude(&mut self, limit: &Value) {
        if let Some(status) = limit["status"].as_str() {
            self.reset = time_of(&limit["resetsAt"]).filter(|_| status == "rejected");
        }
    }

    /// When the provider can be asked again, if the agent has said so.
    pub fn reset(&self) -> Option<Time> {
        self.reset.filter(|reset| *reset > Time::now())
    }

    /// Whether a `codexErrorInfo` tells of an outage. A limit with no reset is an empty account.
    pub fn is_outage_of_codex(&self, info: &Value) -> bool {
        if let Some((_, details)) = info.as_object().and_then(|info| info.iter().next()) {
            // With no status, nothing has answered.
            let status = details.get("httpStatusCode");
            return status.is_some_and(|status| status.as_i64().is_none_or(may_pass));
        }
        match info.as_str().unwrap_or_default() {
            "usageLimitExceeded" => self.reset().is_some(),
            "rateLimitExceeded" | "serverOverloaded" | "internalServerError" => true,
            _ => false,
        }
    }
}

/// Whether an ACP agent's answer to a prompt tells of an outage. Gemini CLI gives the provider's status as the code.
pub(crate) fn is_outage_of_acp(error: &rpc::Error) -> bool {
    let kind = error.data["errorKind"].as_str();
    may_pass(error.code) || matches!(kind, Some("rate_limit" | "overloaded" | "server_error"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn only_what_passes_by_itself_is_an_outage() {
        let mut plan = Plan::default();
        for (info, expected) in [
            (
                json!({ "httpConnectionFailed": { "httpStatusCode": 503 } }),
                true,
            ),
            (
                json!({ "httpConnectionFailed": { "httpStatusCode": 401 } }),
                false,
            ),
            (
                json!({ "responseStreamDisconnected": { "httpStatusCode": null } }),
                true,
            ),
            (
                json!({ "activeTurnNotSteerable": { "turnKind": "review" } }),
                false,
            ),
            (json!("usageLimitExceeded"), false),
            (json!(null), false),
        ] {
            assert_eq!(plan.is_outage_of_codex(&info), expected, "{info}");
        }
        let soon = Time::now().seconds() + 60;
        plan.hear_codex(&json!({
            "primary": { "usedPercent": 100, "resetsAt": soon },
            "secondary": { "usedPercent": 40, "resetsAt": soon + 9000 },
        }));
        assert!(plan.is_outage_of_codex(&json!("usageLimitExceeded")));
        assert_eq!(plan.reset(), Some(Time(soon * 1000)));
        plan.hear_claude(&json!({ "status": "allowed", "resetsAt": soon }));
        assert_eq!(plan.reset(), None);
    }
}
