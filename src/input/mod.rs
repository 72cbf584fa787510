//! Reading the user's files into conversations.

mod builtin;
mod digest;
mod document;
mod encoding;
mod file;
mod filter;
mod formats;
mod generator;
mod notes;
mod parquet;
mod plain;
mod writer;

use std::collections::HashSet;
use std::path::{Path, PathBuf};

pub use digest::digest;
use document::Document;
pub use file::read_text;
pub use filter::Filter;
pub use formats::FormatName;
pub use generator::Generator;
pub use notes::Notes;
pub use plain::make_plain;
pub use writer::write_conversations;

use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::base::files::{cannot_read, folder_of};

/// What is taken from a folder. A file that is named is read whatever it ends in.
const DATA_ENDINGS: [&str; 5] = ["json", "jsonl", "ndjson", "gz", "parquet"];

pub enum Input {
    Dataset(Dataset),
    /// Becomes a dataset once the tokenizer is known.
    Generator(Box<Generator>),
}

#[derive(Debug, Default)]
pub struct Dataset {
    pub format: &'static str,
    pub conversations: Vec<Conversation>,
    pub notes: Notes,
}

/// Gathers the conversations that can be sent, each under an id of its own.
pub struct Reader<'a> {
    /// None to detect it.
    format: Option<FormatName>,
    strict: bool,
    filter: Filter<'a>,
    /// Reading stops here, since a run may use little of a large file.
    wanted: usize,
    dataset: Dataset,
    ids: HashSet<String>,
    /// Records in the files before this one.
    earlier_records: usize,
}

impl<'a> Reader<'a> {
    pub fn new(
        format: Option<FormatName>,
        strict: bool,
        filter: Filter<'a>,
        wanted: usize,
    ) -> Self {
        Self {
            format,
            strict,
            filter,
            wanted,
            dataset: Dataset::default(),
            ids: HashSet::new(),
            earlier_records: 0,
        }
    }

    /// A file, a folder of files, or the name of a built-in workload.
    pub fn read(mut self, path: &Path) -> Result<Input> {
        if !path.exists() {
            return self.read_builtin(path);
        }
        let files = if path.is_dir() { data_files(path)? } else { vec![path.to_owned()] };
        for file in &files {
            if self.is_full() {
                break;
            }
            let (text, has_lines) = file::read_records(file)?;
            let at_file = |error: Error| error.at(file.display());
            match self.add_text(&text, has_lines, folder_of(file)).map_err(at_file)? {
                Some(generator) if files.len() == 1 => return Ok(Input::Generator(generator)),
                Some(_) => {
                    return Err(at_file(Error::input(
                        "a generator config can't be one of a folder's files",
                    )));
                }
                None => {}
            }
        }
        self.finish().map(Input::Dataset).map_err(|error| error.at(path.display()))
    }

    pub fn read_builtin(mut self, name: &Path) -> Result<Input> {
        let generator = self.add_text(builtin::config(name)?, true, Path::new("."))?;
        Ok(Input::Generator(generator.expect("built-in workloads are generator configs")))
    }

    pub fn one_prompt(self, text: String) -> Result<Dataset> {
        let conversation =
            Conversation::from_messages("prompt".into(), vec![Message::new(Role::User, text)]);
        self.take("prompt", [conversation])
    }

    /// For conversations that come from no file.
    pub fn take(
        mut self,
        format: &'static str,
        conversations: impl IntoIterator<Item = Conversation>,
    ) -> Result<Dataset> {
        self.dataset.format = format;
        conversations.into_iter().try_for_each(|conversation| self.add(conversation))?;
        self.finish()
    }

    /// Returns a generator if the text is a config. Files that it names are looked for in `folder`.
    fn add_text(
        &mut self,
        text: &str,
        has_lines: bool,
        folder: &Path,
    ) -> Result<Option<Box<Generator>>> {
        let as_json = formats::lines_as_records(text, self.format)?;
        let document = Document::parse(as_json.as_deref().unwrap_or(text), has_lines)?;
        if document.len() == 1 && self.format.is_none_or(|format| format == FormatName::Generator) {
            let config = document.object(0)?;
            if self.format.is_some() || Generator::recognises(&config) {
                return Generator::new(config, folder).map(|generator| Some(Box::new(generator)));
            }
        }
        let format = formats::choose(self.format, &document)?;
        let name = if as_json.is_some() { "lines" } else { format.name() };
        self.dataset.format =
            if [name, ""].contains(&self.dataset.format) { name } else { "mixed" };

        for group in format.groups(&document)? {
            if self.is_full() {
                break;
            }
            let notes = &mut self.dataset.notes;
            let read = format.read(&document, &group.records, notes)?;
            if document.take_mended() {
                notes.add(notes::LONE_SURROGATE);
            }
            let at_record = |error: Error| error.at(document.place(group.records[0]));
            if let Some(mut conversation) = read {
                let position = || format!("record-{}", self.earlier_records + group.records[0] + 1);
                conversation.id = group
                    .id
                    .or(Some(conversation.id).filter(|id| !id.is_empty()))
                    .unwrap_or_else(position);
                self.add(conversation).map_err(at_record)?;
            }
            if let Some(irregularity) =
                self.dataset.notes.first_irregularity().filter(|_| self.strict)
            {
                let refusal = Error::input(format!("--strict refuses {irregularity}"));
                return Err(at_record(refusal.hint("mend the record, or leave --strict out")));
            }
        }
        self.earlier_records += document.len();
        Ok(None)
    }

    fn is_full(&self) -> bool {
        self.dataset.conversations.len() >= self.wanted
    }

    fn add(&mut self, mut conversation: Conversation) -> Result<()> {
        let Dataset { conversations, notes, .. } = &mut self.dataset;
        if conversation.turns.is_empty() {
            notes.add(notes::NO_QUESTION);
        } else if self.filter.apply(&mut conversation, notes)? {
            if self.ids.contains(&conversation.id) {
                notes.add(notes::REPEATED_ID);
            }
            while !self.ids.insert(conversation.id.clone()) {
                conversation.id = format!("{}#{}", conversation.id, conversations.len() + 1);
            }
            conversations.push(conversation);
        }
        Ok(())
    }

    fn finish(self) -> Result<Dataset> {
        if self.dataset.conversations.is_empty() {
            return Err(Error::input(format!(
                "no conversation is left to use: {}",
                self.dataset.notes.lines().join("; ")
            )));
        }
        Ok(self.dataset)
    }
}

fn data_files(folder: &Path) -> Result<Vec<PathBuf>> {
    let entries = std::fs::read_dir(folder).map_err(|error| cannot_read(folder, &error))?;
    let is_data = |path: &PathBuf| {
        let is_hidden =
            path.file_name().is_some_and(|name| name.as_encoded_bytes().starts_with(b"."));
        let ending = path.extension().unwrap_or_default();
        !is_hidden
            && path.is_file()
            && DATA_ENDINGS.iter().any(|known| ending.eq_ignore_ascii_case(known))
    };
    let mut files: Vec<PathBuf> =
        entries.flatten().map(|entry| entry.path()).filter(is_data).collect();
    files.sort();
    if files.is_empty() {
        return Err(Error::input(format!(
            "the folder {} holds no file that ends in .{}",
            folder.display(),
            DATA_ENDINGS.join(", .")
        )));
    }
    Ok(files)
}

#[cfg(test)]
mod tests;
