//! Preparing a run that several machines share.

use std::path::Path;
use std::time::Duration;

use serde_json::json;
use xxhash_rust::xxh3::Xxh3;

use crate::base::error::Result;
use crate::base::files;
use crate::base::shard::Shard;
use crate::dialect::RequestOptions;
use crate::load::Rendezvous;
use crate::model::Tokenizer;
use crate::plan::Plan;
use crate::records::{Fingerprint, Settings};
use crate::run::settings::{fingerprint, fingerprinted_settings};
use crate::spec::{RunSpec, check_enough_for_shards};
use crate::workload::Workload;

const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);

pub fn join(spec: &RunSpec, shard: Shard, own_folder: &Path) -> Result<Rendezvous> {
    let timeout = spec.load.shard_timeout.or(spec.server.ready_timeout).unwrap_or(DEFAULT_TIMEOUT);
    Rendezvous::join(files::folder_of(own_folder), shard, timeout)
}

pub fn check_plan(whole: &Plan, shard: Shard) -> Result<()> {
    if whole.open_loop.is_none() {
        check_enough_for_shards("-p (--num-clients)", whole.num_clients, shard)?;
    }
    if whole.repeat.is_none() {
        check_enough_for_shards("the number of conversations", whole.num_conversations, shard)?;
    }
    Ok(())
}

/// What all shards must agree on. A file may be at another path on each machine, so its content
/// stands for it.
pub fn fingerprint_of_run(
    spec: &RunSpec,
    options: &RequestOptions,
    tokenizer: Option<&Tokenizer>,
    whole: &Workload,
) -> Fingerprint {
    const SAMPLE: &str = "Tokenizers part ways over 1,234.5 naïve 单词s.";
    let mut shared = fingerprint(&Settings {
        workers: None,
        ready_timeout: None,
        input_file: None,
        prompt: None,
        system_prompt: None,
        model: None,
        served_model_name: options.model.clone(),
        extra_args: json!(options.extra_args),
        query_template: json!(options.query_template),
        ..fingerprinted_settings(spec)
    });
    shared.set("the input", &json!(digest(whole)));
    shared.set("the number of shards", &json!(spec.load.own_shard().count));
    shared.set("the version of convbench", &json!(env!("CARGO_PKG_VERSION")));
    shared.set("the chat template", &json!(options.chat_template));
    shared.set("tokenizer", &json!(tokenizer.and_then(|tokenizer| tokenizer.encode(SAMPLE).ok())));
    shared
}

fn digest(workload: &Workload) -> u64 {
    let mut hasher = Xxh3::new();
    for conversation in &workload.conversations {
        hasher.update(&serde_json::to_vec(conversation).expect("its keys are strings"));
    }
    hasher.digest()
}
