//! Warnings that `--chain-responses` did not give the load that it stands for.

use std::collections::HashMap;

use super::summarized_run::SummarizedRun;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Facts, Fields, Row};

/// A chained request holds all of the one before it, so the server must count more input for it.
pub fn forgotten(summarized: &SummarizedRun) -> Option<Warning> {
    if !summarized.summary.settings.chain_responses {
        return None;
    }
    let mut inputs = HashMap::new();
    for record in summarized.run.records.iter().filter(|record| record.is_ok()) {
        inputs.insert((record.conversation_id(), record.turn()), record.input_num_tokens());
    }
    let is_forgotten = |record: Row| {
        let previous =
            inputs.get(&(record.conversation_id(), record.turn() - 1)).copied().flatten();
        let input = record.input_num_tokens();
        record.chained() == Some(true) && input.is_some() && input <= previous
    };
    let forgotten = summarized.successes_where(is_forgotten)?;
    let message = format!(
        "In {forgotten} the server counted no more input than for the turn before, so it had \
         forgotten the chain, and the load was too light. Behind a router, keep each conversation \
         on one replica, or leave --chain-responses out."
    );
    Some(Warning::new(WarningCode::ChainBroken, message))
}

pub fn unused(summarized: &SummarizedRun) -> Option<Warning> {
    if !summarized.summary.settings.chain_responses {
        return None;
    }
    let whole = summarized
        .successes_where(|record| record.turn() > 1 && record.chained() == Some(false))?;
    let message = format!(
        "In {whole} the whole history was sent in spite of --chain-responses. A chain can only go on \
         from the server's own answer, and these requests held a recorded answer or tool call, a \
         stand-in, or a changed opening."
    );
    Some(Warning::new(WarningCode::ChainBroken, message))
}
