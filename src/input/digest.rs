//! Telling whether an input has changed, without reading all of it.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::{Filter, Input, Reader, data_files};
use crate::base::error::Result;
use crate::base::files::cannot_read;

/// A run may use little of a large file.
const MOST_HASHED: u64 = 64 << 20;
const LARGEST_CONFIG: u64 = 1 << 20;

/// Changes when the file does, one in the folder, or a text that a generator draws on. None for a
/// built-in workload.
pub fn digest(path: &Path) -> Result<Option<u64>> {
    let files = match path {
        _ if path.is_dir() => data_files(path)?,
        _ if path.is_file() => vec![path.to_owned()],
        _ => return Ok(None),
    };
    let start = source_text_digest(path).unwrap_or(0);
    files.iter().try_fold(start, |digest, file| add_file(digest, file)).map(Some)
}

fn add_file(digest: u64, path: &Path) -> Result<u64> {
    let hash = |file: File| {
        let (length, mut start) = (file.metadata()?.len(), Vec::new());
        file.take(MOST_HASHED).read_to_end(&mut start)?;
        Ok(xxh3_64_with_seed(&start, digest.wrapping_add(length)))
    };
    File::open(path).and_then(hash).map_err(|error| cannot_read(path, &error))
}

/// None for anything but a sound generator config. A run reports what is wrong with one.
fn source_text_digest(path: &Path) -> Option<u64> {
    path.metadata().ok().filter(|file| file.is_file() && file.len() <= LARGEST_CONFIG)?;
    match Reader::new(None, false, Filter::default(), 1).read(path).ok()? {
        Input::Generator(generator) => Some(xxh3_64_with_seed(generator.source_text.as_bytes(), 0)),
        Input::Dataset(_) => None,
    }
}
