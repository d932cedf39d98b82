//! Git's config in one repository, and which of it the host does not obey.

use indexmap::IndexMap;

const FIXED: [(&str, &str); 12] = [
    ("core.hooksPath", "/dev/null"),
    ("core.fsmonitor", "false"),
    ("core.ignoreStat", "false"),
    ("core.quotePath", "false"),
    ("core.safecrlf", "false"),
    ("core.splitIndex", "false"),
    ("log.showSignature", "false"),
    ("i18n.commitEncoding", "UTF-8"),
    ("i18n.logOutputEncoding", "UTF-8"),
    ("submodule.recurse", "false"),
    ("maintenance.auto", "false"),
    ("gc.auto", "0"),
];
/// What `git lfs install --local` writes.
const LFS_COMMANDS: [&str; 5] = [
    "git-lfs clean -- %f",
    "git-lfs smudge -- %f",
    "git-lfs smudge --skip -- %f",
    "git-lfs filter-process",
    "git-lfs filter-process --skip",
];

struct Setting {
    /// It is from the repository's own config, which an agent may have written.
    is_the_repositorys: bool,
    key: String,
    value: String,
}

impl Setting {
    /// The first and the last part of its key.
    fn kind(&self) -> (&str, &str) {
        let mut parts = self.key.split('.');
        (
            parts.next().unwrap_or_default(),
            parts.next_back().unwrap_or_default(),
        )
    }

    /// A value that runs nothing, if it is a command that git may run by itself.
    fn harmless_value(&self) -> Option<&'static str> {
        match self.kind() {
            ("filter", _) if LFS_COMMANDS.contains(&self.value.as_str()) => None,
            ("filter", "clean" | "smudge" | "process") => Some(""),
            ("merge", "driver") => Some("false"),
            ("hook", "command") => Some("true"),
            _ => None,
        }
    }
}

/// All of git's settings, in the order in which git reads them.
#[derive(Default)]
pub(crate) struct Settings(Vec<Setting>);

impl Settings {
    /// Reads the output of `config --list --show-scope -z`.
    pub fn read(listed: &[u8]) -> Self {
        let listed = String::from_utf8_lossy(listed);
        let fields: Vec<_> = listed.split_terminator('\0').collect();
        let setting = |pair: &[&str]| {
            let (key, value) = pair[1].split_once('\n').unwrap_or((pair[1], "true"));
            Setting {
                is_the_repositorys: !["system", "global", "command"].contains(&pair[0]),
                key: key.to_owned(),
                value: value.to_owned(),
            }
        };
        Self(fields.chunks_exact(2).map(setting).collect())
    }

    /// The value that holds for a key, whose first and last part are in lower case.
    pub fn get(&self, key: &str) -> Option<&str> {
        let last = self.0.iter().rfind(|setting| setting.key == key)?;
        Some(&last.value)
    }

    /// Each key with its value.
    pub fn all(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0
            .iter()
            .map(|setting| (&*setting.key, &*setting.value))
    }

    /// Whether a switch is on.
    pub fn is_on(&self, key: &str) -> bool {
        let value = self.get(key).unwrap_or_default().to_lowercase();
        ["true", "yes", "on", "1"].contains(&value.as_str())
    }

    /// The same, without the repository's own config.
    pub fn users_own(&self, key: &str) -> Option<&str> {
        let is_it = |setting: &&Setting| setting.key == key && !setting.is_the_repositorys;
        Some(&self.0.iter().rfind(is_it)?.value)
    }

    /// The settings that the host puts above all others. A command in the repository's own config
    /// gives way to the user's, or to none.
    pub fn overrides(&self) -> IndexMap<String, String> {
        let mut overrides = IndexMap::from(FIXED.map(|(key, value)| (key.into(), value.into())));
        for setting in &self.0 {
            let Some(harmless) = setting.harmless_value() else {
                continue;
            };
            let value = match self.users_own(&setting.key) {
                _ if setting.kind().0 == "hook" => harmless,
                _ if !setting.is_the_repositorys => continue,
                Some(users) => users,
                None => harmless,
            };
            overrides.insert(setting.key.clone(), value.to_owned());
        }
        overrides
    }

    /// The filters that only the repository's own config has, and that the host therefore cannot run.
    pub fn own_filters(&self) -> Vec<&str> {
        let mut names = Vec::new();
        for setting in &self.0 {
            if setting.harmless_value().is_some()
                && !setting.value.is_empty()
                && self.users_own(&setting.key).is_none()
                && let Some(rest) = setting.key.strip_prefix("filter.")
                && let Some((name, _)) = rest.rsplit_once('.')
            {
                names.push(name);
            }
        }
        names
    }

    /// The key of a command in the repository's own config that git would run to reach a remote.
    pub fn own_transport(&self) -> Option<&str> {
        let is_it = |setting: &&Setting| {
            setting.is_the_repositorys
                && matches!(
                    setting.kind(),
                    (
                        "core",
                        "sshcommand" | "askpass" | "gitproxy" | "alternaterefscommand"
                    ) | ("credential", "helper")
                        | ("remote", "uploadpack" | "receivepack" | "vcs")
                        | ("protocol", "allow")
                        | ("lfs", "path")
                )
        };
        Some(&self.0.iter().find(is_it)?.key)
    }

    /// Whether the repository fetches files only when it needs them.
    pub fn is_partial_clone(&self) -> bool {
        let is_it = |setting: &Setting| setting.kind() == ("remote", "promisor");
        self.0.iter().any(is_it)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn repositorys_commands_give_way_to_the_users_or_to_none() {
        let settings = Settings::read(
            b"global\0filter.both.clean\nmine\0global\0hook.a.command\nmine\0\
              local\0filter.both.clean\ntheirs\0local\0filter.own.one.smudge\ntheirs\0\
              local\0filter.lfs.process\ngit-lfs filter-process\0worktree\0merge.own.driver\ntheirs\0\
              global\0core.sshcommand\nmine\0local\0credential.https://a.test.helper\ntheirs\0",
        );
        let overrides = settings.overrides();
        let commands: Vec<_> = overrides
            .iter()
            .skip(FIXED.len())
            .map(|(key, value)| format!("{key}={value}"))
            .collect();
        assert_eq!(
            commands,
            [
                "hook.a.command=true",
                "filter.both.clean=mine",
                "filter.own.one.smudge=",
                "merge.own.driver=false"
            ]
        );
        assert_eq!(settings.own_filters(), ["own.one"]);
        assert_eq!(
            settings.own_transport(),
            Some("credential.https://a.test.helper")
        );
    }
}
