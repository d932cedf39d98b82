//! The wordings by which providers' errors are told apart. A status alone does not classify.
//!
//! Codes appear in square brackets.

use std::time::Duration;

use super::Class;

type Patterns = &'static [&'static [&'static str]];

/// Codex 0.177 stops for these, and has its own words for them.
const STOP_CODES: [&str; 3] = [
    "cyber_policy",
    "bio_policy",
    "misalignment_policy_violation",
];
const SAFETY_STOP: Patterns = &[
    &[
        "policy_violation|policyviolation|_policy]|content_filter|contentfilter|data_inspection_failed|datainspectionfailed",
    ],
    &[
        "[invalid_prompt]|[data_residency|[1301]|[1026]|[1027]|sensitivecontent|sensitive_content|prohibited_content",
    ],
    &[
        "[safety|safety]|_safety_|[moderation|moderation]|[guardrail|guardrail]",
        "!safety_identifier|safety_settings",
    ],
    &[
        "content policy|usage polic|content management policy|content filter|content moderation|by moderation|requires moderation",
    ],
    &[
        "safety system|safety check|safety polic|safety filter|safety reasons|safety guidelines|was flagged|been flagged",
    ],
    &[
        "content exists risk|inappropriate content|sensitive content|unsafe content|harmful content|敏感|违规|不安全",
    ],
    &[
        "censor|nsfw|toxic|guardrail|high risk|content_blocked|content is unsafe|_sensitive|jailbreak|prompt injection",
    ],
    &[
        "blocked",
        "prompt|content|safety|security",
        "!spend|billing|region|country",
    ],
    &[
        "richtlinie|politique|política|politica|политик|ポリシー|정책",
        "inhalt|nutzung|conten|conteúdo|utilisation|uso|конте|コンテンツ|利用|콘텐츠",
    ],
    &["法律法规|内容审核|安全策略|安全审核|不当内容"],
];
/// Whatever the status.
const SPENT_CAP: Patterns = &[
    &[
        "api usage limits|key limit exceeded|budget limit exceeded|budget has been exceeded|budget_exceeded|[1308]|[1310]",
    ],
    &[
        "spending-limit|spending limit|spend limit|spend_limit|used all available credits|out of credits",
    ],
];
/// Only where the status says "not now", and no wait is stated.
const SPENT_PLAN: Patterns = &[
    &[
        "limit|quota|allowance|allocation|budget|too many| cap |上限|限额",
        "monthly|weekly|daily|per day|per week|per month|usage limit|hour limit|每日|每周|每月",
        SHORT_OF_TIME,
    ],
    &[
        "limit|quota|allowance|budget| cap ",
        "spend|budget|credits|subscription|your plan",
        "!rate limit|too many requests",
        SHORT_OF_TIME,
    ],
];
const SHORT_OF_TIME: &str = "!per minute|per second|per min|/min|concurren|rpm|tpm";
pub(super) const NO_SUCH_MODEL: Patterns = &[
    &["model_not_found|no such model|unknown model|not a valid model|[model]|[1211]"],
    &["invalid model", "!model param"],
    &[
        "model",
        "does not exist|not exist|model not found|decommissioned",
    ],
];

/// A 500 that is about the request, as from a chat template.
pub(super) const CHOKED_ON_THE_REQUEST: Patterns =
    &[&["jinja|template|schema|grammar|keyerror|typeerror|valueerror|validation"]];
const PASSING_QUOTA: Patterns = &[&[
    "exceeded your current quota",
    "#token-limit|perminute|per minute",
]];
const OUT_OF_MONEY: Patterns = &[
    &["insufficient balance|insufficient credit|insufficient_quota|insufficient_balance|余额不足"],
    &[
        "exceeded_current_quota_error|arrearage|credit balance is too low|usage_limit_reached|usage_not_included|[1113]|[1008]",
    ],
    &["exceeded your current quota", "billing"],
    &[
        "balance|funds|credit|free tier|payment|billing|budget|spend alert|额度|余额|saldo|guthaben|solde",
        "insuf|not enough|not_enough|overdue|exhausted|depleted|no payment|hard limit|over budget|threshold|不足|用尽|unzureichend",
        "!thinking|budget_tokens|balancer|rate limit",
    ],
];
/// Waiting does not help with these either.
const SPENT_ALLOWANCE: Patterns = &[
    &["perday", "quota"],
    &["request too large", "tokens per min"],
];
const OVERFLOW: Patterns = &[
    &[
        "input is|conversation is|context is|prompt is|输入|上下文",
        "too large|too long|过长|超长",
        "!image|string|schema|图",
    ],
    &[
        "context_length_exceeded|contextwindowexceedederror|model_context_window_exceeded|exceed_context_size_error|[1261]",
    ],
    &["exceeds the context window|maximum context length|input tokens exceed the configured limit"],
    &[
        "prompt is too long|prompt too long|exceed context limit|exceeds the maximum number of tokens allowed",
    ],
    &["exceeded model token limit|prompt exceeds max length|range of input length should be"],
    &["context window exceeds limit|maximum prompt length is|reduce the length of the messages"],
    &[
        "too large for model with|longer than the model's context length|longer than the maximum model length",
    ],
    &[
        "exceeds the available context size|greater than the context length|longer than the context length",
    ],
    &[
        "exceeded max context length|context length exceeded|context size has been exceeded|input is too long",
    ],
    &["current length is", "while limit is"],
    &["context length is only|tokens when context the overflows|tokens when the context overflows"],
    &["exceeds the maximum allowed length", "token"],
    &[
        "maximum input length is|input too long|maximum context limit|max_prompt_tokens|max message tokens",
    ],
    &[
        "prompt token count|input token count|total tokens",
        "exceed",
    ],
    &["`inputs` tokens + `max_new_tokens` must be|`inputs` must have less than"],
];
/// Not a bare `rate_limit`, which may be part of a tool's name.
const RATE_LIMIT: Patterns = &[
    &["rate limit|too many requests|too many tokens, please wait|throttled|throttling"],
    &[
        "[rate_limit|[ratelimit|rate_limit_exceeded|rate_limit_error|ratelimiterror|[resource_exhausted]|[1002]|[1039]",
    ],
];
const OVERLOAD: Patterns =
    &[&["overloaded|capacity exceeded|temporarily unavailable|service unavailable|timed out"]];
const AUTH: Patterns = &[&[
    "api key not valid|invalid api key|invalid_api_key|incorrect api key|authentication_error|[1004]|key expired|key has expired|token expired|token has expired",
]];
const BAD_REQUEST: Patterns = &[&[
    "invalid_request_error|invalid_argument|badrequesterror|invalid_parameter|[2013]|[1210]|[1211]|[1214]",
]];
pub(super) const SAMPLING_FAULT: Patterns = &[&[
    "tool_use_failed|output_parse_failed|failed to call a function|tool call validation failed",
]];

pub(super) const PASSING: Patterns =
    &[&["timeout|timed out|unavailable|try again|retry|temporar|overloaded"]];

pub(super) fn matches(clues: &str, patterns: &[&[&str]]) -> bool {
    let occurs = |term: &str| term.split('|').any(|fragment| clues.contains(fragment));
    let holds = |term: &&str| {
        term.strip_prefix('!')
            .map_or_else(|| occurs(term), |unwanted| !occurs(unwanted))
    };
    patterns.iter().any(|terms| terms.iter().all(holds))
}

pub(super) fn of(status: Option<u16>, clues: &str, has_retry_after: bool) -> Class {
    let says = |patterns| matches(clues, patterns);
    match status {
        Some(451) => Class::Stopped,
        _ if status != Some(401) && says(SAFETY_STOP) && !says(RATE_LIMIT) && !says(OVERLOAD) => {
            Class::Stopped
        }
        _ if says(SPENT_ALLOWANCE) || says(SPENT_CAP) => Class::OutOfMoney,
        _ if says(PASSING_QUOTA) => Class::RateLimit,
        Some(402) if has_retry_after => Class::RateLimit,
        Some(402) => Class::OutOfMoney,
        _ if says(OUT_OF_MONEY) => Class::OutOfMoney,
        _ if says(OVERFLOW) => Class::Overflow,
        None | Some(403 | 429) if !has_retry_after && says(SPENT_PLAN) => Class::OutOfMoney,
        Some(429) => Class::RateLimit,
        _ if says(RATE_LIMIT) => Class::RateLimit,
        // A shorter history is the only cure for a body that is too large. Cerebras may say so with
        // a bare 400.
        Some(413) => Class::Overflow,
        Some(400) if clues.trim().is_empty() => Class::Overflow,
        Some(401 | 403) => Class::Auth,
        _ if says(AUTH) => Class::Auth,
        _ if says(SAMPLING_FAULT) || says(OVERLOAD) => Class::Overload,
        Some(408 | 409 | 424 | 425 | 498..=500 | 502..) => Class::Overload,
        Some(_) => Class::BadRequest,
        None if says(BAD_REQUEST) => Class::BadRequest,
        None => Class::Overload,
    }
}

/// The wait in phrases such as "try again in 1m2.5s" and "retry after 20 seconds".
pub(super) fn stated_wait(clues: &str) -> Option<Duration> {
    let (_, mut rest) = [
        "try again in ",
        "try again after ",
        "retry in ",
        "retry after ",
    ]
    .iter()
    .find_map(|phrase| clues.split_once(phrase))?;
    let mut seconds = None;
    loop {
        let (number, after) = rest.split_at(
            rest.find(|letter: char| !letter.is_ascii_digit() && letter != '.')
                .unwrap_or(0),
        );
        let after = after.trim_start();
        let units = [
            ("ms", 0.001),
            ("milli", 0.001),
            ("s", 1.0),
            ("m", 60.0),
            ("h", 3600.0),
            ("d", 86_400.0),
        ];
        let (Ok(number), Some((_, scale))) = (
            number.parse::<f64>(),
            units.iter().find(|(unit, _)| after.starts_with(unit)),
        ) else {
            return Duration::try_from_secs_f64(seconds?).ok();
        };
        seconds = Some(seconds.unwrap_or(0.0) + number * scale);
        rest = after.trim_start_matches(char::is_alphabetic);
    }
}

pub(super) fn stop_code(clues: &str) -> Option<&'static str> {
    STOP_CODES
        .into_iter()
        .find(|code| clues.contains(&format!("[{code}]")))
}

/// The message without what it quotes of our request, where a tool or its output may say anything.
pub(super) fn own_words(message: &str) -> String {
    let quotes = ["'input':", "\"input\":", "input_value="];
    let end = quotes.iter().filter_map(|quote| message.find(quote)).min();
    let words = message[..end.unwrap_or(message.len())].split(' ');
    words
        .filter(|word| !word.contains("mcp_"))
        .collect::<Vec<_>>()
        .join(" ")
}
