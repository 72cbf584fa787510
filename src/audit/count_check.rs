//! Whether the local tokenizer counts prompts as the server does.

use crate::base::text::grouped;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Facts, Fields, Row, Run};

/// Another chat template changes a prompt by less than this factor, unless the prompt is tiny.
const MOST_HARMLESS_RATIO: f64 = 1.25;
/// A template that is not at hand can add up to this many tokens to each prompt.
const MOST_HARMLESS_TOKENS: f64 = 64.0;

/// The length of a request's prompt in the run's tree of prefixes.
pub fn local_count(run: &Run, record: Row) -> Option<u32> {
    let prefixes = run.prefixes.as_ref()?;
    Some(prefixes.length(prefixes.path(record.conversation_id(), record.turn())?.prompt))
}

/// Call it while the run's prefixes are those of the local tokenizer.
pub fn tokenizer_differs(run: &Run) -> Option<Warning> {
    let mut counts = Vec::new();
    for record in run.records.iter().filter(|record| record.is_ok()) {
        if let (Some(local), Some(server)) = (local_count(run, record), record.server_input()) {
            counts.push((f64::from(local), f64::from(server)));
        }
    }
    let local = counts.iter().map(|(local, _)| local).sum::<f64>() / counts.len() as f64;
    let server = counts.iter().map(|(_, server)| server).sum::<f64>() / counts.len() as f64;
    // This is the least-squares slope. A template shifts the counts, and a tokenizer scales them.
    let covariance: f64 = counts.iter().map(|(x, y)| (x - local) * (y - server)).sum();
    let slope = covariance / counts.iter().map(|(x, _)| (x - local).powi(2)).sum::<f64>();

    let is_far = (server - local).abs() > MOST_HARMLESS_TOKENS;
    let has_more = server > MOST_HARMLESS_RATIO * local && (is_far || slope > MOST_HARMLESS_RATIO);
    let has_fewer = local > MOST_HARMLESS_RATIO * server && is_far;
    if !has_more && !has_fewer {
        return None;
    }
    let message = format!(
        "The server counted {} tokens in the average prompt, and convbench counted {}. So the \
         lengths of generated text, of answers and for --fit-context are not the planned ones. \
         Give -m or --tokenizer the server's own model, with the chat template that the \
         server uses.",
        grouped(server.round() as u64),
        grouped(local.round() as u64)
    );
    Some(Warning::new(WarningCode::TokenizerDiffers, message))
}
