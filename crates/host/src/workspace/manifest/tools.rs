//! A manifest's MCP servers and skills.

use std::collections::BTreeMap;
use std::path::Path;

use crossdex_server::outbound::private_url;
use crossdex_session::{Error, McpServer, Result};
use serde::Deserialize;
use serde_json::{Map, Value, json};
use url::Url;

use super::values::{invalid, is_empty, unenforceable};

const MOST_ENTRIES: usize = 64;
const LONGEST_DESCRIPTION: usize = 1024;
const LONGEST_INSTRUCTIONS: usize = 32 << 10;

/// Instructions that the agent reads when it finds that it needs them.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(crate) struct Skill {
    name: String,
    description: String,
    instructions: String,
    #[serde(default, rename = "allowedtools")]
    allowed_tools: Vec<String>,
    license: Option<String>,
    #[serde(default)]
    metadata: BTreeMap<String, String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Server {
    name: String,
    url: String,
    auth: Option<Value>,
    tools: Option<Vec<String>>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Auth {
    #[serde(rename = "secretref")]
    secret: String,
    header: Option<String>,
}

/// A mapping's members that are not empty, so that `secretRef` and `secret_ref` are one key.
pub(super) fn members(value: &Value) -> Map<String, Value> {
    let all = value.as_object().into_iter().flatten();
    all.filter(|(_, value)| !is_empty(value))
        .map(|(key, value)| {
            (
                key.trim().to_lowercase().replace(['_', '-'], ""),
                value.clone(),
            )
        })
        .collect()
}

fn read<T: serde::de::DeserializeOwned>(key: &str, value: &Value) -> Result<T> {
    serde_json::from_value(members(value).into())
        .or_else(|error| invalid(format!("{key}: {error:.200}")))
}

fn entries<'v>(key: &str, value: &'v Value) -> Result<&'v [Value]> {
    match value.as_array() {
        Some(list) if list.len() <= MOST_ENTRIES => Ok(list),
        _ => invalid(format!("`{key}` must be a list of at most {MOST_ENTRIES}")),
    }
}

fn check_name(key: &str, name: &str, signs: &str, taken: bool) -> Result<()> {
    let is_plain = |sign: char| sign.is_ascii_lowercase() || sign.is_ascii_digit();
    let parts_are_plain = name
        .split(|sign| signs.contains(sign))
        .all(|part| !part.is_empty() && part.chars().all(is_plain));
    if taken || name.len() > 64 || !parts_are_plain {
        return invalid(format!(
            "{key} has the name `{name:.80}`; each needs its own, of up to 64 small letters and digits, parted by one of `{signs}`"
        ));
    }
    Ok(())
}

/// Reads `tools`, which is a list of servers or has one as `mcpServers`.
pub(super) fn servers(value: &Value, secrets: &BTreeMap<String, String>) -> Result<Vec<McpServer>> {
    let mut members = members(value);
    let list = members.shift_remove("mcpservers");
    if let Some(other) = members.keys().next() {
        return unenforceable(&format!("tools.{other}"));
    }
    let mut servers: Vec<McpServer> = Vec::new();
    if value.is_object() && list.is_none() {
        return Ok(servers);
    }
    for entry in entries("tools", list.as_ref().unwrap_or(value))? {
        let server = server(entry, secrets)?;
        let is_taken = servers
            .iter()
            .any(|other| other.name.replace('.', "_") == server.name.replace('.', "_"));
        check_name("an MCP server", &server.name, "-._", is_taken)?;
        servers.push(server);
    }
    Ok(servers)
}

fn server(entry: &Value, secrets: &BTreeMap<String, String>) -> Result<McpServer> {
    let given = members(entry);
    if let Some(hosted) = entry.as_str().or(given.get("ref").and_then(Value::as_str)) {
        return invalid(format!(
            "`tools` has {hosted:.60}, which only DigitalOcean hosts; give an MCP server's `name` and `url`"
        ));
    }
    if given.contains_key("preloadtools") {
        return unenforceable("tools.mcpServers.preloadTools");
    }
    let Server {
        name,
        url,
        auth,
        tools,
    } = read("an MCP server", entry)?;
    let is_plain = |url: &Url| url.username().is_empty() && url.password().is_none();
    let Some(url) = private_url(&url).filter(is_plain) else {
        return invalid(format!(
            "the MCP server {name:.80} needs an https:// URL, with its login in `auth`"
        ));
    };
    let mut headers = BTreeMap::new();
    if let Some(auth) = auth {
        let Auth { secret, header } = read("an MCP server's auth", &auth)?;
        let Some(value) = secrets.get(secret.trim()) else {
            return invalid(format!(
                "the MCP server {name:.80} needs the secret {secret:.80}, which `secrets` lacks"
            ));
        };
        let header = header.unwrap_or("Authorization".to_owned());
        let is_a_bare_token = header.eq_ignore_ascii_case("authorization") && !value.contains(' ');
        let value = if is_a_bare_token {
            format!("Bearer {value}")
        } else {
            value.clone()
        };
        if header.parse::<axum::http::HeaderName>().is_err()
            || value.parse::<axum::http::HeaderValue>().is_err()
        {
            return invalid(format!(
                "the `auth` of the MCP server {name:.80} is not fit for a header"
            ));
        }
        headers.insert(header, value);
    }
    Ok(McpServer {
        name,
        url: url.into(),
        headers,
        tools,
    })
}

/// Reads `skills`.
pub(super) fn skills(value: &Value) -> Result<Vec<Skill>> {
    let mut skills: Vec<Skill> = Vec::new();
    for entry in entries("skills", value)? {
        let skill: Skill = read("a skill", entry)?;
        let name = &skill.name;
        check_name(
            "a skill",
            name,
            "-",
            skills.iter().any(|other| other.name == *name),
        )?;
        if skill.description.chars().count() > LONGEST_DESCRIPTION
            || skill.instructions.len() > LONGEST_INSTRUCTIONS
        {
            return invalid(format!(
                "the skill {name} may have a description of {LONGEST_DESCRIPTION} characters, and instructions of {} KiB",
                LONGEST_INSTRUCTIONS >> 10
            ));
        }
        skills.push(skill);
    }
    Ok(skills)
}

impl Skill {
    /// Writes its SKILL.md below this folder.
    pub fn write_in(&self, skills: &Path) -> Result<()> {
        // Some agents take `allowed-tools` as leave to use them unasked, so those are only advice.
        let advice = match &self.allowed_tools[..] {
            [] => String::new(),
            tools => format!("\nThis skill expects to use: {}\n", tools.join(", ")),
        };
        let mut head = format!(
            "name: {}\ndescription: {}\n",
            json!(self.name),
            json!(self.description)
        );
        if let Some(license) = &self.license {
            head += &format!("license: {}\n", json!(license));
        }
        if !self.metadata.is_empty() {
            head += &format!("metadata: {}\n", json!(self.metadata));
        }
        let folder = skills.join(&self.name);
        let text = format!(
            "---\n{head}---\n\n{}\n{advice}",
            self.instructions.trim_end()
        );
        std::fs::create_dir_all(&folder)
            .and_then(|()| std::fs::write(folder.join("SKILL.md"), text))
            .map_err(|error| {
                Error::Unavailable(format!("cannot write the skill {}: {error}", self.name))
            })
    }
}
