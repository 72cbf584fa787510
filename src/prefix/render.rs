//! One conversation's requests as spans of tokens, each given as a change to the one before.

use std::hash::{Hash, Hasher};

use serde_json::{Map, Value};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::dialogue::{Dialogue, Generated};
use super::layout::{LaidOutMessages, Layout};
use super::prefixes::Rewrite;
use super::span::{Span, spans, stand_in, without_stand_ins};
use super::splice::Splicer;
use crate::base::conversation::{Message, Role, Turn};
use crate::base::text::shared_bytes;
use crate::base::traced_prompt::TracedMessage;
use crate::model::TokenCache;
use crate::workload::{
    HistoryRule, Reopening, RequestEdit, Segment, Synthesizer, TAG_TOKENS, mark_question,
    tag_message, tag_tools,
};

/// This much of a question is enough to find it in a prompt.
const QUESTION_CHARS: usize = 32;

/// Renders and tokenizes requests as the server is taken to.
pub struct PromptRenderer<'a> {
    pub layout: Layout,
    pub tokens: &'a TokenCache<'a>,
    pub history_rule: HistoryRule,
    pub synthesizer: Option<&'a Synthesizer>,
    pub image_patch_size: usize,
}

/// The tokens of one turn.
#[derive(Default)]
pub struct TurnTokens {
    /// This is a change to the previous turn's prompt.
    pub(super) prompt: SpanEdit,
    /// This is a change to this turn's prompt.
    pub(super) answer: SpanEdit,
    /// Why the next prompt may not start with the answer. It is None if it is not meant to.
    pub(super) answer_fate: Option<Rewrite>,
    /// The tokens of the answer's text, if the next prompt holds that without the reasoning before it.
    pub(super) stranded_tokens: u32,
    /// The number of the prompt's spans that hold only instructions and tools.
    pub(super) opening_spans: usize,
    /// The hash of the isolation tag.
    pub(super) tag: u64,
}

/// The first `kept` spans of a prompt, and then others.
#[derive(Default)]
pub(super) struct SpanEdit {
    pub kept: usize,
    pub added: Vec<Span>,
}

#[derive(Default)]
struct TokenizedPrompt {
    text: String,
    /// Each span has the offset in the text at which it ends.
    spans: Vec<(usize, Span)>,
}

/// The latest request of a conversation, which the next turn's edit changes.
#[derive(Default)]
struct RenderedRequest<'a> {
    segments: Vec<ResolvedSegment<'a>>,
    /// This holds the first segments, so that a growing history is laid out once.
    laid_out: LaidOutMessages,
    /// Each of those segments has the number of messages up to its end.
    laid_out_ends: Vec<usize>,
    fields: Map<String, Value>,
    tag: Option<String>,
    /// The start of its first message that is no instruction, and that message's position.
    question: Option<(String, usize)>,
    /// Without it, every request is rendered whole.
    splicer: Option<Splicer>,
}

/// A segment in which the live answer is known.
enum ResolvedSegment<'a> {
    Messages(&'a [Message]),
    Traced(&'a TracedMessage),
}

/// How the next request follows on from an answer.
struct Sequel<'a> {
    prompt: Option<&'a str>,
    /// It holds something else in the place of what the server generated.
    replaces_answer: bool,
}

impl TurnTokens {
    /// Goes on from the hash of the prompts before it. Only hashes from one `TokenCache` compare.
    pub fn hash_prompt(&self, seed: u64) -> u64 {
        let mut hasher = Xxh3::with_seed(seed);
        self.prompt.kept.hash(&mut hasher);
        for span in &self.prompt.added {
            span.id().hash(&mut hasher);
        }
        hasher.finish()
    }
}

impl PromptRenderer<'_> {
    /// The text of each request that can be rendered, for a person to read.
    pub fn prompt_texts(&self, dialogue: &Dialogue) -> Vec<String> {
        let edits = self.history_rule.edits(dialogue.conversation);
        let mut request = RenderedRequest::default();
        let texts = (0..).map_while(|index| self.render(dialogue, &edits, index, &mut request));
        texts.map(|text| without_stand_ins(&text)).collect()
    }

    /// Follows the conversation up to the first request that can't be rendered or tokenized.
    pub fn tokenize(&self, dialogue: &Dialogue) -> Vec<TurnTokens> {
        let edits = self.history_rule.edits(dialogue.conversation);
        let mut request =
            RenderedRequest { splicer: Some(Splicer::default()), ..Default::default() };
        let turns = self.tokenize_from(dialogue, &edits, &mut request);
        request.check_splices(&self.layout);
        if request.splicer.is_some_and(|splicer| splicer.was_wrong) {
            return self.tokenize_from(dialogue, &edits, &mut RenderedRequest::default());
        }
        turns
    }

    fn tokenize_from<'a>(
        &self,
        dialogue: &'a Dialogue,
        edits: &'a [RequestEdit],
        request: &mut RenderedRequest<'a>,
    ) -> Vec<TurnTokens> {
        let mut prompt = TokenizedPrompt::default();
        let mut turns = Vec::new();
        let mut next_text = self.render(dialogue, edits, 0, request);
        while let Some(text) = next_text {
            let index = turns.len();
            let opening_bytes = request.opening_bytes(&text);
            let tag = xxh3_64(request.tag.as_deref().unwrap_or("").as_bytes());
            next_text = self.render(dialogue, edits, index + 1, request);
            let shared = text.floor_char_boundary(shared_bytes(&prompt.text, &text));
            let Some((kept, added)) = self.retokenize(&prompt, shared, &text[shared..]) else {
                break;
            };
            prompt.text = text;
            prompt.spans.truncate(kept);
            prompt.spans.extend_from_slice(&added);

            let turn = &dialogue.conversation.turns[index];
            let next_edit = edits.get(index + 1);
            let answer_fate = dialogue.answer_fate(index, next_edit, self.synthesizer);
            let mut stranded_tokens = 0;
            let answer = match &dialogue.answers[index] {
                None => self.unanswered(&prompt, turn),
                Some(generated) => {
                    let sequel = Sequel {
                        prompt: next_text.as_deref(),
                        replaces_answer: generated.is_replaced_in(next_edit),
                    };
                    if answer_fate == Some(Rewrite::DroppedReasoning)
                        && !sequel.replaces_answer
                        && generated.with_kept_reasoning(&prompt.text, &sequel).is_none()
                    {
                        stranded_tokens = self.tokens.count(&generated.content).unwrap_or(0);
                    }
                    self.answered(&prompt, generated, &sequel, dialogue.name_of_answer(index))
                }
            };
            let Some(answer) = answer else { break };
            turns.push(TurnTokens {
                prompt: SpanEdit { kept, added: without_offsets(added) },
                answer,
                answer_fate,
                stranded_tokens,
                opening_spans: prompt.spans.partition_point(|(end, _)| *end <= opening_bytes),
                tag,
            });
        }
        turns
    }

    /// The number of tokens that any two prompts start with.
    pub(super) fn opening_tokens(&self) -> Option<u32> {
        let question = stand_in(u64::MAX, 0..1);
        let mut messages = LaidOutMessages::default();
        self.layout.add(&mut messages, Message::new(Role::User, question.as_str()), 1);
        let text = self.layout.render(&messages, &Map::new())?;
        let (opening, _) = text.split_once(&question)?;
        Some(spans(opening, self.tokens)?.iter().map(|(_, span)| span.len()).sum())
    }

    /// Moves the request on to this turn, and returns its text. It is None if the run never got
    /// to the turn, or if the template refuses it, and empty if the turn was skipped.
    fn render<'a>(
        &self,
        dialogue: &'a Dialogue,
        edits: &'a [RequestEdit],
        turn_index: usize,
        request: &mut RenderedRequest<'a>,
    ) -> Option<String> {
        dialogue.answers.get(turn_index)?;
        let edit = edits.get(turn_index)?;
        request.segments.truncate(edit.kept);
        for segment in &edit.added {
            request.segments.push(match segment {
                Segment::Prompt(messages) => ResolvedSegment::Messages(messages),
                Segment::RecordedAnswer(answer) => {
                    ResolvedSegment::Messages(std::slice::from_ref(answer))
                }
                Segment::LiveAnswer => {
                    let answer = dialogue.answers[turn_index - 1].as_ref()?;
                    ResolvedSegment::Messages(std::slice::from_ref(&answer.message))
                }
                Segment::Traced(traced) => ResolvedSegment::Traced(traced),
            });
        }

        if let Some(Reopening { replaced, messages }) = &edit.reopening {
            request.segments.splice(..*replaced, [ResolvedSegment::Messages(messages)]);
        }

        let tag = dialogue.tag(turn_index, self.synthesizer);
        let starts_anew = edit.kept == 0 || edit.reopening.is_some() || tag != request.tag;
        if starts_anew || edit.kept < request.laid_out_ends.len() {
            request.check_splices(&self.layout);
        }
        request.laid_out_ends.truncate(edit.kept);
        if starts_anew {
            request.laid_out_ends.clear();
            request.fields.clone_from(edit.fields);
            if let Some(tag) = &tag {
                tag_tools(&mut request.fields, tag);
            }
            request.tag = tag;
        }
        let mut num_messages = request.laid_out_ends.last().copied().unwrap_or(0);
        request.laid_out.truncate(num_messages);
        request.question.take_if(|(_, position)| *position >= num_messages);
        if dialogue.was_skipped(turn_index) {
            return Some(String::new());
        }
        let mark = self.synthesizer.and_then(|synthesizer| synthesizer.mark(dialogue.play));
        for position in request.laid_out_ends.len()..request.segments.len() {
            let segment = &request.segments[position];
            let tag = if position == 0 { request.tag.as_deref() } else { None };
            let holds_first_question = match segment {
                ResolvedSegment::Messages(_) => position == 0,
                ResolvedSegment::Traced(traced) => traced.is_first_question,
            };
            let mark = if holds_first_question { mark.as_deref() } else { None };
            for message in segment.messages(tag, mark) {
                if request.question.is_none() && !message.is_instruction() {
                    let start = message.text().trim_start().chars().take(QUESTION_CHARS).collect();
                    request.question = Some((start, num_messages));
                }
                self.layout.add(&mut request.laid_out, message, self.image_patch_size);
                num_messages += 1;
            }
            request.laid_out_ends.push(num_messages);
        }
        match &mut request.splicer {
            Some(splicer) => splicer.render(&self.layout, &request.laid_out, &request.fields),
            None => self.layout.render(&request.laid_out, &request.fields),
        }
    }

    /// Takes the text that has `rest` after the prompt's first `shared` bytes. Returns how many of the
    /// prompt's spans it keeps, and its spans after those.
    fn retokenize(
        &self,
        prompt: &TokenizedPrompt,
        shared: usize,
        rest: &str,
    ) -> Option<(usize, Vec<(usize, Span)>)> {
        let settled = shared.saturating_sub(self.tokens.cutter.look_ahead());
        let kept = prompt.spans.partition_point(|(end, _)| *end < settled);
        let mut end = prompt.spans[..kept].last().map_or(0, |(end, _)| *end);
        let mut added = Vec::new();
        for (bytes, span) in spans(&[&prompt.text[end..shared], rest].concat(), self.tokens)? {
            end += bytes;
            added.push((end, span));
        }
        Some((kept, added))
    }

    fn append(&self, prompt: &TokenizedPrompt, text: &str) -> Option<SpanEdit> {
        let added = without_offsets(spans(text, self.tokens)?);
        Some(SpanEdit { kept: prompt.spans.len(), added })
    }

    /// What the server holds after a turn that got no answer.
    fn unanswered(&self, prompt: &TokenizedPrompt, turn: &Turn) -> Option<SpanEdit> {
        // With no server to say otherwise, a trace is taken by its own whole blocks.
        if matches!(self.layout, Layout::BareText)
            && let Some(traced) = &turn.traced_prompt
            && let Some((seed, rest_of_block)) = traced.unfilled.clone()
        {
            return self.append(prompt, &stand_in(seed, rest_of_block));
        }
        self.append(prompt, "")
    }

    /// What the server holds after the answer. `name` stands for tokens that have no text.
    fn answered(
        &self,
        prompt: &TokenizedPrompt,
        answer: &Generated,
        sequel: &Sequel,
        name: u64,
    ) -> Option<SpanEdit> {
        let text = match (answer.with_kept_reasoning(&prompt.text, sequel), answer.unseen_tokens) {
            (Some(text), _) => text,
            (None, Some(tokens)) => {
                return self.append(prompt, &stand_in(name, 0..tokens.saturating_sub(1)));
            }
            (None, None) => &answer.content,
        };
        // Tokenized together with the prompt's end, it has the pieces that the next prompt will hold.
        let (kept, added) = self.retokenize(prompt, prompt.text.len(), text)?;
        let joined = SpanEdit { kept, added: without_offsets(added) };
        let mut edit = if extends(&joined, prompt) { joined } else { self.append(prompt, text)? };
        // The server has sampled the last token, but has not computed its keys and values.
        if !answer.ended_by_itself
            && let Some(last) = edit.added.last_mut()
        {
            *last = last.take_front(last.len().saturating_sub(1));
        }
        Some(edit)
    }
}

impl RenderedRequest<'_> {
    fn check_splices(&mut self, layout: &Layout) {
        if let Some(splicer) = &mut self.splicer {
            splicer.check(layout, &self.laid_out, &self.fields);
        }
    }

    /// The length of what stands before the first question in the request's text.
    fn opening_bytes(&self, text: &str) -> usize {
        let Some((question, _)) = &self.question else { return 0 };
        memchr::memmem::find(text.as_bytes(), question.trim_end().as_bytes()).unwrap_or(0)
    }
}

impl ResolvedSegment<'_> {
    fn messages(&self, tag: Option<&str>, mark: Option<&str>) -> Vec<Message> {
        match self {
            Self::Messages(messages) => {
                let mut messages = messages.to_vec();
                if let Some(mark) = mark {
                    mark_question(&mut messages, mark);
                }
                if let Some(tag) = tag {
                    tag_message(&mut messages[0], tag);
                }
                messages
            }
            Self::Traced(traced) => {
                let mut text = String::new();
                for words in tag.into_iter().chain(mark) {
                    text += &stand_in(xxh3_64(words.as_bytes()), 0..TAG_TOKENS);
                }
                vec![Message::new(traced.role, text + &traced_text(traced))]
            }
        }
    }
}

/// The text that stands for a traced message's tokens.
pub fn traced_text(traced: &TracedMessage) -> String {
    traced.blocks.iter().map(|(seed, tokens)| stand_in(seed, 0..tokens)).collect()
}

impl Generated<'_> {
    /// Reasoning is generated inside markers that servers strip. If the next prompt keeps the
    /// reasoning, it shows the whole answer with those markers.
    fn with_kept_reasoning<'t>(&self, prompt: &str, sequel: &Sequel<'t>) -> Option<&'t str> {
        let reasoning = self.reasoning.trim();
        if reasoning.is_empty()
            || self.message.reasoning_content.is_none()
            || sequel.replaces_answer
        {
            return None;
        }
        let rest = sequel.prompt?.strip_prefix(prompt)?;
        let reasoning_end = rest.find(reasoning)? + reasoning.len();
        let content = self.content.trim();
        let content_end = reasoning_end + rest[reasoning_end..].find(content)? + content.len();
        Some(&rest[..content_end])
    }
}

/// Whether the edit keeps every token of the prompt, and adds at least one.
fn extends(edit: &SpanEdit, prompt: &TokenizedPrompt) -> bool {
    let mut added = edit.added.iter().flat_map(Span::symbols);
    let mut replaced = prompt.spans[edit.kept..].iter().flat_map(|(_, span)| span.symbols());
    replaced.all(|symbol| added.next() == Some(symbol)) && added.next().is_some()
}

fn without_offsets(spans: Vec<(usize, Span)>) -> Vec<Span> {
    spans.into_iter().map(|(_, span)| span).collect()
}
