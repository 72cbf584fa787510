//! From flags to a job. Whatever can be found wrong without the server is found first.

mod access;
mod cache;
mod contact;
mod load;
mod model;
mod request;
mod settings;
mod source;

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use contact::Contact;
pub use model::Model;
use settings::settings;
pub use source::length_rule;

use super::flags::RunFlags;
use crate::base::error::Result;
use crate::base::text::counted;
use crate::coordinator::{Job, Signals};
use crate::dialect::{Api, RequestOptions, Speaker};
use crate::input::Input;
use crate::records::{CacheSetup, FORMAT_VERSION, InputInfo, RunFolder, RunInfo};
use crate::report::console;
use crate::server::{Access, Address, Errands, Launched, ServerInfo};

pub struct Prepared {
    pub job: Job,
    pub info: RunInfo,
    pub model: Model,
    pub folder: PathBuf,
    /// Stopped when this is dropped.
    pub launched: Option<Arc<Launched>>,
}

pub fn prepare(flags: &RunFlags, built_in: Option<Input>, signals: &Signals) -> Result<Prepared> {
    let speaker = request::speaker(flags)?;
    let mut contact =
        Contact::new(flags, access::from_flags(flags, &speaker)?, speaker.options().clone());
    let num_workers = load::num_workers(&flags.load)?;
    let lengths = source::length_rule(flags)?;
    let isolation = cache::isolation(flags)?;
    let named = Model::from_flags(flags)?;
    let mut input = built_in;
    // Only a filter on length makes the reading wait for a tokenizer that the server is to name.
    if input.is_none() && (named.is_some() || !flags.input.reading.needs_tokenizer()) {
        input = Some(source::read(
            flags,
            named.as_ref().and_then(|model| model.tokenizer.as_ref().ok()),
        )?);
    }

    let asked_early = named.is_none();
    let model = named.map_or_else(
        || {
            contact.open(signals)?;
            Model::from_server(flags, &contact.ask_models()?)
        },
        Ok,
    )?;
    contact.options.model.clone_from(&model.name);
    contact.options.chat_template = model.chat_template(flags)?;
    contact.warnings.extend(model.warning());
    let tokenizer = model.tokenizer.as_ref().ok();
    let input = input.map_or_else(|| source::read(flags, tokenizer), Ok)?;
    let (workload, input) = source::workload(flags, input, lengths, isolation, tokenizer)?;
    let (plan, early_stop_waived) = load::plan(flags, &workload)?;
    if flags.server.api() == Api::Completions {
        workload.check_renders(&Speaker::new(contact.options.clone())?)?;
    }

    if !asked_early {
        contact.open(signals)?;
    }
    contact.probe(lengths.typical())?;
    let mut server = contact.describe()?;
    announce(flags, &contact, &server, &input);
    let (scraper, reset_after_warmup) =
        cache::get_ready(flags, &mut contact, &mut server, tokenizer, lengths.typical())?;
    let metrics_urls = scraper.sources.iter().map(Address::masked).collect();

    let job = Job {
        workload,
        plan,
        warmup_step: flags.load.warmup_step,
        warmup_max_tokens: flags.load.warmup_max_tokens.map(|tokens| tokens as u32),
        max_error_rate: flags.server.max_error_rate,
        early_stop_waived,
        num_workers,
        access: contact.access,
        speaker: Speaker::new(contact.options)?,
        scraper,
        reset_after_warmup,
    };
    let info = RunInfo {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        settings: settings(flags, &job),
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

pub fn errands<'a>(flags: &RunFlags, access: &'a Access, options: &RequestOptions) -> Errands<'a> {
    let timeout = Duration::from_secs_f64(flags.server.request_timeout_sec);
    Errands { access, options: options.clone(), timeout, note: &console::note }
}

fn announce(flags: &RunFlags, contact: &Contact, server: &ServerInfo, input: &InputInfo) {
    let about = server.describe().unwrap_or("it gives no version or models".into());
    contact.note(&format!("Server {}: {about}", contact.access.address.masked()));
    let is_part =
        flags.load.max_num_requests.is_some_and(|requests| input.conversations > requests);
    contact.note(&format!(
        "Input: {} with {} ({}{})",
        counted(input.conversations, "conversation"),
        counted(input.requests, "request"),
        input.format,
        if is_part { "; read no further than -n needs" } else { "" }
    ));
    input.notes.iter().for_each(|line| contact.note(&format!("  {line}")));
    contact.warnings.iter().for_each(|warning| contact.note(&format!("Note: {}", warning.message)));
}
