//! From flags to a job. Whatever can be found wrong without the server is found first.

mod access;
mod load;
mod source;

use serde_json::json;

use super::flags::RunFlags;
use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::coordinator::Job;
use crate::dialect::{RequestOptions, Speaker};
use crate::input::Input;
use crate::records::{FORMAT_VERSION, RunInfo, Settings};
use crate::report::console;
use crate::server::{Access, MASK, Secrets, ServerInfo};
use crate::tokenizer::{ModelFiles, Tokenizer};

pub struct Prepared {
    pub job: Job,
    pub info: RunInfo,
    pub tokenizer: Tokenizer,
}

pub fn prepare(flags: &RunFlags, built_in: Option<Input>) -> Result<Prepared> {
    let note = |text: &str| {
        if !flags.output.quiet {
            console::note(text);
        }
    };
    let access = access::from_flags(&flags.server)?;
    let num_workers = load::num_workers(&flags.load)?;
    let lengths = source::length_rule(flags)?;
    let input = source::read(flags, built_in)?;
    let named = flags.input.model.as_deref().map(load_tokenizer).transpose()?;

    let mut options = RequestOptions {
        model: String::new(),
        stream: !flags.request.no_stream,
        send_conversation_id: flags.request.send_conversation_id,
    };
    let server = ServerInfo::fetch(&access, &Speaker::new(options.clone()))?;
    note(&format!(
        "Server {}: {}",
        access.address.masked(),
        server.describe().unwrap_or("no version or models given".into())
    ));
    options.model = match flags.server.served_model_name.as_ref().or(flags.input.model.as_ref()) {
        Some(name) => name.clone(),
        None => only_model(&server)?,
    };
    let tokenizer = match named {
        Some(tokenizer) => tokenizer,
        None if server.simulated => Tokenizer::builtin(),
        None => load_tokenizer(&options.model)?,
    };

    let (workload, input) = source::workload(flags, input, lengths, &tokenizer)?;
    let (plan, early_stop_waived) = load::plan(flags, &workload)?;
    note(&format!(
        "Input: {} with {} ({})",
        counted(input.conversations, "conversation"),
        counted(input.requests, "request"),
        input.format
    ));
    input.notes.iter().for_each(|line| note(&format!("  {line}")));

    let speaker = Speaker::new(options);
    let job = Job {
        workload,
        plan,
        warmup_step: flags.load.warmup_step,
        early_stop_waived,
        num_workers,
        access,
        speaker,
    };
    let info = RunInfo {
        format_version: FORMAT_VERSION,
        tool_version: env!("CARGO_PKG_VERSION").into(),
        settings: settings(flags, &job),
        input,
        server,
        ..RunInfo::default()
    };
    Ok(Prepared { job, info, tokenizer })
}

fn load_tokenizer(name: &str) -> Result<Tokenizer> {
    let missing = |why| Error::usage(format!("no tokenizer for {name}: {why}"));
    ModelFiles::locate(name)
        .and_then(|files| files.tokenizer()?.map_err(missing))
        .map_err(|error| error.at("--model"))
}

fn only_model(server: &ServerInfo) -> Result<String> {
    match &server.models[..] {
        [only] => Ok(only.id.clone()),
        models => Err(Error::usage(format!(
            "--model is needed, as the server lists {}",
            counted(models.len(), "model")
        ))),
    }
}

fn settings(flags: &RunFlags, job: &Job) -> Settings {
    let Access { address, api_key, headers, .. } = &job.access;
    let header = |(name, value): &(String, String)| {
        format!("{name}: {}", if Secrets::is_public_header(name) { value } else { MASK })
    };
    let mut settings = json!(flags);
    settings["url"] = json!(address.masked());
    settings["served_model_name"] = json!(job.speaker.options().model);
    settings["input_file"] =
        json!(flags.input.input_file.as_ref().map(|path| path.display().to_string()));
    settings["max_active_conversations"] = json!(job.plan.num_open);
    settings["workers"] = json!(job.num_workers);
    settings["api_key"] = json!(api_key.as_ref().map(|_| MASK));
    settings["header"] = headers.iter().map(header).collect();
    serde_json::from_value(settings).expect("the flags have the settings' types")
}
