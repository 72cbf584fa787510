//! From the answers to a conclusion.

use serde::Serialize;

use super::ColdMethod;
use super::subject::is_warm;
use crate::dialect::{Answer, Usage};
use crate::records::Mismatch;
use crate::transport::Secrets;
use crate::workload::Script;

/// The chance of blaming the cache of a server that is merely noisy, for each pass.
const SIGNIFICANCE: f64 = 0.01;

pub(super) struct Said {
    text: String,
    usage: Usage,
}

/// One prompt's answers.
pub(super) struct Trial {
    pub cold: [Said; 2],
    pub warm: Said,
    pub reloaded: Option<Said>,
    /// None where the server gives no way to tell.
    pub met_second_tier: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Pass {
    Cold,
    Warm,
    Reloaded,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Conclusion {
    Deterministic,
    CacheChangesAnswers,
    /// Cold answers differ among themselves, and cached ones no more often.
    Noisy,
    /// A difference did not come again, or a pass had nothing to compare.
    Inconclusive,
}

#[derive(Serialize)]
pub struct Finding {
    pub conclusion: Conclusion,
    pub cold_method: ColdMethod,
    pub prompts: usize,
    /// Each against the second cold answer.
    pub cold: Comparison,
    pub warm: Comparison,
    pub reloaded: Option<Comparison>,
    /// Whether the server's split or counters showed that those came from a second tier.
    pub reloads_confirmed: Option<bool>,
}

#[derive(Serialize)]
pub struct Comparison {
    /// The prompts whose cached tokens showed them to be as cold or warm as intended.
    pub compared: usize,
    pub differing: usize,
    /// Those that differed again in a second try, while their cold answers stayed the same.
    pub repeated: usize,
    pub changes_answers: bool,
    pub differences: Vec<Mismatch>,
}

impl From<(Answer, Usage)> for Said {
    fn from((answer, usage): (Answer, Usage)) -> Self {
        Self { text: [answer.reasoning, answer.content, answer.other].concat(), usage }
    }
}

impl Trial {
    /// `counted` is whether the server's count of reloaded tokens rose.
    pub fn set_reloaded(&mut self, said: Said, counted: Option<bool>) {
        self.met_second_tier =
            said.usage.tiers[0].map(|gpu| Some(gpu) < said.usage.cached).or(counted);
        self.reloaded = Some(said);
    }

    /// None unless the cache was in the state that the pass is for.
    fn said_in(&self, pass: Pass) -> Option<&Said> {
        let said = match pass {
            Pass::Cold => Some(&self.cold[0]),
            Pass::Warm => Some(&self.warm).filter(|said| is_warm(&said.usage)),
            Pass::Reloaded => {
                let is_whole = |said: &&Said| {
                    is_warm(&said.usage)
                        && said.usage.cached >= self.warm.usage.cached.map(|warm| warm / 4 * 3)
                };
                self.reloaded
                    .as_ref()
                    .filter(is_whole)
                    .filter(|_| self.met_second_tier != Some(false))
            }
        };
        said.filter(|_| !self.cold.iter().any(|said| is_warm(&said.usage)))
    }

    /// A second tier that gives what the first gave has done no harm of its own.
    fn differs_in(&self, pass: Pass) -> bool {
        self.said_in(pass).is_some_and(|said| {
            said.text != self.cold[1].text
                && (pass != Pass::Reloaded || said.text != self.warm.text)
        })
    }

    pub fn is_suspect(&self) -> bool {
        !self.differs_in(Pass::Cold)
            && (self.differs_in(Pass::Warm) || self.differs_in(Pass::Reloaded))
    }
}

impl Finding {
    /// `repeats` has a second trial for each suspect.
    pub(super) fn of(
        cold_method: ColdMethod,
        prompts: &[Script],
        trials: &[Trial],
        repeats: &[Option<Trial>],
        secrets: &Secrets,
    ) -> Self {
        let pairs = || trials.iter().zip(repeats);
        let is_unsteady = |(trial, repeat): (&Trial, &Option<Trial>)| {
            trial.differs_in(Pass::Cold)
                || repeat
                    .iter()
                    .flat_map(|repeat| &repeat.cold)
                    .any(|said| !is_warm(&said.usage) && said.text != trial.cold[1].text)
        };
        let is_noisy = pairs().any(is_unsteady);
        let compare = |pass: Pass| {
            let compared = || trials.iter().filter(|trial| trial.said_in(pass).is_some());
            let only_in = |one, other| {
                compared().filter(|trial| trial.differs_in(one) && !trial.differs_in(other)).count()
            };
            let is_repeated = |pair: &(&Trial, &Option<Trial>)| {
                !is_unsteady(*pair)
                    && pair.0.differs_in(pass)
                    && pair.1.as_ref().is_some_and(|repeat| repeat.differs_in(pass))
            };
            let repeated = pairs().filter(is_repeated).count();
            let difference = |(prompt, trial): (&Script, &Trial)| {
                let [mut expected, mut received] =
                    [&trial.cold[1], trial.said_in(pass)?].map(|said| said.text.clone());
                [&mut expected, &mut received]
                    .into_iter()
                    .for_each(|text| secrets.scrub_answer(text));
                trial.differs_in(pass).then(|| {
                    Mismatch::between(&prompt.id, prompt.turn_number(), &expected, &received)
                })
            };
            let differences: Vec<Mismatch> =
                prompts.iter().zip(trials).filter_map(difference).collect();
            let is_beyond_chance =
                sign_test(only_in(pass, Pass::Cold), only_in(Pass::Cold, pass)) < SIGNIFICANCE;
            let changes_answers = is_beyond_chance || (repeated > 0 && !is_noisy);
            Comparison {
                compared: compared().count(),
                differing: differences.len(),
                repeated,
                changes_answers,
                differences,
            }
        };
        let (cold, warm) = (compare(Pass::Cold), compare(Pass::Warm));
        let reloaded =
            trials.iter().any(|trial| trial.reloaded.is_some()).then(|| compare(Pass::Reloaded));
        let cached = || [&warm].into_iter().chain(&reloaded);
        let conclusion = match () {
            _ if cached().any(|pass| pass.changes_answers) => Conclusion::CacheChangesAnswers,
            _ if is_noisy => Conclusion::Noisy,
            _ if cached().any(|pass| pass.compared == 0 || pass.differing > 0) => {
                Conclusion::Inconclusive
            }
            _ => Conclusion::Deterministic,
        };
        let reloads_confirmed = reloaded
            .as_ref()
            .map(|_| trials.iter().any(|trial| trial.met_second_tier == Some(true)));
        Self {
            conclusion,
            reloads_confirmed,
            cold_method,
            prompts: prompts.len(),
            cold,
            warm,
            reloaded,
        }
    }
}

/// The chance of at least so many heads from a fair coin.
fn sign_test(heads: usize, tails: usize) -> f64 {
    let throws = (heads + tails) as f64;
    let (mut log_chance, mut sum) = (-throws * std::f64::consts::LN_2, 0.0);
    for count in (0..=tails).map(|count| count as f64) {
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
