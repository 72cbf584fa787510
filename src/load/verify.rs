//! `--verify-output`: the server's answers against the dataset's.

use super::Transcript;
use crate::records::{Mismatch, Verification};
use crate::transport::Secrets;
use crate::workload::Workload;

pub fn verify(transcript: &Transcript, workload: &Workload, secrets: &Secrets) -> Verification {
    let mut verification = Verification::default();
    for (id, conversation, thread) in transcript.threads(workload) {
        let mut first_mismatch = None;
        for ((turn, heard), number) in conversation.turns.iter().zip(&thread.heard).zip(1..) {
            let Some(recorded) = &turn.answer else { continue };
            let answer = &heard.answer;
            let reasoning =
                if recorded.reasoning_content.is_some() { answer.reasoning.as_str() } else { "" };
            let calls = if recorded.tool_calls.is_empty() { "" } else { answer.other.as_str() };
            let mut received = [reasoning, &answer.content, calls].concat();
            let mut expected = turn.answer_text().unwrap_or_default().into_owned();
            // Two empty texts agree, and say nothing of the output that neither holds.
            if received.is_empty()
                && expected.is_empty()
                && !(answer.reasoning.is_empty() && answer.other.is_empty())
            {
                verification.unchecked += 1;
                continue;
            }
            verification.compared += 1;
            // A saved answer was scrubbed, so the live one must be too if they are to agree.
            [&mut received, &mut expected].into_iter().for_each(|text| secrets.scrub_answer(text));
            if first_mismatch.is_none() && received != expected {
                first_mismatch = Some(Mismatch::between(&id, number, &expected, &received));
            }
        }
        verification.mismatches.extend(first_mismatch);
        let failed_turn = conversation.turns.get(thread.heard.len()).filter(|_| thread.failed);
        verification.unchecked += u64::from(failed_turn.is_some_and(|turn| turn.answer.is_some()));
    }
    verification
}
