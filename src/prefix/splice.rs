//! Rendering a long history without going through all of it again for each turn.
//!
//! A *window* is a request without the middle of its history. What a turn changes in the window's
//! text is spliced into the whole text. That is wrong for a template that numbers its messages or
//! rewrites old ones, so the last of a series of splices is checked against a whole rendering.

use std::ops::Range;

use serde_json::{Map, Value};

use super::layout::{LaidOutMessages, Layout};

/// A shorter history is rendered whole in about the time that a window takes.
const FEWEST_ANSWERS: usize = 16;
/// A new window has this many of the latest answers.
const ANSWERS_IN_WINDOW: usize = 2;
/// A window grows with the history up to this, since a new one takes a second rendering.
const MOST_MESSAGES_AFTER_GAP: usize = 16;

/// A turn may replace the marker that opens an answer, which is shorter than this. A template that
/// replaces more rewrites messages, and may do so in the gap for just one turn, as Mistral's does.
const MOST_REPLACED_BYTES: usize = 64;

#[derive(Default)]
pub(super) struct Splicer {
    latest: Option<Rendering>,
    /// Not even a series' first turn could be spliced, so further tries would be wasted.
    has_given_up: bool,
    /// Whether any of the texts so far differs from what the template gives.
    pub was_wrong: bool,
}

struct Rendering {
    text: String,
    num_messages: usize,
    /// It is there if the text was spliced.
    window: Option<Window>,
}

struct Window {
    /// The messages that it leaves out.
    gap: Range<usize>,
    text: String,
}

impl Splicer {
    /// The messages must extend those of the call before, with the same fields, unless `check` has
    /// been called since.
    pub(super) fn render(
        &mut self,
        layout: &Layout,
        messages: &LaidOutMessages,
        fields: &Map<String, Value>,
    ) -> Option<String> {
        if let Some(latest) = &mut self.latest
            && let Some(text) = latest.splice(layout, messages, fields)
        {
            return Some(text.to_owned());
        }
        self.has_given_up |= self.latest.as_ref().is_some_and(|latest| latest.window.is_none());
        self.check(layout, messages, fields);
        let text = layout.render(messages, fields)?;
        if messages.answers().len() >= FEWEST_ANSWERS && !self.has_given_up {
            let num_messages = messages.num_for_template();
            self.latest = Some(Rendering { text: text.clone(), num_messages, window: None });
        }
        Some(text)
    }

    /// Ends a series of splices. A splice never mends what one before it got wrong in the gap, so
    /// the last text stands for them all, unless the template undoes a change there by itself.
    pub(super) fn check(
        &mut self,
        layout: &Layout,
        messages: &LaidOutMessages,
        fields: &Map<String, Value>,
    ) {
        if let Some(Rendering { text, num_messages, window: Some(_) }) = self.latest.take() {
            let whole = layout.render(&messages.window(num_messages, 0..0), fields);
            self.was_wrong |= whole != Some(text);
        }
    }
}

impl Rendering {
    /// Moves on to these messages, and returns their text. It changes nothing if the template refuses
    /// the window, or does more than add to it.
    fn splice(
        &mut self,
        layout: &Layout,
        messages: &LaidOutMessages,
        fields: &Map<String, Value>,
    ) -> Option<&str> {
        let render =
            |end, gap: &Range<usize>| layout.render(&messages.window(end, gap.clone()), fields);
        let num_messages = messages.num_for_template();
        let moved;
        let before = match &self.window {
            Some(window) if num_messages - window.gap.end <= MOST_MESSAGES_AFTER_GAP => window,
            _ => {
                // The gap starts and ends at an answer, so the roles still follow in their order.
                let answers = messages.answers();
                let num_answers = answers.partition_point(|&place| place < self.num_messages);
                let gap = answers[0]..answers[num_answers - ANSWERS_IN_WINDOW];
                moved = Window { text: render(self.num_messages, &gap)?, gap };
                &moved
            }
        };
        let after = Window { text: render(num_messages, &before.gap)?, gap: before.gap.clone() };

        let shared =
            before.text.floor_char_boundary(before.text.len().saturating_sub(MOST_REPLACED_BYTES));
        let added = after.text.strip_prefix(&before.text[..shared])?;
        let kept = self.text.strip_suffix(&before.text[shared..])?.len();
        self.text.truncate(kept);
        self.text += added;
        self.num_messages = num_messages;
        self.window = Some(after);
        Some(&self.text)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::conversation::{Message, Role};
    use crate::model::ChatTemplate;

    /// Whether a history of 50 turns ends in a splice, and whether the check finds fault.
    fn spliced_and_wrong(source: &str) -> (bool, bool) {
        let template = ChatTemplate::find(&json!({"chat_template": source}), |_| false).unwrap();
        let renderer = template.compile().unwrap().into();
        let layout = Layout::Template { renderer, variables: Map::new(), adds_start: false };
        let mut messages = LaidOutMessages::default();
        let mut splicer = Splicer::default();
        for turn in 0..50 {
            layout.add(&mut messages, Message::new(Role::User, format!("question {turn}")), 1);
            splicer.render(&layout, &messages, &Map::new()).unwrap();
            layout.add(&mut messages, Message::new(Role::Assistant, format!("answer {turn}")), 1);
        }
        let is_spliced = splicer.latest.as_ref().is_some_and(|latest| latest.window.is_some());
        splicer.check(&layout, &messages, &Map::new());
        (is_spliced, splicer.was_wrong)
    }

    #[test]
    fn a_template_that_only_appends_is_spliced_and_one_that_counts_is_found_out() {
        let appending = "{% for m in messages %}{{ m.role }}: {{ m.content }}\n{% endfor %}Go on:";
        assert_eq!(spliced_and_wrong(appending), (true, false));
        let rewriting = "{% for m in messages %}{{ loop.last }}{{ ' ' * 99 }}{% endfor %}";
        assert_eq!(spliced_and_wrong(rewriting), (false, false));
        let counting = "{% for m in messages %}{{ loop.index }}{{ ' ' * 99 }}{% endfor %}";
        assert!(spliced_and_wrong(counting).1);
    }
}
