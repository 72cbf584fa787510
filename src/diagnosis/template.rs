//! What the chat template itself costs, which no change to the requests can mend.

use super::causes::{Cause, Finding};
use super::example::{Example, RequestId};
use super::reuse::Reuse;
use crate::analysis::offline::dialogue;
use crate::base::conversation::Conversation;
use crate::prefix::PromptRenderer;
use crate::workload::Play;

/// `stream` has the request at `index`, which is the first that loses tokens.
pub fn rewrites_turns(
    reuse: &Reuse,
    stream: &Conversation,
    index: usize,
    renderer: &PromptRenderer,
) -> Finding {
    let texts = renderer.prompt_texts(&dialogue(stream, &Play::default(), renderer));
    let answer = stream.turns[index - 1].answer_text().unwrap_or_default();
    let computed = format!("{}{answer}", texts[index - 1]);
    finding(reuse, Example::new(&computed, &texts[index], RequestId { stream: &stream.id, index }))
}

/// The application drops the reasoning, and the template would if it did not.
pub fn drops_reasoning(reuse: &Reuse, example: Example) -> Finding {
    Finding {
        cause: Cause::DroppedReasoning,
        place: "the history, and also by the chat template".to_owned(),
        fix: "Send the model's reasoning back, to a chat template that keeps it",
        ..finding(reuse, example)
    }
}

fn finding(reuse: &Reuse, example: Example) -> Finding {
    let loss = reuse.of_template;
    Finding {
        cause: Cause::Template,
        place: "the chat template".to_owned(),
        example,
        further_examples: Vec::new(),
        moved_text: Vec::new(),
        requests: loss.requests,
        lost_tokens: loss.tokens,
        hit_rate_after_fix: reuse.share(reuse.ideal + loss.tokens),
        fix: "Use a chat template that leaves earlier turns as they were",
        is_fixed_in_log: false,
    }
}
