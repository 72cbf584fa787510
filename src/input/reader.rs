//! Gathering conversations from files, folders and built-in workloads.

use std::collections::HashSet;
use std::path::Path;

use rayon::prelude::*;

use super::dataset::Dataset;
use super::document::Document;
use super::filter::Filter;
use super::formats::{FormatName, RecordGroup};
use super::generator::Generator;
use super::size_limit::check_conversations;
use super::source_file::{OpenedFile, Records, SourceText, batches};
use super::{builtin, folder, notes};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::base::files::folder_of;

pub enum Input {
    Dataset(Dataset),
    /// A generator config, which becomes a dataset once the tokenizer is known.
    Generator(Box<Generator>),
}

/// Gathers the conversations that can be sent, each under an id of its own.
pub struct Reader<'a> {
    /// The format that the user named, or None to detect it.
    format: Option<FormatName>,
    /// Whether an irregular record is an error, instead of being mended or skipped.
    strict: bool,
    filter: Filter<'a>,
    /// Reading stops at this many conversations, since a run may use little of a large file.
    wanted: usize,
    dataset: Dataset,
    /// This many of the dataset's conversations have been through the filter's `fit`.
    num_fitted: usize,
    /// The ids of the dataset's conversations.
    ids: HashSet<String>,
    /// The number of records in the files before the one being read.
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
            num_fitted: 0,
            ids: HashSet::new(),
            earlier_records: 0,
        }
    }

    /// Reads a file, a folder of files, or the built-in workload of that name.
    pub fn read(mut self, path: &Path) -> Result<Input> {
        if !path.exists() {
            return self.read_builtin(path);
        }
        let files = if path.is_dir() { folder::data_files(path)? } else { vec![path.to_owned()] };
        let named = self.format;
        for batch in batches(&files) {
            if self.is_full()? {
                break;
            }
            let texts: Vec<_> =
                batch.par_iter().map(|file| SourceText::read(file, named)).collect();
            let opened: Vec<_> =
                texts.par_iter().map(|text| Some(text.as_ref().ok()?.open(named))).collect();
            for ((file, text), opened) in batch.iter().zip(&texts).zip(opened) {
                if self.is_full()? {
                    break;
                }
                let text = text.as_ref().map_err(Error::clone)?;
                let at_file = |error: Error| error.at(file.display());
                match opened.expect("it has its text").map_err(at_file)? {
                    OpenedFile::Records(records) => {
                        self.add_records(records, text.is_from_lines).map_err(at_file)?
                    }
                    OpenedFile::GeneratorConfig(config) if files.len() == 1 => {
                        let generator = Generator::new(config, folder_of(file)).map_err(at_file)?;
                        return Ok(Input::Generator(Box::new(generator)));
                    }
                    OpenedFile::GeneratorConfig(_) => {
                        return Err(at_file(Error::input(
                            "a generator config can't be one of a folder's files",
                        )));
                    }
                }
            }
        }
        let dataset = self.finish().map_err(|error| error.at(path.display()))?;
        Ok(Input::Dataset(dataset))
    }

    pub fn read_builtin(self, name: &Path) -> Result<Input> {
        let text = SourceText::new(builtin::config(name)?.to_owned(), true, self.format)?;
        let OpenedFile::GeneratorConfig(config) = text.open(self.format)? else {
            return Err(Error::usage("--format: a built-in workload is a generator config")
                .hint("leave it out"));
        };
        Ok(Input::Generator(Box::new(Generator::new(config, Path::new("."))?)))
    }

    /// Makes a dataset of one conversation with one question.
    pub fn read_prompt(self, text: String) -> Result<Dataset> {
        let conversation =
            Conversation::from_messages("prompt".into(), vec![Message::new(Role::User, text)]);
        self.take("prompt", [conversation])
    }

    /// Makes a dataset of conversations that come from no file.
    pub fn take(
        mut self,
        format: &'static str,
        conversations: impl IntoIterator<Item = Conversation>,
    ) -> Result<Dataset> {
        self.dataset.format = format;
        for conversation in conversations {
            self.add_conversation(conversation)?;
        }
        self.finish()
    }

    fn add_records(&mut self, records: Records, is_from_lines: bool) -> Result<()> {
        let Records { document, format, mut read_ahead } = records;
        self.add_format_name(if is_from_lines { "lines" } else { format.name() });
        let groups = format.groups(&document)?;
        check_conversations(self.wanted.min(self.dataset.conversations.len() + groups.len()))?;
        for group in groups {
            if self.is_full()? {
                break;
            }
            let conversation = match read_ahead.take() {
                Some((conversation, notes)) => {
                    self.dataset.notes.extend(notes);
                    conversation?
                }
                None => format.read(&document, &group.indices, &mut self.dataset.notes)?,
            };
            self.add_group(conversation, &document, group)?;
        }
        self.earlier_records += document.len();
        Ok(())
    }

    fn add_format_name(&mut self, name: &'static str) {
        if self.dataset.format.is_empty() {
            self.dataset.format = name;
        } else if self.dataset.format != name {
            self.dataset.format = "mixed";
        }
    }

    /// Adds the conversation that was read from a group of records, unless it was skipped.
    fn add_group(
        &mut self,
        conversation: Option<Conversation>,
        document: &Document,
        group: RecordGroup,
    ) -> Result<()> {
        let first_index = group.indices[0];
        let at_record = |error: Error| error.at(document.place(first_index));

        if document.take_mended() {
            self.dataset.notes.add(notes::LONE_SURROGATE);
        }
        if let Some(mut conversation) = conversation {
            if let Some(id) = group.id {
                conversation.id = id;
            } else if conversation.id.is_empty() {
                conversation.id = format!("record-{}", self.earlier_records + first_index + 1);
            }
            name_subagents(&mut conversation);
            self.add_conversation(conversation).map_err(at_record)?;
        }

        if self.strict
            && let Some(irregularity) = self.dataset.notes.first_irregularity()
        {
            let error = Error::input(format!("--strict refuses {irregularity}"))
                .hint("mend the record, or leave --strict out");
            return Err(at_record(error));
        }
        Ok(())
    }

    /// Adds a conversation if it has a question and passes the filter, and makes its id unique.
    fn add_conversation(&mut self, mut conversation: Conversation) -> Result<()> {
        let Dataset { conversations, notes, .. } = &mut self.dataset;
        if conversation.turns.is_empty() {
            notes.add(notes::NO_QUESTION);
            return Ok(());
        }
        let is_kept = self.filter.apply(&mut conversation, notes)?;
        if !is_kept {
            return Ok(());
        }
        if conversation.streams().any(|stream| self.ids.contains(&stream.id)) {
            notes.add(notes::REPEATED_ID);
        }
        for stream in 0..conversation.num_streams() {
            let id = &mut conversation.stream_mut(stream).id;
            while !self.ids.insert(id.clone()) {
                *id = format!("{id}#{}", conversations.len() + 1);
            }
        }
        conversations.push(conversation);
        Ok(())
    }

    fn is_full(&mut self) -> Result<bool> {
        if self.dataset.conversations.len() >= self.wanted {
            self.fit_latest()?;
        }
        Ok(self.dataset.conversations.len() >= self.wanted)
    }

    fn fit_latest(&mut self) -> Result<()> {
        let Some(fit) = self.filter.fit else { return Ok(()) };
        let Dataset { conversations, notes, .. } = &mut self.dataset;
        let latest = conversations.split_off(self.num_fitted);
        conversations.extend(fit(latest, notes)?);
        self.num_fitted = conversations.len();
        Ok(())
    }

    fn finish(mut self) -> Result<Dataset> {
        self.fit_latest()?;
        if self.dataset.conversations.is_empty() {
            return Err(Error::input(format!(
                "no conversation is left to use: {}",
                self.dataset.notes.lines().join("; ")
            )));
        }
        Ok(self.dataset)
    }
}

/// A sub-agent's name in a file need only tell it from the others of its conversation. Its id starts
/// with that conversation's.
fn name_subagents(conversation: &mut Conversation) {
    let prefix = format!("{}/", conversation.id);
    // The ids of a later pass end in its number, as in `chat@2` and `chat/helper@2`.
    let stem = conversation.id.split('@').next().unwrap_or_default();
    for (index, subagent) in conversation.subagents.iter_mut().enumerate() {
        let id = &mut subagent.conversation.id;
        if id.is_empty() {
            *id = format!("{prefix}agent-{}", index + 1);
        } else if !id.starts_with(&format!("{stem}/")) {
            id.insert_str(0, &prefix);
        }
    }
}
