//! The disk as a sealed program sees it. Everything has the path that it has outside.

mod mounts;
mod stand_ins;
mod system;

use std::collections::BTreeMap;
use std::path::{Component, Path, PathBuf};

use anyhow::{Result, ensure};
use sha2::{Digest, Sha256};

/// As the kernel has it.
const MOST_LINKS: usize = 40;

/// What a seal has at one path.
#[derive(Clone, Debug, PartialEq)]
enum Entry {
    /// The real file or folder, to read.
    Read,
    /// The same, to change.
    Write,
    /// The real folder, under a layer that takes the seal's changes.
    Layer,
    /// This folder of the seal's own, in place of the real one.
    StandIn(PathBuf),
    /// A file with these bytes, in place of the real one.
    Text(Vec<u8>),
    Link(PathBuf),
    /// An empty folder or file, which cannot be written.
    Cover,
}

/// What a sealed program sees. A later entry replaces an earlier one at the same path.
pub struct View {
    /// The folder with all that the seal keeps from one start to the next.
    own: PathBuf,
    home: PathBuf,
    /// By real paths, and so with each folder before what it holds.
    entries: BTreeMap<PathBuf, Entry>,
    /// The paths that the user has named.
    granted: Vec<PathBuf>,
}

impl Entry {
    /// Whether it shows what is really there.
    fn is_real(&self) -> bool {
        matches!(self, Self::Read | Self::Write | Self::Layer)
    }
}

impl View {
    /// A view of the system alone, with a home and a /tmp of its own.
    pub fn new(own: &Path, home: &Path) -> Self {
        let mut view = Self {
            own: own.to_owned(),
            home: home.to_owned(),
            entries: BTreeMap::new(),
            granted: Vec::new(),
        };
        for folder in system::FOLDERS {
            view.read(Path::new(folder));
        }
        view.put(Path::new("/tmp"), Entry::StandIn(own.join("tmp")));
        view.stand_in(Path::new("/var/tmp"));
        view.keep(&own.join("home"));
        // If a folder above it is shown, Codex's own sandbox looks for /tmp here too.
        view.keep(&own.join("tmp"));
        if home.parent().is_some() {
            view.put(home, Entry::StandIn(own.join("home")));
        }
        view
    }

    pub(crate) fn own_folder(&self) -> &Path {
        &self.own
    }

    /// The user's home, as it is outside.
    pub fn home(&self) -> &Path {
        &self.home
    }

    /// The program's `HOME`. It has the path of the user's, unless the real one is shown there.
    pub(crate) fn home_inside(&self) -> PathBuf {
        match self.entries.get(&follow(&self.home).0) {
            Some(Entry::StandIn(_)) => self.home.clone(),
            _ => self.own.join("home"),
        }
    }

    /// Shows a file or folder, if there is one. The user's home and what is above it are never shown so.
    pub fn read(&mut self, path: &Path) {
        self.show(path, Entry::Read);
    }

    /// Shows a cache. The program can change it, and the real one stays as it is.
    pub fn layer(&mut self, folder: &Path) {
        self.show(folder, Entry::Layer);
    }

    /// Lets the program change a real file or folder.
    pub fn write(&mut self, path: &Path) {
        self.show(path, Entry::Write);
    }

    fn show(&mut self, path: &Path, entry: Entry) {
        if path.is_absolute() && path.exists() && !self.holds_the_home(path) {
            self.put(path, entry);
        }
    }

    /// Whether the user's home is this folder, or inside it.
    pub fn holds_the_home(&self, folder: &Path) -> bool {
        follow(&self.home).0.starts_with(follow(folder).0)
    }

    /// Gives the program a folder of its own at this path.
    pub fn stand_in(&mut self, folder: &Path) {
        let real = follow(folder).0;
        let has_one = matches!(self.at_or_around(&real), Some((_, Entry::StandIn(_))));
        if folder.is_absolute() && !has_one && !self.holds_the_home(folder) {
            self.put(folder, Entry::StandIn(self.own_path("folders", &real)));
        } else {
            self.add_links(follow(folder).1);
        }
    }

    /// Shows one of the seal's own folders where it really is.
    pub fn keep(&mut self, folder: &Path) {
        self.put(folder, Entry::StandIn(folder.to_owned()));
    }

    /// Gives the program a file with these bytes, in place of any real one.
    pub fn text(&mut self, file: &Path, text: impl Into<Vec<u8>>) {
        let (Some(folder), Some(name)) = (file.parent(), file.file_name()) else {
            return;
        };
        // Inside a stand-in, a link is the program's own.
        let (folder, links) = match folder.starts_with(&self.own) {
            true => (folder.to_owned(), Vec::new()),
            false => follow(folder),
        };
        self.add_links(links);
        self.entries
            .insert(folder.join(name), Entry::Text(text.into()));
    }

    /// Shows what the user has named. It takes the place of the copies and stand-ins inside it.
    pub fn grant(&mut self, path: &Path, may_write: bool) {
        if !path.exists() {
            return;
        }
        let real = follow(path).0;
        let own = follow(&self.own).0;
        self.entries.retain(|inner, entry| {
            let stays = match entry {
                _ if inner.starts_with(&own) => true,
                Entry::Write | Entry::Layer => !may_write,
                Entry::StandIn(_) => *inner == Path::new("/tmp"),
                _ => false,
            };
            stays || !inner.starts_with(&real)
        });
        self.put(path, if may_write { Entry::Write } else { Entry::Read });
        self.granted.push(real);
    }

    /// Shows the folder that the program works in, with all that is really in it.
    pub fn work_in(&mut self, folder: &Path, may_write: bool) {
        let granted = std::mem::take(&mut self.granted);
        self.entries
            .retain(|inner, _| !inner.starts_with(folder) || granted.contains(inner));
        self.granted = granted;
        self.put(folder, if may_write { Entry::Write } else { Entry::Read });
    }

    /// Puts an empty folder here, so that a write to the real one fails and is not lost unseen.
    pub fn empty(&mut self, folder: &Path) {
        let real = follow(folder).0;
        let is_meant_to_show = self.granted.contains(&real)
            || system::FOLDERS
                .iter()
                .any(|system| Path::new(system).starts_with(&real))
            || !matches!(self.entries.get(&real), None | Some(Entry::Read));
        if !is_meant_to_show && !self.holds_the_home(folder) {
            self.entries.insert(real, Entry::Cover);
        }
    }

    /// Fills a folder that was emptied with links to what `twin` holds. What only the real one has may still be shown there.
    pub fn mirror(&mut self, folder: &Path, twin: &Path) {
        if self.entries.get(folder) == Some(&Entry::Cover) {
            self.link_each(folder, twin);
        }
    }

    fn link_each(&mut self, folder: &Path, twin: &Path) {
        for entry in std::fs::read_dir(twin).into_iter().flatten().flatten() {
            let place = folder.join(entry.file_name());
            let is_inside = |inner: &PathBuf| inner.starts_with(&place) && *inner != place;
            if entry.file_name() == ".git" || self.granted.contains(&place) {
                continue;
            }
            if self.entries.keys().any(is_inside) {
                self.entries.remove(&place);
                self.link_each(&place, &entry.path());
            } else {
                self.entries.insert(place, Entry::Link(entry.path()));
            }
        }
    }

    /// Covers a file or folder if it would show. One that is shown on purpose, and is no secret, stays.
    pub fn hide(&mut self, path: &Path, is_secret: bool) {
        let real = follow(path).0;
        let Some((shown, entry)) = self.at_or_around(&real) else {
            return;
        };
        let is_a_choice = *shown == real || *entry == Entry::Write;
        if entry.is_real() && real.exists() && (is_secret || !is_a_choice) {
            self.entries.insert(real, Entry::Cover);
        }
    }

    /// Refuses a view in which one of these could be moved out from under its cover.
    pub fn check_cannot_write(&self, secrets: &[PathBuf]) -> Result<()> {
        let secrets: Vec<_> = secrets.iter().map(|secret| follow(secret).0).collect();
        for (folder, _) in self
            .entries
            .iter()
            .filter(|(_, entry)| **entry == Entry::Write)
        {
            ensure!(
                !secrets.iter().any(|secret| secret.starts_with(folder)),
                "{} holds crossdex's own files; choose a narrower folder",
                folder.display()
            );
        }
        Ok(())
    }

    fn put(&mut self, path: &Path, entry: Entry) {
        let (real, links) = follow(path);
        self.add_links(links);
        self.entries.insert(real, entry);
    }

    fn add_links(&mut self, links: Vec<(PathBuf, PathBuf)>) {
        for (link, target) in links {
            self.entries.insert(link, Entry::Link(target));
        }
    }

    /// The entry at this real path, or else the nearest one above it.
    fn at_or_around(&self, path: &Path) -> Option<(&PathBuf, &Entry)> {
        path.ancestors()
            .find_map(|folder| self.entries.get_key_value(folder))
    }

    /// The place in the seal's own folder for something that stands in at `path`.
    fn own_path(&self, kind: &str, path: &Path) -> PathBuf {
        let digest = Sha256::digest(path.as_os_str().as_encoded_bytes());
        self.own.join(kind).join(format!("{digest:.16x}"))
    }
}

/// Where a path really leads, and each link on the way with its target. It need not exist.
fn follow(path: &Path) -> (PathBuf, Vec<(PathBuf, PathBuf)>) {
    let mut real = PathBuf::from("/");
    let mut links = Vec::new();
    let mut ahead = path.to_owned();
    while let Some(step) = ahead.components().next() {
        let mut rest: PathBuf = ahead.components().skip(1).collect();
        match step {
            Component::RootDir => real = "/".into(),
            Component::ParentDir => drop(real.pop()),
            Component::Normal(name) => real.push(name),
            Component::CurDir | Component::Prefix(_) => {}
        }
        if let Ok(target) = real.read_link()
            && links.len() < MOST_LINKS
        {
            rest = target.join(rest);
            links.push((real.clone(), target));
            real.pop();
        }
        ahead = rest;
    }
    (real, links)
}
