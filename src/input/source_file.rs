//! One file of the input, opened as far as it can be without the reader's state.
//!
//! A folder may hold hundreds of files of one conversation each, which are read side by side.

use std::path::{Path, PathBuf};

use super::document::{Document, JsonObject};
use super::file;
use super::formats::{self, Format, FormatName};
use super::generator::Generator;
use super::notes::Notes;
use crate::base::conversation::Conversation;
use crate::base::error::Result;

/// Files are read together up to this size in all. It bounds the memory, and the work that is wasted
/// if the run needs only the first of them.
const MOST_BYTES_TOGETHER: u64 = 32 << 20;

/// A file's text, which is JSON by now.
pub struct SourceText {
    text: String,
    has_lines: bool,
    /// Whether the file had a prompt on each line.
    pub is_from_lines: bool,
    /// Some formats are known before the text is parsed.
    format: Option<&'static dyn Format>,
}

pub enum OpenedFile<'a> {
    GeneratorConfig(JsonObject),
    Records(Records<'a>),
}

pub struct Records<'a> {
    pub document: Document<'a>,
    pub format: &'static dyn Format,
    /// What the format made of the only record, if the file has no other.
    pub read_ahead: Option<(Result<Option<Conversation>>, Notes)>,
}

impl SourceText {
    pub fn read(path: &Path, format: Option<FormatName>) -> Result<Self> {
        let contents = file::read_contents(path)?;
        Self::new(contents.text, contents.has_lines, format)
            .map_err(|error| error.at(path.display()))
    }

    pub fn new(text: String, has_lines: bool, format: Option<FormatName>) -> Result<Self> {
        let converted = formats::lines_to_json(&text, format)?;
        let is_from_lines = converted.is_some();
        let mut text = converted.unwrap_or(text);
        let format = formats::detect_in_text(format, &text);
        if let Some(format) = format {
            format.prepare_text(&mut text);
        }
        Ok(Self { text, has_lines, is_from_lines, format })
    }

    /// `named` is the format that the user has named, if any.
    pub fn open(&self, named: Option<FormatName>) -> Result<OpenedFile<'_>> {
        let document = Document::parse(&self.text, self.has_lines)?;
        let is_single = document.len() == 1;
        let format = match self.format {
            Some(format) => format,
            None if is_single && is_generator_config(&document, named)? => {
                return Ok(OpenedFile::GeneratorConfig(document.object(0)?));
            }
            None => formats::detect(named, &document)?,
        };
        let mut read_ahead = None;
        if is_single {
            let mut notes = Notes::default();
            read_ahead = Some((format.read(&document, &[0], &mut notes), notes));
        }
        Ok(OpenedFile::Records(Records { document, format, read_ahead }))
    }
}

fn is_generator_config(document: &Document, named: Option<FormatName>) -> Result<bool> {
    match named {
        Some(name) => Ok(name == FormatName::Generator),
        None => Ok(Generator::recognises(&document.object(0)?)),
    }
}

/// Cuts the files into batches that may be read together. Each has at least one.
pub fn batches(mut files: &[PathBuf]) -> impl Iterator<Item = &[PathBuf]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |file: &&PathBuf| {
            // Only plain JSON is as large in memory as it is on disk.
            let is_plain = file.extension().is_some_and(|own| own.eq_ignore_ascii_case("json"));
            bytes += file.metadata().map_or(0, |about| about.len());
            is_plain && bytes <= MOST_BYTES_TOGETHER
        };
        let count = files.iter().take_while(fits).count().max(1);
        files.split_off(..count)
    })
}
