//! Draws a conclusion from the trials of all the prompts.

use serde::Serialize;

use super::subject::ColdMethod;
use super::trial::{Pass, Trial};
use crate::records::Mismatch;
use crate::transport::Secrets;
use crate::workload::Script;

/// The chance, in each pass, of blaming the cache of a server that is merely noisy.
const SIGNIFICANCE: f64 = 0.01;

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Deterministic,
    CacheChangesAnswers,
    /// Cold answers differ among themselves, and cached ones differ no more often.
    Noisy,
    /// A difference did not come again, or a pass had nothing to compare.
    Inconclusive,
}

#[derive(Serialize)]
pub struct DeterminismResult {
    pub conclusion: Conclusion,
    pub cold_method: ColdMethod,
    pub prompts: usize,
    pub cold: PassComparison,
    pub warm: PassComparison,
    pub reloaded: Option<PassComparison>,
    /// Whether the server's usage or counters showed that reloaded prompts came from a second tier.
    pub reloads_confirmed: Option<bool>,
}

/// How the answers of one pass compare with each prompt's second cold answer.
#[derive(Serialize)]
pub struct PassComparison {
    /// The number of prompts whose cached tokens showed them to be as cold or warm as intended.
    pub compared: usize,
    pub differing: usize,
    /// The number of prompts that differed again in a second trial, while their cold answers
    /// stayed the same.
    pub repeated: usize,
    pub changes_answers: bool,
    pub differences: Vec<Mismatch>,
}

/// A prompt and its trials.
pub(super) struct PromptTrials<'a> {
    pub prompt: &'a Script,
    pub first: Trial,
    /// The second trial, which a prompt gets only if its first was suspect.
    pub second: Option<Trial>,
}

impl PromptTrials<'_> {
    /// Whether the prompt's cold answers differ among themselves, in either trial.
    fn is_noisy(&self) -> bool {
        if self.first.differs_in(Pass::Cold) {
            return true;
        }
        let Some(second) = &self.second else {
            return false;
        };
        [&second.first_cold, &second.second_cold]
            .iter()
            .any(|answer| !answer.is_warm() && answer.text != self.first.second_cold.text)
    }

    fn differs_twice_in(&self, pass: Pass) -> bool {
        self.first.differs_in(pass)
            && self.second.as_ref().is_some_and(|second| second.differs_in(pass))
    }

    /// Where the first trial's answer in the pass departs from its cold answer, if it does.
    fn mismatch_in(&self, pass: Pass, secrets: &Secrets) -> Option<Mismatch> {
        if !self.first.differs_in(pass) {
            return None;
        }
        let mut expected = self.first.second_cold.text.clone();
        let mut received = self.first.answer_in(pass)?.text.clone();
        secrets.scrub_answer(&mut expected);
        secrets.scrub_answer(&mut received);
        Some(Mismatch::between(&self.prompt.id, self.prompt.turn_number(), &expected, &received))
    }
}

impl DeterminismResult {
    pub(super) fn of(cold_method: ColdMethod, prompts: &[PromptTrials], secrets: &Secrets) -> Self {
        let is_noisy = prompts.iter().any(PromptTrials::is_noisy);
        let compare = |pass| PassComparison::of(pass, prompts, is_noisy, secrets);
        let cold = compare(Pass::Cold);
        let warm = compare(Pass::Warm);

        let mut reloaded = None;
        let mut reloads_confirmed = None;
        if prompts.iter().any(|trials| trials.first.reloaded.is_some()) {
            reloaded = Some(compare(Pass::Reloaded));
            reloads_confirmed =
                Some(prompts.iter().any(|trials| trials.first.met_second_tier == Some(true)));
        }
        Self {
            conclusion: conclude(&warm, reloaded.as_ref(), is_noisy),
            cold_method,
            prompts: prompts.len(),
            cold,
            warm,
            reloaded,
            reloads_confirmed,
        }
    }
}

fn conclude(
    warm: &PassComparison,
    reloaded: Option<&PassComparison>,
    is_noisy: bool,
) -> Conclusion {
    let mut cached_passes = vec![warm];
    if let Some(reloaded) = reloaded {
        cached_passes.push(reloaded);
    }
    if cached_passes.iter().any(|pass| pass.changes_answers) {
        Conclusion::CacheChangesAnswers
    } else if is_noisy {
        Conclusion::Noisy
    } else if cached_passes.iter().any(|pass| pass.compared == 0 || pass.differing > 0) {
        Conclusion::Inconclusive
    } else {
        Conclusion::Deterministic
    }
}

impl PassComparison {
    /// `is_noisy` is whether the cold answers to any prompt differed among themselves.
    fn of(pass: Pass, prompts: &[PromptTrials], is_noisy: bool, secrets: &Secrets) -> Self {
        let compared: Vec<&Trial> = prompts
            .iter()
            .map(|trials| &trials.first)
            .filter(|trial| trial.answer_in(pass).is_some())
            .collect();
        let differences: Vec<Mismatch> =
            prompts.iter().filter_map(|trials| trials.mismatch_in(pass, secrets)).collect();
        let repeated = prompts
            .iter()
            .filter(|trials| !trials.is_noisy() && trials.differs_twice_in(pass))
            .count();
        Self {
            compared: compared.len(),
            differing: differences.len(),
            repeated,
            changes_answers: differs_beyond_chance(pass, &compared) || (repeated > 0 && !is_noisy),
            differences,
        }
    }
}

/// Whether the answers of a pass differ significantly more often than cold answers do.
fn differs_beyond_chance(pass: Pass, trials: &[&Trial]) -> bool {
    let mut only_in_pass = 0;
    let mut only_when_cold = 0;
    for trial in trials {
        match (trial.differs_in(pass), trial.differs_in(Pass::Cold)) {
            (true, false) => only_in_pass += 1,
            (false, true) => only_when_cold += 1,
            _ => {}
        }
    }
    sign_test(only_in_pass, only_when_cold) < SIGNIFICANCE
}

/// The one-sided sign test: the chance that a fair coin gives at least this many heads.
fn sign_test(heads: usize, tails: usize) -> f64 {
    let throws = (heads + tails) as f64;
    // The loop sums the binomial chances of 0 to `tails` tails. Each follows from the one before,
    // as a logarithm so that it does not underflow.
    let mut log_chance = -throws * std::f64::consts::LN_2;
    let mut sum = 0.0;
    for count in 0..=tails {
        let count = count as f64;
        sum += log_chance.exp();
        log_chance += ((throws - count) / (count + 1.0)).ln();
    }
    sum
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_sign_test_is_the_binomial_tail() {
        for (heads, tails, chance) in
            [(0, 0, 1.0), (7, 0, 1.0 / 128.0), (8, 2, 56.0 / 1024.0), (0, 5, 1.0)]
        {
            assert!((sign_test(heads, tails) - chance).abs() < 1e-12, "{heads} and {tails}");
        }
    }
}
