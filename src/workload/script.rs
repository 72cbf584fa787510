//! One stream of a conversation as a worker gets it, with every message already in the server's format.

use std::collections::HashMap;

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::history::{HistoryRule, Reopening, Segment};
use super::isolation::{Play, mark_question, tag_message, tag_tools};
use super::lengths::{LENGTH_FIELDS, LengthRule};
use super::substitute::{Generation, RecordedText, needs_substitute};
use super::synthesizer::Synthesizer;
use crate::base::conversation::{Conversation, Message};
use crate::base::traced_prompt::TracedMessage;
use crate::dialect::{Answer, Codec, Lengths, TurnRequest};

/// This holds the place of the isolation tag, which can differ by pass and by turn.
const TAG_PLACEHOLDER: &str = "\u{FDD0}tag\u{FDD0}";
const MARK_PLACEHOLDER: &str = "\u{FDD0}mark\u{FDD0}";

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Script {
    /// The conversation's place in the workload, which goes on past its end in later passes.
    pub index: usize,
    /// The stream's number in its conversation, which is 0 for the main agent.
    pub stream: usize,
    pub id: String,
    pub parent_id: Option<String>,
    pub(super) play: Play,
    history_rule: HistoryRule,
    /// The next request's own fields, as a JSON object or as nothing.
    fields: Bytes,
    /// A log's messages, which several of its requests may add.
    shared: Vec<Bytes>,
    turns: Vec<ScriptTurn>,
    num_answered: usize,
    /// The segments of the next request.
    segments: Vec<Bytes>,
    /// The traced messages whose text is still to be made, each with its place among the segments.
    unwritten: Vec<(usize, TracedMessage)>,
    /// The isolation tag that the segments and the fields hold.
    tag: Option<String>,
    /// The mark of this play, once it is written.
    mark: Option<String>,
    /// The id of a stored response, and the number of the first segments that it stands for.
    chain: Option<(String, usize)>,
}

/// A `RequestEdit` in encoded form, with what else the request needs.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScriptTurn {
    kept: usize,
    added: Vec<EncodedSegment>,
    /// A request that opens with new messages has its own fields.
    fields: Option<Bytes>,
    /// This many of the first segments give way to this one.
    reopening: Option<(usize, Bytes)>,
    /// The last message's text, if the query template uses it.
    question: String,
    /// The number of messages in this turn's request, the history included.
    pub num_messages: u32,
    pub lengths: Lengths,
    /// A turn has this if the next request is to hold the server's answer to it.
    recorded_text: Option<RecordedText>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
enum EncodedSegment {
    Ready(Bytes),
    /// The position of a segment among the script's shared ones.
    Shared(usize),
    LiveAnswer,
    Traced(TracedMessage),
}

/// What all the scripts of a run are made by.
#[derive(Clone, Copy)]
pub struct ScriptRules {
    pub history_rule: HistoryRule,
    pub lengths: LengthRule,
    pub is_isolated: bool,
    pub is_marked: bool,
}

impl Script {
    pub(super) fn new(conversation: &Conversation, rules: ScriptRules, codec: &Codec) -> Self {
        let (turns, shared) = encode_turns(conversation, rules, codec);
        let mut script = Self {
            index: 0,
            stream: 0,
            id: conversation.id.clone(),
            parent_id: None,
            play: Play { root_id: conversation.id.clone(), pass_suffix: String::new() },
            history_rule: rules.history_rule,
            fields: Bytes::new(),
            shared,
            turns,
            num_answered: 0,
            segments: Vec::new(),
            unwritten: Vec::new(),
            tag: None,
            mark: None,
            chain: None,
        };
        script.apply_next_edit(&Answer::default(), codec);
        script
    }

    /// Writes the isolation tag and a traced turn's text. Call it before the turn is sent.
    pub fn synthesize(&mut self, synthesizer: Option<&Synthesizer>, codec: &Codec) {
        let Some(synthesizer) = synthesizer else { return };
        let tag = synthesizer.tag(&self.play, &self.id, self.turn_number());
        if let Some(tag) = &tag {
            self.put_tag(tag);
        }
        if self.mark.is_none()
            && let Some(mark) = synthesizer.mark(&self.play)
        {
            self.put_mark(mark);
        }
        for (position, traced) in std::mem::take(&mut self.unwritten) {
            let mut messages = vec![synthesizer.message(&traced)];
            if traced.is_first_question
                && let Some(mark) = &self.mark
            {
                mark_question(&mut messages, mark);
            }
            if position == 0 {
                if let Some(tag) = &tag {
                    tag_message(&mut messages[0], tag);
                }
                // A trace has no fields of its own, but an API may want its system prompt as one.
                let mut fields = Map::new();
                messages = codec.opening(messages, &mut fields);
                self.fields = encode_fields(fields);
            }
            self.turns[self.num_answered].question = codec.question(&messages);
            self.segments[position] = codec.encode(&messages);
        }
        self.tag = tag;
    }

    /// A mark is the same in every turn, so it is written once into all the openings.
    fn put_mark(&mut self, mark: String) {
        let marked =
            |json: &Bytes| String::from_utf8_lossy(json).replace(MARK_PLACEHOLDER, &mark).into();
        self.segments[0] = marked(&self.segments[0]);
        for turn in &mut self.turns {
            if let Some((_, opening)) = &mut turn.reopening {
                *opening = marked(opening);
            }
            turn.question = turn.question.replace(MARK_PLACEHOLDER, &mark);
        }
        self.mark = Some(mark);
    }

    /// Puts the tag in the place of the placeholder, or of the previous turn's tag.
    fn put_tag(&mut self, tag: &str) {
        let turn = &mut self.turns[self.num_answered];
        if turn.kept > 0 && turn.reopening.is_none() && self.tag.as_deref() == Some(tag) {
            return;
        }
        // The stored history has the previous tag.
        self.chain = None;
        let retag = |json: &mut Bytes| {
            let mut text = String::from_utf8_lossy(json).into_owned();
            if let Some(previous) = &self.tag {
                text = text.replace(previous, tag);
            }
            *json = text.replace(TAG_PLACEHOLDER, tag).into();
        };
        retag(&mut self.fields);
        if let Some(first) = self.segments.first_mut() {
            retag(first);
        }
        turn.question = turn.question.replace(TAG_PLACEHOLDER, tag);
    }

    /// The turn to send, which exists until `is_over`.
    pub fn turn(&self) -> &ScriptTurn {
        &self.turns[self.num_answered]
    }

    /// The number of the turn to send, counted from 1.
    pub fn turn_number(&self) -> u32 {
        self.num_answered as u32 + 1
    }

    pub fn is_over(&self) -> bool {
        self.num_answered == self.turns.len()
    }

    pub fn request(&self) -> TurnRequest<'_> {
        let turn = self.turn();
        let num_stored = self.chain.as_ref().map_or(0, |(_, num_segments)| *num_segments);
        TurnRequest {
            previous_response_id: self.chain.as_ref().map(|(id, _)| id.as_str()),
            conversation_id: &self.id,
            fields: &self.fields,
            history: &self.segments[num_stored..],
            question: &turn.question,
            lengths: turn.lengths,
        }
    }

    /// The text that is to take the place of this answer to the current turn, if it needs one.
    pub fn substitute_for(&self, answer: &Answer, generation: &Generation) -> Option<String> {
        let recorded = self.turn().recorded_text.as_ref()?;
        if !needs_substitute(answer, generation, self.history_rule.keep_reasoning) {
            return None;
        }
        Some(recorded.substitute(generation))
    }

    /// Takes the server's answer, and moves on to the next turn.
    pub fn advance(&mut self, answer: &Answer, codec: &Codec) {
        self.turns[self.num_answered].question = String::new();
        self.turns[self.num_answered].recorded_text = None;
        self.num_answered += 1;
        if !self.is_over() {
            self.apply_next_edit(answer, codec);
        }
    }

    fn apply_next_edit(&mut self, answer: &Answer, codec: &Codec) {
        let turn = &mut self.turns[self.num_answered];
        // A stored response can stand only for a history that ends in the server's own answer.
        let goes_on_from_answer = matches!(turn.added.first(), Some(EncodedSegment::LiveAnswer))
            && turn.kept == self.segments.len()
            && turn.reopening.is_none()
            && answer.substitute.is_none();
        self.chain = match &answer.response_id {
            Some(id) if goes_on_from_answer => Some((id.clone(), turn.kept + 1)),
            _ => None,
        };
        if let Some(fields) = turn.fields.take() {
            self.fields = fields;
        }
        self.segments.truncate(turn.kept);
        self.unwritten.retain(|(position, _)| *position < turn.kept);
        for segment in std::mem::take(&mut turn.added) {
            let encoded = match segment {
                EncodedSegment::Ready(encoded) => encoded,
                EncodedSegment::Shared(position) => self.shared[position].clone(),
                EncodedSegment::LiveAnswer => {
                    codec.encode(&[self.history_rule.live_message(answer)])
                }
                EncodedSegment::Traced(traced) => {
                    self.unwritten.push((self.segments.len(), traced));
                    Bytes::new()
                }
            };
            self.segments.push(encoded);
        }
        if let Some((replaced, opening)) = &turn.reopening {
            self.segments.splice(..*replaced, [opening.clone()]);
        }
    }

    /// Asks for no more of the current turn's answer than the context has room for. Returns whether
    /// that lowers the least length.
    pub fn shorten_answer(&mut self, room: u32) -> bool {
        let lengths = &mut self.turns[self.num_answered].lengths;
        if room == 0 || lengths.min <= Some(room) {
            return false;
        }
        *lengths = Lengths { min: Some(room), max: lengths.max.and(Some(room)) };
        true
    }

    /// Leaves only this many turns, with answers of at most `max_tokens`.
    pub(super) fn cut_to(&mut self, num_turns: usize, max_tokens: Option<u32>) {
        self.turns.truncate(num_turns);
        let Some(cap) = max_tokens else { return };
        for ScriptTurn { lengths, .. } in &mut self.turns {
            lengths.min = lengths.min.map(|min| min.min(cap));
            lengths.max = Some(lengths.max.unwrap_or(cap).min(cap));
        }
    }
}

/// Returns the conversation's turns, and the segments that those of a log share.
fn encode_turns(
    conversation: &Conversation,
    rules: ScriptRules,
    codec: &Codec,
) -> (Vec<ScriptTurn>, Vec<Bytes>) {
    let mut shared = Vec::new();
    let mut position_of_shared = HashMap::new();
    let mut turns: Vec<ScriptTurn> = Vec::with_capacity(conversation.turns.len());
    // Each entry is the number of messages in a segment of the request.
    let mut message_counts: Vec<u32> = Vec::new();
    for (turn, edit) in conversation.turns.iter().zip(rules.history_rule.edits(conversation)) {
        message_counts.truncate(edit.kept);
        let mut added = Vec::with_capacity(edit.added.len());
        let mut question = String::new();
        let mut own_fields = None;
        for segment in edit.added {
            let is_first = message_counts.is_empty();
            message_counts.push(segment.num_messages());
            added.push(match segment {
                Segment::Prompt(messages) if is_first => {
                    let mut fields = fields_to_send(edit.fields, rules);
                    let rest = opening(messages, rules, &mut fields, codec);
                    own_fields = Some(encode_fields(fields));
                    question = codec.question(&rest);
                    EncodedSegment::Ready(codec.encode(&rest))
                }
                Segment::Prompt(messages) if turn.logged_prompt.is_some() => {
                    question = codec.question(messages);
                    let position =
                        position_of_shared.entry(messages.as_ptr()).or_insert_with(|| {
                            shared.push(codec.encode(messages));
                            shared.len() - 1
                        });
                    EncodedSegment::Shared(*position)
                }
                Segment::Prompt(messages) => {
                    question = codec.question(messages);
                    EncodedSegment::Ready(codec.encode(messages))
                }
                Segment::RecordedAnswer(answer) => EncodedSegment::Ready(codec.encode(&[*answer])),
                Segment::LiveAnswer => {
                    let previous = turns.len() - 1;
                    let recorded = RecordedText::of(&conversation.turns[previous]);
                    turns[previous].recorded_text = Some(recorded);
                    EncodedSegment::LiveAnswer
                }
                Segment::Traced(traced) => EncodedSegment::Traced(traced.clone()),
            });
        }
        let mut reopening = None;
        if let Some(Reopening { replaced, messages }) = edit.reopening {
            message_counts.splice(..replaced, [messages.len() as u32]);
            // A window keeps the instructions, so the fields stay as they are.
            let rest = opening(&messages, rules, &mut Map::new(), codec);
            if message_counts.len() == 1 {
                question = codec.question(&rest);
            }
            reopening = Some((replaced, codec.encode(&rest)));
        }
        turns.push(ScriptTurn {
            kept: edit.kept,
            added,
            fields: own_fields,
            reopening,
            question,
            num_messages: message_counts.iter().sum(),
            lengths: rules.lengths.for_turn(turn, &conversation.fields),
            recorded_text: None,
        });
    }
    (turns, shared)
}

/// Leaves out the lengths, which are decided for each turn.
fn fields_to_send(own: &Map<String, Value>, rules: ScriptRules) -> Map<String, Value> {
    let mut fields = own.clone();
    fields.retain(|name, _| !LENGTH_FIELDS.contains(&name.as_str()));
    if rules.is_isolated {
        tag_tools(&mut fields, TAG_PLACEHOLDER);
    }
    fields
}

fn encode_fields(fields: Map<String, Value>) -> Bytes {
    if fields.is_empty() { Bytes::new() } else { Value::from(fields).to_string().into() }
}

/// Prepares the messages that open a request. They get the placeholders of the tag and the mark.
fn opening(
    messages: &[Message],
    rules: ScriptRules,
    fields: &mut Map<String, Value>,
    codec: &Codec,
) -> Vec<Message> {
    let mut messages = messages.to_vec();
    if rules.is_marked {
        mark_question(&mut messages, MARK_PLACEHOLDER);
    }
    if rules.is_isolated {
        tag_message(&mut messages[0], TAG_PLACEHOLDER);
    }
    codec.opening(messages, fields)
}
