//! Finds the user's toolchains and package caches, and adds them to a view.
//!
//! All is found from the user's own variables. No file that a job or a repository can write leads anywhere,
//! but for a virtual environment, which may lead to a Python.

use std::ffi::OsStr;
use std::fs;
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use crossdex_session::Variables;

use crate::variables::{OF_CERTIFICATES, without_logins};
use crate::view::View;

/// Folders that tools write. Each is a path as [`expand`] reads it.
const WRITTEN: [&str; 8] = [
    "{XDG_CACHE_HOME:~/.cache}",
    "{XDG_CONFIG_HOME:~/.config}",
    "{XDG_DATA_HOME:~/.local/share}",
    "{XDG_STATE_HOME:~/.local/state}",
    "{CARGO_HOME:~/.cargo}",
    "{GOPATH:~/go}",
    "{NPM_CONFIG_CACHE:~/.npm}",
    "{GRADLE_USER_HOME:~/.gradle}",
];
const TOOLCHAINS: [&str; 22] = [
    "{RUSTUP_HOME:~/.rustup}",
    "{CARGO_HOME:~/.cargo}/bin",
    "{NVM_DIR:~/.nvm}",
    "{VOLTA_HOME:~/.volta}",
    "{FNM_DIR:~/.local/share/fnm}",
    "{PYENV_ROOT:~/.pyenv}",
    "{UV_PYTHON_INSTALL_DIR:~/.local/share/uv/python}",
    "{XDG_DATA_HOME:~/.local/share}/uv/python",
    "{VIRTUAL_ENV}",
    "{CONDA_PREFIX}",
    "~/.local/lib",
    "{GOROOT}",
    "{JAVA_HOME}",
    "{DOTNET_ROOT}",
    "{SDKMAN_DIR:~/.sdkman}",
    "{RBENV_ROOT:~/.rbenv}",
    "{GEM_HOME}/gems",
    "{GEM_HOME}/specifications",
    "{ASDF_DATA_DIR:~/.asdf}",
    "~/.tool-versions",
    "{MISE_DATA_DIR:~/.local/share/mise}",
    "{XDG_CACHE_HOME:~/.cache}/ms-playwright",
];
const CACHES: [&str; 20] = [
    "{CARGO_HOME:~/.cargo}/registry",
    "{CARGO_HOME:~/.cargo}/git",
    "{GOMODCACHE}",
    "{GOPATH:~/go}/pkg/mod",
    "{NPM_CONFIG_CACHE:~/.npm}/_cacache",
    "{NPM_CONFIG_CACHE:~/.npm}/_npx",
    "{PNPM_HOME:~/.local/share/pnpm}/store",
    "{BUN_INSTALL:~/.bun}/install/cache",
    "{COREPACK_HOME:~/.cache/node/corepack}",
    "{XDG_CACHE_HOME:~/.cache}/pnpm",
    "{XDG_CACHE_HOME:~/.cache}/yarn",
    "~/.yarn/berry/cache",
    "{PIP_CACHE_DIR}",
    "{XDG_CACHE_HOME:~/.cache}/pip",
    "{UV_CACHE_DIR}",
    "{XDG_CACHE_HOME:~/.cache}/uv",
    "{XDG_CACHE_HOME:~/.cache}/pypoetry",
    "~/.m2/repository",
    "{GRADLE_USER_HOME:~/.gradle}/caches",
    "{GRADLE_USER_HOME:~/.gradle}/wrapper",
];
/// They name the registries that the caches were filled from. A seal gets them without logins.
const SETTINGS: [&str; 8] = [
    "{CARGO_HOME:~/.cargo}/config.toml",
    "{CARGO_HOME:~/.cargo}/config",
    "~/.npmrc",
    "~/.pip/pip.conf",
    "{XDG_CONFIG_HOME:~/.config}/pip/pip.conf",
    "{XDG_CONFIG_HOME:~/.config}/uv/uv.toml",
    "{XDG_CONFIG_HOME:~/.config}/go/env",
    "{XDG_CONFIG_HOME:~/.config}/mise/config.toml",
];
/// A setting whose name has one of these is a login, or the way to a proxy that the seal cannot reach.
const LEFT_OUT: [&str; 7] = [
    "token",
    "pass",
    "secret",
    "auth",
    "key",
    "credential",
    "proxy",
];
/// A folder with one of these is a language's installation, and its programs need the rest of it.
const SIGNS_OF_A_PREFIX: [&str; 9] = [
    "pyvenv.cfg",
    "conda-meta",
    "Cellar",
    "lib/node_modules",
    "lib/rustlib",
    "lib/ruby",
    "lib/modules",
    "lib/pkgconfig",
    "pkg/tool",
];
/// A login shell sets PATH anew, and the user's own profile is not there to mend it.
const PROFILE: &str = "[ -z \"$CROSSDEX_PATH\" ] || export PATH=\"$CROSSDEX_PATH\"\n";

/// Reads a path such as `~/.npmrc`, `{GOROOT}` or `{CARGO_HOME:~/.cargo}/bin`, where a default follows the colon.
pub fn expand(written: &str, variables: &Variables) -> Option<PathBuf> {
    let value_of = |name: &str| {
        let value = variables
            .get(OsStr::new(name))
            .or_else(|| variables.get(OsStr::new(&name.to_lowercase())));
        std::env::split_paths(value?).find(|path| path.is_absolute())
    };
    let (start, rest) = match written
        .strip_prefix('{')
        .and_then(|rest| rest.split_once('}'))
    {
        Some((inner, rest)) => {
            let (name, default) = inner.split_once(':').unwrap_or((inner, ""));
            (value_of(name).or_else(|| expand(default, variables))?, rest)
        }
        None => (value_of("HOME")?, written.strip_prefix('~')?),
    };
    Some(
        start
            .components()
            .chain(Path::new(rest.trim_start_matches('/')).components())
            .collect(),
    )
}

fn all<'a>(written: &'a [&str], variables: &'a Variables) -> impl Iterator<Item = PathBuf> + 'a {
    written.iter().filter_map(|path| expand(path, variables))
}

/// The folders outside the user's home that a seal lets tools write.
pub fn written_folders(variables: &Variables) -> Vec<PathBuf> {
    let home = expand("~", variables).unwrap_or_default();
    let all =
        all(&WRITTEN, variables).chain(all(&CACHES, variables).filter(|cache| cache.is_dir()));
    let mut folders: Vec<_> = all.filter(|folder| !folder.starts_with(&home)).collect();
    folders.sort();
    folders.dedup_by(|inner, outer| inner.starts_with(outer));
    folders
}

/// Adds all that these variables lead to. `projects` are the folders that a job or a repository has written.
pub fn add(view: &mut View, variables: &Variables, projects: &[&Path]) {
    let finder = Finder {
        variables,
        projects,
    };
    for folder in all(&WRITTEN, variables) {
        view.stand_in(&folder);
    }
    for folder in all(&TOOLCHAINS, variables).filter(|folder| finder.is_believed(folder)) {
        view.read(&folder);
    }
    for name in OF_CERTIFICATES.split_whitespace() {
        let file = expand(&format!("{{{name}}}"), variables);
        file.iter()
            .filter(|file| finder.is_believed(file))
            .for_each(|file| view.read(file));
    }
    for folder in finder.search_path() {
        finder.add_programs_in(view, &folder);
    }
    let environments = projects
        .iter()
        .flat_map(|project| [project.join(".venv"), project.join("venv")]);
    for environment in environments.chain(expand("{VIRTUAL_ENV}", variables)) {
        add_python_of(view, &environment);
    }
    for folder in
        all(&CACHES, variables).filter(|folder| folder.is_dir() && finder.is_believed(folder))
    {
        view.layer(&folder);
    }
    for file in all(&SETTINGS, variables).filter(|file| finder.is_believed(file)) {
        if let Ok(text) = fs::read_to_string(&file) {
            view.text(&file, without_secrets(&text));
        }
    }
    for profile in [".profile", ".zprofile"] {
        view.text(&view.home().join(profile), PROFILE);
    }
}

/// Whether tools may look for a project's code at this path: through a search path, or an editable install.
pub fn may_lead_to(variables: &Variables, project: &Path) -> bool {
    let value_of = |name: &str| variables.get(OsStr::new(name));
    let searched = ["PATH", "PYTHONPATH", "NODE_PATH"]
        .into_iter()
        .filter_map(value_of);
    let mut folders = searched
        .flat_map(std::env::split_paths)
        .filter(|folder| folder.is_absolute());
    folders.any(|folder| {
        folder
            .canonicalize()
            .is_ok_and(|real| real.starts_with(project))
    }) || ["VIRTUAL_ENV", "CONDA_PREFIX"]
        .into_iter()
        .any(|name| value_of(name).is_some())
}

/// Adds a program or a script, with the installation that it is part of and with its interpreter.
pub fn add_program(view: &mut View, program: &Path) {
    add_installation(view, program);
    if let Some(interpreter) = interpreter_of(program) {
        add_installation(view, &interpreter);
    }
}

struct Finder<'a> {
    variables: &'a Variables,
    projects: &'a [&'a Path],
}

impl Finder<'_> {
    fn project_of(&self, path: &Path) -> Option<&&Path> {
        let is_inside = |project: &&&Path| {
            path.ancestors()
                .any(|folder| folder.canonicalize().is_ok_and(|real| real == ***project))
        };
        self.projects.iter().find(is_inside)
    }

    /// A path in a project must not be a link that leads out of it.
    fn is_believed(&self, path: &Path) -> bool {
        self.project_of(path).is_none_or(|project| {
            path.canonicalize()
                .is_ok_and(|real| real.starts_with(project))
        })
    }

    fn search_path(&self) -> Vec<PathBuf> {
        let path = self.variables.get(OsStr::new("PATH"));
        let folders = path.into_iter().flat_map(std::env::split_paths);
        folders
            .filter(|folder| folder.is_absolute() && folder.is_dir() && self.is_believed(folder))
            .collect()
    }

    fn add_programs_in(&self, view: &mut View, folder: &Path) {
        let is_the_systems = |real: PathBuf| {
            ["/usr/bin", "/usr/sbin", "/bin", "/sbin"]
                .iter()
                .any(|own| real == Path::new(own))
        };
        if folder.canonicalize().is_ok_and(is_the_systems) {
            return;
        }
        // A project's own programs must come from the job's files, or a check would try the user's.
        let is_in_a_project = self.project_of(folder).is_some();
        if !is_in_a_project {
            view.read(folder);
        }
        if folder.ends_with("node_modules/.bin") {
            folder
                .parent()
                .into_iter()
                .for_each(|packages| view.read(packages));
        }
        if let Some(prefix) = folder
            .parent()
            .filter(|parent| is_a_prefix(view, parent) && !self.projects.contains(parent))
        {
            view.read(prefix);
        }
        if is_in_a_project {
            return;
        }
        // A version manager's shims call the manager, beside them.
        let has_versions = |root: &&Path| {
            ["versions", "installs"]
                .iter()
                .any(|name| root.join(name).is_dir())
        };
        if let Some(root) = folder
            .parent()
            .filter(|_| folder.ends_with("shims"))
            .filter(has_versions)
        {
            view.read(root);
        }
        // Installers such as pipx, uv and npm put links here.
        for entry in fs::read_dir(folder).into_iter().flatten().flatten() {
            let link = entry.path();
            if entry.file_type().is_ok_and(|kind| kind.is_symlink())
                && is_a_program(&link)
                && link.canonicalize().is_ok_and(|real| {
                    real.parent() != Some(folder) && self.project_of(&real).is_none()
                })
            {
                add_program(view, &link);
            }
        }
    }
}

fn is_a_program(file: &Path) -> bool {
    file.metadata()
        .is_ok_and(|file| file.is_file() && file.permissions().mode() & 0o111 != 0)
}

/// `~/.local` has the signs too, and holds much else.
fn is_a_prefix(view: &View, folder: &Path) -> bool {
    !view.holds_the_home(folder)
        && folder != view.home().join(".local")
        && SIGNS_OF_A_PREFIX
            .iter()
            .any(|sign| folder.join(sign).exists())
}

fn add_installation(view: &mut View, program: &Path) {
    let Ok(real) = program.canonicalize() else {
        return;
    };
    view.read(program);
    let packages = real
        .ancestors()
        .filter(|folder| folder.ends_with("node_modules"))
        .last();
    packages
        .into_iter()
        .for_each(|packages| view.read(packages));
    for program in [program, &real] {
        let folder = program.parent().filter(|folder| folder.ends_with("bin"));
        if let Some(prefix) = folder
            .and_then(Path::parent)
            .filter(|prefix| is_a_prefix(view, prefix))
        {
            view.read(prefix);
            add_python_of(view, prefix);
        }
    }
}

/// Adds the Python that a virtual environment was made from. Only a whole installation of Python counts.
fn add_python_of(view: &mut View, environment: &Path) {
    let link = environment.join("bin/python");
    let Some(real) = link.canonicalize().ok().filter(|real| is_a_program(real)) else {
        return;
    };
    let Some((prefix, name)) = real.parent().and_then(Path::parent).zip(real.file_name()) else {
        return;
    };
    let library = prefix.join("lib").join(name);
    if environment.join("pyvenv.cfg").is_file() && library.join("os.py").is_file() {
        view.read(&link);
        view.read(&library);
        if is_a_prefix(view, prefix) {
            view.read(prefix);
        }
    }
}

/// The program that the first line of a script names.
fn interpreter_of(script: &Path) -> Option<PathBuf> {
    let mut start = Vec::new();
    fs::File::open(script)
        .ok()?
        .take(256)
        .read_to_end(&mut start)
        .ok()?;
    let line = String::from_utf8_lossy(start.strip_prefix(b"#!")?);
    Some(PathBuf::from(line.split_whitespace().next()?)).filter(|program| is_a_program(program))
}

/// A tool's settings, without the lines that hold a login.
fn without_secrets(text: &str) -> String {
    let is_kept = |line: &&str| {
        let line = line.to_lowercase().replace("goproxy", "");
        let mut names = line.split('=').rev().skip(1).map(|before| {
            // npm puts a registry's URL before the name.
            before
                .trim_end()
                .rsplit([' ', ':', '{', ','])
                .next()
                .unwrap_or_default()
        });
        !line.trim_start().starts_with(['#', ';'])
            && !names.any(|name| LEFT_OUT.iter().any(|word| name.contains(word)))
    };
    text.lines()
        .filter(is_kept)
        .map(|line| without_logins(line) + "\n")
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tools_settings_keep_their_registries_and_lose_their_logins() {
        let settings = "registry=https://u:p@proxy.test/\r\n//npm.test/:_authToken=a==\n# token = old\n\
            [registries.own]\ntoken = 'a'\nother = { index = 'x', Token = 'a' }\nhttps-proxy=http://p\nGOPROXY=https://go.test";
        assert_eq!(
            without_secrets(settings),
            "registry=https://proxy.test/\n[registries.own]\nGOPROXY=https://go.test\n"
        );
    }

    #[test]
    fn a_path_follows_its_variable_or_else_its_default() {
        let variables = [
            ("HOME", "/h"),
            ("GOPATH", "/a:/b"),
            ("npm_config_cache", "/n"),
            ("GOROOT", ""),
        ];
        let variables = variables
            .map(|(name, value)| (name.into(), value.into()))
            .into();
        let path = |written| expand(written, &variables).map(|path| path.display().to_string());
        assert_eq!(path("{CARGO_HOME:~/.cargo}/bin").unwrap(), "/h/.cargo/bin");
        assert_eq!(path("{GOPATH:~/go}/pkg").unwrap(), "/a/pkg");
        assert_eq!(path("{NPM_CONFIG_CACHE:~/.npm}").unwrap(), "/n");
        assert_eq!(path("{GOROOT}/bin"), None);
    }
}
