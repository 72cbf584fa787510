//! The answers that one prompt got with the cache in each of its states.

use super::subject::is_warm;
use crate::dialect::{Answer, Usage};

pub struct TrialAnswer {
    /// All that the model generated, including its reasoning.
    pub text: String,
    usage: Usage,
}

impl TrialAnswer {
    pub fn new(answer: Answer, usage: Usage) -> Self {
        Self { text: [answer.reasoning, answer.content, answer.other].concat(), usage }
    }

    pub fn is_warm(&self) -> bool {
        is_warm(&self.usage)
    }
}

pub struct Trial {
    pub first_cold: TrialAnswer,
    /// The answer that all the others are compared with.
    pub second_cold: TrialAnswer,
    pub warm: TrialAnswer,
    /// The answer after the prompt was pushed out of the first tier.
    pub reloaded: Option<TrialAnswer>,
    /// Whether the reloaded prompt came from a second tier. It is None where the server gives no
    /// way to tell.
    pub met_second_tier: Option<bool>,
}

/// Which of a trial's answers is compared with its second cold answer.
#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    Cold,
    Warm,
    Reloaded,
}

impl Trial {
    /// `counter_rose` is whether the server's counter of reloaded tokens rose during the request.
    /// It is used only if the answer's usage does not split the cached tokens by tier.
    pub fn set_reloaded(&mut self, answer: TrialAnswer, counter_rose: Option<bool>) {
        let [gpu_tokens, ..] = answer.usage.tiers;
        self.met_second_tier = match gpu_tokens {
            Some(gpu_tokens) => Some(answer.usage.cached.is_some_and(|all| gpu_tokens < all)),
            None => counter_rose,
        };
        self.reloaded = Some(answer);
    }

    /// The answer of a pass, or None if the cache was not in the state that the pass is for.
    pub fn answer_in(&self, pass: Pass) -> Option<&TrialAnswer> {
        if self.first_cold.is_warm() || self.second_cold.is_warm() {
            return None;
        }
        match pass {
            Pass::Cold => Some(&self.first_cold),
            Pass::Warm if self.warm.is_warm() => Some(&self.warm),
            Pass::Reloaded if self.was_reloaded() => self.reloaded.as_ref(),
            Pass::Warm | Pass::Reloaded => None,
        }
    }

    /// Whether the request after the eviction hit at least three quarters of what the warm one
    /// did, and is not known to have hit in the first tier.
    fn was_reloaded(&self) -> bool {
        let Some(reloaded) = &self.reloaded else {
            return false;
        };
        let least_cached = self.warm.usage.cached.map(|warm| warm / 4 * 3);
        reloaded.is_warm()
            && reloaded.usage.cached >= least_cached
            && self.met_second_tier != Some(false)
    }

    pub fn differs_in(&self, pass: Pass) -> bool {
        let Some(answer) = self.answer_in(pass) else {
            return false;
        };
        // A second tier that gives the first tier's answer has done no harm of its own.
        if pass == Pass::Reloaded && answer.text == self.warm.text {
            return false;
        }
        answer.text != self.second_cold.text
    }

    /// Whether a cached answer differs although the cold answers agree.
    pub fn is_suspect(&self) -> bool {
        !self.differs_in(Pass::Cold)
            && (self.differs_in(Pass::Warm) || self.differs_in(Pass::Reloaded))
    }
}
