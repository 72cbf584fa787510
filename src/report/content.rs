//! Lines about a single request, for `--verbose` and `--print-content`.

use super::format::{UNKNOWN, figure_or};
use crate::base::conversation::Conversation;
use crate::base::text::name_of;
use crate::dialect::Answer;
use crate::records::{Phase, Record};

pub fn scheduling_line(record: &Record, ends_conversation: bool) -> String {
    let closed = if ends_conversation { "; conversation closed" } else { "" };
    format!("[{:.3} s] {}: {}{closed}", record.end_time_ms / 1e3, label(record), figures(record))
}

/// The turn's own messages and its answer. The history was shown with the turns before.
pub fn exchange_text(record: &Record, answer: &Answer, conversation: &Conversation) -> String {
    let turn = &conversation.turns[record.turn as usize - 1];
    let mut lines = vec![format!("--- {}", label(record))];
    for message in turn.new_messages() {
        lines.push(format!("[{}] {}", name_of(&message.role), message.generated_text()));
    }
    if let Some(traced) = &turn.traced_prompt {
        lines.push(format!("(a prompt of {} tokens, made from the trace)", traced.tokens));
    }
    let outputs = [
        ("reasoning", &answer.reasoning),
        ("assistant", &answer.content),
        ("other output", &answer.other),
    ];
    for (kind, text) in outputs {
        if !text.is_empty() {
            lines.push(format!("[{kind}] {text}"));
        }
    }
    lines.push(figures(record));
    lines.join("\n")
}

pub fn label(record: &Record) -> String {
    let Record { client_id, conversation_id, turn, attempt, .. } = record;
    let mut label = format!("client {client_id}, conversation {conversation_id}, turn {turn}");
    if *attempt > 1 {
        label += &format!(", attempt {attempt}");
    }
    if record.phase == Phase::Warmup {
        label += " (warm-up)";
    }
    label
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
