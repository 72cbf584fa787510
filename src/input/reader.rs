//! Gathering conversations from files, folders and built-in workloads.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use rayon::prelude::*;

use super::dataset::Dataset;
use super::document::{Document, Origin};
use super::filter::Filter;
use super::formats::{Filler, FormatName};
use super::generator::Generator;
use super::images::embed_images;
use super::notes::Notes;
use super::request_log::{LogChunks, RequestLog};
use super::size_limit::check_conversations;
use super::source_file::{OpenedFile, ReadingRule, Records, SourceText, batches};
use super::{builtin, folder, notes, parquet_parts};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::base::files::{folder_of, is_standard_stream};

pub enum Input {
    Dataset(Dataset),
    /// A generator config, which becomes a dataset once the tokenizer is known.
    Generator(Box<Generator>),
}

/// Gathers the conversations that can be sent, each under an id of its own.
pub struct Reader<'a> {
    rule: ReadingRule,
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
    /// A conversation's requests may be in several files, so those of logs wait here until the end.
    log: RequestLog,
}

impl<'a> Reader<'a> {
    pub fn new(rule: ReadingRule, filter: Filter<'a>, wanted: usize) -> Self {
        Self {
            rule,
            filter,
            wanted,
            dataset: Dataset::default(),
            num_fitted: 0,
            ids: HashSet::new(),
            earlier_records: 0,
            log: RequestLog::default(),
        }
    }

    /// Reads a file, a folder of files, or the built-in workload of that name.
    pub fn read(mut self, path: &Path) -> Result<Input> {
        if !path.exists() && !is_standard_stream(path) {
            return self.read_builtin(path);
        }
        let mut files = vec![path.to_owned()];
        if path.is_dir() {
            let listing = folder::list(path)?;
            let name =
                |file: &PathBuf| file.strip_prefix(path).unwrap_or(file).display().to_string();
            self.dataset.notes.unread_files = listing.left_out.iter().map(name).collect();
            files = listing.files;
        }
        let filler = Filler::new(self.filter.tokenizer);
        for batch in batches(&files) {
            if self.is_full()? {
                break;
            }
            if let Some(generator) = self.add_files(batch, files.len() == 1, &filler)? {
                return Ok(Input::Generator(Box::new(generator)));
            }
        }
        let dataset = self.add_logged().and_then(|()| self.finish());
        Ok(Input::Dataset(dataset.map_err(|error| error.at(path.display()))?))
    }

    /// Returns a generator if the input's only file is its config.
    fn add_files(
        &mut self,
        batch: &[PathBuf],
        is_only_file: bool,
        filler: &Filler,
    ) -> Result<Option<Generator>> {
        let rule = self.rule.clone();
        if let ([file], None) = (batch, &rule.template)
            && let Some(chunks) = LogChunks::open(file, rule.format)
        {
            let added = chunks.read_all(|document| self.add_to_log(document));
            return added.map(|()| None).map_err(|error| error.at(file.display()));
        }
        if let [file] = batch {
            let add = |records: Records| {
                self.add_records(records, file)?;
                Ok(!self.is_full()?)
            };
            if let Some(added) = parquet_parts::read(file, &rule, filler, add) {
                return added.map(|()| None).map_err(|error| error.at(file.display()));
            }
        }
        let texts: Vec<_> =
            batch.par_iter().map(|file| SourceText::read(file, rule.format)).collect();
        let opened: Vec<Result<OpenedFile>> = batch
            .par_iter()
            .zip(&texts)
            .map(|(file, text)| {
                let text = text.as_ref().map_err(Error::clone)?;
                text.open(file, &rule, filler).map_err(|error| error.at(file.display()))
            })
            .collect();
        for (file, opened) in batch.iter().zip(opened) {
            if self.is_full()? {
                break;
            }
            let at_file = |error: Error| error.at(file.display());
            match opened? {
                OpenedFile::Records(records) => {
                    self.add_records(*records, file).map_err(at_file)?
                }
                OpenedFile::RequestLog(document) => self.add_to_log(&document).map_err(at_file)?,
                OpenedFile::GeneratorConfig(config) if is_only_file => {
                    return Generator::new(config, folder_of(file)).map(Some).map_err(at_file);
                }
                OpenedFile::GeneratorConfig(_) => {
                    let problem = "a generator config can't be one of a folder's files";
                    return Err(at_file(Error::input(problem)));
                }
            }
        }
        Ok(None)
    }

    pub fn read_builtin(self, name: &Path) -> Result<Input> {
        let config = Document::parse(builtin::config(name)?, Origin::Text)?.peek(0)?;
        let is_other_format = self.rule.format.is_some_and(|name| name != FormatName::Generator);
        if is_other_format || self.rule.template.is_some() {
            let flag = if is_other_format { "--format" } else { "--prompt-template" };
            return Err(Error::usage(format!("{flag}: a built-in workload is a generator config"))
                .hint("leave it out"));
        }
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

    fn add_records(&mut self, records: Records, file: &Path) -> Result<()> {
        let Records { document, name, format, groups, mut read_ahead } = records;
        self.add_format_name(name.into());
        check_conversations(self.wanted.min(self.dataset.conversations.len() + groups.len()))?;
        if document.cut_error().is_some() {
            self.dataset.notes.add(notes::CUT_LINE);
        }
        for group in groups {
            if self.is_full()? {
                break;
            }
            let conversation = match read_ahead.take() {
                Some((conversation, notes)) => {
                    self.dataset.notes.extend(notes);
                    conversation?
                }
                None => format.read(&document, &group.indices, &self.dataset.notes)?,
            };
            let first_index = group.indices[0];
            let at_record = |error: Error| error.at(document.place(first_index));
            if let Some(mut conversation) = conversation {
                if let Some(id) = group.id {
                    conversation.id = id;
                } else if conversation.id.is_empty() {
                    conversation.id = format!("record-{}", self.earlier_records + first_index + 1);
                }
                embed_all_images(&mut conversation, file).map_err(at_record)?;
                self.add_conversation(conversation).map_err(at_record)?;
            }
            check_regular(self.rule.strict, &self.dataset.notes).map_err(at_record)?;
        }
        self.earlier_records += document.len();
        Ok(())
    }

    fn add_to_log(&mut self, document: &Document) -> Result<()> {
        self.add_format_name(FormatName::RequestLog.into());
        let notes = &self.dataset.notes;
        let check = || check_regular(self.rule.strict, notes);
        self.log.add(document, notes, check)?;
        if document.cut_error().is_some() {
            notes.add(notes::CUT_LINE);
        }
        check()
    }

    fn add_logged(&mut self) -> Result<()> {
        let conversations = std::mem::take(&mut self.log).into_conversations(&self.dataset.notes);
        check_conversations(self.wanted.min(conversations.len()))?;
        for conversation in conversations {
            if self.is_full()? {
                break;
            }
            self.add_conversation(conversation)?;
        }
        Ok(())
    }

    fn add_format_name(&mut self, name: &'static str) {
        if self.dataset.format.is_empty() {
            self.dataset.format = name;
        } else if self.dataset.format != name {
            self.dataset.format = "mixed";
        }
    }

    /// Adds a conversation if it has a question and passes the filter, and makes its id unique.
    fn add_conversation(&mut self, mut conversation: Conversation) -> Result<()> {
        let Dataset { conversations, notes, .. } = &mut self.dataset;
        if !has_question(&conversation) {
            notes.add(notes::NO_QUESTION);
            return Ok(());
        }
        name_subagents(&mut conversation);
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
            let notes = self.dataset.notes.lines().join("; ");
            let why = if notes.is_empty() { "it holds no request to a model" } else { &notes };
            return Err(Error::input(format!("no conversation is left to use: {why}")));
        }
        self.complete_starts();
        check_regular(self.rule.strict, &self.dataset.notes)?;
        Ok(self.dataset)
    }

    /// Recorded times are kept only if every conversation has one, and one gap must not lose them all.
    fn complete_starts(&mut self) {
        let Dataset { conversations, notes, .. } = &mut self.dataset;
        let Some(mut latest) = conversations.iter().find_map(Conversation::start) else { return };
        for conversation in conversations {
            if conversation.start().is_none() {
                notes.add(notes::NO_TIME);
            }
            latest = *conversation.turns[0].delay.get_or_insert(latest);
        }
    }
}

fn check_regular(is_strict: bool, notes: &Notes) -> Result<()> {
    if is_strict && let Some(irregularity) = notes.first_irregularity() {
        return Err(Error::input(format!("--strict refuses {irregularity}"))
            .hint("mend the record, or leave --strict out"));
    }
    Ok(())
}

/// A request of no characters is no request.
fn has_question(conversation: &Conversation) -> bool {
    let is_blank = |message: &Message| message.generated_text().is_empty() && !message.has_media();
    let mut messages = conversation.turns.iter().flat_map(|turn| turn.new_messages());
    conversation.is_traced() || !messages.all(is_blank)
}

/// A log's requests are sent as they were, since the paths in them are not the user's own.
fn embed_all_images(tree: &mut Conversation, file: &Path) -> Result<()> {
    let turns = tree.all_turns_mut();
    embed_images(
        turns.flat_map(|turn| turn.prompt.iter_mut().chain(&mut turn.answer)),
        folder_of(file),
    )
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
