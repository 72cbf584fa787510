//! From flags to a job. Whatever can be found wrong without the server is found first.

mod access;
mod cache;
mod contact;
mod load;
mod model;
mod request;
mod settings;
mod shard;
mod source;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use contact::Contact;
pub use model::Model;
use settings::settings;
pub use settings::{command, fingerprint};
pub use shard::join;
pub use source::length_rule;

use super::flags::RunFlags;
use crate::analysis::Slo;
use crate::base::error::Result;
use crate::base::text::counted;
use crate::dialect::{Api, Codec, RequestOptions};
use crate::input::Input;
use crate::load::{Job, Rendezvous, Signals};
use crate::plan::Plan;
use crate::records::{CacheSetup, FORMAT_VERSION, Fingerprint, InputInfo, RunFolder, RunInfo};
use crate::report::{DryRun, WorkBar, console};
use crate::server::{AdminClient, Launched, ServerInfo};
use crate::transport::{Address, HttpConfig};
use crate::workload::Workload;

pub struct Prepared {
    pub job: Job,
    pub info: RunInfo,
    pub model: Model,
    pub folder: PathBuf,
    pub launched: Option<Arc<Launched>>,
}

/// A server that one run has launched, for the next to use if its command is the same.
pub type KeptServer = Option<(String, Arc<Launched>)>;

/// What is to be sent.
struct Load {
    model: Model,
    /// These two are of the whole run, and the rest of this shard.
    input: InputInfo,
    whole_plan: Plan,
    workload: Workload,
    plan: Plan,
    terms: Fingerprint,
    early_stop_waived: bool,
    num_workers: usize,
}

/// What can be found wrong from the flags alone.
pub fn check(flags: &RunFlags) -> Result<Contact<'_>> {
    let codec = request::codec(flags)?;
    let contact = Contact::new(flags, access::from_flags(flags, &codec)?, codec.options().clone());
    load::check(flags)?;
    shard::check(flags)?;
    let checks = &flags.checks;
    Slo::check_measurable(&checks.slo, checks.goodput.is_some(), checks.token_weights.is_some())?;
    source::length_rule(flags)?;
    cache::isolation(flags)?;
    Ok(contact)
}

/// `ask_server` is for a model that the flags don't name.
fn gather<'a>(
    flags: &'a RunFlags,
    mut input: Option<Input>,
    ask_server: impl FnOnce(&mut Contact) -> Result<Model>,
) -> Result<(Load, Contact<'a>)> {
    let mut contact = check(flags)?;
    let named = Model::from_flags(flags)?;
    // Only a filter on length makes the reading wait for a tokenizer that the server is to name.
    if input.is_none() && (named.is_some() || !flags.input.reading.needs_tokenizer()) {
        input = Some(source::read(
            flags,
            named.as_ref().and_then(|model| model.tokenizer.as_ref().ok()),
        )?);
    }
    let model = named.map_or_else(|| ask_server(&mut contact), Ok)?;
    contact.options.model.clone_from(&model.name);
    contact.options.chat_template = model.chat_template(flags)?;
    contact.warnings.extend(model.warning());

    let tokenizer = model.tokenizer.as_ref().ok();
    let input = input.map_or_else(|| source::read(flags, tokenizer), Ok)?;
    let (mut workload, input) =
        source::workload(flags, input, length_rule(flags)?, cache::isolation(flags)?, tokenizer)?;
    let (whole_plan, shard) = (load::plan(flags, &workload)?, shard::of(flags));
    shard::check_plan(&whole_plan, shard)?;
    let terms = flags
        .machines
        .shard
        .map(|_| shard::terms(flags, &model, &contact.options, &workload))
        .unwrap_or_default();
    workload.keep_share(shard, flags.input.repeat);
    let mut bar = WorkBar::new("measuring answers", flags.output.quiet);
    workload.measure_answers(tokenizer, |done, total| bar.show(done, total))?;
    let mut plan = whole_plan.share(shard);
    let early_stop_waived = load::waive_early_stop(&mut plan, &flags.load, &workload);
    let num_workers = load::num_workers(&flags.load, &plan)?;
    if flags.server.api() == Api::Completions {
        workload.check_renders(&Codec::new(contact.options.clone())?)?;
    }
    Ok((
        Load { model, input, whole_plan, workload, plan, terms, early_stop_waived, num_workers },
        contact,
    ))
}

/// Never reaches the server, so a model that only the server could name goes without a tokenizer.
pub fn dry_run(flags: &RunFlags) -> Result<DryRun> {
    let (load, contact) = gather(flags, None, |_| Model::unnamed(flags))?;
    let settings = settings(flags, &load, &contact.access, &contact.options);
    Ok(DryRun::new(&load.plan, &load.workload, flags.load.warmup_step, load.input, settings))
}

pub fn prepare(
    flags: &RunFlags,
    built_in: Option<Input>,
    meeting: Option<Arc<Rendezvous>>,
    signals: &Signals,
    kept: &mut KeptServer,
) -> Result<Prepared> {
    let (mut load, mut contact) = gather(flags, built_in, |contact| {
        contact.open(signals, kept)?;
        Model::from_server(flags, &contact.ask_models()?)
    })?;
    if let Some(meeting) = &meeting {
        let salt = meeting.agree(load.terms.clone(), &mut contact)?;
        load.workload
            .synthesizer
            .iter_mut()
            .for_each(|synthesizer| synthesizer.isolation.salt = salt);
    }
    contact.open(signals, kept)?;
    let like = length_rule(flags)?.typical();
    contact.probe(like)?;
    let mut server = contact.describe()?;
    announce(flags, &contact, &server, &load.input);
    let (scraper, reset_after_warmup) = cache::get_ready(
        flags,
        &mut contact,
        &mut server,
        load.model.tokenizer.as_ref().ok(),
        like,
    )?;
    let metrics_urls = scraper.sources.iter().map(Address::masked).collect();
    let settings = settings(flags, &load, &contact.access, &contact.options);

    let Load { model, workload, input, plan, early_stop_waived, num_workers, .. } = load;
    let job = Job {
        workload,
        plan,
        warmup_step: flags.load.warmup_step,
        warmup_max_tokens: flags.load.warmup_max_tokens.map(|tokens| tokens as u32),
        max_error_rate: flags.server.max_error_rate,
        early_stop_waived,
        num_workers,
        on_threads: false,
        access: contact.access,
        codec: Codec::new(contact.options)?,
        scraper,
        reset_after_warmup,
        meeting,
    };
    let info = RunInfo {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        settings,
        command: command(flags)?,
        input,
        server,
        warnings: contact.warnings,
        cache: CacheSetup { metrics_urls, ..CacheSetup::default() },
        ..RunInfo::default()
    };
    let folder = contact.folder.map_or_else(
        || RunFolder::make(flags.output.out_dir.as_deref(), flags.output.name.as_deref()),
        Ok,
    )?;
    Ok(Prepared { job, info, model, folder, launched: contact.launched })
}

pub fn admin<'a>(
    flags: &RunFlags,
    access: &'a HttpConfig,
    options: &RequestOptions,
) -> AdminClient<'a> {
    let timeout = Duration::from_secs_f64(flags.server.request_timeout_sec);
    AdminClient { access, options: options.clone(), timeout, note: &console::note }
}

fn announce(flags: &RunFlags, contact: &Contact, server: &ServerInfo, input: &InputInfo) {
    let about = server.describe().unwrap_or("it gives no version or models".into());
    contact.note(&format!("Server {}: {about}", contact.access.address.masked()));
    let is_part = input.conversations >= load::conversations_wanted(flags);
    contact.note(&format!(
        "Input: {} with {} ({}{})",
        counted(input.conversations, "conversation"),
        counted(input.requests, "request"),
        input.format,
        if is_part { "; read no further than the run needs" } else { "" }
    ));
    if let Some(shard) = flags.machines.shard {
        contact
            .note(&format!("  Shard {shard} takes {} of them", shard.share(input.conversations)));
    }
    input.notes.iter().for_each(|line| contact.note(&format!("  {line}")));
    contact.warnings.iter().for_each(|warning| contact.note(&format!("Note: {}", warning.message)));
}
