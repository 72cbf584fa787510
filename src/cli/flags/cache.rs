//! The server's cache, and its audit.

use std::ffi::OsStr;

use clap::ArgAction;

use super::flag::{self, Flag};
use super::options::Options;
use crate::base::error::Result;
use crate::cli::values;

pub(super) fn flags() -> Vec<Flag> {
    let mut flags = audit_flags();
    flags.extend([
        Flag::optional_choice("cache-isolation", "SCOPE", |o| &mut o.spec.cache.cache_isolation).help(
            "Start prompts with a few random words, so that they share a cache only within this \
             scope [default: none]",
        ),
        Flag::switch("reset-cache", |o| &mut o.spec.cache.reset_cache)
            .help("Empty every tier of the server's cache before the run, and check that it worked"),
        Flag::switch("reset-after-warmup", |o| &mut o.spec.cache.reset_after_warmup)
            .help("Empty the GPU tier after the warm-up step, so that later turns reload from offload"),
        Flag::custom("metrics-url", "URL", set_metrics_urls, spell_metrics_urls)
            .with(|arg| arg.action(ArgAction::Append))
            .secret()
            .help(
                "A Prometheus page to read each second; repeatable; '' for none [default: the \
                 server's own]",
            ),
        Flag::optional("replica-header", "NAME", values::trimmed, |o| {
            &mut o.spec.cache.replica_header
        })
        .help("The response header in which a router names the replica that answered [default: LiteLLM's]"),
    ]);
    flags
}

/// Every command that makes a cache audit takes these.
pub fn audit_flags() -> Vec<Flag> {
    vec![
        block_size(),
        Flag::list("cache-sizes", "TOKENS", values::tokens, |o| {
            &mut o.spec.cache.audit.cache_sizes
        })
        .comma_separated()
        .help("Also predict the hit rate of caches of these sizes, such as 400k,3M"),
    ]
}

pub fn block_size() -> Flag {
    Flag::optional("cache-block-size", "N", values::block_size, |o| {
        &mut o.spec.cache.audit.cache_block_size
    })
    .help("The step in which the server's cache hits [default: the server's own figure, or 1]")
}

/// An empty URL names no page, so `--metrics-url ''` leaves the list empty.
fn set_metrics_urls(options: &mut Options, values: &[&OsStr]) -> Result<()> {
    let mut urls = Vec::new();
    for value in values {
        let url = flag::text(value)?.trim();
        if !url.is_empty() {
            urls.push(url.to_owned());
        }
    }
    options.spec.cache.metrics_urls = Some(urls);
    Ok(())
}

fn spell_metrics_urls(options: &mut Options) -> Vec<Option<String>> {
    match &options.spec.cache.metrics_urls {
        None => Vec::new(),
        Some(urls) if urls.is_empty() => vec![Some(String::new())],
        Some(urls) => flag::spell_each(urls),
    }
}
