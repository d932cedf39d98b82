//! Tool declarations, from `tools` and from the input items that carry them.

use std::borrow::Cow;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::{Request, ToolChoice};
use crate::conversation::ToolRef;
use crate::json::Field;

pub(crate) const TOOL_SEARCH: &str = "tool_search";

pub(crate) struct Declared<'a> {
    pub tool: ToolRef<'a>,
    pub description: Cow<'a, str>,
    pub shape: Shape<'a>,
    /// The model asked for it through `tool_search`.
    pub found: bool,
}

pub(crate) enum Shape<'a> {
    Function { parameters: Option<&'a RawValue>, strict: bool },
    Custom { grammar: Option<Cow<'a, str>> },
    Search { parameters: Option<&'a RawValue> },
}

#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"), expecting = "a tool")]
pub(super) struct RawTool<'a> {
    #[serde(rename = "type")]
    kind: Field<'a>,
    name: Field<'a>,
    namespace: Field<'a>,
    description: Field<'a>,
    parameters: Option<&'a RawValue>,
    strict: Field<'a>,
    format: Field<'a>,
    tools: Option<Vec<RawTool<'a>>>,
}

#[derive(Deserialize)]
struct Grammar {
    definition: String,
}

impl<'a> Request<'a> {
    pub(super) fn declare(&mut self, tools: Vec<RawTool<'a>>, found: bool) {
        for mut raw in tools {
            if raw.kind.string().as_deref() != Some("namespace") {
                self.declare_one(&raw, None, found);
                continue;
            }
            let first = self.tools.len();
            for member in raw.tools.take().unwrap_or_default() {
                self.declare_one(&member, raw.name.string(), found);
            }
            // An MCP server's instructions arrive here. Once is enough for the model.
            if let (Some(about), Some(member)) = (raw.description.string(), self.tools.get_mut(first)) {
                let group = raw.name.string().unwrap_or_default();
                member.description = format!("{}\n\nAbout the {group} tools: {about}", member.description).into();
            }
        }
    }

    fn declare_one(&mut self, raw: &RawTool<'a>, namespace: Option<Cow<'a, str>>, found: bool) {
        let kind = raw.kind.string().unwrap_or_default();
        let parameters = raw.parameters;
        let (name, shape) = match (&*kind, raw.name.string()) {
            ("function", Some(name)) => {
                (name, Shape::Function { parameters, strict: raw.strict.parse() == Some(true) })
            }
            ("custom", Some(name)) => (
                name,
                Shape::Custom { grammar: raw.format.parse::<Grammar>().map(|grammar| grammar.definition.into()) },
            ),
            (TOOL_SEARCH, _) => (TOOL_SEARCH.into(), Shape::Search { parameters }),
            ("function" | "custom", None) => return self.notices.add("left out a tool that has no name"),
            _ => return self.notices.add(format!("left out the {kind:.40} tool, which only OpenAI's servers can run")),
        };
        let description = raw.description.string().unwrap_or_default();
        self.tools.push(Declared { tool: ToolRef { namespace, name }, description, shape, found });
    }
}

pub(super) fn choice(field: Field<'_>) -> ToolChoice<'_> {
    match field.string().as_deref() {
        Some("none") => ToolChoice::None,
        Some("required") => ToolChoice::Required,
        _ => field
            .parse::<RawTool>()
            .and_then(|raw| Some(ToolRef { namespace: raw.namespace.string(), name: raw.name.string()? }))
            .map_or(ToolChoice::Auto, ToolChoice::Named),
    }
}
