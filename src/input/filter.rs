//! What flags ask to be changed in each conversation, or left out.

use std::ops::RangeInclusive;

use super::notes::{self, Notes};
use super::trace_scale::scale_trace;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::Result;
use crate::base::logged_prompt::MessageGroup;
use crate::model::Tokenizer;

#[derive(Clone, Default)]
pub struct Filter<'a> {
    /// A trace's token counts are multiplied by this, before any other change.
    pub trace_scale: Option<f64>,
    /// A system prompt that replaces each conversation's own.
    pub system_prompt: Option<String>,
    /// Conversations with fewer messages, counting questions and answers, are skipped.
    pub min_messages: Option<usize>,
    /// Conversations with more messages, counting questions and answers, are cut.
    pub max_messages: Option<usize>,
    /// Conversations with a message of fewer characters are skipped.
    pub min_content_len: Option<usize>,
    /// Conversations with a message of more characters are skipped.
    pub max_content_len: Option<usize>,
    /// Conversations whose first prompt is shorter are skipped.
    pub min_prompt_len: Option<usize>,
    /// Conversations are cut before their first longer prompt, and skipped if no turn is left.
    pub max_prompt_len: Option<usize>,
    /// The tokenizer that measures prompts. Without one, they are measured in characters.
    pub tokenizer: Option<&'a Tokenizer>,
    /// This has the last word, on many conversations at a time so that it can use every core.
    pub fit: Option<&'a FitAll<'a>>,
}

/// Changes conversations, and returns those that are kept.
pub type FitAll<'a> = dyn Fn(Vec<Conversation>, &mut Notes) -> Result<Vec<Conversation>> + 'a;

impl Filter<'_> {
    /// Changes a conversation, which must have a turn, and returns whether it is kept. Each sub-agent
    /// is cut as a conversation is, but only the main agent decides what is skipped.
    pub(super) fn apply(&self, tree: &mut Conversation, notes: &Notes) -> Result<bool> {
        for stream in 0..tree.num_streams() {
            let conversation = tree.stream_mut(stream);
            if let Some(scale) = self.trace_scale {
                scale_trace(conversation, scale)?;
            }
            if let Some(text) = &self.system_prompt {
                if conversation.is_logged() {
                    set_logged_system_prompt(conversation, text);
                } else {
                    set_system_prompt(conversation, text);
                }
            }
            if let Some(max_messages) = self.max_messages {
                conversation.turns.truncate(max_messages.div_ceil(2));
            }
        }
        if let Some(min_messages) = self.min_messages
            && message_count(tree) < min_messages
        {
            notes.add(notes::TOO_FEW_TURNS);
            return Ok(false);
        }
        if !self.contents_fit(tree) {
            notes.add(notes::CONTENT_LENGTH);
            return Ok(false);
        }

        let turns_before = tree.num_turns();
        for stream in 0..tree.num_streams() {
            let least = if stream == 0 { self.min_prompt_len } else { None };
            let fitting_turns = self.turns_within_prompt_length(tree.stream(stream), least)?;
            tree.stream_mut(stream).turns.truncate(fitting_turns);
        }
        if tree.turns.is_empty() {
            notes.add(notes::PROMPT_LENGTH);
            return Ok(false);
        }
        if tree.num_turns() < turns_before {
            notes.add(notes::CUT_AT_LENGTH);
        }
        tree.prune();
        Ok(true)
    }

    fn contents_fit(&self, conversation: &Conversation) -> bool {
        let Some(allowed) = allowed_range(self.min_content_len, self.max_content_len) else {
            return true;
        };
        conversation.messages().all(|message| allowed.contains(&character_count(message)))
    }

    /// Counts the turns before the first whose prompt, with its history, is too long. The count is
    /// 0 if the first prompt is shorter than `least`.
    fn turns_within_prompt_length(
        &self,
        conversation: &Conversation,
        least: Option<usize>,
    ) -> Result<usize> {
        let all_turns = conversation.turns.len();
        let Some(allowed) = allowed_range(least, self.max_prompt_len) else {
            return Ok(all_turns);
        };
        let mut text_length = 0;
        // These are the lengths of the groups in a log's latest prompt.
        let mut logged_groups = Vec::new();
        for (index, turn) in conversation.turns.iter().enumerate() {
            let traced = turn.traced_prompt.as_ref();
            // A trace's only text is `--system-prompt`, which comes again when the history restarts.
            if traced.is_some_and(|traced| traced.kept == 0) {
                text_length = 0;
            }
            for message in &turn.prompt {
                text_length += self.length_of(message)?;
            }
            if let Some(logged) = &turn.logged_prompt {
                logged_groups.truncate(logged.kept);
                for group in &logged.added {
                    let lengths = group.iter().map(|message| self.length_of(message));
                    logged_groups.push(lengths.sum::<Result<usize>>()?);
                }
                text_length = logged_groups.iter().sum();
            }
            let length = text_length + traced.map_or(0, |traced| traced.tokens as usize);
            if length > *allowed.end() || (index == 0 && length < *allowed.start()) {
                return Ok(index);
            }
            // Without a maximum only the first prompt matters, so the rest need not be tokenized.
            if self.max_prompt_len.is_none() {
                break;
            }
            if let Some(answer) = &turn.answer {
                text_length += self.length_of(answer)?;
            }
        }
        Ok(all_turns)
    }

    /// A message's length in tokens, or in characters if its tokens cannot be known.
    fn length_of(&self, message: &Message) -> Result<usize> {
        if let Some(tokens) = message.tokens {
            return Ok(tokens as usize);
        }
        match self.tokenizer {
            Some(tokenizer) => Ok(tokenizer.count(&message.generated_text())? as usize),
            None => Ok(character_count(message)),
        }
    }
}

/// Counts a question and an answer for each turn, less a last answer that is missing.
fn message_count(conversation: &Conversation) -> usize {
    let count = 2 * conversation.turns.len();
    let ends_on_answer = conversation.turns.last().is_some_and(|turn| turn.answer.is_some());
    if ends_on_answer { count } else { count - 1 }
}

fn character_count(message: &Message) -> usize {
    message.generated_text().chars().count()
}

/// Returns None if there is neither bound.
fn allowed_range(min: Option<usize>, max: Option<usize>) -> Option<RangeInclusive<usize>> {
    if min.is_none() && max.is_none() {
        return None;
    }
    Some(min.unwrap_or(0)..=max.unwrap_or(usize::MAX))
}

fn set_system_prompt(conversation: &mut Conversation, text: &str) {
    // These are the tokens of the system message that the trace's latest prompt has.
    let mut replaced_tokens = None;
    for (index, turn) in conversation.turns.iter_mut().enumerate() {
        let mut opens_history = index == 0;
        if let Some(traced) = &mut turn.traced_prompt {
            opens_history = traced.kept == 0;
            if opens_history {
                let mut own = traced.added.extract_if(..1, |first| first.role == Role::System);
                replaced_tokens = own.next().map(|system| system.tokens());
            } else if replaced_tokens.is_none() {
                traced.kept += 1;
            }
            traced.tokens -= replaced_tokens.unwrap_or(0);
        }
        if opens_history {
            let instructions =
                turn.prompt.iter().take_while(|message| message.is_instruction()).count();
            turn.prompt.splice(..instructions, [Message::new(Role::System, text)]);
        }
    }
}

fn set_logged_system_prompt(conversation: &mut Conversation, text: &str) {
    let system: MessageGroup = [Message::new(Role::System, text)].into();
    let mut had_own = false;
    for logged in conversation.turns.iter_mut().flat_map(|turn| &mut turn.logged_prompt) {
        if logged.kept == 0 {
            had_own = logged.added[0][0].is_instruction();
            logged.added.splice(..usize::from(had_own), [system.clone()]);
        } else if !had_own {
            logged.kept += 1;
        }
    }
}
