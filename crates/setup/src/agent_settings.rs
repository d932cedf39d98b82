//! An agent's own file of settings, in JSON or TOML, as a seal is to have it.

use std::path::Path;

use serde_json::Value;

/// A member whose name has one of these holds a login, if it is text.
const OF_A_LOGIN: [&str; 7] = [
    "key",
    "token",
    "secret",
    "password",
    "authorization",
    "credential",
    "cookie",
];
/// Members with these names hold the name of a variable, and not its value.
const NAMING_A_VARIABLE: [&str; 3] = ["env_key", "envkey", "bearer_token_env_var"];

/// One such file.
pub struct AgentSettings {
    members: Value,
    is_toml: bool,
}

impl AgentSettings {
    /// `None` if there is no such file, or it cannot be read.
    pub fn read(file: &Path) -> Option<Self> {
        let text = std::fs::read_to_string(file).ok()?;
        let text = text.trim_start_matches('\u{feff}');
        let is_toml = file.extension().is_some_and(|ending| ending == "toml");
        let members = match is_toml {
            true => toml::from_str(text).ok()?,
            false => jsonc_parser::parse_to_serde_value(text, &Default::default()).ok()?,
        };
        Some(Self { members, is_toml })
    }

    /// Variables as such settings. One may hold a whole file's JSON.
    pub fn in_variables<'v>(variables: impl Iterator<Item = (&'v str, &'v str)>) -> Self {
        let member = |(name, value): (&str, &str)| {
            (
                name.to_owned(),
                serde_json::from_str(value).unwrap_or(Value::from(value)),
            )
        };
        Self {
            members: variables.map(member).collect(),
            is_toml: false,
        }
    }

    /// Keeps only these of its members.
    pub fn keep_only(&mut self, names: &[String]) {
        if let Some(members) = self.members.as_object_mut() {
            members.retain(|name, _| names.contains(name));
        }
    }

    /// Its text without the logins of MCP servers, and without any other unless it `keeps_its_login`.
    pub fn text(mut self, keeps_its_login: bool) -> String {
        strip(&mut self.members, !keeps_its_login);
        match self.is_toml {
            true => toml::to_string(&self.members).unwrap_or_default(),
            false => format!("{:#}\n", self.members),
        }
    }

    /// The URLs of the providers that it names.
    pub fn providers(&self) -> Vec<&str> {
        let is_a_url = |name: &str| name.replace('_', "").ends_with("baseurl");
        let texts = texts_in(&self.members).into_iter();
        texts
            .filter(|(name, _)| is_a_url(name))
            .map(|(_, url)| url)
            .collect()
    }

    /// The models that it names.
    pub fn models(&self) -> Vec<&str> {
        let texts = texts_in(&self.members).into_iter();
        texts
            .filter(|(name, _)| name.ends_with("model"))
            .map(|(_, model)| model)
            .collect()
    }

    /// The variables that it takes a provider's key from.
    pub fn variables(&self) -> Vec<&str> {
        let texts = texts_in(&self.members).into_iter();
        texts
            .filter_map(
                |(name, text)| match NAMING_A_VARIABLE.contains(&name.as_str()) {
                    true => Some(text),
                    false => variable_in(text),
                },
            )
            .collect()
    }
}

/// The name in `{env:NAME}`, `${NAME}` or `$NAME`.
fn variable_in(text: &str) -> Option<&str> {
    let name = ["{env:", "${", "$"]
        .iter()
        .find_map(|start| text.strip_prefix(start))?;
    let name = name.trim_end_matches('}');
    let is_a_name = name
        .chars()
        .all(|sign| sign.is_ascii_uppercase() || sign.is_ascii_digit() || sign == '_');
    is_a_name.then_some(name)
}

fn is_about_mcp(name: &str) -> bool {
    name.starts_with("mcp")
}

/// Each text outside the MCP servers, with its member's name in lower case.
fn texts_in(value: &Value) -> Vec<(String, &str)> {
    let mut texts = Vec::new();
    for (name, member) in value.as_object().into_iter().flatten() {
        match member {
            Value::String(text) => texts.push((name.to_lowercase(), text.as_str())),
            Value::Array(list) => texts.extend(list.iter().flat_map(texts_in)),
            _ if is_about_mcp(name) => {}
            _ => texts.extend(texts_in(member)),
        }
    }
    texts
}

fn strip(value: &mut Value, takes_logins: bool) {
    match value {
        Value::String(text) if takes_logins => *text = crossdex_seal::variables::without_logins(text),
        Value::Array(list) => list.iter_mut().for_each(|entry| strip(entry, takes_logins)),
        Value::Object(members) => members.retain(|name, member| {
            let name = name.to_lowercase();
            strip(member, takes_logins || is_about_mcp(&name));
            let is_a_login = OF_A_LOGIN.iter().any(|word| name.contains(word))
                && !name.ends_with("_tokens")
                && !NAMING_A_VARIABLE.contains(&name.as_str())
                // A rule's name is a pattern, and its value says what to do.
                && member.as_str().is_some_and(|text| variable_in(text).is_none() && !["allow", "ask", "deny"].contains(&text));
            !(takes_logins && is_a_login)
        }),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const TEXT: &str = "\u{feff}{ // Mine\r\n
        \"provider\": { \"a\": { \"baseURL\": \"https://a.test/v1\", \"apiKey\": \"of-the-provider\" }, \"b\": { \"apiKey\": \"{env:B_KEY}\" } },
        \"permission\": { \"cat *.key\": \"deny\" },
        \"mcp\": { \"c\": { \"url\": \"https://u:of-a-server@c.test\", \"headers\": { \"Authorization\": \"of-a-server\", \"X\": \"{env:C_KEY}\" } } },
    }";

    #[test]
    fn an_agent_keeps_at_most_its_own_login() {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, TEXT).unwrap();
        let read = || AgentSettings::read(file.path()).unwrap();
        assert_eq!(read().providers(), ["https://a.test/v1"]);
        assert_eq!(read().variables(), ["B_KEY"]);
        for keeps_its_login in [true, false] {
            let text = read().text(keeps_its_login);
            assert_eq!(text.contains("of-the-provider"), keeps_its_login);
            assert!(
                !text.contains("of-a-server") && text.contains("cat *.key"),
                "{text}"
            );
        }
    }
}
