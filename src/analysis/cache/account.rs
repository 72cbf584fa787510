//! What became of every input token.

use serde::Serialize;

use super::request::AuditedRequest;
use super::verdict::Missed;
use crate::prefix::Rewrite;

/// The other fields add up to `input`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub struct TokenAccount {
    pub input: u64,
    /// No earlier request held them, so no cache could have.
    pub new: u64,
    pub hit: u64,
    /// They were sent before, and the application has changed something in front of them. It is None
    /// if the run's folder does not show that, and they are then among the new ones.
    pub application: Option<u64>,
    pub template: u64,
    /// A hit ends at a whole block or chunk, and never has a prompt's last token.
    pub rounding: u64,
    pub router: u64,
    pub capacity: u64,
    pub checkpoint: u64,
    pub expiry: u64,
    pub restart: u64,
    pub answer_recomputed: u64,
    pub unknown: u64,
}

impl TokenAccount {
    pub fn new(counts_resent: bool) -> Self {
        Self { application: if counts_resent { Some(0) } else { None }, ..Self::default() }
    }

    /// Each part takes its tokens from what the parts before it have left, the surest one first.
    pub(super) fn add(&mut self, request: AuditedRequest, missed: Missed) {
        self.input += u64::from(request.input());
        let mut left = u64::from(request.input());
        let mut take = |tokens: u64| {
            let taken = tokens.min(left);
            left -= taken;
            taken
        };
        let cached = request.cached().unwrap_or(0);
        self.hit += take(cached.into());
        let (Some(ideal), Some(path)) = (request.ideal_hit(), request.path()) else {
            self.unknown += take(u64::MAX);
            return;
        };

        self.router += take(missed.other_replica);
        self.capacity += take(missed.evicted);
        self.checkpoint += take(missed.no_checkpoint);
        self.expiry += take(missed.expired);
        self.restart += take(missed.restarted);
        self.answer_recomputed += take(missed.answer_recomputed);
        self.rounding += take(missed.rounding);
        self.rounding += take(ideal.computed.saturating_sub(ideal.tokens.max(cached)).into());
        // This is also all of the ideal of a request that the server gave no count for.
        let short_of_ideal = u64::from(ideal.tokens.saturating_sub(cached));
        self.unknown += take(short_of_ideal.saturating_sub(missed.total() - missed.unknown));

        if let Some((Rewrite::Template, tokens)) = path.forfeited {
            self.template += take(tokens.into());
        }
        if let Some(application) = &mut self.application {
            *application += take(path.resent.into());
        }
        self.new += take(u64::MAX);
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            input: self.input + other.input,
            new: self.new + other.new,
            hit: self.hit + other.hit,
            application: match (self.application, other.application) {
                (Some(own), Some(other)) => Some(own + other),
                (own, other) => own.or(other),
            },
            template: self.template + other.template,
            rounding: self.rounding + other.rounding,
            router: self.router + other.router,
            capacity: self.capacity + other.capacity,
            checkpoint: self.checkpoint + other.checkpoint,
            expiry: self.expiry + other.expiry,
            restart: self.restart + other.restart,
            answer_recomputed: self.answer_recomputed + other.answer_recomputed,
            unknown: self.unknown + other.unknown,
        }
    }

    pub fn share(&self, tokens: u64) -> f64 {
        tokens as f64 / self.input.max(1) as f64
    }
}
