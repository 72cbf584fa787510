//! `convbench run`: prepare, send the load, and write the results.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::flags::RunFlags;
use super::outputs::Outputs;
use super::prepare::{self, KeptServer, Model, Prepared};
use crate::analysis::{self, Summary};
use crate::base::error::{Error, Exit, Result};
use crate::base::net::is_loopback;
use crate::base::warning::{Warning, WarningCode};
use crate::input::{self, Input};
use crate::load::{self, Job, Observer, Rendezvous, Signals, Transcript};
use crate::model::TokenCache;
use crate::prefix::PrefixBuilder;
use crate::records::{self, Run, RunFolder, Status};
use crate::report::{Progress, Verbosity, Visualizer, WorkBar, console, dry_run_text, print_json};
use crate::server::GpuWatch;
use crate::transport::Secrets;

/// How long counting may go on once the user has asked to stop at once.
const HURRIED_COUNTING: Duration = Duration::from_secs(1);

/// What outlasts one run of several.
pub struct Session {
    pub signals: Signals,
    pub server: KeptServer,
}

impl Session {
    pub fn start() -> Result<Self> {
        Ok(Self { signals: Signals::install()?, server: None })
    }

    /// A signal stops a launched server, and the failure that follows is not the news.
    pub fn exit(&self, result: Result<Exit>) -> Result<Exit> {
        match (result, self.signals.first()) {
            (Err(_), Some(signal)) => Ok(Exit::Signal(signal)),
            (result, _) => result,
        }
    }
}

/// `built_in` takes the place of the input file.
pub fn execute(mut flags: RunFlags, built_in: Option<Input>) -> Result<Exit> {
    flags.fill_in();
    if flags.output.dry_run {
        checked_outputs(&flags)?;
        let plan = prepare::dry_run(&flags)?;
        let printed = if flags.output.results.json {
            print_json(&plan)
        } else {
            console::result(&dry_run_text(&plan))
        };
        return printed.map(|()| Exit::Success);
    }
    let mut session = Session::start()?;
    let result = replay(&flags, built_in, &mut session, None);
    session.exit(result.map(|ended| ended.exit))
}

fn checked_outputs(flags: &RunFlags) -> Result<Outputs> {
    let output = &flags.output;
    let outputs = Outputs::new(&output.results, flags.load.num_clients, output.quiet);
    RunFolder::check(output.out_dir.as_deref())?;
    outputs.check(
        output.output_file.as_deref(),
        flags.input.input_file.as_deref(),
        output.out_dir.as_deref(),
    )?;
    Ok(outputs)
}

pub struct Ended {
    pub summary: Summary,
    pub folder: PathBuf,
    pub exit: Exit,
}

/// `host` is the observer of a program that embeds the library.
pub fn replay(
    flags: &RunFlags,
    built_in: Option<Input>,
    session: &mut Session,
    host: Option<&mut dyn Observer>,
) -> Result<Ended> {
    let outputs = checked_outputs(flags)?;
    let meeting = prepare::join(flags)?;
    let ended = send_and_publish(flags, built_in, meeting.clone(), outputs, session, host);
    if let (Some(meeting), Err(error)) = (meeting, &ended) {
        meeting.quit(&error.message);
    }
    ended
}

fn send_and_publish(
    flags: &RunFlags,
    built_in: Option<Input>,
    meeting: Option<Arc<Rendezvous>>,
    mut outputs: Outputs,
    Session { signals, server }: &mut Session,
    host: Option<&mut dyn Observer>,
) -> Result<Ended> {
    let output = &flags.output;
    let mut visualizer = output.visualizer.map(Visualizer::find).transpose()?;
    let Prepared { mut job, mut info, model, folder, launched } =
        prepare::prepare(flags, built_in, meeting, signals, server)?;
    job.on_threads = host.is_some();
    if host.is_some() {
        info.command.clear();
    }
    let name = output
        .name
        .clone()
        .unwrap_or_else(|| folder.file_name().unwrap_or_default().to_string_lossy().into());
    visualizer.iter().try_for_each(|visualizer| visualizer.begin(&name, &info.settings))?;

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
    let mut observers: Vec<&mut dyn Observer> = vec![&mut progress];
    observers.extend(visualizer.as_mut().map(|visualizer| visualizer as &mut dyn Observer));
    observers.extend(host.map(|host| host as &mut dyn Observer));
    let (mut run, mut transcript) = load::run(&job, info, &mut folder, signals, &mut observers)?;
    progress.end_phase();

    run.info.gpu = gpu.and_then(GpuWatch::finish);
    if let Some(Err(exited)) = launched.as_ref().map(|server| server.check_running()) {
        run.info
            .warnings
            .push(Warning::new(WarningCode::ServerExited, format!("During the run {exited}")));
    }
    run.info.verification =
        output.verify_output.then(|| load::verify(&transcript, &job.workload, &secrets));
    tokenize(&mut run, &mut transcript, &job, &model, flags, signals);
    let summary = analysis::summarize(&mut run);

    outputs.track(records::write_records(&folder.path, &run.records), None);
    outputs
        .track(run.prefixes.iter().try_for_each(|prefixes| folder.write_prefixes(prefixes)), None);
    outputs.track(folder.write_histograms(&run.histograms), None);
    outputs.track(folder.write_info(&run.info), None);
    if let Some(path) = &output.output_file {
        let answered = transcript.conversations(&job.workload, &run.records, &secrets);
        outputs.track(input::write_conversations(path, answered), Some(path));
    }
    let exit = outputs.publish(&run, &summary, &folder.path);
    let signals_so_far = signals.count().min(1);
    if let Some(Err(problem)) = visualizer
        .map(|visualizer| visualizer.finish(&summary, || signals.count() <= signals_so_far))
    {
        console::warning(WarningCode::VisualizerFailed, &secrets.scrub(&problem));
    }
    if summary.status == Status::Failed && !job.on_threads {
        console::error(&Error::system(summary.ending.message.clone()));
    }
    let exit = match (summary.status, signals.first()) {
        (Status::Failed, _) => Exit::Failure,
        (_, Some(signal)) => Exit::Signal(signal),
        _ => exit,
    };
    Ok(Ended { summary, folder: folder.path, exit })
}

/// The work that waited for the end of the load. A second signal cuts it short, as does one that
/// comes during it.
fn tokenize(
    run: &mut Run,
    transcript: &mut Transcript,
    job: &Job,
    model: &Model,
    flags: &RunFlags,
    signals: &Signals,
) {
    let (began, tolerated) = (Instant::now(), signals.count().min(1));
    let progress = |task| {
        let mut bar = WorkBar::new(task, flags.output.quiet);
        move |done, total| {
            bar.show(done, total);
            signals.count() <= tolerated || began.elapsed() < HURRIED_COUNTING
        }
    };
    let (pieces, image_patch_size) =
        (model.tokenizer.as_ref().ok().map(TokenCache::new), flags.input.image_patch_size);
    load::complete_records(
        &mut run.records,
        transcript,
        &job.workload,
        pieces.as_ref(),
        image_patch_size,
        progress("counting tokens"),
    );

    let Some(pieces) = &pieces else { return };
    let (layout, problem) = model.layout(job.codec.options());
    let setup = &mut run.info.cache;
    setup.template_problem = problem;
    setup.bytes_per_token = model.bytes_per_token(run.info.server.cache.value_type.as_deref());
    let builder = PrefixBuilder {
        layout,
        pieces,
        synthesizer: job.workload.synthesizer.as_ref(),
        image_patch_size,
        is_for_shard: job.meeting.is_some(),
    };
    run.prefixes = load::trace_prefixes(
        job,
        transcript,
        &run.records,
        &builder,
        progress("auditing the cache"),
    );
}
