//! Turns a view into bubblewrap's arguments, and makes the files and folders that those need.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::stand_ins::{Wanted, prepare};
use super::{Entry, View, system};

/// The arguments for a view.
#[derive(Default)]
pub(crate) struct Mounts {
    pub arguments: Vec<OsString>,
    /// The lock of the one start that may write the seal's layers. Others see them, and keep their changes in memory.
    pub layers: Option<File>,
}

impl Mounts {
    fn add(&mut self, flag: &str, values: &[&dyn AsRef<OsStr>]) {
        self.arguments.push(flag.into());
        self.arguments
            .extend(values.iter().map(|value| value.as_ref().to_owned()));
    }
}

impl View {
    /// Blocks. Without layers, a cache can only be read.
    pub(crate) fn mounts(mut self, has_layers: bool) -> Result<Mounts> {
        for path in [system::private_settings(), system::sockets()].concat() {
            if !self.granted.contains(&path) {
                self.hide(&path, true);
            }
        }
        let mount_points = system::mount_points();
        for (folder, entry) in &mut self.entries {
            // The kernel puts no layer over a folder that holds a mount, or the layer itself.
            let holds = |inner: &PathBuf| inner.starts_with(folder) && inner != folder;
            if *entry == Entry::Layer
                && (!has_layers || holds(&self.own) || mount_points.iter().any(holds))
            {
                *entry = Entry::Read;
            }
        }
        self.drop_what_shows_anyway();

        let mut mounts = Mounts::default();
        let lock = File::create(self.own.join("layers.lock"));
        mounts.layers = lock.ok().filter(|lock| lock.try_lock().is_ok());
        for (path, entry) in &self.entries {
            self.mount(path, entry, &mut mounts)
                .with_context(|| format!("cannot prepare {} for the seal", path.display()))?;
        }
        for (path, entry) in &self.entries {
            if *entry == Entry::Cover && path.is_dir() {
                mounts.add("--remount-ro", &[path]);
            }
        }
        Ok(mounts)
    }

    fn around(&self, path: &Path) -> Option<(&PathBuf, &Entry)> {
        self.at_or_around(path.parent()?)
    }

    fn drop_what_shows_anyway(&mut self) {
        for (path, entry) in std::mem::take(&mut self.entries) {
            let shows_anyway = match (self.around(&path), &entry) {
                (Some((_, Entry::Link(_) | Entry::Text(_))), _) => true,
                (Some((_, Entry::Read | Entry::Layer)), Entry::Read) => true,
                (Some((_, Entry::Write)), Entry::Write) => true,
                (Some((_, outer)), Entry::Link(_)) => outer.is_real(),
                // Nothing can be mounted where a real folder has no such name.
                (Some((_, outer)), _) => outer.is_real() && path.symlink_metadata().is_err(),
                (None, _) => false,
            };
            if !shows_anyway {
                self.entries.insert(path, entry);
            }
        }
    }

    fn mount(&self, path: &Path, entry: &Entry, mounts: &mut Mounts) -> io::Result<()> {
        if let Some((folder, Entry::StandIn(stand_in))) = self.around(path) {
            let wanted = match entry {
                Entry::Text(text) => Wanted::Text(text),
                Entry::Link(target) => Wanted::Link(target),
                Entry::StandIn(_) => Wanted::Folder,
                _ if path.is_dir() => Wanted::Folder,
                _ => Wanted::File,
            };
            prepare(stand_in, path.strip_prefix(folder).unwrap_or(path), &wanted)?;
            if matches!(wanted, Wanted::Text(_) | Wanted::Link(_)) {
                return Ok(());
            }
        }
        match entry {
            Entry::Read => mounts.add("--ro-bind", &[&path, &path]),
            Entry::Write => mounts.add("--bind", &[&path, &path]),
            Entry::Link(target) => mounts.add("--symlink", &[target, &path]),
            Entry::Cover if path.is_dir() => mounts.add("--tmpfs", &[&path]),
            Entry::Cover => mounts.add("--ro-bind", &[&"/dev/null", &path]),
            Entry::StandIn(stand_in) => {
                fs::create_dir_all(stand_in)?;
                mounts.add("--bind", &[stand_in, &path]);
            }
            Entry::Text(text) => {
                let copy = self.own_path("texts", path);
                let inside = copy.strip_prefix(&self.own).unwrap_or(&copy);
                prepare(&self.own, inside, &Wanted::Text(text))?;
                mounts.add("--ro-bind", &[&copy, &path]);
            }
            Entry::Layer => {
                let layer = self.own_path("layers", path);
                let changes = layer.join("changes");
                let work = layer.join("work");
                fs::create_dir_all(&changes).and_then(|()| fs::create_dir_all(&work))?;
                mounts.add("--overlay-src", &[&path]);
                if mounts.layers.is_some() {
                    mounts.add("--overlay", &[&changes, &work, &path]);
                } else {
                    mounts.add("--overlay-src", &[&changes]);
                    mounts.add("--tmp-overlay", &[&path]);
                }
            }
        }
        Ok(())
    }
}
