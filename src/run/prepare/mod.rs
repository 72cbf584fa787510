//! From a spec to a job. Whatever can be found wrong without the server is found first.

mod adaptations;
mod cache;
mod context;
mod estimate;
mod http;
mod model;
mod plan;
mod planned_load;
mod request;
mod server;
mod shard;
mod source;

use std::path::PathBuf;
use std::sync::Arc;

use planned_load::{PlannedLoad, ServerAccess, plan_load, warn_of_context};
use server::ServerSetup;
pub use server::admin_client;
pub use source::length_rule;

use super::session::Session;
use super::settings;
use crate::base::error::{Error, Result};
use crate::base::text::name_of;
use crate::dialect::Codec;
use crate::load::{Job, Rendezvous};
use crate::model::Model;
use crate::prefix::LayoutChoice;
use crate::records::{CacheSetup, FORMAT_VERSION, RunFolder, RunInfo, Settings};
use crate::report::{DryRun, console, contents_text, long_pause_text};
use crate::server::ServerInfo;
use crate::spec::RunSpec;
use crate::transport::{Address, HttpConfig, Secrets};

pub struct Prepared {
    pub job: Job,
    pub info: RunInfo,
    pub model: Model,
    pub layout: LayoutChoice,
    pub folder: PathBuf,
}

/// How the server is reached and spoken to, as far as the spec alone says.
pub fn connection(spec: &RunSpec) -> Result<(HttpConfig, Codec)> {
    let codec = request::codec(spec)?;
    Ok((http::config(spec, &codec)?, codec))
}

/// Finds what is wrong with the spec without its input, its model or its server.
pub fn check(spec: &RunSpec) -> Result<(HttpConfig, Codec)> {
    spec.check()?;
    connection(spec)
}

/// Joins the other shards, if the run has any.
pub fn join_shards(spec: &RunSpec) -> Result<Option<Arc<Rendezvous>>> {
    let Some(own_shard) = spec.load.shard else { return Ok(None) };
    let Some(own_folder) = &spec.output.out_dir else {
        return Err(Error::usage("--shard needs --out-dir")
            .hint("name one new folder, on a file system that all shards share"));
    };
    // A mistake that came out after joining would spoil the folder for the next try.
    check(spec)?;
    Ok(Some(Arc::new(shard::join(spec, own_shard, own_folder)?)))
}

/// It never reaches the server, so a model that only the server could name has no tokenizer.
pub fn dry_run(spec: &RunSpec) -> Result<DryRun> {
    let (http, codec) = check(spec)?;
    let mut setup = ServerSetup::new(spec, http, codec.options().clone());
    let load = plan_load(spec, &mut setup, ServerAccess::Offline)?;
    warn_of_context(spec, &mut setup, &ServerInfo::default(), &load)?;
    warn_of_broken_rules(spec, &load, &setup);
    let masked = settings::masked(spec, &setup.http, &setup.options);
    let settings = effective_settings(&masked, &load, &setup);
    let estimate = estimate::estimate(&load.plan, &load.workload, spec.load.warmup_step);
    Ok(DryRun { estimate, input: load.input, settings })
}

pub fn prepare(
    spec: &RunSpec,
    rendezvous: Option<Arc<Rendezvous>>,
    session: &Session,
) -> Result<Prepared> {
    let (http, codec) = check(spec)?;
    let secrets = Secrets::of(&http);
    let setup = ServerSetup::new(spec, http, codec.options().clone());
    // An error may quote the server's list of models, which is read as it comes.
    prepare_with(spec, setup, rendezvous, session).map_err(|mut error| {
        secrets.scrub_answer(&mut error.message);
        if let Some(hint) = &mut error.hint {
            secrets.scrub_answer(hint);
        }
        error
    })
}

fn prepare_with(
    spec: &RunSpec,
    mut setup: ServerSetup,
    rendezvous: Option<Arc<Rendezvous>>,
    session: &Session,
) -> Result<Prepared> {
    setup.cancel = session.cancel.clone();
    let mut load = plan_load(spec, &mut setup, ServerAccess::Allowed(session))?;
    if let Some(rendezvous) = &rendezvous {
        let salt = rendezvous.agree(load.shard_fingerprint.clone(), &mut setup)?;
        if let Some(synthesizer) = &mut load.workload.synthesizer {
            synthesizer.isolation.salt = salt;
        }
    }

    setup.start(session)?;
    let typical_lengths = length_rule(spec).typical();
    let mut server = setup.probe(typical_lengths)?;
    setup.probe_workload(&mut load.workload, typical_lengths)?;
    announce(spec, &setup, &server, &load);
    warn_of_context(spec, &mut setup, &server, &load)?;
    warn_of_broken_rules(spec, &load, &setup);
    session.cancel.check()?;
    let cache = cache::get_ready(spec, &mut setup, &mut server, &load.model, typical_lengths)?;
    session.cancel.check()?;

    let (layout, template_problem) = LayoutChoice::of(&load.model, &setup.options);
    let masked = settings::masked(spec, &setup.http, &setup.options);
    let secrets = Secrets::of(&setup.http);
    for warning in &mut setup.warnings {
        secrets.scrub_answer(&mut warning.message);
    }
    let info = RunInfo {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        settings: effective_settings(&masked, &load, &setup),
        command: (session.command_writer)(&masked),
        input: load.input,
        cache: CacheSetup {
            bytes_per_token: load.model.bytes_per_token(server.cache.value_type.as_deref()),
            reset_at_ms: None,
            metrics_urls: cache.scraper.sources.iter().map(Address::masked).collect(),
            template_problem,
        },
        server: server.masked(&secrets),
        warnings: setup.warnings,
        ..RunInfo::default()
    };
    let job = Job {
        workload: load.workload,
        plan: load.plan,
        warmup_step: spec.load.warmup_step,
        warmup_max_tokens: spec.load.warmup_max_tokens,
        max_error_rate: spec.server.max_error_rate,
        early_stop_waived: load.early_stop_waived,
        was_probed: spec.server.test_connection,
        longest_outage: server::ready_timeout(spec),
        num_workers: load.num_workers,
        worker_kind: session.worker_kind,
        secrets,
        http: setup.http,
        route: spec.server.route.unwrap_or_default(),
        codec: Codec::new(setup.options)?,
        scraper: cache.scraper,
        resets_after_warmup: cache.resets_after_warmup,
        server_tokenizer: cache.server_tokenizer,
        launched: setup.launched,
        rendezvous,
    };
    let folder = match setup.folder {
        Some(folder) => folder,
        None => RunFolder::make(spec.output.out_dir.as_deref(), spec.output.name.as_deref())?,
    };
    Ok(Prepared { job, info, model: load.model, layout, folder })
}

/// The settings with what was worked out from them filled in.
fn effective_settings(masked: &RunSpec, load: &PlannedLoad, setup: &ServerSetup) -> Settings {
    let plan = &load.whole_plan;
    let (num_clients, max_active_conversations) = match plan.open_loop {
        Some(open) => (open.most_in_flight, open.most_open),
        None if plan.has_users => (None, None),
        None => (Some(plan.num_clients), Some(plan.num_open)),
    };
    let mut served_model_name = setup.options.model.clone();
    Secrets::of(&setup.http).scrub_answer(&mut served_model_name);
    Settings {
        api: Some(name_of(&setup.options.api)),
        served_model_name,
        num_clients,
        max_active_conversations,
        workers: Some(load.num_workers),
        n_choices: setup.options.choices(),
        ..settings::settings(masked)
    }
}

/// The summary has this warning too, but a benchmark's run takes an hour.
fn warn_of_broken_rules(spec: &RunSpec, load: &PlannedLoad, setup: &ServerSetup) {
    let Some(preset) = spec.load.preset else { return };
    let masked = settings::masked(spec, &setup.http, &setup.options);
    let broken = preset.broken_by(&effective_settings(&masked, load, setup), &load.input);
    if spec.display.progress
        && let Some(warning) = preset.warning(&broken)
    {
        console::warning(warning.code, &warning.message);
    }
}

fn announce(spec: &RunSpec, setup: &ServerSetup, server: &ServerInfo, load: &PlannedLoad) {
    let input = &load.input;
    let about = server.describe().unwrap_or("it gives no version or models".into());
    setup.note(&format!("Server {}: {about}", setup.http.address.masked()));
    if let num_replicas @ 2.. = setup.http.replicas.len() {
        let route = name_of(&spec.server.route.unwrap_or_default());
        setup.note(&format!("  It is one of {num_replicas} replicas, with --route {route}"));
    }
    let is_read_in_part = input.conversations >= plan::conversations_wanted(spec);
    setup.note(&format!(
        "Input: {} ({}{})",
        contents_text(input.conversations, input.subagents, input.requests),
        input.format,
        if is_read_in_part { "; read no further than the run needs" } else { "" }
    ));
    if let Some(shard) = spec.load.shard {
        setup.note(&format!("  Shard {shard} takes {} of them", shard.share(input.conversations)));
    }
    for line in &input.notes {
        setup.note(&format!("  {line}"));
    }
    if let Some(pause) = estimate::longest_pause(&load.plan, &load.workload) {
        setup.note(&format!("Note: {}", long_pause_text(pause.as_secs_f64())));
    }
    for warning in &setup.warnings {
        setup.note(&format!("Note: {}", warning.message));
    }
}
