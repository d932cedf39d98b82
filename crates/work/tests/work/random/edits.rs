//! What agents and the user do to files.

use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use super::{Words, World};

pub const BINARY: &str = "image.bin";
pub const OUTSIDE_THE_PATTERNS: [&str; 2] = ["link/in", "far/z"];
/// Some are folders of others. Nobody edits the last.
const NAMES: [&[u8]; 12] = [
    b"a.txt",
    b"b c.txt",
    b"dir/x",
    b"dir/sub/y",
    b"dir/sub",
    "n\u{e9}\nw".as_bytes(),
    b"\xff*.txt",
    b"-dash",
    b"link",
    b"link/in",
    BINARY.as_bytes(),
    b"far/z",
];

impl World {
    fn word(&mut self) -> String {
        self.counter += 1;
        format!("W{}W", self.counter)
    }

    fn any_name(&mut self) -> PathBuf {
        OsStr::from_bytes(NAMES[self.random.usize(..NAMES.len() - 1)]).into()
    }

    pub fn write_first_files(&mut self) {
        let project = self.rig.project.clone();
        for place in [0, 1, 2, 3, 5, 6, 10, 11] {
            self.write_anew(&project, OsStr::from_bytes(NAMES[place]).as_ref());
        }
    }

    fn write_anew(&mut self, folder: &Path, name: &Path) -> Words {
        let words: Vec<_> = (0..8).map(|_| self.word()).collect();
        let padding = if name == Path::new(BINARY) { "\0" } else { "." }.repeat(300);
        let text: String = words
            .iter()
            .map(|word| format!("{word} {padding}\n"))
            .collect();
        fs::write(clear(folder, name), text).unwrap();
        words.into_iter().collect()
    }

    /// One change to a folder. Gives the words that it wrote.
    pub fn edit(&mut self, folder: &Path) -> Words {
        let name = self.any_name();
        let path = folder.join(&name);
        let is_a_file =
            crate::rig::disk(folder).contains_key(name.as_os_str()) && !path.is_symlink();
        let kind = self.random.u8(..12);
        self.story.push(format!("  edit {kind} of {name:?}"));
        match kind {
            0 => drop(clear(folder, &name)),
            1 if name != Path::new(BINARY) => symlink(
                ["dir", "a.txt", "nowhere"][self.random.usize(..3)],
                clear(folder, &name),
            )
            .unwrap(),
            2 if is_a_file => fs::set_permissions(
                path,
                fs::Permissions::from_mode([0o755, 0o644][self.random.usize(..2)]),
            )
            .unwrap(),
            3 if is_a_file => {
                let other = self.any_name();
                if [&name, &other]
                    .iter()
                    .all(|name| *name != Path::new(BINARY))
                {
                    let content = fs::read(&path).unwrap();
                    fs::remove_file(path).unwrap();
                    fs::write(clear(folder, &other), content).unwrap();
                }
            }
            _ if is_a_file => {
                let word = self.word();
                let text = fs::read_to_string(&path).unwrap();
                let mut lines: Vec<_> = text.lines().collect();
                let place = self.random.usize(..=lines.len());
                lines.splice(
                    place..(place + usize::from(kind % 2)).min(lines.len()),
                    [word.as_str()],
                );
                fs::write(path, lines.join("\n") + "\n").unwrap();
                return Words::from([word]);
            }
            _ => return self.write_anew(folder, &name),
        }
        Words::new()
    }
}

/// Deletes whatever is at this place or in the way of it, and gives its path.
fn clear(folder: &Path, name: &Path) -> PathBuf {
    let mut path = folder.to_owned();
    for part in name.parent().unwrap() {
        path.push(part);
        let _ = fs::remove_file(&path);
        let _ = fs::create_dir(&path);
    }
    let path = folder.join(name);
    let _ = fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path));
    path
}

/// Deletes each conflict marker in a folder, which keeps both sides.
pub fn keep_both_sides(folder: &Path) {
    for (name, content) in crate::rig::disk(folder) {
        let is_a_marker = |line: &&str| line.starts_with(['<', '=', '>']);
        if !content.starts_with('l') && content[1..].lines().any(|line| is_a_marker(&line)) {
            let kept: String = content[1..]
                .split_inclusive('\n')
                .filter(|line| !is_a_marker(line))
                .collect();
            fs::write(folder.join(name), kept).unwrap();
        }
    }
}
