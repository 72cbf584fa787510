//! Choosing the files to read from a folder.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;

/// The extensions of the files that are taken from a folder. A file that the user names is read
/// whatever its extension.
const DATA_EXTENSIONS: [&str; 5] = ["json", "jsonl", "ndjson", "gz", "parquet"];

/// Returns at least one file. The files are sorted by name.
pub fn data_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).map_err(|error| cannot_read(folder, &error))?;
    let mut files: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(|path| is_data_file(path)).collect();
    if files.is_empty() {
        return Err(Error::input(format!(
            "the folder {} holds no file that ends in .{}",
            folder.display(),
            DATA_EXTENSIONS.join(", .")
        )));
    }
    files.sort();
    Ok(files)
}

fn is_data_file(path: &Path) -> bool {
    let is_hidden = path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
    if is_hidden || !path.is_file() {
        return false;
    }
    let extension = path.extension().unwrap_or_default();
    DATA_EXTENSIONS.iter().any(|known| extension.eq_ignore_ascii_case(known))
}
