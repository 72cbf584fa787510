//! Putting the server's cache into the state that a request is to meet.

use serde::Serialize;
use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::seed::unique_number;
use crate::dialect::{Lengths, Usage};
use crate::model::Vocabulary;
use crate::server::{
    AdminClient, Canary, Metric, Reset, ResetDepth, Scraper, ServerInfo, unseen_prompt,
};

const FILLER_TOKENS: u64 = 4000;
/// How far beyond its stated size a tier is filled.
const OVERFILL: f64 = 1.2;

/// A way to make a request cold without changing its text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ColdMethod {
    CacheSalt,
    CachePrompt,
    Reset,
}

/// How prompts are pushed out of the first tier.
#[derive(Clone, Copy)]
pub enum Eviction {
    /// By as many other tokens as the server says that it holds, or else by a reset.
    Automatic,
    Tokens(u64),
}

pub struct Subject<'a> {
    pub admin: AdminClient<'a>,
    pub reset: Reset,
    pub scraper: &'a Scraper,
    pub server: &'a ServerInfo,
    pub words: Vocabulary,
    /// Which lengths the server is known to take.
    pub like: Lengths,
}

/// A start token may be cached for good.
pub fn is_warm(usage: &Usage) -> bool {
    usage.cached > Some(1)
}

impl Subject<'_> {
    /// The gentlest that works: a reset empties the cache for the server's other users too.
    pub(super) fn find_cold_method(&mut self) -> Result<ColdMethod> {
        let canary =
            Canary::plant(&self.admin, &self.words, self.server, self.like)?.ok_or_else(|| {
                Error::server(
                    "the server reports no cached tokens for a prompt that it has just seen, so \
                     warm can't be told from cold",
                )
                .hint(
                    "turn its prefix cache on; vLLM reports hits with \
                     --enable-prompt-tokens-details, and SGLang with --enable-cache-report",
                )
            })?;
        let methods = [ColdMethod::CacheSalt, ColdMethod::CachePrompt, ColdMethod::Reset];
        let works = |&method: &ColdMethod| {
            let salt = unique_number();
            let mut hits = |cold| {
                self.set_up(method, salt, cold).ok()?;
                canary.send(&self.admin).ok().as_ref().map(is_warm)
            };
            hits(true) == Some(false) && hits(false) == Some(true)
        };
        methods.into_iter().find(works).ok_or_else(|| {
            Error::server(
                "no request could be made cold: not by cache_salt, by cache_prompt: false, or by \
                 a reset",
            )
            .hint("behind a router, name one replica as --url")
        })
    }

    /// For the next request. A warm one hits what was sent under the same salt.
    pub(super) fn set_up(&mut self, method: ColdMethod, salt: u64, cold: bool) -> Result<()> {
        let fields = &mut self.admin.options.sampling;
        fields.retain(|name, _| name != "cache_salt" && name != "cache_prompt");
        match method {
            ColdMethod::CacheSalt => {
                drop(fields.insert("cache_salt".into(), json!(format!("{salt:016x}"))))
            }
            ColdMethod::CachePrompt => drop(fields.insert("cache_prompt".into(), json!(!cold))),
            ColdMethod::Reset if cold => self.reset.ask(ResetDepth::AllTiers)?,
            ColdMethod::Reset => {}
        }
        Ok(())
    }

    /// From a second tier so far, if the server counts those.
    pub(super) fn reloaded_tokens(&self) -> Option<f64> {
        let counted =
            |source| self.scraper.scrape_settled(source)?.get(&Metric::OffloadHitTokens).copied();
        (0..self.scraper.sources.len()).filter_map(counted).reduce(|a, b| a + b)
    }

    pub(super) fn evict(&self, eviction: Eviction) -> Result<()> {
        let tokens = match (eviction, self.server.cache.capacity_tokens) {
            (Eviction::Tokens(tokens), _) => tokens,
            (Eviction::Automatic, Some(stated)) => (stated as f64 * OVERFILL) as u64,
            (Eviction::Automatic, None) => {
                let hint = "the server does not state its first tier's size; give --evict a \
                            number of tokens above it";
                return self.reset.ask(ResetDepth::GpuTier).map_err(|error| error.hint(hint));
            }
        };
        let each = self.server.fitting(FILLER_TOKENS.min(tokens));
        for _ in 0..tokens.div_ceil(each.into()) {
            self.admin
                .send_prompt(&unseen_prompt(&self.words, each), self.like)
                .map_err(|error| error.at("--evict"))?;
        }
        Ok(())
    }
}
