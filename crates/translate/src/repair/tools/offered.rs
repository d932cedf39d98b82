//! Which tools a model is offered: not all that the client declares, and some that it does not.

use std::sync::LazyLock;

use crate::conversation::{
    Declared, Item, Part, Request, Role, Shape, Target, ToolRef, ToolSource, WEB_SEARCH,
};
use crate::json::{Field, Text};

pub(super) const QUERY_SCHEMA: &str = r#"{"type":"object","properties":{"query":{"type":"string","description":"A few keywords."}},"required":["query"]}"#;
/// Codex runs these by asking OpenAI.
const OF_THE_PLAN: [&str; 2] = ["image_gen", "web"];
/// A current GPT model does all its work through scripts, with these.
const SCRIPT_TOOLS: [&str; 2] = ["exec", "wait"];

static SEARCH: LazyLock<Declared<'static>> = LazyLock::new(|| {
    let about = "Searches the web, and returns titles, addresses and excerpts. Use it for facts that may have changed, \
        or that you do not know. Do not put secrets or private code in a query.";
    stand_in(WEB_SEARCH, about, Shape::WebSearch)
});

/// Codex runs a call to one of these, though it declared them only for use in scripts.
static DIRECT: LazyLock<[Declared<'static>; 4]> = LazyLock::new(|| {
    let taking = |schema| Shape::Function {
        parameters: Field(Some(schema)),
        strict: false,
    };
    let command = r#"{"type":"object","properties":{"cmd":{"type":"string","description":"The command line."},"workdir":{"type":"string","description":"Where to run it, if not in the project's folder."},"yield_time_ms":{"type":"integer","description":"How long to wait for it."},"tty":{"type":"boolean","description":"True if you will type into it."},"sandbox_permissions":{"type":"string","enum":["use_default","require_escalated"]},"justification":{"type":"string","description":"With require_escalated, your question to the user."}},"required":["cmd"]}"#;
    let typing = r#"{"type":"object","properties":{"session_id":{"type":"integer"},"chars":{"type":"string","description":"Empty to only read."},"yield_time_ms":{"type":"integer"}},"required":["session_id"]}"#;
    let picture =
        r#"{"type":"object","properties":{"path":{"type":"string"}},"required":["path"]}"#;
    [
        stand_in(
            "exec_command",
            "Runs a shell command. If it goes on running, you get a session id.",
            taking(command),
        ),
        stand_in(
            "write_stdin",
            "Types into a command that is still running, and reads its new output.",
            taking(typing),
        ),
        stand_in("apply_patch", "", Shape::Custom { grammar: None }),
        stand_in("view_image", "Shows you an image file.", taking(picture)),
    ]
});

fn stand_in(name: &'static str, about: &str, shape: Shape<'static>) -> Declared<'static> {
    Declared {
        tool: ToolRef {
            namespace: None,
            name: name.into(),
        },
        description: Text::plain(about),
        shape,
        source: ToolSource::List,
    }
}

pub(super) fn offered<'r>(request: &'r Request<'_>, target: &Target) -> Vec<&'r Declared<'r>> {
    if request.compacts {
        return Vec::new();
    }
    let mut tools: Vec<&Declared<'r>> = request.tools.iter().collect();
    if target.help.own_prompt.is_some() {
        replace_those_for_gpt(&mut tools, request);
    }
    let is_name_taken = tools.iter().any(|declared| declared.tool == SEARCH.tool);
    if target.help.searches && request.search_domains.is_some() && !is_name_taken {
        tools.push(&SEARCH);
    }
    if let Some(allowed) = &request.allowed_tools {
        tools.retain(|declared| allowed.contains(&declared.tool));
    }
    tools
}

fn replace_those_for_gpt<'r>(tools: &mut Vec<&'r Declared<'r>>, request: &Request<'_>) {
    tools.retain(|declared| {
        let is_stale = request.has_tool_list && declared.source == ToolSource::History;
        !is_stale && !OF_THE_PLAN.contains(&declared.tool.namespace.as_deref().unwrap_or_default())
    });
    let is_for_scripts = |declared: &Declared<'_>| {
        SCRIPT_TOOLS.contains(&&*declared.tool.name)
            && matches!(declared.tool.namespace.as_deref(), None | Some("functions"))
    };
    let runner = tools.iter().rfind(|declared| {
        is_for_scripts(declared) && matches!(declared.shape, Shape::Custom { .. })
    });
    let Some(manual) = runner.map(|runner| runner.description.escaped()) else {
        return;
    };
    // Scripts are then the only way to an MCP server's tools.
    if !manual.contains("`mcp__") && !names_an_mcp_server(request) {
        tools.retain(|declared| !is_for_scripts(declared));
    }
    let is_missing = |direct: &&Declared<'_>| {
        let name = &direct.tool.name;
        manual.contains(&format!("`{name}`"))
            && tools.iter().all(|declared| declared.tool.name != *name)
    };
    let missing: Vec<_> = DIRECT.iter().filter(is_missing).collect();
    tools.splice(..0, missing);
}

/// Codex lists the groups of tools that scripts can look up in a message.
fn names_an_mcp_server(request: &Request<'_>) -> bool {
    request.items.iter().any(|item| match item {
        Item::Message(Role::Developer, parts) => parts
            .iter()
            .filter_map(Part::text)
            .any(|text| text.escaped().contains("- mcp__")),
        _ => false,
    })
}
