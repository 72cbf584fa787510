//! From a load that has ended on disk to its published results. A run does this straight after its
//! load, and `convbench report` does the same for a run that was killed before it was through.

use std::path::Path;

use super::publish::Published;
use crate::analysis::{Summary, summarize};
use crate::audit::{AuditEnd, Auditor};
use crate::base::error::Result;
use crate::base::warning::WarningCode;
use crate::model::Tokenizer;
use crate::records::{self, OutputFileKind, Reason, Run, Unaudited};
use crate::report::WorkBar;
use crate::transport::Secrets;

pub struct AuditContext<'a> {
    pub tokenizer: Option<&'a Tokenizer>,
    pub secrets: &'a Secrets,
    pub should_stop: &'a (dyn Fn() -> bool + Sync),
    pub on_progress: &'a mut dyn FnMut(u64, u64),
}

/// Every file is tried, whatever became of the others. The load's text is removed only once all of
/// them are written, so that whatever is missing can still be made.
pub fn finish(
    run: &mut Run,
    folder: &Path,
    unaudited: &Unaudited,
    context: AuditContext,
) -> (Summary, Published) {
    let mut published = Published::default();
    let is_audited = match audit(run, unaudited, context, &mut published) {
        Ok(end) => end == AuditEnd::Finished,
        Err(error) => {
            published.errors.push(error);
            false
        }
    };
    published.track(records::write_info(folder, &run.info));
    if !is_audited {
        run.note_unfinished_audit(folder);
    }

    let summary = summarize(run);
    published.track(records::write_records(folder, &run.records));
    if let Some(prefixes) = &run.prefixes {
        published.track(records::write_prefixes(folder, prefixes));
    }
    published.track(records::write_histograms(folder, &run.histograms));
    published.write_results(run, &summary, folder, &unaudited.setup.outputs);
    if is_audited && published.errors.is_empty() {
        unaudited.remove();
    }
    (summary, published)
}

fn audit(
    run: &mut Run,
    unaudited: &Unaudited,
    context: AuditContext,
    published: &mut Published,
) -> Result<AuditEnd> {
    let AuditContext { tokenizer, secrets, should_stop, on_progress } = context;
    let auditor = Auditor::new(unaudited, run.records.len(), tokenizer, secrets, should_stop)?;
    if auditor.audit(run, on_progress)? == AuditEnd::Stopped {
        return Ok(AuditEnd::Stopped);
    }
    for output in &unaudited.setup.outputs {
        if output.kind == OutputFileKind::Conversations {
            let written = auditor.write_conversations(&output.path, &run.records);
            published.track_named(written, &output.path);
        }
    }
    Ok(AuditEnd::Finished)
}

/// Finishes the run in this folder, if it was interrupted. A run that is still going is left alone.
pub fn finish_interrupted(folder: &Path, quiet: bool) -> Result<Published> {
    if !Unaudited::exists_in(folder) {
        return Ok(Published::default());
    }
    // The lock comes first, so that the files cannot change after they are read.
    let Some(unaudited) = Unaudited::take_over(folder)? else { return Ok(Published::default()) };
    let mut run = Run::read(folder)?;
    if run.has_warning(WarningCode::RecordsMissing) || may_be_running_elsewhere(&run) {
        return Ok(Published::default());
    }
    run.info.warnings.retain(|warning| warning.code != WarningCode::AuditUnfinished);

    let tokenizer = if unaudited.setup.has_builtin_tokenizer {
        Some(Tokenizer::builtin())
    } else if unaudited.tokenizer_path().exists() {
        Some(Tokenizer::from_file(&unaudited.tokenizer_path())?)
    } else {
        None
    };
    let mut bar = WorkBar::new("auditing the cache", quiet);
    let context = AuditContext {
        tokenizer: tokenizer.as_ref(),
        secrets: &Secrets::default(),
        should_stop: &|| false,
        on_progress: &mut |done, total| bar.show(done, total),
    };
    let (_, published) = finish(&mut run, folder, &unaudited, context);
    Ok(published)
}

/// Not every shared file system carries locks between machines, so a shard whose load has not ended
/// is finished only on its own.
fn may_be_running_elsewhere(run: &Run) -> bool {
    let Some(shard) = &run.info.shard else { return false };
    let has_ended = run.info.ending.as_ref().is_some_and(|own| own.reason != Reason::Unfinished);
    !has_ended && nix::unistd::gethostname().unwrap_or_default() != shard.host.as_str()
}
