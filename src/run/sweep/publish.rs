//! Writing a sweep's results, after its runs or again for `report`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use crate::analysis::sweep::SweepSummary;
use crate::analysis::{self, Summary};
use crate::base::error::Exit;
use crate::base::files;
use crate::records::{REPORT_FILE, Reason, SUMMARY_FILE, SweepInfo};
use crate::report::{Naming, Overview, sweep_page, sweep_tables, write_markdown};
use crate::run::publish::Published;

pub struct PublishedSweep {
    pub summary: SweepSummary,
    pub overview: Overview,
    pub published: Published,
    is_search: bool,
}

/// Writes the sweep's summary and report, and its Markdown if that has a path. `was_done_before` says
/// that the user asked for a sweep, and its folder already held every run.
pub fn publish(
    info: &SweepInfo,
    summaries: &BTreeMap<PathBuf, Summary>,
    folder: &Path,
    markdown: Option<&Path>,
    was_done_before: bool,
) -> PublishedSweep {
    let summary = analysis::sweep::summarize(info, summaries);
    // What was made from all of the records is worth more than what the rest would give.
    let has_lost_records =
        summaries.values().any(|run| run.ending.reason == Reason::RecordsMissing);
    let runs: Vec<&Summary> =
        info.points.iter().flat_map(|point| &point.runs).map(|name| &summaries[name]).collect();
    let mut overview = Overview::of_sweep(&summary, &runs);
    if was_done_before {
        overview.mark_as_old(runs[0]);
    }
    let mut published = Published::default();
    if !(has_lost_records && folder.join(SUMMARY_FILE).exists()) {
        published.track(files::replace_with_json(&folder.join(SUMMARY_FILE), &summary));
        let report = folder.join(REPORT_FILE);
        published
            .track_named(sweep_page(&overview, &summary, &info.command).write(&report), &report);
    }
    if let Some(path) = markdown {
        let tables = sweep_tables(&summary, Naming::Words);
        published.track_named(write_markdown(path, &overview, &tables), path);
    }
    PublishedSweep { summary, overview, published, is_search: info.is_search }
}

impl PublishedSweep {
    /// The exit code as far as it depends on the writing and on the points' checks.
    pub fn exit(&self) -> Exit {
        let has_missed = if self.is_search {
            self.summary.search.iter().any(|found| found.best.is_none())
        } else {
            self.summary.points.iter().any(|row| row.passed == Some(false))
        };
        if !self.published.errors.is_empty() {
            Exit::Failure
        } else if has_missed {
            Exit::CheckFailed
        } else {
            Exit::Success
        }
    }
}
