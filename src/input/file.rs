//! A file as text, whether it is plain, gzipped or Parquet. Its name is never consulted.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::size_limit::{MAX_TEXT_BYTES, max_unpacked_bytes, too_large};
use super::{encoding, parquet};
use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const PARQUET_MAGIC: &[u8] = b"PAR1";
/// How much of a file's start is checked for binary data before the rest is read.
const SNIFFED_BYTES: u64 = 4096;

pub struct FileContents {
    pub text: String,
    /// Whether the text's lines are the file's own, and not Parquet's rows.
    pub has_lines: bool,
}

/// Reads a plain or gzipped text file.
pub fn read_text(path: &Path) -> Result<String> {
    encoding::decode(read_bytes(path)?).map_err(|error| error.at(path.display()))
}

/// Reads a text file as it is, or a Parquet file as JSON Lines.
pub fn read_contents(path: &Path) -> Result<FileContents> {
    let bytes = read_bytes(path)?;
    // A line of text may start with "PAR1" too, but has no zero byte.
    let is_parquet = bytes.starts_with(PARQUET_MAGIC) && bytes.contains(&0);
    let text = if is_parquet { parquet::to_json_lines(bytes) } else { encoding::decode(bytes) };
    let text = text.map_err(|error| error.at(path.display()))?;
    Ok(FileContents { text, has_lines: !is_parquet })
}

/// Reads a file, and unpacks it if it is gzipped.
fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let file = File::open(path).map_err(|error| cannot_read(path, &error))?;
    let size = file.metadata().map_err(|error| cannot_read(path, &error))?.len();
    if size > MAX_TEXT_BYTES {
        return Err(too_large(MAX_TEXT_BYTES).at(path.display()));
    }
    let bytes = match read_up_to(file, size, MAX_TEXT_BYTES) {
        Ok(bytes) => bytes,
        Err(ReadFailure::Io(error)) => return Err(cannot_read(path, &error)),
        Err(ReadFailure::Refused(error)) => return Err(error.at(path.display())),
    };
    if bytes.starts_with(GZIP_MAGIC) {
        return gunzip(&bytes).map_err(|error| error.at(path.display()));
    }
    Ok(bytes)
}

fn gunzip(packed: &[u8]) -> Result<Vec<u8>> {
    match read_up_to(MultiGzDecoder::new(packed), 0, max_unpacked_bytes(packed.len())) {
        Ok(bytes) => Ok(bytes),
        Err(ReadFailure::Io(error)) => {
            Err(Error::input(format!("damaged gzip: {error}")).hint("was its download cut short?"))
        }
        Err(ReadFailure::Refused(error)) => Err(error),
    }
}

enum ReadFailure {
    Io(io::Error),
    /// The bytes can be read, but they are binary data or too many.
    Refused(Error),
}

/// Reads all of `source`. It looks at the start first, so that a model's weights or an endless
/// device are refused at once.
fn read_up_to(
    mut source: impl Read,
    expected_size: u64,
    limit: u64,
) -> std::result::Result<Vec<u8>, ReadFailure> {
    let mut bytes = Vec::with_capacity(expected_size as usize + 1);
    #[cfg(target_os = "linux")]
    prefer_huge_pages(&mut bytes);

    source.by_ref().take(SNIFFED_BYTES).read_to_end(&mut bytes).map_err(ReadFailure::Io)?;
    if is_unknown_binary(&bytes) {
        let error = Error::input("it is neither text, gzip nor Parquet")
            .hint("unpack it if it is an archive, and save text as UTF-8");
        return Err(ReadFailure::Refused(error));
    }

    source.take(limit).read_to_end(&mut bytes).map_err(ReadFailure::Io)?;
    if bytes.len() as u64 > limit {
        return Err(ReadFailure::Refused(too_large(limit)));
    }
    Ok(bytes)
}

fn is_unknown_binary(start: &[u8]) -> bool {
    if start.starts_with(GZIP_MAGIC) || start.starts_with(PARQUET_MAGIC) {
        return false;
    }
    // UTF-16 text can have two zero bytes in a row, but not three.
    start.windows(3).any(|run| run == [0; 3])
}

/// Asks for huge pages, because much of the time to read a large file otherwise goes to faulting in
/// its buffer, 4 KiB at a time.
#[cfg(target_os = "linux")]
fn prefer_huge_pages(buffer: &mut Vec<u8>) {
    const HUGE_PAGE: usize = 2 << 20;
    let room = buffer.spare_capacity_mut();
    let start = room.as_ptr().align_offset(HUGE_PAGE);
    if let Some(aligned) = room.get_mut(start..) {
        let length = aligned.len() / HUGE_PAGE * HUGE_PAGE;
        // SAFETY: the range lies inside the buffer, and this advice changes no content.
        unsafe {
            nix::libc::madvise(aligned.as_mut_ptr().cast(), length, nix::libc::MADV_HUGEPAGE)
        };
    }
}
