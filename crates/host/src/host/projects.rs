//! What the host knows of its users' projects, apart from any session.

use std::path::Path;

use crossdex_session::{HostRule, Limits, Result};

use super::Host;

/// What the host and a project give a job.
#[derive(Default)]
pub struct Defaults {
    pub check: Option<String>,
    pub retries: Option<u32>,
    pub hosts: Vec<HostRule>,
    /// Those of a model that has a price.
    pub limits: Limits,
    /// The project has settings, and its user has not trusted it.
    pub is_file_ignored: bool,
}

impl Host {
    /// The work that its projects keep of removed jobs, the latest first.
    pub async fn removed_work(&self) -> Result<Vec<crossdex_work::RemovedWork>> {
        let folders = self.store().usage.folders().await?;
        let variables = self.node.variables.clone();
        let list = move || {
            let projects = folders
                .iter()
                .map(Path::new)
                .filter(|folder| folder.is_dir());
            let mut all: Vec<_> = projects
                .flat_map(|project| crossdex_work::removed_in(&variables, project))
                .collect();
            all.sort_by(|one, other| {
                (other.removed_at, &other.commit).cmp(&(one.removed_at, &one.commit))
            });
            all.dedup_by(|one, other| one.commit == other.commit);
            Ok(all)
        };
        crate::sessions::node::blocking(list).await
    }

    /// What a job in this folder has unless it is given something else.
    pub fn defaults_for(&self, folder: &Path) -> Result<Defaults> {
        let (project, job) = crossdex_work::job_of_project(folder)?;
        let (_, openings) = crossdex_work::openings_of_project(folder)?;
        let mut defaults = Defaults {
            limits: self
                .node
                .limits
                .get()
                .in_force(Limits::by_default(true, true), Limits::default()),
            ..Defaults::default()
        };
        if (self.lifecycle.is_trusted)(project) {
            defaults.check = job.check;
            defaults.retries = job.retries;
            defaults.hosts = openings.hosts;
        } else {
            defaults.is_file_ignored = !job.is_empty() || !openings.hosts.is_empty();
        }
        Ok(defaults)
    }
}
