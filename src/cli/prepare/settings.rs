//! The flags as a run saves and shows them.

use std::path::PathBuf;

use clap::{ArgAction, Args};
use serde_json::{Value, json};

use crate::base::error::Result;
use crate::report::plain;

use super::Load;
use crate::base::text::counted;
use crate::cli::flags::RunFlags;
use crate::dialect::RequestOptions;
use crate::records::{Fingerprint, Settings};
use crate::transport::{HttpConfig, MASK, Secrets};

/// With what was worked out from the flags filled in.
pub fn settings(
    flags: &RunFlags,
    load: &Load,
    access: &HttpConfig,
    options: &RequestOptions,
) -> Settings {
    let plan = &load.whole_plan;
    let limits = plan.open_loop.map_or([Some(plan.num_clients), Some(plan.num_open)], |open| {
        [open.most_in_flight, open.most_open]
    });
    let worked_out = [
        ("api", json!(options.api)),
        ("served_model_name", json!(options.model)),
        ("num_clients", json!(limits[0])),
        ("max_active_conversations", json!(limits[1])),
        ("workers", json!(load.num_workers)),
        ("n_choices", json!(options.choices())),
    ];
    let mut settings = masked(flags, access, options);
    worked_out.into_iter().for_each(|(name, value)| settings[name] = value);
    serde_json::from_value(settings).expect("the flags have the settings' types")
}

/// The flags that are not at their defaults, as arguments. The key is left to its variable.
pub fn command(flags: &RunFlags) -> Result<Vec<String>> {
    let codec = super::request::codec(flags)?;
    let given = masked(flags, &super::access::from_flags(flags, &codec)?, codec.options());
    let (defaults, known) =
        (json!(RunFlags::parse([])), RunFlags::augment_args(clap::Command::new("")));
    let mut arguments = Vec::new();
    for flag in known.get_arguments().filter(|flag| flag.get_id() != "api_key") {
        let (id, long) = (flag.get_id().as_str(), flag.get_long().unwrap_or_default());
        let values = match &given[id] {
            value if *value == defaults[id] => continue,
            Value::Bool(_) => vec![None],
            Value::Array(items) if matches!(flag.get_action(), ArgAction::Append) => {
                items.iter().map(|item| Some(plain(item))).collect()
            }
            value => vec![Some(plain(value))],
        };
        for value in values {
            match (flag.get_short(), value) {
                (_, None) => arguments.push(format!("--{long}")),
                (_, Some(value)) if value.starts_with('-') => {
                    arguments.push(format!("--{long}={value}"))
                }
                (short, Some(value)) => arguments.extend([
                    short.map_or(format!("--{long}"), |short| format!("-{short}")),
                    value,
                ]),
            }
        }
    }
    Ok(arguments)
}

/// Of the flags that bear on what is sent or how it is judged.
pub fn fingerprint(flags: &RunFlags) -> Fingerprint {
    const COSMETIC: [&str; 6] = ["verbose", "debug", "name", "export", "percentiles", "visualizer"];
    let RunFlags { input, server, request, .. } = flags;
    let unsaved = json!({
        "input_file": input.input_file.as_ref().map(|path| path.to_string_lossy()),
        "prompt": input.prompt,
        "system_prompt": input.reading.system_prompt,
        "url": server.url,
        "served_model_name": server.served_model_name,
        "extra_args": request.extra_args,
        "query_template": request.query_template,
    });
    let mut fingerprint = Fingerprint::default();
    for (name, value) in [json!(flags), unsaved].iter().filter_map(Value::as_object).flatten() {
        if !COSMETIC.contains(&name.as_str()) {
            fingerprint.set(name, value);
        }
    }
    fingerprint
}

/// The flags by name, without secrets or prompts.
fn masked(flags: &RunFlags, access: &HttpConfig, options: &RequestOptions) -> Value {
    let header = |(name, value): &(String, String)| {
        format!("{name}: {}", if Secrets::is_public_header(name) { value } else { MASK })
    };
    let shown = |path: &Option<PathBuf>| path.as_ref().map(|path| path.display().to_string());
    // The run folder holds no prompt text.
    let unquoted = |given: &Option<String>| {
        given.as_ref().map(|text| {
            if text.starts_with('@') {
                text.clone()
            } else {
                format!("({})", counted(text.chars().count(), "character"))
            }
        })
    };
    let shown_otherwise = [
        ("url", json!(access.address.masked())),
        ("served_model_name", json!(flags.server.served_model_name)),
        ("input_file", json!(shown(&flags.input.input_file))),
        (
            "metrics_url",
            super::cache::metrics_pages(&flags.cache)
                .into_iter()
                .flatten()
                .flatten()
                .map(|page| page.masked())
                .collect(),
        ),
        ("api_key", json!(access.api_key.as_ref().map(|_| MASK))),
        ("header", access.headers.iter().map(header).collect()),
        ("prompt", json!(unquoted(&flags.input.prompt))),
        ("system_prompt", json!(unquoted(&flags.input.reading.system_prompt))),
        ("ca_file", json!(shown(&flags.server.ca_file))),
        ("proxy", json!(access.proxy.as_ref().map(|proxy| &proxy.url))),
        (
            "logprobs",
            json!(options.sampling.get("top_logprobs").or(options.sampling.get("logprobs"))),
        ),
        ("extra_args", json!(flags.request.extra_args.as_ref().map(|_| &options.extra_args))),
        (
            "query_template",
            json!(flags.request.query_template.as_ref().map(|_| &options.query_template)),
        ),
    ];
    let mut settings = json!(flags);
    shown_otherwise.into_iter().for_each(|(name, value)| settings[name] = value);
    let secrets = Secrets::of(access);
    ["launch", "extra_args", "query_template"]
        .into_iter()
        .for_each(|name| secrets.scrub_json(&mut settings[name]));
    settings
}
