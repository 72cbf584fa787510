//! A file as text, whether it is plain, gzipped or Parquet. Its name is never consulted.

use std::fs::File;
use std::io::{self, Read};
use std::path::Path;

use flate2::read::MultiGzDecoder;

use super::{encoding, parquet};
use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;

/// Of text, which is held in memory. The largest public chat dumps come in files well below it.
pub const MOST_BYTES: u64 = 4 << 30;
/// Chats pack about threefold. Small files may expand further, up to the allowance.
const MOST_EXPANSION: u64 = 200;
const EXPANSION_ALLOWANCE: u64 = 256 << 20;
const GZIP_MARK: &[u8] = b"\x1f\x8b";
const PARQUET_MARK: &[u8] = b"PAR1";

pub fn read_text(path: &Path) -> Result<String> {
    encoding::decode(read_bytes(path)?).map_err(|error| error.at(path.display()))
}

/// The text, and whether its lines are the file's own.
pub fn read_records(path: &Path) -> Result<(String, bool)> {
    let bytes = read_bytes(path)?;
    let text = match bytes.starts_with(PARQUET_MARK) && bytes.contains(&0) {
        true => parquet::to_json_lines(bytes).map(|text| (text, false)),
        false => encoding::decode(bytes).map(|text| (text, true)),
    };
    text.map_err(|error| error.at(path.display()))
}

pub fn most_unpacked(packed_len: usize) -> u64 {
    (packed_len as u64 * MOST_EXPANSION).clamp(EXPANSION_ALLOWANCE, MOST_BYTES)
}

pub fn too_large(limit: u64) -> Error {
    Error::input(format!("its text is over the limit of {} MiB", limit >> 20))
        .hint("unpack it if it is packed, and split it into a folder of files of at most 4 GiB")
}

fn read_bytes(path: &Path) -> Result<Vec<u8>> {
    let unreadable = |error: io::Error| cannot_read(path, &error);
    let file = File::open(path).map_err(unreadable)?;
    let size = file.metadata().map_err(unreadable)?.len();
    let bytes = match size > MOST_BYTES {
        true => Err(too_large(MOST_BYTES)),
        false => read_up_to(file, size, MOST_BYTES).map_err(unreadable)?,
    };
    let unpack = |packed: Vec<u8>| {
        if !packed.starts_with(GZIP_MARK) {
            return Ok(packed);
        }
        let damaged = |error| {
            Error::input(format!("damaged gzip: {error}")).hint("was its download cut short?")
        };
        read_up_to(MultiGzDecoder::new(&packed[..]), 0, most_unpacked(packed.len()))
            .map_err(damaged)?
    };
    bytes.and_then(unpack).map_err(|error| error.at(path.display()))
}

/// Looks at the start first, so that a model's weights or an endless device are refused at once.
fn read_up_to(mut source: impl Read, expected: u64, limit: u64) -> io::Result<Result<Vec<u8>>> {
    let mut bytes = Vec::with_capacity(expected as usize + 1);
    #[cfg(target_os = "linux")]
    prefer_huge_pages(&mut bytes);
    source.by_ref().take(4096).read_to_end(&mut bytes)?;
    let is_packed = bytes.starts_with(GZIP_MARK) || bytes.starts_with(PARQUET_MARK);
    if !is_packed && bytes.windows(3).any(|run| run == [0; 3]) {
        return Ok(Err(Error::input("it is neither text, gzip nor Parquet")
            .hint("unpack it if it is an archive, and save text as UTF-8")));
    }
    source.take(limit).read_to_end(&mut bytes)?;
    Ok(if bytes.len() as u64 > limit { Err(too_large(limit)) } else { Ok(bytes) })
}

/// Much of the time to read a large file goes to faulting in its buffer, 4 KiB at a time.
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
