//! Changes to a request that name what they apply to. Those that need no name are quirks.

use std::fmt;

use serde::{Deserialize, Serialize, Serializer};

/// In the config file, `kind=value`. A tool goes by the name that the provider is told.
#[derive(Clone, Debug, PartialEq, Deserialize)]
#[serde(try_from = "String")]
pub enum Change {
    /// A member of the body, with dots between the names of a nested one.
    NoField(String),
    /// A keyword of every tool's schema.
    NoKeyword(String),
    PlainTool(String),
    BareTool(String),
    NoTool(String),
    MostTools(u64),
    /// The highest output cap that the provider takes.
    MostOutput(u64),
    /// The cap to send if nobody has set one.
    OutputCap(u64),
    /// A header that must hold an id of the conversation.
    SessionHeader(String),
    /// The step that made the call with this id.
    StepAsText(String),
    /// A flag of the header `anthropic-beta`, or `*` for all.
    NoBeta(String),
    /// The image or file with this key.
    NoAttachment(u64),
}

impl Change {
    /// Whether it gives a history or its tools another shape.
    pub(crate) fn reshapes(&self) -> bool {
        matches!(
            self,
            Self::NoKeyword(_)
                | Self::PlainTool(_)
                | Self::BareTool(_)
                | Self::NoTool(_)
                | Self::MostTools(_)
                | Self::StepAsText(_)
        )
    }
}

impl TryFrom<String> for Change {
    type Error = String;

    fn try_from(text: String) -> Result<Self, String> {
        let (kind, value) = text.split_once('=').unwrap_or((&text, ""));
        let (kind, name) = (kind.trim().to_lowercase(), value.trim().to_owned());
        let number = name.parse().ok().filter(|number| *number > 0);
        let is_a_header = name
            .bytes()
            .all(|byte| byte.is_ascii_alphanumeric() || b"-_".contains(&byte));
        let change = match kind.as_str() {
            _ if name.is_empty() => None,
            "no_field" => Some(Self::NoField(name)),
            "no_keyword" => Some(Self::NoKeyword(name)),
            "plain_tool" => Some(Self::PlainTool(name)),
            "bare_tool" => Some(Self::BareTool(name)),
            "no_tool" => Some(Self::NoTool(name)),
            "most_tools" => number.map(Self::MostTools),
            "most_output" => number.map(Self::MostOutput),
            "output_cap" => number.map(Self::OutputCap),
            "session_header" if is_a_header => Some(Self::SessionHeader(name)),
            "step_as_text" => Some(Self::StepAsText(name)),
            "no_beta" => Some(Self::NoBeta(name)),
            _ => None,
        };
        change.ok_or_else(|| {
            format!(
                "`{text}` is no change; write no_field, no_keyword, plain_tool, bare_tool, no_tool, no_beta or session_header \
                 with =NAME, or most_tools, most_output or output_cap with =NUMBER"
            )
        })
    }
}

impl fmt::Display for Change {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NoField(path) => write!(out, "no_field={path}"),
            Self::NoKeyword(keyword) => write!(out, "no_keyword={keyword}"),
            Self::PlainTool(tool) => write!(out, "plain_tool={tool}"),
            Self::BareTool(tool) => write!(out, "bare_tool={tool}"),
            Self::NoTool(tool) => write!(out, "no_tool={tool}"),
            Self::MostTools(most) => write!(out, "most_tools={most}"),
            Self::MostOutput(most) => write!(out, "most_output={most}"),
            Self::OutputCap(cap) => write!(out, "output_cap={cap}"),
            Self::SessionHeader(name) => write!(out, "session_header={name}"),
            Self::StepAsText(call) => write!(out, "step_as_text={call}"),
            Self::NoBeta(flag) => write!(out, "no_beta={flag}"),
            Self::NoAttachment(key) => write!(out, "no_attachment={key:x}"),
        }
    }
}

impl Serialize for Change {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}
