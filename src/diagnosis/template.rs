//! What the chat template itself costs, which no change to the requests can mend.

use super::causes::{Cause, Finding};
use super::example::{Example, RequestId};
use super::reuse::Reuse;
use crate::analysis::offline::dialogue;
use crate::base::conversation::Conversation;
use crate::prefix::PromptRenderer;
use crate::workload::Play;

/// `stream` has the request at `index`, which is the first that loses tokens. `lacks_reasoning` says
/// that the application drops the reasoning, and that the template would too.
pub fn finding(
    reuse: &Reuse,
    stream: &Conversation,
    index: usize,
    renderer: &PromptRenderer,
    lacks_reasoning: bool,
) -> Finding {
    let texts = renderer.prompt_texts(&dialogue(stream, &Play::default(), renderer));
    let answer = stream.turns[index - 1].answer_text().unwrap_or_default();
    let computed = format!("{}{answer}", texts[index - 1]);
    let (cause, place, fix) = if lacks_reasoning {
        (
            Cause::DroppedReasoning,
            "the history, and the chat template",
            "Send the model's reasoning back, to a chat template that keeps it",
        )
    } else {
        (
            Cause::Template,
            "the chat template",
            "Use a chat template that leaves earlier turns as they were",
        )
    };
    let loss = reuse.of_template;
    Finding {
        cause,
        place: place.to_owned(),
        example: Example::new(&computed, &texts[index], RequestId { stream: &stream.id, index }),
        further_examples: Vec::new(),
        requests: loss.requests,
        lost_tokens: loss.tokens,
        hit_rate_after_fix: reuse.share(reuse.ideal + loss.tokens),
        fix,
        is_fixed_in_log: false,
    }
}
