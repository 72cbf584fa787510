//! A file as text, whether it is plain, packed or Parquet. Its name is never consulted.

use std::fs::File;
use std::io::{self, BufRead, BufReader, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::document::Origin;
use super::size_limit::{MAX_TEXT_BYTES, max_unpacked_bytes, too_large};
use super::{encoding, parquet};
use crate::base::error::{Error, Result};
use crate::base::files::{cannot_read, is_standard_stream};

const GZIP_MAGIC: &[u8] = b"\x1f\x8b";
const ZSTD_MAGIC: &[u8] = b"\x28\xb5\x2f\xfd";
/// A file that was packed in parallel opens with a frame that is to be skipped.
const ZSTD_SKIPPED_FRAME: &[u8] = b"\x50\x2a\x4d\x18";
/// This allows the longest window, which `zstd --long=31` uses.
const ZSTD_WINDOW_BITS: u32 = 31;
const PARQUET_MAGIC: &[u8] = b"PAR1";
/// How much of a file's start is checked for binary data before the rest is read.
const SNIFFED_BYTES: u64 = 4096;

pub struct FileContents {
    pub text: String,
    pub origin: Origin,
}

/// Reads a plain or packed text file.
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
    Ok(FileContents { text, origin: if is_parquet { Origin::Parquet } else { Origin::Text } })
}

/// Reads a file, and unpacks it if it is packed.
fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let source = if is_standard_stream(path) { Path::new("/dev/stdin") } else { path };
    let file = File::open(source).map_err(|error| cannot_read(path, &error))?;
    let size = file.metadata().map_err(|error| cannot_read(path, &error))?.len();
    if size > MAX_TEXT_BYTES {
        return Err(too_large(MAX_TEXT_BYTES).at(path.display()));
    }
    let bytes = match read_up_to(file, size, MAX_TEXT_BYTES) {
        Ok(bytes) => bytes,
        Err(ReadFailure::Io(error)) => return Err(cannot_read(path, &error)),
        Err(ReadFailure::Refused(error)) => return Err(error.at(path.display())),
    };
    unpack(bytes).map_err(|error| error.at(path.display()))
}

/// Opens a file to be read a piece at a time, unpacked if it is packed.
pub fn open_unpacked(path: &Path) -> io::Result<Box<dyn Read>> {
    unpacker(BufReader::new(File::open(path)?))
}

/// Unpacks gzip and zstd, and returns any other bytes as they are.
pub fn unpack(bytes: Vec<u8>) -> Result<Vec<u8>> {
    let Some(packing) = packing_of(&bytes) else { return Ok(bytes) };
    let limit = max_unpacked_bytes(bytes.len());
    match unpacker(&bytes[..])
        .map_err(ReadFailure::Io)
        .and_then(|source| read_up_to(source, 0, limit))
    {
        Ok(bytes) => Ok(bytes),
        Err(ReadFailure::Io(error)) => {
            Err(Error::input(format!("damaged {packing}: {error}"))
                .hint("was its download cut short?"))
        }
        Err(ReadFailure::Refused(error)) => Err(error),
    }
}

fn packing_of(start: &[u8]) -> Option<&'static str> {
    if start.starts_with(GZIP_MAGIC) {
        Some("gzip")
    } else if start.starts_with(ZSTD_MAGIC) || start.starts_with(ZSTD_SKIPPED_FRAME) {
        Some("zstd")
    } else {
        None
    }
}

fn unpacker<'a>(mut source: impl BufRead + 'a) -> io::Result<Box<dyn Read + 'a>> {
    Ok(match packing_of(source.fill_buf()?) {
        Some("gzip") => Box::new(MultiGzDecoder::new(source)),
        Some(_) => {
            let mut decoder = zstd::Decoder::with_buffer(source)?;
            decoder.window_log_max(ZSTD_WINDOW_BITS)?;
            Box::new(decoder)
        }
        None => Box::new(source),
    })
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
        let error = Error::input("it is neither text, gzip, zstd nor Parquet")
            .hint("unpack an archive, save a spreadsheet as CSV, and save text as UTF-8");
        return Err(ReadFailure::Refused(error));
    }

    source.take(limit).read_to_end(&mut bytes).map_err(ReadFailure::Io)?;
    if bytes.len() as u64 > limit {
        return Err(ReadFailure::Refused(too_large(limit)));
    }
    Ok(bytes)
}

fn is_unknown_binary(start: &[u8]) -> bool {
    if packing_of(start).is_some() || start.starts_with(PARQUET_MAGIC) {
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
