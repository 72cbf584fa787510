//! `convbench run`: prepare, send the load, and write the results.

use std::time::{Duration, Instant};

use super::flags::RunFlags;
use super::outputs::Outputs;
use super::prepare::{self, Prepared};
use crate::base::error::{Error, Exit, Result};
use crate::base::net::is_loopback;
use crate::coordinator::{self, Signals};
use crate::input::{self, Input};
use crate::records::{RunFolder, Status, Warning};
use crate::report::{Progress, Verbosity, WorkBar, console};
use crate::server::{GpuWatch, Secrets};

/// How long counting may go on once the user has asked to stop at once.
const HURRIED_COUNTING: Duration = Duration::from_secs(1);

/// `built_in` takes the place of the input file.
pub fn execute(mut flags: RunFlags, built_in: Option<Input>) -> Result<Exit> {
    let signals = Signals::install()?;
    if flags.input.prompt.is_some() {
        flags.input.repeat = true;
        flags.load.max_num_requests.get_or_insert(flags.load.num_clients);
    }
    let output = &flags.output;
    let mut outputs = Outputs::new(&output.results, flags.load.num_clients, output.quiet);
    RunFolder::check(output.out_dir.as_deref())?;
    outputs.check(
        output.output_file.as_deref(),
        flags.input.input_file.as_deref(),
        output.out_dir.as_deref(),
    )?;
    let prepared = prepare::prepare(&flags, built_in, &signals);
    // A signal stops a launched server, and the probe's failure that follows is not the news.
    if let Some(signal) = signals.first() {
        return Ok(Exit::Signal(signal));
    }
    let Prepared { job, info, tokenizer, folder, launched } = prepared?;

    let secrets = Secrets::of(&job.access);
    let mut folder = RunFolder::claim(folder)?;
    let verbosity = Verbosity {
        quiet: output.quiet,
        verbose: output.verbose,
        print_content: output.print_content,
        log_every: output.log_every.map(|every| every as u64),
    };
    let mut progress = Progress::new(verbosity, secrets.clone());
    // The GPUs of this machine say nothing of a server on another.
    let gpu = (launched.is_some() || is_loopback(job.access.address.url())).then(GpuWatch::start);
    let (mut run, mut transcript) =
        coordinator::run(&job, info, &mut folder, &signals, &mut progress)?;
    progress.end_phase();

    run.info.gpu = gpu.and_then(GpuWatch::finish);
    if let Some(Err(exited)) = launched.as_ref().map(|server| server.check_running()) {
        run.info.warnings.push(Warning::new("server_exited", format!("During the run {exited}")));
    }
    run.info.verification =
        output.verify_output.then(|| coordinator::verify(&transcript, &job.workload, &secrets));
    let go_on = counting_progress(&signals, output.quiet);
    coordinator::complete_records(
        &mut run.records,
        &mut transcript,
        &job.workload,
        tokenizer.as_ref(),
        flags.input.image_patch_size,
        go_on,
    );

    outputs.track(folder.replace_records(&run.records), None);
    outputs.track(folder.write_histograms(&run.histograms), None);
    outputs.track(folder.write_info(&run.info), None);
    if let Some(path) = &output.output_file {
        let answered = transcript.conversations(&job.workload, &run.records, &secrets);
        outputs.track(input::write_conversations(path, answered), Some(path));
    }
    let (summary, exit) = outputs.publish(&run, &folder.path);
    if summary.status == Status::Failed {
        console::error(&Error::broken(summary.ending.message));
    }
    Ok(match (summary.status, signals.first()) {
        (Status::Failed, _) => Exit::Broken,
        (_, Some(signal)) => Exit::Signal(signal),
        _ => exit,
    })
}

/// Shows the counting, and cuts it short after a second signal or one that comes during it.
fn counting_progress(signals: &Signals, quiet: bool) -> impl FnMut(u64, u64) -> bool {
    let mut bar = WorkBar::new("counting tokens", quiet);
    let (began, tolerated) = (Instant::now(), signals.count().min(1));
    move |done, total| {
        bar.show(done, total);
        signals.count() <= tolerated || began.elapsed() < HURRIED_COUNTING
    }
}
