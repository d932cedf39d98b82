//! A log file that does not grow without end.

use std::fs::File;
use std::io::Write;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use anyhow::Context;

/// A file that is moved aside once it has grown large, so that it and one earlier file are kept.
pub struct LogFile {
    path: PathBuf,
    file: File,
    largest: u64,
}

impl LogFile {
    /// Opens it for adding lines. `largest` is in bytes.
    pub fn open(path: PathBuf, largest: u64) -> anyhow::Result<Self> {
        let file = open(&path).with_context(|| format!("cannot open {}", path.display()))?;
        Ok(Self {
            path,
            file,
            largest,
        })
    }

    /// Another process that writes the same log may have moved it already.
    fn move_aside_if_large(&mut self) -> std::io::Result<()> {
        let own = self.file.metadata()?;
        if own.len() <= self.largest {
            return Ok(());
        }
        if self
            .path
            .metadata()
            .is_ok_and(|current| current.ino() == own.ino())
        {
            std::fs::rename(&self.path, self.path.with_extension("log.1"))?;
        }
        self.file = open(&self.path)?;
        Ok(())
    }
}

fn open(path: &Path) -> std::io::Result<File> {
    File::options()
        .create(true)
        .append(true)
        .mode(0o600)
        .open(path)
}

impl Write for LogFile {
    fn write(&mut self, lines: &[u8]) -> std::io::Result<usize> {
        let _ = self.move_aside_if_large();
        self.file.write(lines)
    }

    fn flush(&mut self) -> std::io::Result<()> {
        self.file.flush()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_log_is_moved_aside_while_it_is_written() {
        let folder = tempfile::tempdir().unwrap();
        let mut log = LogFile::open(folder.path().join("host.log"), 5).unwrap();
        for line in ["one\n", "two\n", "three\n", "four\n"] {
            log.write_all(line.as_bytes()).unwrap();
        }
        let text = |name| std::fs::read_to_string(folder.path().join(name)).unwrap();
        assert_eq!(
            [text("host.log.1"), text("host.log")],
            ["three\n", "four\n"]
        );
    }
}
