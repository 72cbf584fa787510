//! `unaudited/`: the text of a load, which is kept on disk until the audit has used it.
//!
//! It holds all that the audit and `-o` need, so `convbench report` can finish a killed run from
//! the run folder alone. Only its owner may read it, since the rest of the folder holds no text.

use std::fs::{self, DirBuilder, File, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::folder::{HISTOGRAMS_FILE, UNAUDITED_FOLDER};
use super::json::read_json;
use super::line_log::LineLog;
use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::base::files::{self, cannot_read, cannot_write};
use crate::base::net::this_host;
use crate::dialect::Answer;
use crate::model::Tokenizer;
use crate::prefix::LayoutChoice;
use crate::transport::Secrets;
use crate::workload::{HistoryRule, Synthesizer};

const SETUP_FILE: &str = "setup.json";
const TOKENIZER_FILE: &str = "tokenizer.json";
const CONVERSATIONS_FILE: &str = "conversations.jsonl";
const ANSWERS_FILE: &str = "answers.jsonl";
/// A live load writes its histograms every second, and NFS may show a change a minute late.
const LIVE_LOAD_SILENCE: Duration = Duration::from_secs(90);
const PRIVATE_FOLDER: u32 = 0o700;
const PRIVATE_FILE: u32 = 0o600;

pub struct Unaudited {
    folder: PathBuf,
    pub setup: AuditSetup,
    /// A conversation gets its `SavedConversation` line before its first record.
    pub conversations: LineLog,
    /// Each line is a `SavedAnswer`, and belongs to the same line of `requests.jsonl`.
    pub answers: LineLog,
}

/// How the run's requests were made, and what is to be written from them.
#[derive(Clone, Serialize, Deserialize)]
pub struct AuditSetup {
    pub history_rule: HistoryRule,
    pub synthesizer: Option<Synthesizer>,
    pub layout: LayoutChoice,
    pub image_patch_size: usize,
    pub tokenizer: TokenizerOrigin,
    /// Users start part of the way in, and the warm-up only fills the cache.
    #[serde(default)]
    pub has_entries: bool,
    pub verify_output: bool,
    pub outputs: Vec<OutputFile>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TokenizerOrigin {
    None,
    Builtin,
    File(PathBuf),
}

#[derive(Serialize, Deserialize)]
struct SetupFile {
    #[serde(flatten)]
    setup: AuditSetup,
    /// A copy of the folder has another inode, which tells it from the original.
    folder_inode: u64,
    host: String,
}

/// A file that the user has asked for by its path.
#[derive(Clone, Serialize, Deserialize)]
pub struct OutputFile {
    pub kind: OutputFileKind,
    pub path: PathBuf,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum OutputFileKind {
    Conversations,
    StatsJson,
    Workbook,
    Markdown,
}

#[derive(Serialize, Deserialize)]
pub struct SavedConversation {
    /// This is its position in the workload.
    pub position: usize,
    conversation: Conversation,
    /// A message's own JSON has no place for its count of tokens.
    message_tokens: Vec<Option<u32>>,
}

/// What a record lacks of its attempt.
#[derive(Serialize, Deserialize)]
pub struct SavedAnswer {
    /// This is the script's index, which differs in each pass over the input.
    pub index: usize,
    /// This is the conversation's position in the workload, which is the same in each pass.
    pub position: usize,
    /// This is the number of the sub-agent, or 0 for the main agent.
    #[serde(default)]
    pub stream: usize,
    pub ends_conversation: bool,
    /// It is empty unless the attempt succeeded.
    pub answer: Answer,
    /// This is what `--debug` shows of the attempt.
    pub debug_log: Option<String>,
}

impl Unaudited {
    pub(super) fn create(run_folder: &Path, setup: AuditSetup) -> Result<Self> {
        let folder = run_folder.join(UNAUDITED_FOLDER);
        let created = Self::create_files(&folder, setup);
        let unaudited = created.map_err(|error| cannot_write(&folder, &error))?;
        // The run itself has the tokenizer in memory, so a disk without room need not stop it.
        if let TokenizerOrigin::File(original) = &unaudited.setup.tokenizer {
            let copy = folder.join(TOKENIZER_FILE);
            if copy_tokenizer(original, &copy).is_err() {
                let _ = fs::remove_file(copy);
            }
        }
        Ok(unaudited)
    }

    fn create_files(folder: &Path, setup: AuditSetup) -> io::Result<Self> {
        DirBuilder::new().mode(PRIVATE_FOLDER).create(folder)?;
        let answers = LineLog::create(&folder.join(ANSWERS_FILE), PRIVATE_FILE)?;
        // The lock tells `report` that the run is alive. Some cluster file systems have no locks.
        let _ = answers.file().try_lock();
        let conversations = LineLog::create(&folder.join(CONVERSATIONS_FILE), PRIVATE_FILE)?;

        let folder_inode = folder.metadata()?.ino();
        let mut saved = SetupFile { setup: setup.clone(), folder_inode, host: this_host() };
        saved.setup.outputs.retain(|output| output.path != Path::new("/dev/null"));
        for output in &mut saved.setup.outputs {
            output.path = lasting_path(&output.path).unwrap_or_default();
        }
        if let TokenizerOrigin::File(path) = &mut saved.setup.tokenizer {
            *path = lasting_path(path).unwrap_or_default();
        }
        create_privately(&folder.join(SETUP_FILE))?.write_all(&serde_json::to_vec(&saved)?)?;
        Ok(Self { folder: folder.to_owned(), setup, conversations, answers })
    }

    /// Whether the run's audit is still to be made. Those who may not look inside are told so too.
    pub fn exists_in(run_folder: &Path) -> bool {
        let folder = run_folder.join(UNAUDITED_FOLDER);
        folder.is_dir() && folder.join(ANSWERS_FILE).try_exists().unwrap_or(true)
    }

    /// Takes over what a run has left. Returns None if another process is still using it.
    pub fn take_over(run_folder: &Path) -> Result<Option<Self>> {
        let folder = run_folder.join(UNAUDITED_FOLDER);
        let open = |name| {
            let path = folder.join(name);
            LineLog::open(&path).map_err(|error| cannot_read(&path, &error))
        };
        let answers = open(ANSWERS_FILE)?;
        if matches!(answers.file().try_lock(), Err(TryLockError::WouldBlock)) {
            return Ok(None);
        }
        let conversations = open(CONVERSATIONS_FILE)?;

        let setup_path = folder.join(SETUP_FILE);
        let SetupFile { mut setup, folder_inode, host } = read_json(&setup_path)?;

        let is_original = folder.metadata().is_ok_and(|about| about.ino() == folder_inode);
        // Not every shared file system carries locks from one machine to another.
        if is_original
            && host != this_host()
            && has_changed_lately(&run_folder.join(HISTOGRAMS_FILE))
        {
            return Ok(None);
        }

        // A folder from elsewhere must not name files to overwrite, and neither may a run overwrite
        // what was written after it began. Such outputs go into the run folder.
        for output in &mut setup.outputs {
            let is_free = output.path.is_absolute()
                && !is_newer(&output.path, &setup_path)
                && files::check_writable(&output.path).is_ok();
            if !(is_original && is_free) {
                output.path = run_folder.join(output.kind.name_in_run_folder());
            }
        }
        Ok(Some(Self { folder, setup, conversations, answers }))
    }

    /// Loads the run's tokenizer, if it had one. The original stands in for a missing copy.
    pub fn tokenizer(&self) -> Result<Option<Tokenizer>> {
        let copy = self.folder.join(TOKENIZER_FILE);
        match &self.setup.tokenizer {
            TokenizerOrigin::None => Ok(None),
            TokenizerOrigin::Builtin => Ok(Some(Tokenizer::builtin())),
            TokenizerOrigin::File(original) => {
                let path = if copy.exists() { &copy } else { original };
                let hint = format!("put the model's tokenizer.json in {}", self.folder.display());
                Tokenizer::from_file(path).map(Some).map_err(|error| error.hint(hint))
            }
        }
    }

    /// The answers go first, as they are what says that the audit is unfinished.
    pub fn remove_from(run_folder: &Path) {
        let folder = run_folder.join(UNAUDITED_FOLDER);
        for name in [ANSWERS_FILE, CONVERSATIONS_FILE, TOKENIZER_FILE, SETUP_FILE] {
            let _ = fs::remove_file(folder.join(name));
        }
        let _ = fs::remove_dir(folder);
    }
}

impl OutputFileKind {
    pub fn flag(self) -> &'static str {
        match self {
            Self::Conversations => "--output-file",
            Self::Markdown => "--markdown",
            Self::StatsJson => "--stats-json-output",
            Self::Workbook => "--excel-output",
        }
    }

    fn name_in_run_folder(self) -> &'static str {
        match self {
            Self::Conversations => "recovered-conversations.json",
            Self::Markdown => "recovered-summary.md",
            Self::StatsJson => "recovered-stats.json",
            Self::Workbook => "recovered-statistics.xlsx",
        }
    }
}

impl SavedConversation {
    pub fn new(position: usize, conversation: &Conversation) -> Self {
        let message_tokens = conversation
            .streams()
            .flat_map(Conversation::messages)
            .map(|message| message.tokens)
            .collect();
        Self { position, conversation: conversation.clone(), message_tokens }
    }

    pub fn into_conversation(mut self) -> Conversation {
        let mut counts = self.message_tokens.into_iter();
        for stream in 0..self.conversation.num_streams() {
            for message in self.conversation.stream_mut(stream).messages_mut() {
                message.tokens = counts.next().flatten();
            }
        }
        self.conversation
    }
}

impl SavedAnswer {
    /// A server may echo a key, and no file may hold one.
    pub fn conceal(&mut self, secrets: &Secrets) {
        for text in self.texts() {
            secrets.conceal(text);
        }
    }

    pub fn reveal(&mut self, secrets: &Secrets) {
        for text in self.texts() {
            secrets.reveal(text);
        }
    }

    fn texts(&mut self) -> impl Iterator<Item = &mut String> {
        let Answer { content, reasoning, other, first_chunk, thinking_blocks, .. } =
            &mut self.answer;
        let of_blocks = thinking_blocks.iter_mut().map(|block| &mut block.text);
        [content, reasoning, other, first_chunk].into_iter().chain(of_blocks)
    }
}

/// The path in a form that a later process can use. A pipe has none, and JSON holds only Unicode.
fn lasting_path(path: &Path) -> Option<PathBuf> {
    if files::is_device_or_pipe(path) {
        return None;
    }
    Some(std::path::absolute(path).ok()?.to_str()?.into())
}

fn is_newer(path: &Path, other: &Path) -> bool {
    let modified = |path: &Path| path.metadata().and_then(|about| about.modified()).ok();
    modified(path) > modified(other)
}

fn has_changed_lately(path: &Path) -> bool {
    let modified = path.metadata().and_then(|about| about.modified());
    modified.is_ok_and(|time| time.elapsed().unwrap_or_default() < LIVE_LOAD_SILENCE)
}

fn create_privately(path: &Path) -> io::Result<File> {
    File::options().write(true).create_new(true).mode(PRIVATE_FILE).open(path)
}

fn copy_tokenizer(from: &Path, to: &Path) -> io::Result<()> {
    let json = Tokenizer::json_of(from).map_err(io::Error::other)?;
    create_privately(to)?.write_all(&json)
}
