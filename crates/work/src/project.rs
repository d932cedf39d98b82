//! A project's own file of settings.

use std::fs;
use std::io::ErrorKind;
use std::path::Path;

use crossdex_session::{Error, Openings, Result, hint};
use serde::Deserialize;

use crate::files::top_of;

/// Its name, at the top of the user's checkout.
pub const PROJECT_FILE: &str = ".crossdex.toml";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct ProjectFile {
    worktree: Preparation,
    sandbox: Openings,
    job: JobDefaults,
}

/// What a project wants of each job.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct JobDefaults {
    pub check: Option<String>,
    pub retries: Option<u32>,
}

impl JobDefaults {
    /// Whether it sets nothing.
    pub fn is_empty(&self) -> bool {
        self.check.is_none() && self.retries.is_none()
    }
}

/// The reason for passing over a project's settings.
pub fn not_trusted(project: &Path) -> String {
    format!(
        "you have not told Codex to trust {}{}",
        project.display(),
        hint("`crossdex run` there asks")
    )
}

/// The top of the project that a folder is in, and what that project wants of each job.
pub fn job_of_project(folder: &Path) -> Result<(&Path, JobDefaults)> {
    let project = top_of(folder).unwrap_or(folder);
    Ok((project, ProjectFile::of(project)?.job))
}

/// What a project wants done in each new worktree.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct Preparation {
    pub copy: Vec<String>,
    pub setup: Option<String>,
}

impl Preparation {
    /// Reads that of the checkout with this top folder.
    pub fn of(repository: &Path) -> Result<Self> {
        Ok(ProjectFile::of(repository)?.worktree)
    }
}

/// The top of the project that a folder is in, and what that project wants its seals to let through.
pub fn openings_of_project(folder: &Path) -> Result<(&Path, Openings)> {
    let project = top_of(folder).unwrap_or(folder);
    let mut openings = ProjectFile::of(project)?.sandbox;
    for path in openings.read.iter_mut().chain(&mut openings.write) {
        *path = match path.strip_prefix("~").ok().zip(std::env::home_dir()) {
            Some((rest, home)) => home.join(rest),
            None => project.join(&path),
        };
    }
    Ok((project, openings))
}

impl ProjectFile {
    fn of(repository: &Path) -> Result<Self> {
        let file = repository.join(PROJECT_FILE);
        let invalid = |reason: &dyn std::fmt::Display| {
            Error::Invalid(format!("{}: {reason}", file.display()))
        };
        let text = match fs::read_to_string(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Self::default()),
            read => read.map_err(|error| invalid(&error))?,
        };
        // A shell would take the other half of a line's end for a part of the last word.
        let read = toml::from_str::<ProjectFile>(&text.replace("\r\n", "\n"));
        read.map_err(|error| invalid(&error.message()))
    }
}
