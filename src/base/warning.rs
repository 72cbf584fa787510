//! Reasons to doubt a result. `docs/metrics.md` says when each is raised.

use serde::{Deserialize, Serialize};

/// A reason to doubt a result.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Warning {
    /// Its kind, which keeps its meaning between releases.
    pub code: WarningCode,
    /// What happened, and what to do about it.
    pub message: String,
}

impl Warning {
    pub(crate) fn new(code: WarningCode, message: impl Into<String>) -> Self {
        Self { code, message: message.into() }
    }
}

/// The kinds of [`Warning`]. Files and the terminal spell them in snake case.
#[derive(
    Clone,
    Copy,
    Debug,
    PartialEq,
    Eq,
    Hash,
    PartialOrd,
    Ord,
    Serialize,
    Deserialize,
    strum::Display,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "snake_case")]
#[strum(serialize_all = "snake_case")]
#[non_exhaustive]
pub enum WarningCode {
    /// Something answered at the URL before the server was launched.
    AddressInUse,
    /// Some answers were empty or crowded out by reasoning, so other text went into the history.
    AnswersReplaced,
    /// The context had room for only part of some answers.
    AnswersShortened,
    /// Some arrivals were still held back when the run ended.
    ArrivalsUnserved,
    /// The load is saved, but its token counts and cache audit are still to be made.
    AuditUnfinished,
    /// All the conversations arrived within the first half of the run.
    BriefArrivals,
    /// The server never reported cached tokens.
    CacheUnreported,
    /// The server's cache held some of the prompts before the run.
    CacheWarm,
    /// Requests that were to name a stored response did not, or the server forgot it.
    ChainBroken,
    /// convbench itself fell behind, so some times are too long.
    ClientSaturated,
    /// The shards' clocks disagree.
    ClocksDiffer,
    /// Some requests are too long for the server's context.
    ContextExceeded,
    /// Failures ended some conversations before their last turn.
    ConversationsAbandoned,
    /// The server's Prometheus counters disagree with its replies.
    CountersDisagree,
    /// One of the compared runs has warnings of its own.
    DoubtfulRun,
    /// The input ran out before the requested number of requests.
    FewerRequests,
    /// The server refuses a field, so requests went without it.
    FieldRefused,
    /// Some flags have no effect on the command that they were given to.
    FlagsIgnored,
    /// The server counted reasoning tokens that it did not stream.
    HiddenReasoning,
    /// The server refuses something that some of the conversations hold.
    InputRefused,
    /// The same prompts were sent more than once.
    InputRepeated,
    /// One of the model's files could not be fetched or read, though it may exist.
    ModelFileUnavailable,
    /// The requests spanned under half of the duration.
    MostlyIdle,
    /// A run of users had no steady part, or was still changing in it.
    NoSteadyState,
    /// Lengths were estimated, for want of a tokenizer.
    NoTokenizer,
    /// A streaming request got its reply in one piece.
    NotStreamed,
    /// An SLO's verdict would be the other one without the opening of the run.
    OpeningBurst,
    /// Answers were not as long as requested.
    OutputLengthDiffers,
    /// The run broke a rule of the benchmark that `--preset` names.
    PresetRuleBroken,
    /// The server counted fewer input tokens than were sent.
    PromptTruncated,
    /// The compared runs did not send the same prompts.
    PromptsDiffer,
    /// The run ended within its ramp-up.
    RampUnfinished,
    /// The successes span much less time than the run did.
    RatesOverstated,
    /// The last record in the folder was cut in two.
    RecordCutShort,
    /// The folder holds fewer records than the run saved.
    RecordsMissing,
    /// The replica header did not tell the replicas apart.
    ReplicasUnknown,
    /// A limit held requests of an open loop back.
    RequestsQueued,
    /// Tokens from before a reset still hit after it.
    ResetIneffective,
    /// Nothing confirms that the cache was reset.
    ResetUnverified,
    /// The run was killed during its load.
    RunUnfinished,
    /// The launched server ended during the run.
    ServerExited,
    /// The server was away for a time during the run.
    ServerOutage,
    /// The server was restarted during the run, which emptied its cache.
    ServerRestarted,
    /// The server held requests for a time, and gave no output.
    ServerStalled,
    /// A shard began well after the others.
    ShardLate,
    /// Some of the run's shards are missing or unfinished.
    ShardsMissing,
    /// The shards ended at quite different times.
    ShardsUneven,
    /// The input ran out before the duration.
    ShorterRun,
    /// A comparison has no repeats to tell chance by.
    SingleRuns,
    /// Something between the model and convbench held tokens back, and passed them on together.
    StreamBuffered,
    /// The server counts far more or fewer tokens in a prompt than the local tokenizer does.
    TokenizerDiffers,
    /// The server leaves the input's tools out of the prompt.
    ToolsIgnored,
    /// The runs on one side of a comparison differ in their settings.
    UnlikeRepeats,
    /// Many requests of a comparison have no partner on the other side.
    Unpaired,
    /// The server reported more cached tokens than input tokens.
    UsageImpossible,
    /// The server sent no token counts.
    UsageMissing,
    /// wandb or SwanLab may lack figures of the run.
    VisualizerFailed,
    /// A conversation got no first answer in the warm-up.
    WarmupFailed,
    /// The run went on with fewer open conversations than it was asked to keep.
    WorkingSetShrank,
    /// A code in a run folder that a later release wrote.
    #[serde(other)]
    Other,
}
