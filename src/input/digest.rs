//! Telling whether an input has changed, without reading all of it.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::filter::Filter;
use super::folder;
use super::reader::{Input, Reader};
use super::source_file::ReadingRule;
use crate::base::error::Result;
use crate::base::files::cannot_read;

/// Only a file's length and start are hashed, since a run may use little of a large file.
const MAX_HASHED_BYTES: u64 = 64 << 20;
/// A larger file is not read to find out whether it is a generator config.
const MAX_CONFIG_BYTES: u64 = 1 << 20;

/// Returns a hash that changes with the file, with any data file in the folder, or with a text file
/// that a generator draws on. A built-in workload has none.
pub fn digest(path: &Path) -> Result<Option<u64>> {
    let files = if path.is_dir() {
        folder::list(path)?.files
    } else if path.is_file() {
        vec![path.to_owned()]
    } else {
        return Ok(None);
    };
    let mut digest = source_text_digest(path).unwrap_or(0);
    for file in &files {
        digest = add_file(digest, file).map_err(|error| cannot_read(file, &error))?;
    }
    Ok(Some(digest))
}

fn add_file(digest: u64, path: &Path) -> io::Result<u64> {
    let file = File::open(path)?;
    let length = file.metadata()?.len();
    let mut start = Vec::new();
    file.take(MAX_HASHED_BYTES).read_to_end(&mut start)?;
    Ok(xxh3_64_with_seed(&start, digest.wrapping_add(length)))
}

/// Hashes the text files that a generator config names. It returns None for anything but a valid
/// config, and leaves it to the run to report what is wrong with one.
fn source_text_digest(path: &Path) -> Option<u64> {
    let metadata = path.metadata().ok()?;
    if !metadata.is_file() || metadata.len() > MAX_CONFIG_BYTES {
        return None;
    }
    match Reader::new(ReadingRule::default(), Filter::default(), 1).read(path).ok()? {
        Input::Generator(generator) => Some(xxh3_64_with_seed(generator.source_text.as_bytes(), 0)),
        Input::Dataset(_) => None,
    }
}
