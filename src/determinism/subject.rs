//! Puts the server's cache into the state that a request is to meet.

use serde::Serialize;
use serde_json::json;

use crate::base::error::{Error, Result};
use crate::base::seed::unique_number;
use crate::dialect::{Lengths, Usage};
use crate::model::Vocabulary;
use crate::server::{
    AdminClient, Canary, Metric, Reset, ResetDepth, Scraper, ServerInfo, unseen_prompt,
};

/// The length of each of the prompts that fill a tier.
const FILLER_TOKENS: u64 = 4000;
/// A tier is filled with this many times its stated size.
const OVERFILL: f64 = 1.2;

/// A way to make a request cold without changing its text.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ColdMethod {
    /// The request carries a new `cache_salt`.
    CacheSalt,
    /// The request carries `cache_prompt: false`.
    CachePrompt,
    /// The whole cache is reset before the request.
    Reset,
}

/// Whether a request is to find its prompt in the cache.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum CacheState {
    Cold,
    Warm,
}

/// How prompts are pushed out of the first tier.
#[derive(Clone, Copy)]
pub enum Eviction {
    /// Other prompts overfill the size that the server states. If it states none, the tier is reset.
    Automatic,
    /// Other prompts of this many tokens in all are sent.
    Tokens(u64),
}

/// The server that is studied, and the means to control its cache.
pub struct Subject<'a> {
    pub admin: AdminClient<'a>,
    pub reset: Reset,
    pub scraper: &'a Scraper,
    pub server: &'a ServerInfo,
    /// The vocabulary that test prompts and filler prompts are made from.
    pub vocabulary: Vocabulary,
    /// The kind of answer lengths that the server is known to accept.
    pub lengths: Lengths,
}

/// Whether a request hit the cache. One token is no hit, as a start token may be cached for good.
pub fn is_warm(usage: &Usage) -> bool {
    usage.cached > Some(1)
}

impl Subject<'_> {
    /// Finds the gentlest method that works. A reset comes last, because it empties the cache for
    /// the server's other users too.
    pub(super) fn find_cold_method(&mut self) -> Result<ColdMethod> {
        let Some(canary) = Canary::plant(&self.admin, &self.vocabulary, self.server, self.lengths)?
        else {
            let error = Error::server(
                "the server reports no cached tokens for a prompt that it has just seen, so warm \
                 can't be told from cold",
            );
            return Err(error.hint(
                "turn its prefix cache on; vLLM reports hits with \
                 --enable-prompt-tokens-details, and SGLang with --enable-cache-report",
            ));
        };
        for method in [ColdMethod::CacheSalt, ColdMethod::CachePrompt, ColdMethod::Reset] {
            if self.can_control_cache(method, &canary) {
                return Ok(method);
            }
        }
        let error = Error::server(
            "no request could be made cold: not by cache_salt, by cache_prompt: false, or by a \
             reset",
        );
        Err(error.hint("behind a router, name one replica as --url"))
    }

    /// Whether the method makes the canary miss, and then lets it hit again.
    fn can_control_cache(&mut self, method: ColdMethod, canary: &Canary) -> bool {
        let salt = unique_number();
        for state in [CacheState::Cold, CacheState::Warm] {
            if self.prepare_request(method, salt, state).is_err() {
                return false;
            }
            let Ok(usage) = canary.send(&self.admin) else {
                return false;
            };
            let should_hit = state == CacheState::Warm;
            if is_warm(&usage) != should_hit {
                return false;
            }
        }
        true
    }

    /// Makes the next request cold or warm. A warm request hits what was sent under the same salt.
    pub(super) fn prepare_request(
        &mut self,
        method: ColdMethod,
        salt: u64,
        state: CacheState,
    ) -> Result<()> {
        let fields = &mut self.admin.options.openai_fields;
        fields.retain(|name, _| name != "cache_salt" && name != "cache_prompt");
        match method {
            ColdMethod::CacheSalt => {
                fields.insert("cache_salt".into(), json!(format!("{salt:016x}")));
            }
            ColdMethod::CachePrompt => {
                fields.insert("cache_prompt".into(), json!(state == CacheState::Warm));
            }
            ColdMethod::Reset => {
                if state == CacheState::Cold {
                    self.reset.send(ResetDepth::AllTiers)?;
                }
            }
        }
        Ok(())
    }

    /// The number of tokens that have come from a second tier so far, if the server counts them.
    pub(super) fn reloaded_tokens(&self) -> Option<f64> {
        let mut total = None;
        for source in 0..self.scraper.sources.len() {
            for page in self.scraper.scrape_settled(source) {
                if let Some(tokens) = page.total.get(&Metric::OffloadHitTokens) {
                    total = Some(total.unwrap_or(0.0) + tokens);
                }
            }
        }
        total
    }

    /// Pushes every prompt out of the first tier.
    pub(super) fn evict(&self, eviction: Eviction) -> Result<()> {
        match (eviction, self.server.cache.capacity_tokens) {
            (Eviction::Tokens(tokens), _) => self.send_filler(tokens),
            (Eviction::Automatic, Some(stated)) => {
                self.send_filler((stated as f64 * OVERFILL) as u64)
            }
            (Eviction::Automatic, None) => {
                let hint = "the server does not state its first tier's size; give --evict a \
                            number of tokens above it";
                self.reset.send(ResetDepth::GpuTier).map_err(|error| error.hint(hint))
            }
        }
    }

    /// Sends prompts that the server has never seen, of at least this many tokens in all.
    fn send_filler(&self, tokens: u64) -> Result<()> {
        let prompt_tokens = self.server.fit_to_context(FILLER_TOKENS.min(tokens));
        for _ in 0..tokens.div_ceil(prompt_tokens.into()) {
            let prompt = unseen_prompt(&self.vocabulary, prompt_tokens);
            self.admin.send_prompt(&prompt, self.lengths).map_err(|error| error.at("--evict"))?;
        }
        Ok(())
    }
}
