//! Tool declarations, from `tools` and from the input items that carry them.

use std::borrow::Cow;

use crate::client::parsing::Settings;
use crate::conversation::{
    Declared, Hosted, Request, Shape, ToolChoice, ToolRef, ToolSource, WEB_SEARCH,
};
use crate::json::{Field, Text};

pub(crate) const TOOL_SEARCH: &str = "tool_search";

pub(super) fn declare<'a>(request: &mut Request<'a>, tools: Vec<Settings<'a>>, source: ToolSource) {
    for mut tool in tools {
        if tool.peek("type").string().as_deref() != Some("namespace") {
            declare_one(request, tool, None, source);
            continue;
        }
        request.is_in_codexs_terms = true;
        tool.take("type");
        let group = tool.take("name").string();
        let first = request.tools.len();
        for member in tool.tools("tools").unwrap_or_default() {
            declare_one(request, member, group.clone(), source);
        }
        // An MCP server's instructions arrive here. Once is enough for the model.
        if let Some(about) = tool.take("description").text()
            && !about.is_blank()
            && let Some(member) = request.tools.get_mut(first)
        {
            let group = group.unwrap_or_default();
            member
                .description
                .append(&Text::plain(&format!("\n\nAbout the {group} tools: ")));
            member.description.append(&about);
        }
        tool.leave(request);
    }
}

fn declare_one<'a>(
    request: &mut Request<'a>,
    mut tool: Settings<'a>,
    namespace: Option<Cow<'a, str>>,
    source: ToolSource,
) {
    let holder = match (source, &namespace) {
        (ToolSource::List, None) => "tools",
        (ToolSource::List, Some(_)) => "tools.tools",
        (_, None) => "input.tools",
        (_, Some(_)) => "input.tools.tools",
    };
    let kind = tool.take("type").string().unwrap_or_default();
    let parameters = tool.take("parameters");
    let is_run_by_the_server = tool.take("execution").0 == Some(r#""server""#);
    let (name, shape) = match (&*kind, tool.take("name").string()) {
        ("function", Some(name)) => {
            let strict = tool.take("strict").is_true();
            (name, Shape::Function { parameters, strict })
        }
        ("custom", Some(name)) => {
            let grammar = tool.take("format").fields(["definition"])[0].text();
            // Where the tool is translated, the model is only told of its grammar.
            if grammar.is_some() {
                request.notices.declare(&format!("{holder}.format"));
            }
            (name, Shape::Custom { grammar })
        }
        (TOOL_SEARCH, _) if !is_run_by_the_server => {
            (TOOL_SEARCH.into(), Shape::Search { parameters })
        }
        _ => {
            if kind == WEB_SEARCH {
                let [domains] = tool.take("filters").fields(["allowed_domains"]);
                request.search_domains = Some(domains.parse().unwrap_or_default());
            }
            return request.hosted_tools.push(Hosted {
                holder,
                kind: format!("{kind:.60}"),
                written: tool.written.into(),
            });
        }
    };
    request.is_in_codexs_terms |= kind != "function";
    request.tools.push(Declared {
        tool: ToolRef { namespace, name },
        description: tool.take("description").text().unwrap_or_default(),
        shape,
        source,
    });
    tool.leave(request);
}

pub(super) fn read_choice<'a>(settings: &mut Settings<'a>, request: &mut Request<'a>) {
    let by_word = |word: Field<'_>| match &*word.string()? {
        "auto" => Some(ToolChoice::Auto),
        "none" => Some(ToolChoice::None),
        "required" => Some(ToolChoice::Required),
        _ => None,
    };
    let choice = settings.take_if("tool_choice", |choice| {
        let [kind, mode, tools] = choice.fields(["type", "mode", "tools"]);
        match kind.string().as_deref() {
            None => by_word(choice),
            Some("allowed_tools") => {
                let allowed = tools.entries().into_iter().filter_map(tool_in);
                request.allowed_tools = Some(allowed.collect());
                Some(by_word(mode).unwrap_or_default())
            }
            Some("function" | "custom") => tool_in(choice).map(ToolChoice::Named),
            Some(_) => None,
        }
    });
    request.tool_choice = choice.unwrap_or_default();
}

/// A tool with no name goes by its type.
fn tool_in(choice: Field<'_>) -> Option<ToolRef<'_>> {
    let [kind, namespace, name] = choice
        .fields(["type", "namespace", "name"])
        .map(Field::string);
    Some(ToolRef {
        namespace,
        name: name.or(kind)?,
    })
}
