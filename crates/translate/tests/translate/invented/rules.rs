//! The hidden rules of an invented provider. They look only at the bytes that it is sent.

use crossdex_testkit::Value;
use crossdex_translate::Wire;
use fastrand::Rng;

const KEYWORDS: [&str; 13] = [
    "minLength",
    "pattern",
    "format",
    "$ref",
    "const",
    "oneOf",
    "anyOf",
    "additionalProperties",
    "default",
    "exclusiveMinimum",
    "uniqueItems",
    "enum",
    "propertyNames",
];

#[derive(Clone, Copy, Debug)]
pub enum Rule {
    /// At any depth, outside the schemas.
    NoField(&'static str),
    NoKeyword(&'static str),
    NoSystemPrompt,
    UsersDoNotRepeat,
    NoUserAfterResult,
    NoEmptyContent,
    OneCallAtATime,
    NoEarlierCalls,
    LongestCallId(usize),
    NoEarlierReasoning,
    MostImages(usize),
    MostTools(usize),
    MostOutput(u64),
    LongestDescription(usize),
}

/// Where a request breaks a rule.
pub struct Breach {
    pub path: Vec<String>,
    /// As a provider that the quirk table knows would say it.
    pub words: String,
    /// Ours, and the limit.
    pub numbers: Option<(u64, u64)>,
}

struct Node<'b> {
    path: Vec<String>,
    value: &'b Value,
}

impl Node<'_> {
    fn is(&self, names: &[&str]) -> bool {
        self.path
            .last()
            .is_some_and(|name| names.contains(&name.as_str()))
    }

    fn is_under(&self, names: &[&str]) -> bool {
        self.path
            .iter()
            .rev()
            .skip(1)
            .any(|name| names.contains(&name.as_str()))
    }

    fn is_in_a_schema(&self) -> bool {
        self.is_under(&["parameters", "parametersJsonSchema", "input_schema"])
    }

    fn is_a_call(&self) -> bool {
        let kind = &self.value["type"];
        kind == "tool_use"
            || kind == "function_call"
            || self.is(&["functionCall"])
            || self.value["function"]["arguments"].is_string()
    }

    fn is_a_tool(&self) -> bool {
        self.is_under(&["tools"]) && !self.is_in_a_schema() && self.value["name"].is_string()
    }

    fn is_an_image(&self) -> bool {
        ["image_url", "image", "input_image"]
            .iter()
            .any(|kind| self.value["type"] == *kind)
            || self.is(&["inlineData"])
    }

    fn breach(&self, words: impl Into<String>) -> Breach {
        Breach {
            path: self.path.clone(),
            words: words.into(),
            numbers: None,
        }
    }
}

fn collect<'b>(value: &'b Value, path: Vec<String>, nodes: &mut Vec<Node<'b>>) {
    let children: Vec<_> = match value {
        Value::Object(members) => members
            .iter()
            .map(|(name, value)| (name.clone(), value))
            .collect(),
        Value::Array(list) => list
            .iter()
            .enumerate()
            .map(|(index, value)| (index.to_string(), value))
            .collect(),
        _ => Vec::new(),
    };
    nodes.push(Node {
        path: path.clone(),
        value,
    });
    for (name, child) in children {
        collect(child, [&path[..], &[name]].concat(), nodes);
    }
}

pub fn first_breach(rules: &[Rule], body: &Value) -> Option<Breach> {
    let mut nodes = Vec::new();
    collect(body, Vec::new(), &mut nodes);
    rules.iter().find_map(|rule| rule.breach(&nodes))
}

fn fields_of(wire: Wire) -> &'static [&'static str] {
    match wire {
        Wire::Chat => &[
            "stream_options",
            "parallel_tool_calls",
            "reasoning_effort",
            "temperature",
            "max_tokens",
            "detail",
            "strict",
        ],
        Wire::Anthropic => &["cache_control", "budget_tokens", "temperature"],
        Wire::Gemini => &[
            "thinkingConfig",
            "thinkingLevel",
            "temperature",
            "maxOutputTokens",
            "id",
        ],
        Wire::Responses => &[
            "include",
            "store",
            "reasoning",
            "parallel_tool_calls",
            "strict",
            "temperature",
            "max_output_tokens",
        ],
    }
}

impl Rule {
    pub fn random(rng: &mut Rng, wire: Wire) -> Self {
        let shapes = [
            Self::NoSystemPrompt,
            Self::UsersDoNotRepeat,
            Self::NoUserAfterResult,
            Self::NoEmptyContent,
            Self::OneCallAtATime,
            Self::NoEarlierCalls,
            Self::LongestCallId(9),
            Self::LongestCallId(40),
            Self::NoEarlierReasoning,
        ];
        let limits = [
            Self::MostImages(rng.usize(0..2)),
            Self::MostTools(rng.usize(6..12)),
            Self::MostOutput(rng.choice([4096, 8192, 16_384]).unwrap()),
            Self::LongestDescription(1024),
        ];
        match rng.u8(0..4) {
            0 => Self::NoField(rng.choice(fields_of(wire)).unwrap()),
            1 => Self::NoKeyword(rng.choice(KEYWORDS).unwrap()),
            2 => rng.choice(shapes).unwrap(),
            _ => rng.choice(limits).unwrap(),
        }
    }

    fn breach(self, nodes: &[Node<'_>]) -> Option<Breach> {
        let find = |is_refused: &dyn Fn(&Node<'_>) -> bool, words: &str| {
            nodes
                .iter()
                .find(|node| is_refused(node))
                .map(|node| node.breach(words))
        };
        let messages: Vec<_> = nodes
            .iter()
            .filter(|node| node.path.len() == 2 && node.path[0] != "tools")
            .collect();
        let after = |role: &str, words: &str| {
            let pair = messages.windows(2).find(|pair| {
                pair[0].value["role"] == role
                    && pair[1].value["role"] == "user"
                    && pair[0].path[0] == "messages"
            });
            pair.map(|pair| pair[1].breach(words))
        };
        match self {
            Self::NoField(name) => find(
                &|node| node.is(&[name]) && !node.is_in_a_schema(),
                &format!("Unrecognized request argument supplied: {name}"),
            ),
            Self::NoKeyword(name) => find(
                &|node| node.is(&[name]) && node.is_in_a_schema(),
                &format!("Invalid schema: '{name}' is not permitted"),
            ),
            Self::NoSystemPrompt => {
                let is_one = |node: &Node<'_>| {
                    node.value["role"] == "system"
                        || node.is(&["system", "systemInstruction", "instructions"])
                };
                find(&is_one, "System role not supported")
            }
            Self::UsersDoNotRepeat => {
                after("user", "Conversation roles must alternate user/assistant")
            }
            Self::NoUserAfterResult => after("tool", "Unexpected role 'user' after role 'tool'"),
            Self::NoEmptyContent => find(
                &|node| node.is(&["content"]) && *node.value == "",
                "content must not be empty",
            ),
            Self::OneCallAtATime => {
                let calls: Vec<_> = nodes.iter().filter(|node| node.is_a_call()).collect();
                let pair = calls
                    .windows(2)
                    .find(|pair| pair[0].path[..2] == pair[1].path[..2])?;
                Some(pair[1].breach("This model only supports single tool-calls at once!"))
            }
            Self::NoEarlierCalls => find(
                &|node| node.is_a_call(),
                "Calls are not supported in the history",
            ),
            Self::LongestCallId(most) => {
                let is_too_long = |node: &Node<'_>| {
                    node.is(&["id", "call_id"])
                        && node.value.as_str().is_some_and(|id| id.len() > most)
                };
                find(
                    &is_too_long,
                    &format!("Tool call id is too long: it must have a length of {most}"),
                )
            }
            Self::NoEarlierReasoning => {
                let is_one = |node: &Node<'_>| {
                    node.is(&["reasoning_content"])
                        || node.value["type"] == "thinking"
                        || node.value["type"] == "reasoning"
                };
                find(&is_one, "property 'reasoning_content' is unsupported")
            }
            limit => limit.excess(nodes),
        }
    }

    fn excess(self, nodes: &[Node<'_>]) -> Option<Breach> {
        let with_numbers = |node: &Node<'_>, ours: u64, most: u64, words: String| {
            (ours > most).then(|| Breach {
                numbers: Some((ours, most)),
                ..node.breach(words)
            })
        };
        match self {
            Self::MostImages(most) => {
                let spare = nodes.iter().filter(|node| node.is_an_image()).nth(most)?;
                Some(spare.breach(format!(
                    "At most {most} image(s) may be provided in one request"
                )))
            }
            Self::MostTools(most) => {
                let count = nodes.iter().filter(|node| node.is_a_tool()).count();
                let list = nodes.iter().find(|node| node.is(&["tools"]))?;
                with_numbers(
                    list,
                    count as u64,
                    most as u64,
                    format!("'tools' : maximum number of items is {most}"),
                )
            }
            Self::MostOutput(most) => {
                let cap = nodes.iter().find(|node| {
                    node.is(&[
                        "max_tokens",
                        "max_completion_tokens",
                        "max_output_tokens",
                        "maxOutputTokens",
                    ])
                })?;
                let words = format!("{} is too large: the maximum is {most}", cap.path.last()?);
                with_numbers(cap, cap.value.as_u64()?, most, words)
            }
            Self::LongestDescription(most) => nodes
                .iter()
                .filter(|node| node.is(&["description"]))
                .find_map(|node| {
                    let words = format!(
                        "Invalid '{}': string too long. Expected maximum length {most}",
                        node.path.join(".")
                    );
                    with_numbers(node, node.value.as_str()?.len() as u64, most as u64, words)
                }),
            _ => None,
        }
    }
}
