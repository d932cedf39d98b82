//! Layers over caches: a seal's changes go to a folder of its own, and the cache stays as it is.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

use anyhow::{Result, bail};

use crate::namespace;

/// The first argument of the process that mounts them for an older bubblewrap. Three options make a [`Layer`].
pub(crate) const WORD: &str = "--under-layers";

/// Who can mount a layer here.
#[derive(Clone, Copy, PartialEq)]
pub enum Layering {
    /// From its version 0.11.
    Bubblewrap,
    /// crossdex, before bubblewrap starts. AppArmor may allow that only to bubblewrap.
    Ourselves,
}

/// One layer.
pub(crate) struct Layer {
    pub cache: PathBuf,
    /// It holds the changes, and the kernel's working files.
    pub folder: PathBuf,
    /// Only one mount at a time may write the changes. Others read them, and keep their own in memory.
    pub keeps_changes: bool,
}

impl Layer {
    /// Makes its folders, and gives bubblewrap's arguments for it.
    pub fn arguments(&self, layering: Layering) -> std::io::Result<Vec<OsString>> {
        let [changes, work] = make_folders(&self.folder)?;
        let [cache, changes, work] = [&self.cache, &changes, &work].map(|path| path.as_os_str());
        let flag = OsStr::new;
        let arguments = match layering {
            Layering::Ourselves => vec![flag("--bind"), cache, cache],
            Layering::Bubblewrap if self.keeps_changes => vec![
                flag("--overlay-src"),
                cache,
                flag("--overlay"),
                changes,
                work,
                cache,
            ],
            Layering::Bubblewrap => vec![
                flag("--overlay-src"),
                cache,
                flag("--overlay-src"),
                changes,
                flag("--tmp-overlay"),
                cache,
            ],
        };
        Ok(arguments.into_iter().map(OsStr::to_owned).collect())
    }

    fn mount(&self) -> Result<()> {
        let [mut changes, mut work] = make_folders(&self.folder)?;
        let mut lower = escaped(&self.cache);
        if !self.keeps_changes {
            lower = [escaped(&changes), lower].join(&b':');
            namespace::mount(Some("tmpfs"), &work, None)?;
            [changes, work] = make_folders(&work)?;
        }
        let options = [
            b"userxattr,lowerdir=",
            &lower[..],
            b",upperdir=",
            &escaped(&changes),
            b",workdir=",
            &escaped(&work),
        ];
        namespace::mount(
            Some("overlay"),
            &self.cache,
            Some(&OsString::from_vec(options.concat())),
        )
    }
}

/// What stands before bubblewrap on the command line, for these layers.
pub(crate) fn start_of_command(
    layering: Option<Layering>,
    layers: &[Layer],
) -> Result<Vec<OsString>> {
    if layering != Some(Layering::Ourselves) || layers.is_empty() {
        return Ok(Vec::new());
    }
    let mut line = vec![crate::own_program::path()?.into(), WORD.into()];
    for layer in layers {
        line.extend([
            layer.cache.clone().into(),
            layer.folder.clone().into(),
            layer.keeps_changes.to_string().into(),
        ]);
    }
    line.push("--".into());
    Ok(line)
}

pub(crate) fn enter(options: &[OsString]) -> Result<()> {
    namespace::enter()?;
    for layer in options.chunks(3) {
        let [cache, folder, keeps_changes] = layer else {
            bail!("a layer has three options");
        };
        let layer = Layer {
            cache: cache.into(),
            folder: folder.into(),
            keeps_changes: keeps_changes == "true",
        };
        layer.mount()?;
    }
    Ok(())
}

fn make_folders(folder: &Path) -> std::io::Result<[PathBuf; 2]> {
    let folders = ["changes", "work"].map(|name| folder.join(name));
    folders
        .iter()
        .try_for_each(fs::create_dir_all)
        .map(|()| folders)
}

fn escaped(path: &Path) -> Vec<u8> {
    let bytes = path.as_os_str().as_encoded_bytes().iter();
    bytes
        .flat_map(|byte| {
            b",:\\"
                .contains(byte)
                .then_some(b'\\')
                .into_iter()
                .chain([*byte])
        })
        .collect()
}
