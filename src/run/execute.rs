//! One run, from its spec to its published results.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::finish::{self, AuditContext};
use super::prepare::{self, Prepared};
use super::publish::{self, Published};
use super::session::{Session, SessionState};
use super::settings;
use crate::analysis::Summary;
use crate::audit::ServerPrompts;
use crate::base::cancel::CancelToken;
use crate::base::error::{Exit, Result};
use crate::base::memory::return_freed_memory;
use crate::base::warning::WarningCode;
use crate::load::{self, Announcer, Job, Observer, Rendezvous, SavedLoad};
use crate::model::Model;
use crate::records::{
    AuditSetup, OutputFile, Reason, RunFolder, RunInfo, RunWriter, Status, TokenizerOrigin,
};
use crate::report::{DryRun, Progress, Verbosity, Visualizer, console};
use crate::spec::RunSpec;
use crate::transport::Secrets;

/// The audit may go on this long after a cancel, so that a small run is still finished.
const AUDIT_GRACE: Duration = Duration::from_secs(1);

pub struct FinishedRun {
    pub summary: Summary,
    pub folder: PathBuf,
    pub published: Published,
    visualizer: Option<Visualizer>,
    secrets: Secrets,
}

/// Fails only before the first request. Whatever goes wrong later is in the results.
pub fn execute(
    mut spec: RunSpec,
    session: &Session,
    observer: Option<&mut dyn Observer>,
) -> Result<FinishedRun> {
    spec.resolve();
    let outputs = checked_outputs(&spec)?;
    let rendezvous = prepare::join_shards(&spec)?;
    let result = prepare_and_run(&spec, outputs, rendezvous.clone(), session, observer);
    if let (Some(rendezvous), Err(error)) = (rendezvous, &result) {
        rendezvous.quit(&error.message);
    }
    result
}

/// What the run would do. Nothing is sent, launched or written.
pub fn dry_run(mut spec: RunSpec) -> Result<DryRun> {
    spec.resolve();
    checked_outputs(&spec)?;
    prepare::dry_run(&spec)
}

/// The spec as it may be shown or saved, without secrets or prompts.
pub fn masked_spec(spec: &RunSpec) -> Result<RunSpec> {
    // The result keeps to what was given, but its server's address may follow from other settings.
    let mut resolved = spec.clone();
    resolved.resolve();
    let (http, codec) = prepare::connection(&resolved)?;
    Ok(settings::masked(spec, &http, codec.options()))
}

fn checked_outputs(spec: &RunSpec) -> Result<Vec<OutputFile>> {
    let out_dir = spec.output.out_dir.as_deref();
    RunFolder::check(out_dir)?;
    let outputs = publish::output_files(&spec.output, spec.load.num_clients);
    publish::check_output_files(&outputs, spec.input.path(), out_dir)?;
    Ok(outputs)
}

fn prepare_and_run(
    spec: &RunSpec,
    outputs: Vec<OutputFile>,
    rendezvous: Option<Arc<Rendezvous>>,
    session: &Session,
    observer: Option<&mut dyn Observer>,
) -> Result<FinishedRun> {
    let mut visualizer = spec.output.visualizer.map(Visualizer::find).transpose()?;
    let Prepared { mut job, info, model, layout, folder } =
        prepare::prepare(spec, rendezvous, session)?;
    if let Some(visualizer) = &visualizer {
        let folder_name = folder.file_name().unwrap_or_default().to_string_lossy();
        visualizer.begin(spec.output.name.as_deref().unwrap_or(&folder_name), &info.settings)?;
    }

    let tokenizer = match (&model.tokenizer_path, model.tokenizer()) {
        (Some(path), _) => TokenizerOrigin::File(path.clone()),
        (None, Some(_)) => TokenizerOrigin::Builtin,
        (None, None) => TokenizerOrigin::None,
    };
    let setup = AuditSetup {
        history_rule: job.workload.history_rule,
        synthesizer: job.workload.synthesizer.clone(),
        layout,
        image_patch_size: spec.input.image_patch_size,
        tokenizer,
        has_entries: !job.workload.entries.is_empty(),
        verify_output: spec.checks.verify_output,
        outputs,
    };
    session.set_state(SessionState::Unsaved);
    let writer = RunWriter::claim(folder, setup)?;

    let verbosity = Verbosity {
        quiet: !spec.display.progress,
        verbose: spec.display.verbose,
        log_every: spec.display.log_every.map(|every| every as u64),
    };
    let slos = spec.checks.slos.iter().map(|slo| slo.value.clone()).collect();
    let to_print =
        if spec.display.print_content { Some(job.workload.conversations.clone()) } else { None };
    let secrets = job.secrets.clone();
    let mut progress = Progress::new(verbosity, to_print, secrets.clone(), slos);
    let mut observers: Vec<&mut dyn Observer> = vec![&mut progress];
    if let Some(visualizer) = &mut visualizer {
        observers.push(visualizer);
    }
    if let Some(observer) = observer {
        observers.push(observer);
    }
    let (summary, published) =
        load::follow(&secrets, &writer, &session.cancel, observers, |announcer| {
            load_and_finish(&mut job, info, &model, &writer, session, announcer)
        })?;
    Ok(FinishedRun { summary, folder: writer.folder, published, visualizer, secrets })
}

/// This runs on a thread of its own, and prints nothing, so that no reader can hold it up.
fn load_and_finish(
    job: &mut Job,
    info: RunInfo,
    model: &Model,
    writer: &RunWriter,
    session: &Session,
    announcer: &Announcer,
) -> Result<(Summary, Published)> {
    let cancel = &session.cancel;
    let SavedLoad { info, histograms } = match load::send_load(job, info, writer, cancel, announcer)
    {
        Ok(saved) => saved,
        Err(error) => {
            writer.release();
            return Err(error);
        }
    };
    // The cancel that ended the load asked for its results, and only another stops the audit.
    let reason = info.ending.as_ref().map(|ending| ending.reason);
    let cancels_spent = usize::from(matches!(reason, Some(Reason::Signal | Reason::Cancelled)));
    let began = Instant::now();
    // The audit reads the conversations back a few at a time, and needs their room.
    job.workload.conversations = Vec::new();
    return_freed_memory();
    let mut run = writer.read_back(info, histograms)?;
    let context = AuditContext {
        tokenizer: model.tokenizer(),
        server: job.server_tokenizer.as_ref().map(|tokenizer| ServerPrompts {
            tokenizer,
            workload: &job.workload,
            codec: &job.codec,
        }),
        secrets: &job.secrets,
        should_stop: &|| cancel.times_cancelled() > cancels_spent && began.elapsed() > AUDIT_GRACE,
        on_progress: &mut |done, total| announcer.audit_progressed(done, total),
        on_folder_written: &|| session.set_state(SessionState::Saved),
    };
    Ok(finish::finish(&mut run, &writer.folder, &writer.unaudited, context))
}

impl FinishedRun {
    /// Sends the summary to the visualizer, if there is one. That can take minutes, so the command
    /// prints its results first.
    pub fn upload(&mut self, cancel: &CancelToken) {
        let Some(visualizer) = self.visualizer.take() else { return };
        let cancels_spent = cancel.times_cancelled().min(1);
        let go_on = || cancel.times_cancelled() <= cancels_spent;
        if let Err(problem) = visualizer.finish(&self.summary, go_on) {
            console::warning(WarningCode::VisualizerFailed, &self.secrets.scrub(&problem));
        }
    }

    pub fn exit(&self, cancel: &CancelToken) -> Exit {
        if self.summary.status == Status::Failed {
            return Exit::Failure;
        }
        match cancel.signal() {
            Some(signal) => Exit::Signal(signal),
            None => self.published.exit(&self.summary),
        }
    }
}
