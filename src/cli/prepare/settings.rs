//! The flags as a run saves and shows them.

use std::path::PathBuf;

use serde_json::json;

use super::Load;
use crate::base::text::counted;
use crate::cli::flags::RunFlags;
use crate::dialect::RequestOptions;
use crate::records::Settings;
use crate::server::{Access, MASK, Secrets};

/// With what was worked out from the flags filled in, and secrets masked.
pub fn settings(
    flags: &RunFlags,
    load: &Load,
    access: &Access,
    options: &RequestOptions,
) -> Settings {
    let plan = &load.plan;
    let limits = plan.open_loop.map_or([Some(plan.num_clients), Some(plan.num_open)], |open| {
        [open.most_in_flight, open.most_open]
    });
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
    let worked_out = [
        ("url", json!(access.address.masked())),
        ("api", json!(options.api)),
        ("served_model_name", json!(options.model)),
        ("input_file", json!(shown(&flags.input.input_file))),
        ("num_clients", json!(limits[0])),
        ("max_active_conversations", json!(limits[1])),
        ("workers", json!(load.num_workers)),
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
        ("n_choices", json!(options.choices())),
        ("extra_args", json!(flags.request.extra_args.as_ref().map(|_| &options.extra_args))),
        (
            "query_template",
            json!(flags.request.query_template.as_ref().map(|_| &options.query_template)),
        ),
    ];
    let mut settings = json!(flags);
    worked_out.into_iter().for_each(|(name, value)| settings[name] = value);
    let secrets = Secrets::of(access);
    ["launch", "extra_args", "query_template"]
        .into_iter()
        .for_each(|name| secrets.scrub_json(&mut settings[name]));
    serde_json::from_value(settings).expect("the flags have the settings' types")
}
