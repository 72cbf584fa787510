//! Whether a server's cache changes its answers.
//!
//! Requests go one at a time, since batching changes a server's arithmetic too.

mod finding;
mod subject;

pub use finding::{Comparison, Conclusion, Finding};
pub use subject::{ColdMethod, Eviction, Subject};

use finding::{Said, Trial};

use crate::base::error::Result;
use crate::base::seed::unique_number;
use crate::dialect::{Answer, Codec};
use crate::transport::Secrets;
use crate::workload::{Script, Workload};

/// The workload's first requests, each with the dataset's history.
pub fn prompts(workload: &Workload, codec: &Codec, count: usize) -> Vec<Script> {
    let turns = |index| {
        let mut script = workload.script(index, codec);
        std::iter::from_fn(move || {
            (!script.is_over()).then(|| {
                script.synthesize(workload.synthesizer.as_ref(), codec);
                let prompt = script.clone();
                script.advance(&Answer::default(), codec);
                prompt
            })
        })
    };
    (0..workload.conversations.len()).flat_map(turns).take(count).collect()
}

pub fn study(
    subject: &mut Subject,
    prompts: &[Script],
    eviction: Option<Eviction>,
    secrets: &Secrets,
    mut on_progress: impl FnMut(u64, u64),
) -> Result<Finding> {
    let method = subject.find_cold_method()?;
    let first = round(subject, method, &Vec::from_iter(prompts), eviction, &mut on_progress)?;
    // A difference that the cache causes comes again, and noise seldom does.
    let suspects: Vec<usize> = (0..prompts.len()).filter(|&at| first[at].is_suspect()).collect();
    let again: Vec<&Script> = suspects.iter().map(|&at| &prompts[at]).collect();
    let second = round(subject, method, &again, eviction, &mut on_progress)?;
    let mut repeats: Vec<Option<Trial>> = prompts.iter().map(|_| None).collect();
    suspects.into_iter().zip(second).for_each(|(at, trial)| repeats[at] = Some(trial));
    Ok(Finding::of(method, prompts, &first, &repeats, secrets))
}

fn round(
    subject: &mut Subject,
    method: ColdMethod,
    prompts: &[&Script],
    eviction: Option<Eviction>,
    on_progress: &mut impl FnMut(u64, u64),
) -> Result<Vec<Trial>> {
    let eviction = eviction.filter(|_| !prompts.is_empty());
    let (mut done, total) = (0, prompts.len() as u64 * if eviction.is_some() { 5 } else { 3 });
    let mut ask = |subject: &mut Subject, prompt: &Script, salt: u64, cold: bool| {
        on_progress(done, total);
        done += 1;
        subject.set_up(method, salt, cold)?;
        let place = format!("conversation {}, turn {}", prompt.id, prompt.turn_number());
        subject.admin.send(&prompt.ask()).map(Said::from).map_err(|error| error.at(place))
    };
    let salts: Vec<u64> = prompts.iter().map(|_| unique_number()).collect();
    let mut trials = Vec::new();
    for (prompt, &salt) in prompts.iter().zip(&salts) {
        // The second cold request is what warms the cache, so even the smallest cache will do.
        let cold =
            [ask(subject, prompt, unique_number(), true)?, ask(subject, prompt, salt, true)?];
        trials.push(Trial {
            cold,
            warm: ask(subject, prompt, salt, false)?,
            reloaded: None,
            met_second_tier: None,
        });
    }
    if let Some(eviction) = eviction {
        // Without salts, turns share a history that only the first of them to be sent would reload.
        let is_own = |at: &usize| {
            method == ColdMethod::CacheSalt
                || prompts.get(at + 1).is_none_or(|next| next.id != prompts[*at].id)
        };
        let chosen: Vec<usize> = (0..prompts.len()).filter(is_own).collect();
        // Making later prompts cold may have emptied the cache of earlier ones.
        chosen.iter().try_for_each(|&at| ask(subject, prompts[at], salts[at], false).map(drop))?;
        subject.evict(eviction)?;
        for at in chosen {
            let before = subject.reloaded_tokens();
            let said = ask(subject, prompts[at], salts[at], false)?;
            let counted =
                subject.reloaded_tokens().zip(before).map(|(after, before)| after > before);
            trials[at].set_reloaded(said, counted);
        }
    }
    Ok(trials)
}
