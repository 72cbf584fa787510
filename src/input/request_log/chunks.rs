//! Reading a large log a piece at a time, since its text is many times what is kept of it.

use std::io::{BufRead, BufReader, Read};
use std::path::Path;

use crate::base::error::{Error, Result};
use crate::base::files::cannot_read;
use crate::input::document::{Document, Offset, Origin};
use crate::input::formats::{self, FormatName};
use crate::input::{encoding, file};

const CHUNK_BYTES: u64 = 4 << 20;
/// No server takes a request of this size.
const MOST_LINE_BYTES: u64 = 256 << 20;

pub struct LogChunks<'a> {
    path: &'a Path,
    source: BufReader<Box<dyn Read>>,
    /// These whole lines are the next to be read.
    text: String,
    offset: Offset,
}

impl<'a> LogChunks<'a> {
    /// Returns None unless the file is a request log in JSON Lines, and has more than one chunk. Any
    /// fault in its start is left for the reader of whole files to name.
    pub fn open(path: &'a Path, named: Option<FormatName>) -> Option<Self> {
        if !path.is_file() || named.is_some_and(|name| name != FormatName::RequestLog) {
            return None;
        }
        let mut source = BufReader::new(file::open_unpacked(path).ok()?);
        let start = source.fill_buf().ok()?;
        let start = start.strip_prefix("\u{feff}".as_bytes()).unwrap_or(start);
        if !start.trim_ascii_start().starts_with(b"{") {
            return None;
        }
        let mut chunks = Self { path, source, text: String::new(), offset: Offset::default() };
        chunks.read_chunk().ok()?;
        if chunks.source.fill_buf().ok()?.is_empty() {
            return None;
        }
        let document = Document::parse(&chunks.text, Origin::Text).ok()?;
        let is_log = document.has_record_on_each_line()
            && formats::detect(named, &document).ok()? == FormatName::RequestLog;
        if is_log { Some(chunks) } else { None }
    }

    /// Calls `read` with each chunk's records.
    pub fn read_all(mut self, mut read: impl FnMut(&Document) -> Result<()>) -> Result<()> {
        while !self.text.is_empty() {
            if !self.text.trim().is_empty() {
                let document = Document::parse_part(&self.text, Origin::Text, self.offset)?;
                read(&document)?;
                self.offset.records += document.len();
            }
            self.offset.lines += memchr::memchr_iter(b'\n', self.text.as_bytes()).count();
            self.read_chunk()?;
        }
        Ok(())
    }

    fn read_chunk(&mut self) -> Result<()> {
        let unreadable = |error| cannot_read(self.path, &error).hint("was the file cut short?");
        let mut bytes = std::mem::take(&mut self.text).into_bytes();
        bytes.clear();
        self.source.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes).map_err(unreadable)?;
        let mut rest_of_line = self.source.by_ref().take(MOST_LINE_BYTES);
        rest_of_line.read_until(b'\n', &mut bytes).map_err(unreadable)?;
        if rest_of_line.limit() == 0 {
            return Err(Error::input("it has a line of over 256 MiB"));
        }
        self.text = encoding::decode_part(bytes, self.offset.lines)?;
        Ok(())
    }
}
