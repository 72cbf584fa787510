//! Writing files so that a reader sees the old content or the new, and never half of one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::error::{Error, Result};

pub type Writer<'a> = BufWriter<&'a File>;

pub fn replace(path: &Path, fill: impl FnOnce(&mut Writer) -> io::Result<()>) -> Result<()> {
    let write_to = |file: &File| {
        let mut writer = BufWriter::new(file);
        fill(&mut writer)?;
        writer.flush()
    };
    let written = if is_device_or_pipe(path) {
        File::options().append(true).open(path).and_then(|file| write_to(&file))
    } else {
        let target = resolve(path);
        draft_beside(&target).and_then(|draft| {
            write_to(draft.as_file())?;
            draft.persist(&target).map(drop).map_err(|failed| failed.error)
        })
    };
    written.map_err(|error| cannot_write(path, &error))
}

/// For a library that opens the file itself. `fill` gets the name of an empty draft.
pub fn replace_by_name(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let target = resolve(path);
    let draft = draft_beside(&target).map_err(|error| cannot_write(path, &error))?;
    fill(draft.path())?;
    draft.persist(&target).map(drop).map_err(|failed| cannot_write(path, &failed.error))
}

pub fn replace_with_json(path: &Path, value: &impl Serialize) -> Result<()> {
    replace(path, |writer| {
        serde_json::to_writer_pretty(&mut *writer, value)?;
        writer.write_all(b"\n")
    })
}

/// Finds out before a run whether `replace` will work after it. Leaves the file as it is.
pub fn check_writable(path: &Path) -> Result<()> {
    let shown = path.display();
    if path.is_dir() || path.as_os_str().as_encoded_bytes().ends_with(b"/") {
        return Err(Error::usage(format!("{shown} is a folder")).hint("name a file in it"));
    }
    if is_device_or_pipe(path) {
        return Ok(());
    }
    let checked = match File::options().append(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(error),
        _ => draft_beside(&resolve(path)).map(drop),
    };
    checked.map_err(|error| {
        Error::usage(cannot_write(path, &error).message)
            .hint("name a file in a folder that exists and that you may write to")
    })
}

pub fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::system(format!("cannot write {}: {}", path.display(), plain(error)))
}

pub fn cannot_read(path: &Path, error: &io::Error) -> Error {
    Error::input(format!("cannot read {}: {}", path.display(), plain(error)))
}

/// The system's words alone, without the error number or a temporary file's name.
fn plain(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// The absolute path with links followed, whether or not the file exists yet.
pub fn resolve(path: &Path) -> PathBuf {
    let in_folder = || Some(fs::canonicalize(folder_of(path)).ok()?.join(path.file_name()?));
    fs::canonicalize(path).ok().or_else(in_folder).unwrap_or_else(|| path.to_owned())
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Renaming over `/dev/null` or `/dev/stdout` would destroy it, or the file behind it.
pub fn is_device_or_pipe(path: &Path) -> bool {
    let descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|p| path.starts_with(p));
    descriptor || fs::metadata(path).is_ok_and(|about| !about.is_file() && !about.is_dir())
}

fn draft_beside(target: &Path) -> io::Result<NamedTempFile> {
    let permissions =
        fs::metadata(target).map_or(Permissions::from_mode(0o666), |about| about.permissions());
    let mut builder = tempfile::Builder::new();
    builder.prefix(".convbench-").permissions(permissions).tempfile_in(folder_of(target))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_failed_write_leaves_the_old_file_and_no_draft() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("out.json");
        fs::write(&path, "old").unwrap();
        let result = replace(&path, |writer| {
            writer.write_all(&[b'x'; 100_000])?;
            Err(io::ErrorKind::StorageFull.into())
        });
        assert!(result.unwrap_err().message.contains("out.json"));
        assert_eq!(fs::read_to_string(&path).unwrap(), "old");
        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), 1);
    }

    #[test]
    fn a_link_stays_a_link() {
        let folder = tempfile::tempdir().unwrap();
        let (real, link) = (folder.path().join("real"), folder.path().join("link"));
        fs::write(&real, "old").unwrap();
        std::os::unix::fs::symlink(&real, &link).unwrap();
        replace(&link, |writer| writer.write_all(b"new")).unwrap();
        assert!(link.is_symlink());
        assert_eq!(fs::read_to_string(&real).unwrap(), "new");
    }
}
