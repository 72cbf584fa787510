//! Lines about a single request, for `--verbose` and `--print-content`.

use super::format::{UNKNOWN, figure_or};
use crate::base::conversation::Conversation;
use crate::load::worker::Attempt;
use crate::records::{Phase, Record};

pub fn scheduling_line(attempt: &Attempt) -> String {
    let record = &attempt.record;
    let closed = if attempt.ends_conversation { "; conversation closed" } else { "" };
    format!("[{:.3} s] {}: {}{closed}", record.end_time_ms / 1e3, label(record), figures(record))
}

/// The turn's own messages and its answer. The history was shown with the turns before.
pub fn exchange_text(attempt: &Attempt, conversation: &Conversation) -> String {
    let (record, answer) = (&attempt.record, &attempt.answer);
    let turn = &conversation.turns[record.turn as usize - 1];
    let traced = turn.traced_prompt.iter().map(|traced_prompt| {
        format!("[user] ({} random words, made from the trace)", traced_prompt.tokens)
    });
    let asked = turn.prompt.iter().map(|message| {
        format!("[{}] {}", format!("{:?}", message.role).to_lowercase(), message.generated_text())
    });
    let parts = [
        ("reasoning", &answer.reasoning),
        ("assistant", &answer.content),
        ("other output", &answer.other),
    ];
    let answered = parts
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .map(|(kind, text)| format!("[{kind}] {text}"));
    let heading = format!("--- {}", label(record));
    [heading]
        .into_iter()
        .chain(asked)
        .chain(traced)
        .chain(answered)
        .chain([figures(record)])
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn label(record: &Record) -> String {
    let attempt =
        if record.attempt > 1 { format!(", attempt {}", record.attempt) } else { String::new() };
    let phase = if record.phase == Phase::Warmup { " (warm-up)" } else { "" };
    format!(
        "client {}, conversation {}, turn {}{attempt}{phase}",
        record.client_id, record.conversation_id, record.turn
    )
}

fn figures(record: &Record) -> String {
    if let Some(error) = &record.error {
        return format!("{}: {error}", record.outcome.name());
    }
    let [ttft, tpot, latency] =
        [record.ttft_ms, record.tpot_ms, record.latency_ms].map(|ms| figure_or(ms, UNKNOWN));
    let [input, cached, output] =
        [record.input_num_tokens, record.cached_tokens, record.output_num_tokens]
            .map(|tokens| tokens.map_or(UNKNOWN.to_owned(), |tokens| tokens.to_string()));
    format!(
        "ttft_ms={ttft} tpot_ms={tpot} latency_ms={latency} input={input} cached={cached} \
         output={output}"
    )
}
