//! The flags that concern the server's cache.

use serde_json::json;

use super::contact::Contact;
use crate::base::error::{Error, Result};
use crate::base::seed::unique_number;
use crate::base::warning::{Warning, WarningCode};
use crate::cli::flags::{CacheFlags, RunFlags};
use crate::dialect::{Api, Codec, Lengths};
use crate::model::{Tokenizer, Vocabulary};
use crate::server::{Canary, PageClient, Reset, ResetDepth, Scraper, ServerInfo};
use crate::transport::Address;
use crate::workload::{Isolation, IsolationScope};

/// None if the flag was not given.
pub fn metrics_pages(flags: &CacheFlags) -> Result<Option<Vec<Address>>> {
    let mut given: Vec<&str> =
        flags.metrics_url.iter().map(|url| url.trim()).filter(|url| !url.is_empty()).collect();
    let mut seen = std::collections::HashSet::new();
    given.retain(|url| seen.insert(*url));
    let page = |url| {
        Ok(Address::parse(url).map_err(|error| error.at("--metrics-url"))?.or_path("/metrics"))
    };
    (!flags.metrics_url.is_empty()).then(|| given.into_iter().map(page).collect()).transpose()
}

pub fn isolation(flags: &RunFlags) -> Result<Isolation> {
    let scope = flags.cache.cache_isolation.unwrap_or_default();
    if scope != IsolationScope::None && flags.output.verify_output {
        return Err(Error::usage(
            "--cache-isolation changes the prompts, so --verify-output would find other answers",
        )
        .hint("use --reset-cache, or --cache-isolation none"));
    }
    Ok(Isolation { scope, salt: unique_number() })
}

/// Finds the server's metrics, and leaves its cache as the run is to meet it. Returns the reset
/// for after the warm-up too.
pub fn get_ready(
    flags: &RunFlags,
    contact: &mut Contact,
    server: &mut ServerInfo,
    tokenizer: Option<&Tokenizer>,
    like: Lengths,
) -> Result<(Scraper, Option<Reset>)> {
    let codec = Codec::new(contact.options.clone())?;
    if server.splits_tiers()
        && matches!(flags.server.api(), Api::Chat | Api::Completions)
        && !codec.has_own_body()
    {
        contact.options.sampling.insert("return_cached_tokens_details".into(), json!(true));
    }
    let pages = PageClient::new(&contact.access, &codec)?;
    // The first shard resets the server and reads its metrics for all.
    if super::shard::of(flags).index > 0 {
        return Ok((Scraper::find(pages, Some(Vec::new()), server)?, None));
    }
    let scraper = Scraper::find(pages.clone(), metrics_pages(&flags.cache)?, server)?;
    let reset = Reset::new(pages, server);
    if flags.cache.reset_cache {
        let warning =
            reset_and_check(contact, &reset, server, &Vocabulary::of_any(tokenizer)?, like);
        contact.warnings.extend(warning.map_err(|error| error.at("--reset-cache"))?);
    } else if flags.cache.reset_after_warmup {
        // Better to learn now than after the warm-up that it is refused.
        reset.ask(ResetDepth::GpuTier).map_err(|error| error.at("--reset-after-warmup"))?;
    }
    Ok((scraper, flags.cache.reset_after_warmup.then_some(reset)))
}

fn reset_and_check(
    contact: &Contact,
    reset: &Reset,
    server: &ServerInfo,
    words: &Vocabulary,
    like: Lengths,
) -> Result<Option<Warning>> {
    reset.ask(ResetDepth::AllTiers)?;
    let admin = contact.admin();
    let canary = Canary::plant(&admin, words, server, like)?;
    reset.ask(ResetDepth::AllTiers)?;
    let Some(canary) = canary else {
        let message = "The server accepted the reset, but reported no hit on a test prompt to \
                       check it by, as happens behind a router too. --cache-isolation run needs \
                       no check.";
        return Ok(Some(Warning::new(WarningCode::ResetUnverified, message)));
    };
    if canary.is_cached(&admin)? {
        return Err(Error::server(
            "the server accepted the reset, and still had a test prompt cached after it",
        )
        .hint(
            "the reset may miss a tier or a replica; --cache-isolation run gives a cold start on \
             any server",
        ));
    }
    reset.ask(ResetDepth::AllTiers)?;
    contact.note("Reset the server's cache, and saw that a test prompt was gone from it");
    Ok(None)
}
