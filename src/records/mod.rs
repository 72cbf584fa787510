//! What a run leaves behind. Everything that a person reads is worked out from these files.

mod column;
mod facts;
mod fingerprint;
mod folder;
mod histogram;
mod interruption;
mod json;
mod line_log;
mod merging;
mod payload;
mod reading;
mod record;
mod run_info;
mod scrape;
mod settings;
mod shards;
mod sweep;
mod table;
mod unaudited;
mod writer;

pub use facts::{Facts, LATE_MS};
pub use fingerprint::Fingerprint;
pub use folder::{
    DETERMINISM_FILE, ExportFormat, RENDEZVOUS_FOLDER, REPORT_FILE, RunFolder, SERVER_LOG_FILE,
    SUMMARY_FILE,
};
pub use histogram::{Buckets, Histogram, Histograms};
pub use interruption::{Interruptions, Interval};
pub use line_log::{LineLog, LineReader};
pub use merging::run_folders_of;
pub use payload::Payload;
pub use reading::{
    MergedShard, Run, for_each_payload, has_load_ended, num_summarized_records, runs_in,
};
pub use record::{Phase, Record, TokenSource, Verdict};
pub use run_info::{
    CacheSetup, Ending, FORMAT_VERSION, InputInfo, Mismatch, Offered, Reason, RunInfo, Status,
    Verification,
};
pub use scrape::{Scrape, ScrapeSeries};
pub use settings::{Settings, is_set};
pub use shards::{MOST_SHARDS, ShardInfo, shard_folder};

pub use sweep::{NamedValue, SavedPoint, SweepInfo};
pub use table::{CacheFields, Fields, RecordTable, Row};
pub use unaudited::{
    AuditSetup, OutputFile, OutputFileKind, SavedAnswer, SavedConversation, TokenizerOrigin,
    Unaudited,
};
pub use writer::{RunWriter, write_histograms, write_info, write_prefixes, write_records};
