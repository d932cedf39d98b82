//! Turns a view into bubblewrap's arguments, and makes the files and folders that those need.

use std::ffi::{OsStr, OsString};
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};

use super::stand_ins::{Wanted, prepare};
use super::{Entry, View, system};
use crate::layers::{Layer, Layering};

/// The arguments for a view.
#[derive(Default)]
pub(crate) struct Mounts {
    pub arguments: Vec<OsString>,
    pub layers: Vec<Layer>,
    /// Held by the one start that may write the seal's layers.
    pub lock: Option<File>,
    layering: Option<Layering>,
}

impl Mounts {
    fn add(&mut self, flag: &str, values: &[&dyn AsRef<OsStr>]) {
        self.arguments.push(flag.into());
        self.arguments
            .extend(values.iter().map(|value| value.as_ref().to_owned()));
    }
}

impl View {
    /// Blocks. `can_fetch` says whether the program could fill a cache of its own.
    pub(crate) fn mounts(mut self, layering: Option<Layering>, can_fetch: bool) -> Result<Mounts> {
        for path in [system::private_settings(), system::sockets()].concat() {
            if !self.granted.contains(&path) {
                self.hide(&path, true);
            }
        }
        self.replace_impossible_layers(layering.is_some(), can_fetch);
        self.drop_what_shows_anyway();

        let mut mounts = Mounts {
            layering,
            ..Mounts::default()
        };
        let lock = File::create(self.own.join("layers.lock"));
        mounts.lock = lock.ok().filter(|lock| lock.try_lock().is_ok());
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

    /// Such a cache can only be read. That would stop all downloads, so a seal that makes some has its own.
    fn replace_impossible_layers(&mut self, has_layers: bool, can_fetch: bool) {
        let mount_points = system::mount_points();
        for (cache, entry) in self.entries.clone() {
            // The kernel puts no layer over a folder that holds a mount, or the layer itself.
            let holds = |inner: &PathBuf| inner.starts_with(&cache) && *inner != cache;
            if entry != Entry::Layer
                || (has_layers && !holds(&self.own) && !mount_points.iter().any(holds))
            {
                continue;
            }
            let own = match self.around(&cache) {
                Some((folder, Entry::StandIn(own))) => {
                    cache.strip_prefix(folder).ok().map(|inner| own.join(inner))
                }
                _ => None,
            };
            let is_filled =
                |own: &Path| fs::read_dir(own).is_ok_and(|mut inside| inside.next().is_some());
            if own.is_some_and(|own| can_fetch || is_filled(&own)) {
                self.entries.remove(&cache);
            } else {
                self.entries.insert(cache, Entry::Read);
            }
        }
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
                let layer = Layer {
                    cache: path.to_owned(),
                    folder: self.own_path("layers", path),
                    keeps_changes: mounts.lock.is_some(),
                };
                if let Some(layering) = mounts.layering {
                    mounts.arguments.extend(layer.arguments(layering)?);
                    mounts.layers.push(layer);
                }
            }
        }
        Ok(())
    }
}
