//! One conversation's requests as spans of tokens, each given as a change to the one before.

use std::borrow::Cow;

use xxhash_rust::xxh3::{xxh3_64, xxh3_64_with_seed};

use super::layout::History;
use super::span::{Span, spans, stand_in};
use super::{Layout, Rewrite};
use crate::base::conversation::{Conversation, Message, Role, Turn};
use crate::model::TokenCache;
use crate::workload::{Synthesizer, TAG_TOKENS, tag_message, tag_tools};

pub struct PrefixBuilder<'a> {
    pub layout: Layout,
    pub pieces: &'a TokenCache<'a>,
    pub synthesizer: Option<&'a Synthesizer>,
    pub image_patch_size: usize,
    /// The tree is to be merged with others.
    pub is_for_shard: bool,
}

/// A conversation as far as it went.
pub struct Dialogue<'a> {
    pub id: String,
    pub conversation: &'a Conversation,
    /// For each turn that was sent. None where no answer came.
    pub answers: Vec<Option<Generated<'a>>>,
}

pub struct Generated<'a> {
    pub content: Cow<'a, str>,
    pub reasoning: &'a str,
    /// All that the model made, if that is more than the content or has no text.
    pub unseen_tokens: Option<u32>,
    /// Its last token was then the end marker, and all of the content has been computed.
    pub ended_by_itself: bool,
    /// What the next request holds in its place.
    pub in_history: Message,
    pub is_replaced: bool,
}

pub(super) struct Step {
    pub prompt: Change,
    /// A change to this step's prompt.
    pub answer: Change,
    /// Why the next prompt would not start with the answer. None if it is not meant to.
    pub answer_fate: Option<Rewrite>,
}

/// The first `kept` spans of a prompt, and then others.
pub(super) struct Change {
    pub kept: usize,
    pub added: Vec<Span>,
}

#[derive(Default)]
struct Prompt {
    text: String,
    /// Each with the byte at which it ends.
    spans: Vec<(usize, Span)>,
}

impl PrefixBuilder<'_> {
    pub(super) fn steps(&self, dialogue: &Dialogue) -> Vec<Step> {
        let (mut texts, mut prompt) = (self.prompts(dialogue).peekable(), Prompt::default());
        let turns = dialogue.conversation.turns.iter().zip(&dialogue.answers).zip(1..);
        let steps = turns.map_while(|((turn, answer), number)| {
            let text = texts.next()?;
            let (kept, added) = self.respan(&prompt, &text)?;
            prompt.text = text;
            prompt.spans.truncate(kept);
            prompt.spans.extend_from_slice(&added);

            let name = xxh3_64_with_seed(dialogue.id.as_bytes(), number);
            let is_retagged =
                self.tag(dialogue, number as u32) != self.tag(dialogue, number as u32 + 1);
            let fate = answer
                .as_ref()
                .filter(|_| turn.traced_prompt.is_none() && !is_retagged)
                .map(Generated::fate);
            Some(Step {
                prompt: Change { kept, added: without_ends(added) },
                answer: self.answer(&prompt, turn, answer.as_ref(), texts.peek(), name)?,
                answer_fate: fate,
            })
        });
        steps.collect()
    }

    /// The tokens that any two prompts start with.
    pub(super) fn opening_tokens(&self) -> Option<u32> {
        let (mut history, question) = (History::default(), stand_in(u64::MAX, 0..1));
        self.layout.add(&mut history, Message::new(Role::User, question.as_str()), 1);
        let text = self.layout.render(&history, None)?;
        Some(
            spans(text.split_once(&question)?.0, self.pieces)?
                .iter()
                .map(|(_, span)| span.len())
                .sum(),
        )
    }

    fn tag(&self, dialogue: &Dialogue, turn: u32) -> Option<String> {
        self.synthesizer?.tag(&dialogue.id, turn)
    }

    /// Each request's rendered text.
    fn prompts(&self, dialogue: &Dialogue) -> impl Iterator<Item = String> {
        let turns = &dialogue.conversation.turns;
        let (mut history, mut fields) = (History::default(), dialogue.conversation.fields.clone());
        // The history holds the messages of the turns before `next`, under this tag.
        let (mut next, mut tag) = (0, None);
        (0..dialogue.answers.len()).map_while(move |index| {
            let (own_tag, is_traced) =
                (self.tag(dialogue, index as u32 + 1), turns[index].traced_prompt.is_some());
            if is_traced || own_tag != tag {
                (history, next, tag) =
                    (History::default(), if is_traced { index } else { 0 }, own_tag);
                fields.clone_from(&dialogue.conversation.fields);
                tag.iter().for_each(|tag| tag_tools(&mut fields, tag));
            }
            for (at, turn) in turns.iter().enumerate().take(index + 1).skip(next) {
                let is_first = at == 0 || is_traced;
                let earlier =
                    dialogue.answers[..at].last().filter(|_| !is_first).and_then(Option::as_ref);
                let asked = asked(turn, tag.as_deref().filter(|_| is_first));
                for message in
                    earlier.map(|answer| answer.in_history.clone()).into_iter().chain(asked)
                {
                    self.layout.add(&mut history, message, self.image_patch_size);
                }
            }
            next = index + 1;
            self.layout.render(&history, fields.get("tools"))
        })
    }

    /// How many of the prompt's spans the text keeps, and its spans after those.
    fn respan(&self, prompt: &Prompt, text: &str) -> Option<(usize, Vec<(usize, Span)>)> {
        let settled =
            shared_bytes(&prompt.text, text).saturating_sub(self.pieces.cutter.look_ahead());
        let kept = prompt.spans.partition_point(|(end, _)| *end < settled);
        let mut end = prompt.spans[..kept].last().map_or(0, |(end, _)| *end);
        let mut added = spans(&text[end..], self.pieces)?;
        for (bytes, _) in &mut added {
            end += *bytes;
            *bytes = end;
        }
        Some((kept, added))
    }

    /// What the server holds after the answer. `name` is for tokens that no other request shares.
    fn answer(
        &self,
        prompt: &Prompt,
        turn: &Turn,
        answer: Option<&Generated>,
        next_prompt: Option<&String>,
        name: u64,
    ) -> Option<Change> {
        let appended = |text: &str| {
            Some(Change {
                kept: prompt.spans.len(),
                added: without_ends(spans(text, self.pieces)?),
            })
        };
        let Some(answer) = answer else {
            // With no server to say otherwise, a trace is taken by its own whole blocks.
            let unfilled =
                turn.traced_prompt.as_ref().filter(|_| matches!(self.layout, Layout::BareText));
            let unfilled = unfilled.and_then(|traced_prompt| traced_prompt.unfilled());
            return appended(&unfilled.map_or(String::new(), |(seed, rest)| stand_in(seed, rest)));
        };
        let kept_reasoning =
            next_prompt.and_then(|next| answer.as_rendered(next.strip_prefix(&prompt.text)?));
        let text = match (kept_reasoning, answer.unseen_tokens) {
            (Some(text), _) => text,
            (None, Some(tokens)) => return appended(&stand_in(name, 0..tokens.saturating_sub(1))),
            (None, None) => &answer.content,
        };
        // Tokenized with the prompt's end, it is the very piece that the next prompt will hold.
        let (kept, added) = self.respan(prompt, &[&prompt.text, text].concat())?;
        let joined = Change { kept, added: without_ends(added) };
        let keeps_prompt = {
            let mut joined = joined.added.iter().flat_map(Span::symbols);
            let mut own = prompt.spans[kept..].iter().flat_map(|(_, span)| span.symbols());
            own.all(|symbol| joined.next() == Some(symbol)) && joined.next().is_some()
        };
        let mut change = if keeps_prompt { joined } else { appended(text)? };
        if let Some(last) = change.added.last_mut().filter(|_| !answer.ended_by_itself) {
            *last = last.take_front(last.len().saturating_sub(1));
        }
        Some(change)
    }
}

impl Generated<'_> {
    fn fate(&self) -> Rewrite {
        match self.unseen_tokens {
            _ if self.is_replaced => Rewrite::RecordedAnswer,
            Some(_) => Rewrite::DroppedReasoning,
            None => Rewrite::Template,
        }
    }

    /// Reasoning is generated inside markers that servers strip. A template that keeps it shows them.
    fn as_rendered<'t>(&self, after_prompt: &'t str) -> Option<&'t str> {
        let reasoning = Some(self.reasoning.trim()).filter(|text| !text.is_empty())?;
        self.in_history.reasoning_content.as_ref().filter(|_| !self.is_replaced)?;
        let end = after_prompt.find(reasoning)? + reasoning.len();
        let content = self.content.trim();
        Some(&after_prompt[..end + after_prompt[end..].find(content)? + content.len()])
    }
}

/// The messages that a turn adds, with the tag on the first.
fn asked(turn: &Turn, tag: Option<&str>) -> Vec<Message> {
    let mut messages = turn.prompt.clone();
    messages.iter_mut().take(1).zip(tag).for_each(|(first, tag)| tag_message(first, tag));
    if let Some(traced_prompt) = &turn.traced_prompt {
        let tag =
            tag.filter(|_| messages.is_empty()).map(|tag| (xxh3_64(tag.as_bytes()), TAG_TOKENS));
        let stretches = tag.into_iter().chain(traced_prompt.stretches());
        let text: String = stretches.map(|(seed, tokens)| stand_in(seed, 0..tokens)).collect();
        messages.push(Message::new(Role::User, text));
    }
    messages
}

fn without_ends(spans: Vec<(usize, Span)>) -> Vec<Span> {
    spans.into_iter().map(|(_, span)| span).collect()
}

/// Rounded down to a step that is quick to compare.
fn shared_bytes(one: &str, other: &str) -> usize {
    const STEP: usize = 32;
    let steps = one.as_bytes().chunks_exact(STEP).zip(other.as_bytes().chunks_exact(STEP));
    STEP * steps.take_while(|(one, other)| one == other).count()
}
