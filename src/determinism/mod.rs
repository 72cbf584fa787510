//! Whether a server's cache changes its answers.
//!
//! Requests go one at a time, since batching changes a server's arithmetic too.

mod finding;
mod round;
mod subject;
mod trial;

pub use finding::{Conclusion, DeterminismResult, PassComparison};
pub use subject::{ColdMethod, Eviction, Subject};

use finding::PromptTrials;

use crate::base::conversation::Conversation;
use crate::base::error::Result;
use crate::dialect::{Answer, Codec};
use crate::transport::Secrets;
use crate::workload::{Script, Workload};

/// The workload's first `count` requests, each with the dataset's history.
pub fn prompts(workload: &Workload, codec: &Codec, count: usize) -> Vec<Script> {
    let mut prompts = Vec::new();
    for stream in workload.conversations.iter().flat_map(Conversation::streams) {
        if prompts.len() == count {
            break;
        }
        let mut script = workload.script(stream, codec);
        while prompts.len() < count && !script.is_over() {
            script.synthesize(workload.synthesizer.as_ref(), codec);
            prompts.push(script.clone());
            script.advance(&Answer::default(), codec);
        }
    }
    prompts
}

/// Sends each prompt cold and warm, and with an `eviction` also after it has left the first tier.
pub fn study(
    subject: &mut Subject,
    prompts: &[Script],
    eviction: Option<Eviction>,
    secrets: &Secrets,
    mut on_progress: impl FnMut(u64, u64),
) -> Result<DeterminismResult> {
    let method = subject.find_cold_method()?;
    let all_prompts: Vec<&Script> = prompts.iter().collect();
    let first_trials = round::run(subject, method, &all_prompts, eviction, &mut on_progress)?;
    let mut trials: Vec<PromptTrials> = prompts
        .iter()
        .zip(first_trials)
        .map(|(prompt, first)| PromptTrials { prompt, first, second: None })
        .collect();

    // A difference that the cache causes comes again in a second trial, and noise seldom does.
    let suspects: Vec<&mut PromptTrials> =
        trials.iter_mut().filter(|trials| trials.first.is_suspect()).collect();
    let suspect_prompts: Vec<&Script> = suspects.iter().map(|suspect| suspect.prompt).collect();
    let second_trials = round::run(subject, method, &suspect_prompts, eviction, &mut on_progress)?;
    for (suspect, second) in suspects.into_iter().zip(second_trials) {
        suspect.second = Some(second);
    }
    Ok(DeterminismResult::of(method, &trials, secrets))
}
