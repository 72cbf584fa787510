//! What the server was sent and what it answered, as the cache audit's tree.

use super::Job;
use super::Transcript;
use super::transcript::Heard;
use crate::base::conversation::Turn;
use crate::prefix::{Dialogue, Generated, PrefixBuilder, Prefixes};
use crate::records::Record;

/// Call once the records are complete. None if `go_on(done, total)` says to stop.
pub fn trace_prefixes(
    job: &Job,
    transcript: &Transcript,
    records: &[Record],
    builder: &PrefixBuilder,
    go_on: impl FnMut(u64, u64) -> bool,
) -> Option<Prefixes> {
    let threads: Vec<_> = transcript.threads(&job.workload).collect();
    let dialogue = |index: usize| {
        let (id, conversation, thread) = &threads[index];
        let heard = conversation.turns.iter().zip(&thread.heard);
        let answers =
            heard.map(|(turn, heard)| Some(generated(job, turn, heard, &records[heard.record])));
        let answers = answers.chain(thread.has_unanswered.then_some(None)).collect();
        Dialogue { id: id.clone(), conversation, answers }
    };
    Prefixes::trace(builder, threads.len(), dialogue, go_on)
}

fn generated<'a>(
    job: &Job,
    turn: &Turn,
    Heard { answer, .. }: &'a Heard,
    record: &Record,
) -> Generated<'a> {
    let fixed = job.workload.fixed_answer(turn);
    let calls_tool = answer.content.is_empty() && !answer.other.is_empty();
    let has_reasoned = !answer.reasoning.is_empty() || record.reasoning_tokens > Some(0);
    Generated {
        content: answer.content.as_str().into(),
        reasoning: &answer.reasoning,
        unseen_tokens: (has_reasoned || calls_tool || turn.traced_prompt.is_some())
            .then(|| record.output_num_tokens.unwrap_or(0)),
        ended_by_itself: matches!(record.finish_reason.as_deref(), Some("stop" | "end_turn")),
        in_history: fixed.map_or_else(
            || job.codec.answer_message(answer),
            |fixed| job.codec.recorded_message(fixed),
        ),
        is_replaced: fixed.is_some() || calls_tool,
    }
}
