//! From a load that has ended on disk to its published results. A run does this straight after its
//! load, and `convbench report` does the same for a run that was killed before it was through.

use std::path::Path;

use super::publish::Published;
use crate::analysis::{Summary, summarize};
use crate::audit::{AuditEnd, Auditor, ServerPrompts};
use crate::base::error::Result;
use crate::base::memory::return_freed_memory;
use crate::base::warning::WarningCode;
use crate::model::Tokenizer;
use crate::records::{self, OutputFileKind, Run, Unaudited};
use crate::report::WorkBar;
use crate::transport::Secrets;

pub struct AuditContext<'a> {
    pub tokenizer: Option<&'a Tokenizer>,
    /// It is None once the run's own process has ended, since the server may be another by then.
    pub server: Option<ServerPrompts<'a>>,
    pub secrets: &'a Secrets,
    pub should_stop: &'a (dyn Fn() -> bool + Sync),
    pub on_progress: &'a mut dyn FnMut(u64, u64),
    /// This is called once the run folder has its results, before the other outputs are written.
    pub on_folder_written: &'a dyn Fn(),
}

/// Every file is tried, whatever became of the others. The load's text is removed only once all of
/// them are written, so that whatever is missing can still be made.
pub fn finish<'a>(
    run: &mut Run,
    folder: &Path,
    unaudited: &'a Unaudited,
    mut context: AuditContext<'a>,
) -> (Summary, Published) {
    let mut published = Published::default();
    let auditor = audit(run, unaudited, &mut context).unwrap_or_else(|error| {
        published.errors.push(error);
        None
    });
    return_freed_memory();
    // A load that was killed has no count, and needs one if a later loss is to be noticed.
    run.info.num_records.get_or_insert(run.records.len() as u64);
    published.track(records::write_info(folder, &run.info));
    if auditor.is_none() {
        run.note_unfinished_audit(folder);
    }

    let summary = summarize(run);
    published.track(records::write_records(folder, &run.records));
    if let Some(prefixes) = &run.prefixes {
        published.track(records::write_prefixes(folder, prefixes));
    }
    published.track(records::write_histograms(folder, &run.histograms));
    published.write_folder(run, &summary, folder, &|_| true);
    (context.on_folder_written)();

    // These come last, since one may be a pipe that blocks. They wait for a finished audit, since
    // they have no place for a warning that their figures are incomplete.
    let Some(auditor) = auditor else { return (summary, published) };
    let outputs = &unaudited.setup.outputs;
    for output in outputs.iter().filter(|output| output.kind == OutputFileKind::Conversations) {
        published
            .track_named(auditor.write_conversations(&output.path, &run.records), &output.path);
    }
    published.write_outputs(run, &summary, outputs);
    match published.errors.last_mut() {
        None => Unaudited::remove_from(folder),
        Some(error) => {
            error.hint = Some(format!(
                "`convbench report {}` tries again; until then that folder holds the run's prompts \
                 and answers",
                folder.display()
            ));
        }
    }
    (summary, published)
}

/// Returns the auditor if it got to the end.
fn audit<'a>(
    run: &mut Run,
    unaudited: &'a Unaudited,
    context: &mut AuditContext<'a>,
) -> Result<Option<Auditor<'a>>> {
    let AuditContext { tokenizer, secrets, should_stop, .. } = *context;
    let auditor = Auditor::new(unaudited, run.records.len(), tokenizer, secrets, should_stop)?;
    if auditor.audit(run, &mut context.on_progress)? == AuditEnd::Stopped {
        return Ok(None);
    }
    if let Some(server) = &context.server {
        auditor.use_server_tokens(run, server, &mut context.on_progress)?;
    }
    Ok(Some(auditor))
}

/// Finishes the run in this folder, if it was interrupted. Returns None if it is still going.
pub fn finish_interrupted(folder: &Path, quiet: bool) -> Result<Option<Published>> {
    if !Unaudited::exists_in(folder) {
        // A kill in the middle of the removal leaves some of the text behind.
        if records::has_load_ended(folder) {
            Unaudited::remove_from(folder);
        }
        return Ok(Some(Published::default()));
    }
    // The lock comes first, so that the files cannot change after they are read.
    let Some(unaudited) = Unaudited::take_over(folder)? else { return Ok(None) };
    let mut run = Run::read(folder)?;
    if run.has_warning(WarningCode::RecordsMissing) {
        return Ok(Some(Published::default()));
    }
    run.info.warnings.retain(|warning| warning.code != WarningCode::AuditUnfinished);

    let tokenizer = unaudited.tokenizer()?;
    let mut bar = WorkBar::new("auditing the cache", quiet);
    let context = AuditContext {
        tokenizer: tokenizer.as_ref(),
        server: None,
        secrets: &Secrets::default(),
        should_stop: &|| false,
        on_progress: &mut |done, total| bar.show(done, total),
        on_folder_written: &|| {},
    };
    let (_, published) = finish(&mut run, folder, &unaudited, context);
    Ok(Some(published))
}
