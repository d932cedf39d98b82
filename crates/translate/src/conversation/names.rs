//! Function names that every provider takes: 1 to 64 of `[A-Za-z0-9_-]`, starting with a letter.

use super::ToolRef;
use super::ids::stable_hash;

const LONGEST: usize = 64;
const HASH: usize = 6;
const MCP: &str = "mcp__";

pub(crate) fn is_name_letter(letter: char) -> bool {
    letter.is_ascii_alphanumeric() || letter == '_' || letter == '-'
}

pub(crate) fn is_mcp(tool: &ToolRef<'_>) -> bool {
    tool.namespace
        .as_ref()
        .unwrap_or(&tool.name)
        .starts_with(MCP)
}

pub(crate) fn flat_name(tool: &ToolRef<'_>) -> String {
    let joined = joined(tool);
    let mut name: String = joined
        .chars()
        .map(|letter| if is_name_letter(letter) { letter } else { '_' })
        .collect();
    if !name.starts_with(|letter: char| letter.is_ascii_alphabetic()) {
        name.insert_str(0, "t_");
    }
    if name.len() <= LONGEST {
        return name;
    }
    // Long names tend to differ at the end, so both ends are kept.
    let tail = 32;
    let head = LONGEST - tail - HASH - 2;
    format!(
        "{}_{}_{}",
        &name[..head],
        stable_hash(&joined, HASH),
        &name[name.len() - tail..]
    )
}

/// Another name for a tool whose flat name is taken.
pub(crate) fn distinguished(taken: &str) -> String {
    format!(
        "{}_{}",
        &taken[..taken.len().min(LONGEST - HASH - 1)],
        stable_hash(taken, HASH)
    )
}

pub(crate) fn joined(tool: &ToolRef<'_>) -> String {
    match tool.namespace.as_deref() {
        None | Some("functions") => tool.name.to_string(),
        Some(namespace) => format!("{}__{}", namespace.trim_end_matches('_'), tool.name),
    }
}

/// Without what templates put around a name: `functions.NAME:0`, `default_api:NAME`,
/// `NAME<|channel|>…`.
pub(super) fn undecorated(called: &str) -> &str {
    let name = called.split("<|").next().unwrap_or(called).trim();
    let name = ["functions.", "default_api.", "default_api:"]
        .iter()
        .find_map(|prefix| name.strip_prefix(prefix))
        .unwrap_or(name);
    name.rsplit_once(':')
        .filter(|(_, number)| number.parse::<u64>().is_ok())
        .map_or(name, |(name, _)| name)
}

pub(super) fn spellings(tool: &ToolRef<'_>) -> impl Iterator<Item = String> {
    let joined = joined(tool);
    [
        joined.trim_start_matches(MCP).to_owned(),
        joined,
        tool.name.to_string(),
    ]
    .into_iter()
}

/// What is left of a name when case and separators do not count.
pub(super) fn letters(name: &str) -> String {
    name.chars()
        .filter(|letter| letter.is_alphanumeric())
        .flat_map(char::to_lowercase)
        .collect()
}

pub(super) fn split_mcp(called: &str) -> Option<ToolRef<'_>> {
    let (server, name) = called.strip_prefix(MCP)?.split_once("__")?;
    Some(ToolRef {
        namespace: Some(format!("{MCP}{server}").into()),
        name: name.into(),
    })
}
