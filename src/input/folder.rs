//! Choosing the files to read from a folder.

use std::path::{Path, PathBuf};

use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;

/// The extensions of the files that are taken from a folder. A file that the user names is read
/// whatever its extension.
const DATA_EXTENSIONS: [&str; 7] = ["json", "jsonl", "ndjson", "gz", "zst", "parquet", "har"];
/// Beside other data, a table is more likely a description of it.
const TABLE_EXTENSIONS: [&str; 2] = ["csv", "tsv"];
/// These describe a dataset, and hold none of it.
const DESCRIPTIONS: [&str; 7] = [
    "readme.md",
    "license",
    "dataset_info.json",
    "dataset_infos.json",
    "dataset_dict.json",
    "state.json",
    "sessions-index.json",
];
/// Codex keeps its sessions by year, month and day. A link may lead in a circle.
const MOST_DEPTH: usize = 4;

#[derive(Default)]
pub struct Listing {
    /// They are sorted by name.
    pub files: Vec<PathBuf>,
    pub left_out: Vec<PathBuf>,
}

/// Finds at least one file. Sub-folders are searched only where a folder has no data of its own.
pub fn list(folder: &Path) -> Result<Listing> {
    let mut listing = Listing::default();
    listing.add_folder(folder, 0)?;
    if listing.files.is_empty() {
        let extensions = [&DATA_EXTENSIONS[..], &TABLE_EXTENSIONS].concat().join(", .");
        let error = Error::input(format!(
            "the folder {} holds no file that ends in .{extensions}",
            folder.display()
        ));
        if listing.left_out.iter().any(|path| has_extension(path, &["arrow"])) {
            return Err(error.hint("Arrow files are not read; save the dataset with to_parquet()"));
        }
        return Err(error);
    }
    Ok(listing)
}

pub fn is_named_table(path: &Path) -> bool {
    let unpacked =
        if has_extension(path, &["gz", "zst"]) { &path.with_extension("") } else { path };
    has_extension(unpacked, &TABLE_EXTENSIONS)
}

impl Listing {
    fn add_folder(&mut self, folder: &Path, depth: usize) -> Result<()> {
        let entries = std::fs::read_dir(folder).map_err(|error| cannot_read(folder, &error))?;
        let mut paths: Vec<PathBuf> = entries.flatten().map(|entry| entry.path()).collect();
        paths.retain(|path| !is_passed_over(path));
        paths.sort();
        let is_data = |path: &Path, extensions| path.is_file() && has_extension(path, extensions);
        let own_kind = [&DATA_EXTENSIONS[..], &TABLE_EXTENSIONS]
            .into_iter()
            .find(|extensions| paths.iter().any(|path| is_data(path, extensions)));
        for path in paths {
            match own_kind {
                Some(extensions) if is_data(&path, extensions) => self.files.push(path),
                None if path.is_dir() && depth < MOST_DEPTH => self.add_folder(&path, depth + 1)?,
                _ => self.left_out.push(path),
            }
        }
        Ok(())
    }
}

/// Whether it needs no note that it is not read.
fn is_passed_over(path: &Path) -> bool {
    let name = path.file_name().unwrap_or_default().to_string_lossy().to_lowercase();
    // A Claude Code session reads the folder of its own name.
    let is_of_session = path.is_dir() && path.with_added_extension("jsonl").is_file();
    name.starts_with('.') || DESCRIPTIONS.contains(&name.as_str()) || is_of_session
}

fn has_extension(path: &Path, extensions: &[&str]) -> bool {
    let extension = path.extension().unwrap_or_default();
    extensions.iter().any(|known| extension.eq_ignore_ascii_case(known))
}
