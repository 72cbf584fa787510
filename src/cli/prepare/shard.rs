//! The flags of a run that several machines share.

use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use xxhash_rust::xxh3::Xxh3;

use super::Model;
use super::contact::Contact;
use crate::base::error::{Error, Result};
use crate::base::files;
use crate::base::shard::Shard;
use crate::cli::flags::RunFlags;
use crate::dialect::RequestOptions;
use crate::load::{Rendezvous, Waiter};
use crate::plan::Plan;
use crate::records::Fingerprint;
use crate::workload::Workload;

const TIMEOUT_SEC: f64 = 60.0;

pub fn of(flags: &RunFlags) -> Shard {
    flags.machines.shard.unwrap_or_default()
}

/// What can be found wrong without the input.
pub fn check(flags: &RunFlags) -> Result<()> {
    let Some(shard) = flags.machines.shard else { return Ok(()) };
    if flags.output.out_dir.is_none() && !flags.output.dry_run {
        return Err(Error::usage("--shard needs --out-dir")
            .hint("name one new folder, on a file system that all shards share"));
    }
    if flags.server.launch.is_some() && shard.count > 1 {
        return Err(Error::usage("--launch would start a server for each shard")
            .hint("start the server before the shards, which wait for it"));
    }
    let load = &flags.load;
    check_totals(
        shard,
        [
            ("-p (--num-clients)", load.num_clients),
            ("-k (--max-active-conversations)", load.max_active_conversations),
            ("-n (--max-num-requests)", load.max_num_requests),
        ],
    )
}

pub fn check_plan(whole: &Plan, shard: Shard) -> Result<()> {
    check_totals(
        shard,
        [
            ("-p (--num-clients)", whole.open_loop.is_none().then_some(whole.num_clients)),
            (
                "the number of conversations",
                whole.repeat.is_none().then_some(whole.num_conversations),
            ),
        ],
    )
}

fn check_totals<const N: usize>(
    Shard { count, .. }: Shard,
    totals: [(&str, Option<usize>); N],
) -> Result<()> {
    match totals
        .into_iter()
        .find_map(|(name, total)| Some((name, total.filter(|&total| total < count)?)))
    {
        Some((name, total)) => {
            Err(Error::usage(format!("{name} is {total}, too few for {count} shards"))
                .hint("it is the total over all shards: raise it, or use fewer shards"))
        }
        None => Ok(()),
    }
}

/// None without `--shard`. Bad flags are found first, since they would spoil the folder for the next try.
pub fn join(flags: &RunFlags) -> Result<Option<Arc<Rendezvous>>> {
    let Some(shard) = flags.machines.shard else { return Ok(None) };
    super::check(flags)?;
    let own_folder = flags.output.out_dir.as_deref().expect("it has been checked");
    let timeout =
        flags.machines.shard_timeout.or(flags.server.ready_timeout).unwrap_or(TIMEOUT_SEC);
    Ok(Some(
        Rendezvous::join(files::folder_of(own_folder), shard, Duration::from_secs_f64(timeout))?
            .into(),
    ))
}

/// What all shards must agree on. Files may be at other paths on each machine, and go by their content.
pub fn terms(
    flags: &RunFlags,
    model: &Model,
    options: &RequestOptions,
    whole: &Workload,
) -> Fingerprint {
    const OWN: [&str; 6] =
        ["workers", "input_file", "prompt", "system_prompt", "model", "ready_timeout"];
    const SAMPLE: &str = "Tokenizers part ways over 1,234.5 naïve 单词s.";
    let mut terms = super::fingerprint(flags);
    OWN.iter().for_each(|name| terms.set(name, &Value::Null));
    let mut input = Xxh3::new();
    for conversation in &whole.conversations {
        input.update(json!([conversation.id, conversation.fields]).to_string().as_bytes());
        conversation
            .messages()
            .for_each(|message| input.update(json!(message).to_string().as_bytes()));
        for turn in &conversation.turns {
            input.update(
                format!("{:?}", (turn.delay, &turn.traced_prompt, turn.answer_tokens)).as_bytes(),
            );
        }
    }
    let worked_out = [
        ("the input", json!(input.digest())),
        ("the number of shards", json!(of(flags).count)),
        ("the version of convbench", json!(env!("CARGO_PKG_VERSION"))),
        ("served_model_name", json!(model.name)),
        ("extra_args", json!(options.extra_args)),
        ("query_template", json!(options.query_template)),
        ("the chat template", json!(options.chat_template)),
        (
            "tokenizer",
            json!(model.tokenizer.as_ref().ok().map(|tokenizer| tokenizer.encode(SAMPLE).ok())),
        ),
    ];
    worked_out.iter().for_each(|(name, value)| terms.set(name, value));
    terms
}

impl Waiter for Contact<'_> {
    fn note(&mut self, text: &str) {
        Contact::note(self, text);
    }
}
