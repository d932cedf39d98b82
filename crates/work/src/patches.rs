//! The way from one tree to another: its files with their kinds, and each one's patch.

use std::ffi::OsString;

use base64::prelude::{BASE64_STANDARD, Engine};
use crossdex_session::{Diff, Error, FileDiff, FileVersion, Result};

use crate::git::Git;
use crate::names::{self, Name};

const LONGEST_DIFF: u64 = 8 << 20;
/// Of a file that comes after the diff has reached that length.
const LONGEST_LATE_PATCH: u64 = 256 << 10;
const MOST_LATE_PATCHES: usize = 1000;
const LARGEST_PICTURE: u64 = 4 << 20;
const HEADING: &str = "diff --git ";
const COMPARING: [&str; 6] = [
    "diff-tree",
    "-r",
    "--find-renames",
    "--no-ext-diff",
    "--no-textconv",
    "--ignore-submodules=none",
];

/// A changed file, with its one or two paths as git has them.
struct Listed {
    file: FileDiff,
    names: Vec<Name>,
}

/// Two trees of one repository.
pub(crate) struct Trees<'t> {
    pub git: &'t Git,
    pub from: &'t str,
    pub to: &'t str,
}

impl Trees<'_> {
    fn asking(&self, options: &[&str]) -> Vec<OsString> {
        let words = [&COMPARING, options, &[self.from, self.to]].concat();
        words.into_iter().map(OsString::from).collect()
    }

    fn listed(&self) -> Result<Vec<Listed>> {
        let output = self
            .git
            .feed(&self.asking(&["--raw", "--numstat", "-z"]), b"")?;
        let mut fields = names::fields(&output).peekable();
        let mut all = Vec::new();
        while let Some(words) = fields.next_if(|field| field.starts_with(b":")) {
            let words = String::from_utf8_lossy(&words[1..]);
            let [old_mode, mode, old_id, id, status] = words.split(' ').collect::<Vec<_>>()[..]
            else {
                break;
            };
            let count = if status.starts_with('R') { 2 } else { 1 };
            let names: Vec<_> = fields.by_ref().take(count).map(names::name).collect();
            let file = FileDiff {
                path: names.last().map(names::shown).unwrap_or_default(),
                old_path: names.first().filter(|_| count == 2).map(names::shown),
                before: version(old_mode, old_id),
                after: version(mode, id),
                ..FileDiff::default()
            };
            all.push(Listed { file, names });
        }
        for Listed { file, .. } in &mut all {
            let counts = String::from_utf8_lossy(fields.next().unwrap_or_default());
            let mut counts = counts.split('\t').map(str::parse::<u64>);
            let [added, removed] = [(); 2].map(|()| counts.next().and_then(|count| count.ok()));
            file.is_binary = added.is_none();
            file.added = added.unwrap_or(0);
            file.removed = removed.unwrap_or(0);
            if file.old_path.is_some() {
                // Its two paths follow its counts.
                fields.nth(1);
            }
        }
        Ok(all)
    }

    fn diff_of(&self, files: Vec<FileDiff>) -> Diff {
        Diff {
            files,
            from: self.from.to_owned(),
            tree: self.to.to_owned(),
            ..Diff::default()
        }
    }

    /// All files, without their patches.
    pub fn outline(&self) -> Result<Diff> {
        Ok(self.diff_of(
            self.listed()?
                .into_iter()
                .map(|listed| listed.file)
                .collect(),
        ))
    }

    /// Gives the files of that outline their patches. One that is too long costs no other its own.
    pub fn fill(&self, diff: &mut Diff) -> Result<()> {
        let text = self
            .git
            .start_of(&self.asking(&["--patch"]), LONGEST_DIFF)?;
        let mut patches = by_file(&String::from_utf8_lossy(&text));
        if text.len() as u64 == LONGEST_DIFF {
            patches.pop();
            let mut room = LONGEST_DIFF;
            for listed in self
                .listed()?
                .iter()
                .skip(patches.len())
                .take(MOST_LATE_PATCHES)
            {
                let patch = self.patch_of(listed, LONGEST_LATE_PATCH.min(room))?;
                room -= room.min(patch.len() as u64);
                patches.push(patch);
            }
            let shown = patches.iter().filter(|patch| !patch.is_empty()).count();
            diff.warnings.push(format!(
                "the diff is over {} MiB, so {} files are only listed",
                LONGEST_DIFF >> 20,
                diff.files.len().saturating_sub(shown)
            ));
        }
        for (file, patch) in diff.files.iter_mut().zip(patches) {
            file.patch = patch;
        }
        Ok(())
    }

    /// Only the file at this place of the outline, with its patch, and its contents if it is a picture.
    pub fn one_file(&self, place: usize) -> Result<Diff> {
        let is_an_id =
            |id: &str| id.len() >= 40 && id.bytes().all(|digit| digit.is_ascii_hexdigit());
        let missing = || {
            Error::Invalid(
                "give a diff's `from` and `tree`, and the place of one of its files".to_owned(),
            )
        };
        if !is_an_id(self.from) || !is_an_id(self.to) {
            return Err(missing());
        }
        let mut listed = self.listed()?.into_iter().nth(place).ok_or_else(missing)?;
        listed.file.patch = self.patch_of(&listed, LONGEST_DIFF)?;
        let mut file = listed.file;
        if file.is_binary {
            for version in [&mut file.before, &mut file.after].into_iter().flatten() {
                version.picture = self.picture(&version.id, &file.path);
            }
        }
        Ok(self.diff_of(vec![file]))
    }

    /// Empty if it is too long.
    fn patch_of(&self, Listed { file, names }: &Listed, longest: u64) -> Result<String> {
        let mut arguments = self.asking(&["--patch"]);
        arguments.push("--".into());
        arguments.extend(names.iter().cloned());
        let text = self.git.start_of(&arguments, longest)?;
        if text.len() as u64 == longest {
            return Ok(String::new());
        }
        // A path may name a folder too, in the other tree.
        let [old, new] = [&file.before, &file.after]
            .map(|version| version.as_ref().map_or("0000", |version| &version.id[..4]));
        let is_its_index = |line: &str| {
            line.starts_with(&format!("index {old}")) && line.contains(&format!("..{new}"))
        };
        let mut patches = by_file(&String::from_utf8_lossy(&text));
        let own = patches
            .iter()
            .position(|patch| patch.lines().any(is_its_index));
        Ok(patches.drain(..).nth(own.unwrap_or(0)).unwrap_or_default())
    }

    /// As a data URL, if it is of a kind that can hold no script.
    fn picture(&self, id: &str, path: &str) -> Option<String> {
        let kind = mime_guess::from_path(path).first()?;
        if !["image/png", "image/jpeg", "image/gif", "image/webp"].contains(&kind.essence_str()) {
            return None;
        }
        let bytes = self
            .git
            .start_of(&["cat-file", "blob", id], LARGEST_PICTURE)
            .ok()?;
        ((bytes.len() as u64) < LARGEST_PICTURE)
            .then(|| format!("data:{kind};base64,{}", BASE64_STANDARD.encode(bytes)))
    }
}

/// `None` for the zeros that stand for no file.
fn version(mode: &str, id: &str) -> Option<FileVersion> {
    (mode != "000000").then(|| FileVersion {
        mode: mode.to_owned(),
        id: id.to_owned(),
        picture: None,
    })
}

fn by_file(text: &str) -> Vec<String> {
    let mut patches: Vec<String> = Vec::new();
    for line in text.split_inclusive('\n') {
        match patches.last_mut() {
            // A file that became a link has its heading twice.
            Some(patch) if !line.starts_with(HEADING) || patch.starts_with(line) => {
                patch.push_str(line)
            }
            _ => patches.push(line.to_owned()),
        }
    }
    patches
}
