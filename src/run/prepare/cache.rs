//! Leaving the server's cache as the run is to meet it.

use super::server::ServerSetup;
use crate::base::error::{Error, Result};
use crate::base::warning::{Warning, WarningCode};
use crate::dialect::{Codec, Lengths};
use crate::model::{Model, Vocabulary};
use crate::server::{Canary, PageClient, Reset, ResetDepth, Scraper, ServerInfo, ServerTokenizer};
use crate::spec::RunSpec;

/// What the load uses to watch the cache and to act on it.
pub struct CacheTools {
    pub scraper: Scraper,
    pub reset_after_warmup: Option<Reset>,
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
        return Ok(CacheTools { scraper, reset_after_warmup: None, server_tokenizer: None });
    }

    let scraper = Scraper::find(pages.clone(), spec.cache.metrics_pages()?, server)?;
    // A shard that asked for tokens would add to the load that the others are still measuring.
    let server_tokenizer = if is_openai && spec.load.own_shard().count == 1 {
        ServerTokenizer::new(pages.clone(), server, &setup.options.model)
    } else {
        None
    };
    let reset = Reset::new(pages, server);
    if spec.cache.reset_cache {
        let vocabulary = Vocabulary::new_or_builtin(model.tokenizer())?;
        reset_and_check(setup, &reset, server, &vocabulary, typical_lengths)
            .map_err(|error| error.at("--reset-cache"))?;
    } else if spec.cache.reset_after_warmup {
        // It is better to learn now than after the warm-up that the server refuses.
        reset.send(ResetDepth::GpuTier).map_err(|error| error.at("--reset-after-warmup"))?;
    }
    let reset_after_warmup = if spec.cache.reset_after_warmup { Some(reset) } else { None };
    Ok(CacheTools { scraper, reset_after_warmup, server_tokenizer })
}

fn reset_and_check(
    setup: &mut ServerSetup,
    reset: &Reset,
    server: &ServerInfo,
    vocabulary: &Vocabulary,
    typical_lengths: Lengths,
) -> Result<()> {
    reset.send(ResetDepth::AllTiers)?;
    let admin = setup.admin_client();
    let canary = Canary::plant(&admin, vocabulary, server, typical_lengths)?;
    reset.send(ResetDepth::AllTiers)?;
    let Some(canary) = canary else {
        setup.warnings.push(Warning::new(
            WarningCode::ResetUnverified,
            "The server accepted the reset, but reported no hit on a test prompt to check it by, as \
             happens behind a router too. --cache-isolation run needs no check.",
        ));
        return Ok(());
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
    // The check has put the test prompt back.
    reset.send(ResetDepth::AllTiers)?;
    setup.note("Reset the server's cache, and saw that a test prompt was gone from it");
    Ok(())
}
