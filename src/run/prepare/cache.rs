//! Leaving the server's cache as the run is to meet it.

use super::server::{ServerSetup, admin_client};
use crate::base::error::{Error, Result};
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::dialect::{Codec, Lengths};
use crate::model::{Model, Vocabulary};
use crate::server::{
    AdminClient, Canary, PageClient, Reset, ResetDepth, Scraper, ServerInfo, ServerTokenizer,
};
use crate::spec::RunSpec;

/// A router that spreads conversations over two replicas sends all of these to the one that was
/// reset only once in 256 times.
const NUM_CANARIES: usize = 8;

/// What the load uses to watch the cache and to act on it.
pub struct CacheTools {
    pub scraper: Scraper,
    pub resets_after_warmup: Vec<Reset>,
    pub server_tokenizer: Option<ServerTokenizer>,
}

pub fn get_ready(
    spec: &RunSpec,
    setup: &mut ServerSetup,
    server: &mut ServerInfo,
    model: &Model,
    typical_lengths: Lengths,
) -> Result<CacheTools> {
    let codec = Codec::new(setup.options.clone())?;
    let is_openai = spec.server.chosen_api().is_openai() && !codec.has_own_body();
    if is_openai {
        setup.options.openai_fields.extend(server.detail_fields());
    }
    let pages = PageClient::new(&setup.http, &codec)?;
    // The first shard resets the server and reads its metrics for all.
    if spec.load.own_shard().index > 0 {
        let scraper = Scraper::find(pages, Some(Vec::new()), server)?;
        return Ok(CacheTools { scraper, resets_after_warmup: Vec::new(), server_tokenizer: None });
    }

    let scraper = Scraper::find(pages.clone(), spec.cache.metrics_pages()?, server)?;
    // A shard that asked for tokens would add to the load that the others are still measuring.
    let server_tokenizer = if is_openai && spec.load.own_shard().count == 1 {
        ServerTokenizer::new(pages.clone(), server, &setup.options.model)
    } else {
        None
    };
    let mut resets_after_warmup = Vec::new();
    for http in setup.http.of_each_server() {
        let reset = Reset::new(PageClient::new(&http, &codec)?, server);
        let place = |flag: &str| match http.replica_name() {
            Some(name) => format!("{flag} on {name}"),
            None => flag.to_owned(),
        };
        if spec.cache.reset_cache {
            let vocabulary = Vocabulary::new_or_builtin(model.tokenizer())?;
            let admin = admin_client(spec, &http, &setup.options);
            reset_and_check(setup, &admin, &reset, server, &vocabulary, typical_lengths)
                .map_err(|error| error.at(place("--reset-cache")))?;
        } else if spec.cache.reset_after_warmup {
            // It is better to learn now than after the warm-up that the server refuses.
            let sent = reset.send(ResetDepth::GpuTier);
            sent.map_err(|error| error.at(place("--reset-after-warmup")))?;
        }
        if spec.cache.reset_after_warmup {
            resets_after_warmup.push(reset);
        }
    }
    Ok(CacheTools { scraper, resets_after_warmup, server_tokenizer })
}

fn reset_and_check(
    setup: &mut ServerSetup,
    admin: &AdminClient,
    reset: &Reset,
    server: &ServerInfo,
    vocabulary: &Vocabulary,
    typical_lengths: Lengths,
) -> Result<()> {
    reset.send(ResetDepth::AllTiers)?;
    // A server with slots would lose one test prompt to the next.
    let num_wanted = if server.cache.slots.is_some() { 1 } else { NUM_CANARIES };
    let mut canaries = Vec::new();
    while canaries.len() < num_wanted
        && let Some(canary) = Canary::plant(admin, vocabulary, server, typical_lengths)?
    {
        canaries.push(canary);
    }
    reset.send(ResetDepth::AllTiers)?;
    for canary in &canaries {
        if canary.is_cached(admin)? {
            return Err(Error::server(
                "the server accepted the reset, and still had a test prompt cached after it",
            )
            .hint(
                "the reset may miss a tier or a replica; --cache-isolation run gives a cold start \
                 on any server",
            ));
        }
    }
    // The check has put the test prompts back.
    reset.send(ResetDepth::AllTiers)?;

    if canaries.len() < num_wanted {
        setup.warnings.push(Warning::new(
            WarningCode::ResetUnverified,
            "The server accepted the reset, but reported no hit on a test prompt to check it by, as \
             happens behind a router too. --cache-isolation run needs no check.",
        ));
    } else if let Some(name) = admin.config.replica_name() {
        let prompts = counted(num_wanted, "test prompt");
        setup.note(&format!("Reset the cache of {name}, and saw {prompts} gone from it"));
    } else {
        setup.note(&format!(
            "Reset the server's cache, and saw {} gone from it. Behind a router, that speaks only \
             for the replicas that were reached",
            counted(num_wanted, "test prompt")
        ));
    }
    Ok(())
}
