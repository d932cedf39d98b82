//! Tool declarations, from `tools` and from the input items that carry them.

use crate::conversation::ToolSource;
use std::borrow::Cow;

use crate::conversation::{Declared, Request, Shape, ToolChoice, ToolRef};
use crate::json::{Cursor, Field, Text};

pub(crate) const TOOL_SEARCH: &str = "tool_search";

struct RawTool<'a> {
    kind: Field<'a>,
    name: Field<'a>,
    description: Field<'a>,
    parameters: Field<'a>,
    strict: Field<'a>,
    format: Field<'a>,
    filters: Field<'a>,
    tools: Option<Vec<RawTool<'a>>>,
}

impl<'a> RawTool<'a> {
    fn scan_list(cursor: &mut Cursor<'a>) -> Option<Vec<Self>> {
        cursor.items(|cursor| {
            let (names, mut tools) = (
                [
                    "type",
                    "name",
                    "description",
                    "parameters",
                    "strict",
                    "format",
                    "filters",
                ],
                None,
            );
            let [kind, name, description, parameters, strict, format, filters] = cursor
                .fields_with(names, |cursor, name| {
                    if name == "tools" {
                        cursor.nested(&mut tools, Self::scan_list)
                    } else {
                        cursor.field()
                    }
                })?;
            Some(Self {
                kind,
                name,
                description,
                parameters,
                strict,
                format,
                filters,
                tools,
            })
        })
    }
}

/// `None` if this is no list of tools.
pub(super) fn declare<'a>(
    request: &mut Request<'a>,
    tools: Field<'a>,
    source: ToolSource,
) -> Option<()> {
    let tools = if tools.0.is_some() {
        tools.scan(RawTool::scan_list)?
    } else {
        Vec::new()
    };
    for mut raw in tools {
        if raw.kind.string().as_deref() != Some("namespace") {
            declare_one(request, &raw, None, source);
            continue;
        }
        let first = request.tools.len();
        for member in raw.tools.take().unwrap_or_default() {
            declare_one(request, &member, raw.name.string(), source);
        }
        // An MCP server's instructions arrive here. Once is enough for the model.
        let about = raw.description.text().filter(|about| !about.is_blank());
        if let (Some(about), Some(member)) = (about, request.tools.get_mut(first)) {
            let group = raw.name.string().unwrap_or_default();
            member
                .description
                .append(&Text::plain(&format!("\n\nAbout the {group} tools: ")));
            member.description.append(&about);
        }
    }
    Some(())
}

fn declare_one<'a>(
    request: &mut Request<'a>,
    raw: &RawTool<'a>,
    namespace: Option<Cow<'a, str>>,
    source: ToolSource,
) {
    let kind = raw.kind.string().unwrap_or_default();
    let parameters = raw.parameters;
    let (name, shape) = match (&*kind, raw.name.string()) {
        ("function", Some(name)) => (
            name,
            Shape::Function {
                parameters,
                strict: raw.strict.0 == Some("true"),
            },
        ),
        ("custom", Some(name)) => (
            name,
            Shape::Custom {
                grammar: raw.format.fields(["definition"])[0].text(),
            },
        ),
        (TOOL_SEARCH, _) => (TOOL_SEARCH.into(), Shape::Search { parameters }),
        ("web_search", _) => {
            let [domains] = raw.filters.fields(["allowed_domains"]);
            return request.search_domains = Some(domains.parse().unwrap_or_default());
        }
        ("function" | "custom", None) => {
            return request.notices.add("left out a tool that has no name");
        }
        _ => {
            return request.notices.add(format!(
                "left out the {kind:.40} tool, which only OpenAI's servers can run"
            ));
        }
    };
    let description = raw.description.text().unwrap_or_default();
    request.tools.push(Declared {
        tool: ToolRef { namespace, name },
        description,
        shape,
        source,
    });
}

pub(super) fn choice(field: Field<'_>) -> ToolChoice<'_> {
    match field
        .string()
        .or(field.fields(["mode"])[0].string())
        .as_deref()
    {
        Some("none") => ToolChoice::None,
        Some("required") => ToolChoice::Required,
        _ => {
            let [namespace, name] = field.fields(["namespace", "name"]).map(Field::string);
            name.map_or(ToolChoice::Auto, |name| {
                ToolChoice::Named(ToolRef { namespace, name })
            })
        }
    }
}

/// The list in a choice of the type `allowed_tools`.
pub(super) fn allowed(choice: Field<'_>) -> Option<Vec<ToolRef<'_>>> {
    let [kind, tools] = choice.fields(["type", "tools"]);
    kind.string().filter(|kind| kind == "allowed_tools")?;
    let listed = tools
        .scan(|cursor| cursor.items(Cursor::field))
        .unwrap_or_default();
    let named = listed.into_iter().filter_map(|tool| {
        let [kind, namespace, name] = tool
            .fields(["type", "namespace", "name"])
            .map(Field::string);
        Some(ToolRef {
            namespace,
            name: name.or(kind)?,
        })
    });
    Some(named.collect())
}
