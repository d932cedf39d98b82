//! Which of Codex's own texts and tools a model under a toolset gets.
//!
//! What is left names no folder, so the prompt starts alike in every worktree.

use serde_json::Value;

/// Sections that are about Codex's own tools, or that say what the actions find out anyway.
const LEFT_OUT: [&str; 9] = [
    "<permissions instructions>",
    "<environment_context>",
    "<command_sessions>",
    "<model_switch>",
    "<personality_spec>",
    "<multi_agent_mode>",
    "<multi_agent_role>",
    "<tools>",
    "<apps_instructions>",
];
const SKILLS: &str = "<skills_instructions>";
const AGENTS_HEADING: &str = "# AGENTS.md instructions";
const OWN_GROUPS: [&str; 5] = [
    "message_user",
    "goals",
    "clock",
    "multi_agent_v1",
    "collaboration",
];
const OWN_TOOLS: [&str; 21] = [
    "exec_command",
    "write_stdin",
    "apply_patch",
    "view_image",
    "update_plan",
    "request_user_input",
    "request_permissions",
    "list_agent_models",
    "get_goal",
    "create_goal",
    "update_goal",
    "list_mcp_resources",
    "list_mcp_resource_templates",
    "read_mcp_resource",
    "spawn_agent",
    "send_message",
    "followup_task",
    "wait_agent",
    "interrupt_agent",
    "close_agent",
    "list_agents",
];
/// Codex's prompts for a whole agent are longer than this.
const SHORTEST_STOCK_PROMPT: usize = 4000;

/// A text of the user or of Codex, as the model gets it, if it does.
pub(super) fn kept(text: &str, stock_prompt: &str) -> Option<String> {
    let start = text.trim_start();
    if is_stock_prompt(start, stock_prompt) || LEFT_OUT.iter().any(|tag| start.starts_with(tag)) {
        return None;
    }
    if start.starts_with(SKILLS) && !lists_a_users_skill(text) {
        return None;
    }
    match text.split_once('\n') {
        Some((heading, rules)) if heading.starts_with(AGENTS_HEADING) => {
            Some(format!("{AGENTS_HEADING}\n{rules}"))
        }
        _ => Some(text.to_owned()),
    }
}

/// The prompt of our catalog or one of Codex's own, and not one that the user wrote.
fn is_stock_prompt(text: &str, ours: &str) -> bool {
    let first_line = text.lines().next().unwrap_or_default();
    let is_codexs = first_line.starts_with("You are ")
        && first_line.contains("Codex")
        && text.len() > SHORTEST_STOCK_PROMPT;
    is_codexs || ours.lines().next() == Some(first_line)
}

/// Codex's own skills are all under a folder named `.system`.
fn lists_a_users_skill(section: &str) -> bool {
    section.lines().any(|line| {
        let names_a_folder = line.contains("` = `") || line.contains("(file: /");
        line.starts_with("- ") && names_a_folder && !line.contains("/.system")
    })
}

/// Words that the user typed, and no notice or rules that Codex sends in their name.
pub(super) fn is_typed(text: &str) -> bool {
    let tag = text.strip_prefix('<').and_then(|rest| rest.split_once('>'));
    let is_a_notice = tag.is_some_and(|(name, _)| text.trim_end().ends_with(&format!("</{name}>")));
    !is_a_notice && !text.starts_with(AGENTS_HEADING)
}

/// Codex's section on permissions says whether a command may ask to leave the sandbox.
pub(super) fn may_ask(text: &str) -> Option<bool> {
    text.trim_start()
        .starts_with(LEFT_OUT[0])
        .then(|| text.contains("require_escalated"))
}

/// The actions stand in for these. Others, such as those of MCP servers, are offered beside them.
pub(super) fn is_codexs_own(group: Option<&str>, name: &str) -> bool {
    match group {
        None | Some("functions") => OWN_TOOLS.contains(&name),
        Some(group) => OWN_GROUPS.contains(&group),
    }
}

/// The same for an entry of a request's `tools`.
pub(super) fn declares_codexs_own(tool: &Value) -> bool {
    let name = tool["name"].as_str().unwrap_or_default();
    is_codexs_own((tool["type"] == "namespace").then_some(name), name)
}
