//! Writing files so that a reader sees the old content or the new, and never half of one.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use serde::Serialize;
use tempfile::NamedTempFile;

use super::error::{Error, Result};

pub type Writer<'a> = BufWriter<&'a File>;

pub fn replace(path: &Path, fill: impl FnOnce(&mut Writer) -> io::Result<()>) -> Result<()> {
    try_replace(path, fill).map_err(|error| cannot_write(path, &error))
}

fn try_replace(path: &Path, fill: impl FnOnce(&mut Writer) -> io::Result<()>) -> io::Result<()> {
    // A file that is opened again has an offset of its own, and the shell would then write over it.
    if is_standard_stream(path) || path == Path::new("/dev/stdout") {
        return write_buffered(&io::stdout().as_fd().try_clone_to_owned()?.into(), fill);
    }
    if is_device_or_pipe(path) {
        return write_buffered(&File::options().append(true).open(path)?, fill);
    }
    let target = resolve(path);
    let draft = draft_beside(&target)?;
    write_buffered(draft.as_file(), fill)?;
    draft.persist(&target)?;
    Ok(())
}

fn write_buffered(file: &File, fill: impl FnOnce(&mut Writer) -> io::Result<()>) -> io::Result<()> {
    let mut writer = BufWriter::new(file);
    fill(&mut writer)?;
    writer.flush()
}

/// This is for a library that opens the file itself. `fill` gets the name of an empty draft.
pub fn replace_by_name(path: &Path, fill: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let target = resolve(path);
    let draft = draft_beside(&target).map_err(|error| cannot_write(path, &error))?;
    fill(draft.path())?;
    draft.persist(&target).map_err(|failed| cannot_write(path, &failed.error))?;
    Ok(())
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
    let error = match File::options().append(true).open(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => error,
        _ => match draft_beside(&resolve(path)) {
            Ok(_) => return Ok(()),
            Err(error) => error,
        },
    };
    Err(Error::usage(cannot_write(path, &error).message)
        .hint("name a file in a folder that exists and that you may write to"))
}

pub fn cannot_write(path: &Path, error: &io::Error) -> Error {
    Error::system(format!("cannot write {}: {}", path.display(), system_message(error)))
}

pub fn cannot_read(path: &Path, error: &io::Error) -> Error {
    Error::input(format!("cannot read {}: {}", path.display(), system_message(error)))
}

/// The system's words alone, without the error number or a temporary file's name.
fn system_message(error: &io::Error) -> String {
    let text = error.to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// The absolute path with links followed, whether or not the file exists yet.
pub fn resolve(path: &Path) -> PathBuf {
    if let Ok(resolved) = fs::canonicalize(path) {
        return resolved;
    }
    match (fs::canonicalize(folder_of(path)), path.file_name()) {
        (Ok(folder), Some(name)) => folder.join(name),
        _ => path.to_owned(),
    }
}

pub fn folder_of(path: &Path) -> &Path {
    path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."))
}

/// Renaming over `/dev/null` or `/dev/stdout` would destroy it, or the file behind it.
pub fn is_device_or_pipe(path: &Path) -> bool {
    let descriptor = ["/dev/stdout", "/dev/stderr", "/dev/fd"].iter().any(|p| path.starts_with(p));
    descriptor
        || is_standard_stream(path)
        || fs::metadata(path).is_ok_and(|about| !about.is_file() && !about.is_dir())
}

/// Whether the path is `-`, which means standard input or standard output.
pub fn is_standard_stream(path: &Path) -> bool {
    path == Path::new("-")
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
