//! The codes and phrases that providers are known to use.
//!
//! A code is matched in square brackets, in lower case, and without `_`, `-` or spaces. In a phrase,
//! `_` stands for a name or a quotation.

use super::evidence::{Evidence, Patterns};

/// How providers say one thing.
pub(super) struct Sign {
    pub codes: Patterns,
    pub phrases: Patterns,
}

impl Sign {
    pub fn is_in(&self, evidence: &Evidence) -> bool {
        evidence.has_code(self.codes) || evidence.says(self.phrases)
    }
}

pub(super) const SAFETY_STOP: Sign = Sign {
    codes: &[
        &["[invalidprompt]|[dataresidency|[1301]|[1026]|[1027]"],
        &[
            "policyviolation|policy]|contentfilter|datainspectionfailed|sensitive|prohibitedcontent|contentblocked|safety|moderation|guardrail|censorship|nsfw|jailbreak",
            "!invalid|unsupported|unknown|unavailable|timeout|identifier|setting|config",
        ],
    ],
    phrases: &[
        &[
            "content policy|usage polic|content management policy|content filter|content moderation|by moderation|requires moderation",
        ],
        &[
            "safety system|safety check|safety polic|safety filter|safety reasons|safety guidelines|was flagged|been flagged",
        ],
        &[
            "content exists risk|inappropriate content|sensitive content|sensitive words|unsafe content|harmful content|content is unsafe|considered high risk",
        ],
        &["nsfw content|toxic content|prompt injection|for censorship|was censored|been censored"],
        &[
            "blocked|flagged|violat|triggered|intervened|detected|rejected by|denied by|refused by",
            " guardrail|guardrail |toxicity|jailbreak|safety|moderation|censorship|nsfw",
        ],
        &[
            "blocked",
            "prompt|content|security",
            "!spend|billing|region|country",
        ],
        &[
            "richtlinie|politique|política|politica|политик|ポリシー|정책",
            "inhalt|nutzung|conten|conteúdo|utilisation| uso|конте|コンテンツ|利用|콘텐츠",
        ],
        &["敏感|违规|不安全|法律法规|内容审核|安全策略|安全审核|不当内容"],
    ],
};

/// A cap or an allowance that waiting does not bring back, whatever the status.
pub(super) const SPENT_CAP: Sign = Sign {
    codes: &[&["budgetexceeded|spendlimit|spendinglimit|perday|[1308]|[1310]"]],
    phrases: &[
        &["api usage limits|key limit exceeded|budget limit exceeded|budget has been exceeded"],
        &["spending limit|spend limit|used all available credits|out of credits"],
        &["request too large", "tokens per min"],
    ],
};

const SHORT_OF_TIME: &str = "!per minute|per second|per min|/min|concurren|rpm|tpm";
/// Only where the status says "not now", and no wait is stated.
pub(super) const SPENT_PLAN: Sign = Sign {
    codes: &[&["limit|quota", "monthly|weekly|daily"]],
    phrases: &[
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
    ],
};

pub(super) const OUT_OF_MONEY: Sign = Sign {
    codes: &[
        &[
            "insufficientquota|exceededcurrentquota|arrearage|usagelimitreached|usagenotincluded|[1113]|[1008]",
        ],
        &[
            "balance|funds|credit|payment|billing",
            "insuf|notenough|overdue|exhausted|depleted|hardlimit|required",
        ],
    ],
    phrases: &[
        &[
            "insufficient balance|insufficient credit|insufficient funds|balance is insufficient|credit balance is too low|余额不足",
        ],
        &[
            "exceeded your current quota",
            "billing details|check billing|and billing",
        ],
        &[
            "balance|funds|credit|free tier|payment|billing|budget|spend alert|额度|余额|saldo|guthaben|solde",
            "insuf|not enough|overdue|exhausted|depleted|no payment|hard limit|over budget|threshold|不足|用尽|unzureichend",
            "!thinking|balancer|rate limit",
        ],
    ],
};

pub(super) const OVERFLOW: Sign = Sign {
    codes: &[
        &["[1261]"],
        &[
            "context|prompttoken|inputtoken|prompttoolong|inputtoolong|promptlength|inputlength",
            "exceed|toomany|toolong|toolarge|overflow",
            "!minute|second|day|rate|quota|deadline",
        ],
    ],
    phrases: &[
        &[
            "input is|conversation is|context is|prompt is|messages is|messages are|history is|输入|上下文",
            "too large|too long|过长|超长",
            "!image|string|schema|图",
        ],
        &[
            "exceeds the context window|maximum context length|input tokens exceed the configured limit",
        ],
        &[
            "prompt is too long|prompt too long|exceed context limit|exceeds the maximum number of tokens allowed",
        ],
        &["exceeded model token limit|prompt exceeds max length|range of input length should be"],
        &[
            "context window exceeds limit|maximum prompt length is|reduce the length of the messages",
        ],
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
        &[
            "context length is only|tokens when context the overflows|tokens when the context overflows",
        ],
        &["exceeds the maximum allowed length", "token"],
        &["maximum input length is|input too long|maximum context limit|max message tokens"],
        &[
            "prompt token count|input token count|total tokens",
            "exceed",
        ],
        &["inputs tokens + _ must be|inputs must have less than"],
    ],
};

pub(super) const RATE_LIMIT: Sign = Sign {
    codes: &[&["ratelimit|toomanyrequests|throttl|[resourceexhausted]|[1002]|[1039]"]],
    phrases: &[&["rate limit|too many requests|too many tokens, please wait|throttled|throttling"]],
};

pub(super) const OVERLOAD: Sign = Sign {
    codes: &[&["overloaded|serviceunavailable"]],
    phrases: &[&[
        "overloaded|capacity exceeded|temporarily unavailable|service unavailable|timed out",
    ]],
};

pub(super) const AUTH: Sign = Sign {
    codes: &[&["invalidapikey|apikeyinvalid|authenticationerror|[1004]"]],
    phrases: &[&[
        "api key not valid|invalid api key|incorrect api key|key expired|key has expired|token expired|token has expired",
    ]],
};

pub(super) const BAD_REQUEST: Patterns = &[&[
    "invalidrequesterror|invalidargument|badrequesterror|invalidparameter|[2013]|[1210]|[1211]|[1214]",
]];

/// The provider rejected what the model wrote.
pub(super) const SAMPLING_FAULT: Sign = Sign {
    codes: &[&["toolusefailed|outputparsefailed"]],
    phrases: &[&["failed to call a function|tool call validation failed"]],
};

/// A server's fault that is not about the request.
pub(super) const PASSING: Sign = Sign {
    codes: &[&["timeout|unavailable|overloaded"]],
    phrases: &[&["timeout|timed out|unavailable|try again|retry|temporar|overloaded"]],
};

/// A 500 that is about the request, as from a chat template.
pub(super) const CHOKED_ON_THE_REQUEST: Sign = Sign {
    codes: &[&["jinja|template|schema|grammar|keyerror|typeerror|valueerror|validation"]],
    phrases: &[&["jinja|template|schema|grammar|validation"]],
};

pub(super) const NO_SUCH_MODEL: Sign = Sign {
    codes: &[&["modelnotfound|[invalidmodel]|[1211]"]],
    phrases: &[
        &["no such model|unknown model|not a valid model|model identifier is invalid"],
        &["invalid model", "!model param"],
        &[
            "model",
            "does not exist|not exist|model not found|decommissioned",
        ],
    ],
};

/// Words for some part of a request other than its model. A relay's "model group" is in all its errors.
pub(super) const OF_THE_REQUEST: Patterns = &[
    &[
        "param|argument|field|payload|body|invalid request|bad request|request is|this request|model group",
    ],
    &[
        "input|message|content|role|system|image| vision|modal|audio| file|pdf|tool|function|schema| format|json",
    ],
    &["thinking|reasoning|effort|token|temperature|sampling| stream|cach|template|prefill|参数"],
];

pub(super) const PARAMETER: Sign = Sign {
    codes: &[&["parameter"]],
    phrases: &[&["parameter"]],
};

pub(super) const OUTAGE_PAGE: Patterns =
    &[&["500|502|503|504|bad gateway|server error|maintenance|is down"]];
