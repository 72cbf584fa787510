//! `run.json`: what was asked for, of which server, and how it ended.

use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::interruption::Interruptions;
use super::settings::Settings;
use super::shards::ShardInfo;
use crate::base::text::counted;
use crate::base::warning::Warning;
use crate::server::{GpuMemory, ServerInfo};

pub const FORMAT_VERSION: u32 = 1;

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct RunInfo {
    pub format_version: u32,
    pub tool_version: String,
    /// The wall-clock time that records count from, in RFC 3339.
    pub started_at: String,
    pub settings: Settings,
    /// The arguments that repeat the run, with secrets masked.
    #[serde(default)]
    pub command: Vec<String>,
    pub input: InputInfo,
    pub server: ServerInfo,
    /// It is written when the last request ends, so a load that was killed has none.
    pub ending: Option<Ending>,
    /// The number of records that the load saved, which is written with the ending.
    pub num_records: Option<u64>,
    pub verification: Option<Verification>,
    pub gpu: Option<GpuMemory>,
    #[serde(default)]
    pub cache: CacheSetup,
    /// Only an open loop has arrivals.
    pub offered: Option<Offered>,
    pub shard: Option<ShardInfo>,
    #[serde(default)]
    pub interruptions: Interruptions,
    /// Warnings that can't be told from the records.
    #[serde(default)]
    pub warnings: Vec<Warning>,
}

impl RunInfo {
    pub fn is_one_of_several_shards(&self) -> bool {
        self.shard.as_ref().is_some_and(|info| info.shard.count > 1)
    }

    /// The seconds of `--duration`, if that is what ended the load.
    pub fn reached_duration(&self) -> Option<f64> {
        let is_reached = self.ending.as_ref()?.reason == Reason::DurationReached;
        if is_reached { self.settings.duration } else { None }
    }
}

/// The arrivals that were due while requests could start.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Offered {
    pub arrivals: u64,
    /// The first arrival's time on the timetable.
    pub first_sec: f64,
    /// The last arrival's time on the timetable.
    pub last_sec: f64,
    /// The arrivals that were still waiting to send their first request when the run ended.
    pub unserved: u64,
}

impl Offered {
    pub fn plus(self, other: Self) -> Self {
        Self {
            arrivals: self.arrivals + other.arrivals,
            first_sec: self.first_sec.min(other.first_sec),
            last_sec: self.last_sec.max(other.last_sec),
            unserved: self.unserved + other.unserved,
        }
    }
}

/// What the cache audit needs to know beside the records.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct CacheSetup {
    /// A token's room in the model's KV cache.
    pub bytes_per_token: Option<u64>,
    /// When the GPU tier was emptied, after the warm-up.
    pub reset_at_ms: Option<f64>,
    pub metrics_urls: Vec<String>,
    /// Why the model's own chat template was not used.
    pub template_problem: Option<String>,
}

#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct InputInfo {
    pub format: String,
    /// The counts are of the part that was read, which with `-n` may not be the whole file.
    pub conversations: usize,
    pub subagents: usize,
    pub requests: u64,
    /// Whether it is a file of prompts, and not a trace or generated.
    pub has_own_text: bool,
    /// What was mended or skipped.
    pub notes: Vec<String>,
    pub generator: Option<Map<String, Value>>,
}

/// How a run ended. The variants go from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Status {
    /// The load ran to its planned end.
    Complete,
    /// The load was cancelled or killed, or its folder is not whole.
    Interrupted,
    /// The server or this machine ended the load.
    Failed,
}

/// The turns that were sent, left, abandoned and skipped add up to those of the input and the repeated
/// ones. A load that was killed has no counts, and the first release saved only `turns_left`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Ending {
    pub reason: Reason,
    pub message: String,
    /// The turns that had an attempt, in the warm-up or after it.
    pub turns_sent: Option<u64>,
    /// The turns that were still to come, in the part of the input that was read.
    pub turns_left: Option<u64>,
    /// The turns that were never sent, because a failure had ended their conversation.
    pub turns_abandoned: Option<u64>,
    /// The turns that lay before the places where `--start-at` began.
    pub turns_skipped: Option<u64>,
    /// The turns of the conversations that `--repeat` began again.
    pub turns_repeated: Option<u64>,
    pub conversations_abandoned: Option<u64>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Reason {
    InputExhausted,
    CountReached,
    DurationReached,
    EarlyStop,
    Signal,
    /// A program that uses the library stopped it.
    Cancelled,
    /// The run never wrote its ending.
    Unfinished,
    /// The folder has lost records since the run.
    RecordsMissing,
    NothingSucceeded,
    ServerGone,
    ErrorRate,
    WorkerDied,
    WorkerFrozen,
    WriteFailed,
    ResetFailed,
    ShardLost,
    /// This machine could open no more connections.
    ClientLimit,
}

impl Ending {
    pub fn unfinished() -> Self {
        Reason::Unfinished
            .because("the run wrote no ending: it was killed, ran out of disk, or is still going")
    }

    pub fn early_stop(turns_left: u64) -> Self {
        Reason::EarlyStop.because(format!(
            "stopped early with {} left, as a finished conversation could not be replaced \
             (--no-early-stop sends all)",
            counted(turns_left, "turn")
        ))
    }
}

impl Reason {
    pub fn status(self) -> Status {
        use Reason::*;
        match self {
            InputExhausted | CountReached | DurationReached | EarlyStop => Status::Complete,
            Signal | Cancelled | Unfinished | RecordsMissing => Status::Interrupted,
            NothingSucceeded | ServerGone | ErrorRate | WorkerDied | WorkerFrozen | WriteFailed
            | ResetFailed | ShardLost | ClientLimit => Status::Failed,
        }
    }

    pub fn because(self, message: impl Into<String>) -> Ending {
        Ending {
            reason: self,
            message: message.into(),
            turns_sent: None,
            turns_left: None,
            turns_abandoned: None,
            turns_skipped: None,
            turns_repeated: None,
            conversations_abandoned: None,
        }
    }
}

/// The result of `--verify-output`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Verification {
    pub compared: u64,
    /// Turns whose request failed, or whose output was all of a kind that the dataset does not hold.
    pub unchecked: u64,
    /// Only each conversation's first is kept, as later answers follow from a different history.
    pub mismatches: Vec<Mismatch>,
}

impl Verification {
    pub fn add(&mut self, other: Self) {
        self.compared += other.compared;
        self.unchecked += other.unchecked;
        self.mismatches.extend(other.mismatches);
    }

    pub fn passed(&self) -> bool {
        self.compared > 0 && self.unchecked == 0 && self.mismatches.is_empty()
    }
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Mismatch {
    pub conversation_id: String,
    pub turn: u32,
    /// How many characters the two have in common before they part.
    pub offset: usize,
    /// A few words of the expected text from there on.
    pub expected: String,
    /// A few words of the received text from there on.
    pub received: String,
}

impl Mismatch {
    pub fn between(conversation_id: &str, turn: u32, expected: &str, received: &str) -> Self {
        const CHARS_SHOWN: usize = 40;
        let offset = expected.chars().zip(received.chars()).take_while(|(a, b)| a == b).count();
        let from_there = |text: &str| text.chars().skip(offset).take(CHARS_SHOWN).collect();
        Self {
            conversation_id: conversation_id.into(),
            turn,
            offset,
            expected: from_there(expected),
            received: from_there(received),
        }
    }
}
