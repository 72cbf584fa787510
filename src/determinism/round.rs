//! A round sends the requests for one trial of each prompt.

use super::subject::{CacheState, ColdMethod, Eviction, Subject};
use super::trial::{Trial, TrialAnswer};
use crate::base::error::Result;
use crate::base::seed::unique_number;
use crate::workload::Script;

/// A trial takes two cold requests and a warm one.
const REQUESTS_PER_TRIAL: u64 = 3;
/// A reload takes one request before the eviction and one after it.
const REQUESTS_PER_RELOAD: u64 = 2;

/// Returns one trial for each prompt, in the prompts' order.
pub fn run(
    subject: &mut Subject,
    method: ColdMethod,
    prompts: &[&Script],
    eviction: Option<Eviction>,
    on_progress: &mut dyn FnMut(u64, u64),
) -> Result<Vec<Trial>> {
    if prompts.is_empty() {
        return Ok(Vec::new());
    }
    let conversation_ids: Vec<&str> = prompts.iter().map(|prompt| prompt.id.as_str()).collect();
    let to_reload = match eviction {
        Some(_) => prompts_to_reload(method, &conversation_ids),
        None => Vec::new(),
    };
    let mut round = Round {
        subject,
        method,
        prompts,
        salts: prompts.iter().map(|_| unique_number()).collect(),
        sent: 0,
        total: prompts.len() as u64 * REQUESTS_PER_TRIAL
            + to_reload.len() as u64 * REQUESTS_PER_RELOAD,
        on_progress,
    };

    let mut trials = Vec::new();
    for index in 0..prompts.len() {
        trials.push(round.send_cold_and_warm(index)?);
    }
    if let Some(eviction) = eviction {
        round.evict_and_reload(eviction, &to_reload, &mut trials)?;
    }
    Ok(trials)
}

/// Takes each prompt's conversation, and returns the indexes of the prompts to send after an
/// eviction. Without salts, the turns of a conversation share a history, and only the first of them
/// to be sent would reload it. So only the conversation's last turn is sent.
fn prompts_to_reload(method: ColdMethod, conversation_ids: &[&str]) -> Vec<usize> {
    let mut indexes = Vec::new();
    for (index, id) in conversation_ids.iter().enumerate() {
        let is_last_turn = conversation_ids.get(index + 1) != Some(id);
        if method == ColdMethod::CacheSalt || is_last_turn {
            indexes.push(index);
        }
    }
    indexes
}

struct Round<'a, 'server> {
    subject: &'a mut Subject<'server>,
    method: ColdMethod,
    prompts: &'a [&'a Script],
    /// The salt under which each prompt is cached for its warm requests.
    salts: Vec<u64>,
    sent: u64,
    total: u64,
    on_progress: &'a mut dyn FnMut(u64, u64),
}

impl Round<'_, '_> {
    fn send_cold_and_warm(&mut self, index: usize) -> Result<Trial> {
        let first_cold = self.send(index, unique_number(), CacheState::Cold)?;
        // The second cold request is what warms the cache, so even the smallest cache will do.
        let second_cold = self.send(index, self.salts[index], CacheState::Cold)?;
        let warm = self.send_warm(index)?;
        Ok(Trial { first_cold, second_cold, warm, reloaded: None, met_second_tier: None })
    }

    fn evict_and_reload(
        &mut self,
        eviction: Eviction,
        to_reload: &[usize],
        trials: &mut [Trial],
    ) -> Result<()> {
        // Making later prompts cold may have removed earlier ones from the cache.
        for &index in to_reload {
            self.send_warm(index)?;
        }
        self.subject.evict(eviction)?;
        for &index in to_reload {
            let before = self.subject.reloaded_tokens();
            let answer = self.send_warm(index)?;
            let after = self.subject.reloaded_tokens();
            let counter_rose = match (before, after) {
                (Some(before), Some(after)) => Some(after > before),
                _ => None,
            };
            trials[index].set_reloaded(answer, counter_rose);
        }
        Ok(())
    }

    fn send_warm(&mut self, index: usize) -> Result<TrialAnswer> {
        self.send(index, self.salts[index], CacheState::Warm)
    }

    fn send(&mut self, index: usize, salt: u64, state: CacheState) -> Result<TrialAnswer> {
        (self.on_progress)(self.sent, self.total);
        self.sent += 1;
        self.subject.prepare_request(self.method, salt, state)?;
        let prompt = self.prompts[index];
        let place = format!("conversation {}, turn {}", prompt.id, prompt.turn_number());
        let (answer, usage) =
            self.subject.admin.send(&prompt.request()).map_err(|error| error.at(place))?;
        Ok(TrialAnswer::new(answer, usage))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn without_salts_only_last_turns_are_reloaded() {
        let conversation_ids = ["a", "a", "a", "b", "b"];
        assert_eq!(prompts_to_reload(ColdMethod::Reset, &conversation_ids), [2, 4]);
        assert_eq!(prompts_to_reload(ColdMethod::CacheSalt, &conversation_ids), [0, 1, 2, 3, 4]);
    }
}
