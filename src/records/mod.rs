//! What a run leaves behind. Everything that a person reads is worked out from these files.

mod fingerprint;
mod folder;
mod histogram;
mod payload;
mod reading;
mod record;
mod run_info;
mod scrape;
mod shards;
mod sweep;

pub use fingerprint::Fingerprint;
pub use folder::{
    DETERMINISM_FILE, MEETING_FOLDER, REPORT_FILE, RunFolder, SERVER_LOG_FILE, SUMMARY_FILE,
    write_records,
};
pub use histogram::{Buckets, Histogram, Histograms};
pub use payload::Payload;
pub use reading::{Run, for_each_payload, runs_in};
pub use record::{Phase, Record, TokenSource, Verdict};
pub use run_info::{
    CacheSetup, Ending, ExportFormat, FORMAT_VERSION, InputInfo, Mismatch, Offered, Reason,
    RunInfo, Settings, Status, Verification,
};
pub use scrape::Scrape;
pub use shards::{MOST_SHARDS, Part, ShardInfo, shard_folder};
pub use sweep::{Choice, Point, SweepInfo};
