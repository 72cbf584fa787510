//! `--verify-output`: the server's answers against the dataset's.

use super::transcript::Transcript;
use crate::records::{Mismatch, Verification};
use crate::transport::Secrets;

/// Adds one conversation's answers to the result.
pub fn verify(transcript: &Transcript, secrets: &Secrets, verification: &mut Verification) {
    let turns = &transcript.conversation.turns;
    let mut has_mismatch = false;
    for (index, (turn, answered)) in turns.iter().zip(&transcript.answered).enumerate() {
        let (Some(recorded), Some(answered)) = (&turn.answer, answered) else { continue };
        if turn.is_before_entry {
            continue;
        }
        let answer = &answered.answer;
        // Only the kinds of output that the dataset holds are compared.
        let mut received = String::new();
        if recorded.reasoning_content.is_some() {
            received += &answer.reasoning;
        }
        received += &answer.content;
        if !recorded.tool_calls.is_empty() {
            received += &answer.other;
        }
        let mut expected = turn.answer_text().unwrap_or_default().into_owned();

        // Two empty texts agree, and say nothing of the output that neither holds.
        let has_other_output = !answer.reasoning.is_empty() || !answer.other.is_empty();
        if received.is_empty() && expected.is_empty() && has_other_output {
            verification.unchecked += 1;
            continue;
        }
        verification.compared += 1;
        // A saved answer was scrubbed, so the live one must be too if they are to agree.
        secrets.scrub_answer(&mut received);
        secrets.scrub_answer(&mut expected);
        if !has_mismatch && received != expected {
            has_mismatch = true;
            let mismatch =
                Mismatch::between(&transcript.id, index as u32 + 1, &expected, &received);
            verification.mismatches.push(mismatch);
        }
    }
    if transcript.has_failed && turns[transcript.answered.len()].answer.is_some() {
        verification.unchecked += 1;
    }
}
