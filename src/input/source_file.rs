//! One file of the input, opened as far as it can be without the reader's state.
//!
//! A folder may hold hundreds of files of one conversation each, which are read side by side.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use super::document::{Document, Origin};
use super::formats::{self, Filler, Format, FormatName, PromptTemplate, RecordGroup, weka};
use super::generator::Generator;
use super::notes::Notes;
use super::record::JsonObject;
use super::table::Table;
use super::{file, folder, lines};
use crate::base::conversation::Conversation;
use crate::base::error::Result;

/// Files are read together up to this size in all. It bounds the memory, and the work that is wasted
/// if the run needs only the first of them.
const MOST_BYTES_TOGETHER: u64 = 32 << 20;

/// What the user has said of how records are to be read.
#[derive(Clone, Default)]
pub struct ReadingRule {
    /// The format that the user named, or None to detect it.
    pub format: Option<FormatName>,
    pub template: Option<PromptTemplate>,
    /// Whether an irregular record is an error, instead of being mended or skipped.
    pub strict: bool,
}

/// A file's text, which is JSON by now.
pub struct SourceText {
    text: String,
    origin: Origin,
    /// Some formats are known before the text is parsed.
    format: Option<FormatName>,
}

pub enum OpenedFile<'a> {
    GeneratorConfig(JsonObject),
    RequestLog(Document<'a>),
    Records(Box<Records<'a>>),
}

pub struct Records<'a> {
    pub document: Document<'a>,
    pub name: FormatName,
    pub format: Arc<dyn Format + 'a>,
    pub groups: Vec<RecordGroup>,
    /// What the format made of the only group, if the file has no other.
    pub read_ahead: Option<(Result<Option<Conversation>>, Notes)>,
}

impl SourceText {
    pub fn read(path: &Path, named: Option<FormatName>) -> Result<Self> {
        let contents = file::read_contents(path)?;
        Self::new(contents.text, contents.origin, folder::is_named_table(path), named)
            .map_err(|error| error.at(path.display()))
    }

    pub fn new(
        mut text: String,
        origin: Origin,
        is_named_table: bool,
        named: Option<FormatName>,
    ) -> Result<Self> {
        let of_lines = |text: &str| {
            Ok(Self { text: lines::to_json_lines(text)?, origin, format: Some(FormatName::Lines) })
        };
        if named == Some(FormatName::Lines) {
            return of_lines(&text);
        }
        if !text.trim_start().starts_with(['[', '{']) && !text.trim().is_empty() {
            lines::refuse_other_text(&text)?;
            if let Some(table) = Table::recognise(&text, is_named_table) {
                return Ok(Self {
                    text: table.to_json_lines()?,
                    origin: Origin::Table,
                    format: None,
                });
            } else if matches!(named, None | Some(FormatName::Prompts)) {
                return of_lines(&text);
            }
        }
        let mut format = None;
        // A WEKA trace's records are too large to parse just to tell what they are.
        if matches!(named, None | Some(FormatName::Weka)) && weka::recognises_text(&text) {
            weka::prepare_text(&mut text);
            format = Some(FormatName::Weka);
        }
        Ok(Self { text, origin, format })
    }

    pub fn open<'a>(
        &'a self,
        path: &'a Path,
        rule: &ReadingRule,
        filler: &'a Filler,
    ) -> Result<OpenedFile<'a>> {
        let document = Document::parse(&self.text, self.origin)?;
        let name = match self.format {
            Some(name) => Ok(name),
            None if rule.template.is_some() => Ok(FormatName::Prompts),
            None if document.len() == 1 && is_generator_config(&document, rule.format)? => {
                return Ok(OpenedFile::GeneratorConfig(document.peek(0)?));
            }
            None => formats::detect(rule.format, &document),
        };
        // Only a file that a program appends to as it runs may rightly end in the middle of a line.
        let may_be_cut =
            matches!(name, Ok(FormatName::RequestLog | FormatName::ClaudeCode | FormatName::Codex));
        if !may_be_cut && let Some(error) = document.cut_error() {
            return Err(error.clone());
        }
        let name = name?;
        let format: Arc<dyn Format> = match &rule.template {
            Some(template) => Arc::new(template.clone()),
            None if name == FormatName::RequestLog => return Ok(OpenedFile::RequestLog(document)),
            None => formats::implementation(name, &document, path, filler)?.into(),
        };
        let groups = format.groups(&document)?;
        let mut read_ahead = None;
        if let [only] = &groups[..] {
            let notes = Notes::default();
            read_ahead = Some((format.read(&document, &only.indices, &notes), notes));
        }
        Ok(OpenedFile::Records(Box::new(Records { document, name, format, groups, read_ahead })))
    }
}

fn is_generator_config(document: &Document, named: Option<FormatName>) -> Result<bool> {
    match named {
        Some(name) => Ok(name == FormatName::Generator),
        None => Ok(Generator::recognises(&document.peek(0)?)),
    }
}

/// Cuts the files into batches that may be read together. Each has at least one.
pub fn batches(mut files: &[PathBuf]) -> impl Iterator<Item = &[PathBuf]> {
    std::iter::from_fn(move || {
        let mut bytes = 0;
        let fits = |file: &&PathBuf| {
            // Only plain JSON is as large in memory as it is on disk.
            let extension = file.extension().unwrap_or_default().to_ascii_lowercase();
            bytes += file.metadata().map_or(0, |about| about.len());
            (extension == "json" || extension == "jsonl") && bytes <= MOST_BYTES_TOGETHER
        };
        let count = files.iter().take_while(fits).count().max(1);
        files.split_off(..count)
    })
}
