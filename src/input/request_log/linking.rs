//! Making conversations of a log's requests, by their session keys and the messages that they share.
//!
//! Linking changes no request. It decides only which request waits for which answer.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;

use super::entry::Entry;
use super::pool::{GroupId, PooledGroup};
use crate::base::conversation::{Conversation, Turn};
use crate::base::logged_prompt::LoggedPrompt;
use crate::input::notes::{self, Notes};
use crate::input::record::JsonObject;
use crate::input::timed_tree::{TimedStream, TimedTree};

/// Thousands of conversations may end in the same "go on". Only the latest are compared, which keeps
/// the time linear.
const MOST_CANDIDATES: usize = 32;
/// An answer of this many bytes is unlikely to be another conversation's too.
const TELLING_ANSWER_BYTES: usize = 64;

struct Stream {
    conversation: usize,
    timed: TimedStream,
    /// These are of its latest request.
    groups: Vec<GroupId>,
    answer: Option<GroupId>,
    fields: Option<Arc<JsonObject>>,
}

struct Linker<'a> {
    pool: &'a [PooledGroup],
    streams: Vec<Stream>,
    /// Each conversation has its streams, the main one first.
    conversations: Vec<Vec<usize>>,
    conversation_of_session: HashMap<String, usize>,
    /// The key is that of a request's answer, or of one of its last two groups. Each stream comes with
    /// its number of turns, which shows whether that request is still its latest.
    streams_ending_in: HashMap<u64, Vec<(usize, usize)>>,
}

pub fn link(mut entries: Vec<Entry>, pool: &[PooledGroup], notes: &Notes) -> Vec<Conversation> {
    sort_by_start(&mut entries, notes);
    let mut linker = Linker {
        pool,
        streams: Vec::new(),
        conversations: Vec::new(),
        conversation_of_session: HashMap::new(),
        streams_ending_in: HashMap::new(),
    };
    let mut chains = Chains::of(&entries);
    for mut entry in entries {
        chains.add_history(&mut entry, notes);
        linker.add(entry);
    }
    linker.into_conversations()
}

/// A request without a time is taken to be sent with the one before it in the file.
fn sort_by_start(entries: &mut [Entry], notes: &Notes) {
    let Some(mut latest) = entries.iter().find_map(|entry| entry.start) else { return };
    for entry in entries.iter_mut() {
        if entry.start.is_none() && entry.wait.is_none() {
            notes.add(notes::NO_TIME);
        }
        latest = *entry.start.get_or_insert(latest);
    }
    entries.sort_by_key(|entry| entry.start);
}

/// The history that each response stands for, if a later request names it.
struct Chains(HashMap<String, Option<Vec<GroupId>>>);

impl Chains {
    fn of(entries: &[Entry]) -> Self {
        Self(
            entries
                .iter()
                .filter_map(|entry| Some((entry.previous_response_id.clone()?, None)))
                .collect(),
        )
    }

    fn add_history(&mut self, entry: &mut Entry, notes: &Notes) {
        let start = usize::from(entry.has_instructions);
        if let Some(id) = &entry.previous_response_id {
            match &self.0[id] {
                Some(history) => drop(entry.groups.splice(start..start, history.iter().copied())),
                None => notes.add(notes::LOST_HISTORY),
            }
        }
        if let Some(history) = entry.response_id.as_ref().and_then(|id| self.0.get_mut(id)) {
            *history = Some(entry.groups[start..].iter().copied().chain(entry.answer).collect());
        }
    }
}

impl Linker<'_> {
    fn add(&mut self, mut entry: Entry) {
        let known =
            entry.session.as_ref().and_then(|key| self.conversation_of_session.get(key)).copied();
        // A session key that is new may still go on with a conversation, since gateways make one up
        // for each request that has none.
        let continued = self.continued_stream(&entry, known);
        let number = continued.or_else(|| self.idle_stream(&entry, known?)).unwrap_or_else(|| {
            let id = entry.session.clone().or(entry.id.take());
            self.new_stream(known, id)
        });
        if let Some(key) = entry.session.take() {
            self.conversation_of_session.entry(key).or_insert(self.streams[number].conversation);
        }
        self.add_turn(number, entry);
    }

    /// The keys of a request's groups, without its instructions, which may change at every turn.
    fn dialogue(&self, groups: &[GroupId]) -> Vec<u64> {
        let groups = groups.iter().map(|&id| &self.pool[id as usize]);
        groups.filter(|group| !group.messages[0].is_instruction()).map(|group| group.key).collect()
    }

    /// Finds the stream whose latest request has led to this one's last answer.
    fn continued_stream(&self, entry: &Entry, conversation: Option<usize>) -> Option<usize> {
        let position = entry.groups.iter().rposition(|&id| self.pool[id as usize].is_answer())?;
        let answer = &self.pool[entry.groups[position] as usize];
        let before = self.dialogue(&entry.groups[..position]);
        let is_before: HashSet<u64> = before.iter().copied().collect();
        let times_given = |keys: &[u64]| keys.iter().filter(|&&key| key == answer.key).count();

        // The application may have edited the answer, or the question before it.
        let keys = std::iter::once(&answer.key).chain(before.iter().rev().take(2));
        let lists = keys.filter_map(|key| self.streams_ending_in.get(key));
        let mut best = None;
        for &(number, num_turns) in lists.flat_map(|list| list.iter().rev().take(MOST_CANDIDATES)) {
            let stream = &self.streams[number];
            if stream.timed.len() != num_turns
                || conversation.is_some_and(|own| own != stream.conversation)
            {
                continue;
            }
            let earlier = self.dialogue(&stream.groups);
            let shared = earlier.iter().filter(|key| is_before.contains(key)).count();
            let is_its_answer =
                stream.answer.is_some_and(|id| self.pool[id as usize].key == answer.key);
            let is_linked = if is_its_answer {
                shared > 0 || answer.messages[0].generated_text().len() >= TELLING_ANSWER_BYTES
            } else {
                // An answer that the earlier request held already is an example, or shows a retry.
                let is_new = times_given(&earlier) <= times_given(&before);
                is_new && shared > 0 && 2 * shared >= earlier.len().min(before.len())
            };
            let rank = (is_its_answer, shared, std::cmp::Reverse(earlier.len()));
            if is_linked && best.is_none_or(|(best_rank, _)| rank > best_rank) {
                best = Some((rank, number));
            }
        }
        best.map(|(_, number)| number)
    }

    /// A session's request that continues no other goes to its main stream, if that is not busy.
    fn idle_stream(&self, entry: &Entry, conversation: usize) -> Option<usize> {
        let main = self.conversations[conversation][0];
        let is_idle = entry.wait.is_some() || self.streams[main].timed.end() <= entry.start;
        if is_idle { Some(main) } else { None }
    }

    fn new_stream(&mut self, conversation: Option<usize>, id: Option<String>) -> usize {
        let mut timed = TimedStream::default();
        let conversation = conversation.unwrap_or_else(|| {
            timed.id =
                id.unwrap_or_else(|| format!("conversation-{}", self.conversations.len() + 1));
            self.conversations.push(Vec::new());
            self.conversations.len() - 1
        });
        self.conversations[conversation].push(self.streams.len());
        self.streams.push(Stream {
            conversation,
            timed,
            groups: Vec::new(),
            answer: None,
            fields: None,
        });
        self.streams.len() - 1
    }

    fn add_turn(&mut self, number: usize, entry: Entry) {
        let group = |id: GroupId| &self.pool[id as usize];
        let last_keys =
            entry.groups.iter().rev().take(2).chain(&entry.answer).map(|&id| group(id).key);
        let stream = &mut self.streams[number];
        for key in last_keys {
            self.streams_ending_in.entry(key).or_default().push((number, stream.timed.len() + 1));
        }

        let has_same_fields =
            stream.fields.as_ref().is_some_and(|own| Arc::ptr_eq(own, &entry.fields));
        let shared =
            stream.groups.iter().zip(&entry.groups).take_while(|(old, new)| old == new).count();
        let kept = if has_same_fields { shared.min(entry.groups.len() - 1) } else { 0 };
        let logged = LoggedPrompt {
            kept,
            added: entry.groups[kept..].iter().map(|&id| group(id).messages.clone()).collect(),
            fields: if has_same_fields { None } else { Some(entry.fields.clone()) },
        };
        let turn = Turn {
            logged_prompt: Some(Box::new(logged)),
            answer: entry.answer.map(|id| group(id).messages[0].clone()),
            answer_tokens: entry.answer_tokens,
            max_tokens: entry.max_tokens,
            recorded_latency: entry.latency,
            ..Turn::default()
        };
        stream.timed.push(turn, entry.start, entry.wait);
        stream.groups = entry.groups;
        stream.answer = entry.answer;
        stream.fields = Some(entry.fields);
    }

    /// The streams that ran beside a session's main one become its sub-agents.
    fn into_conversations(mut self) -> Vec<Conversation> {
        let mut conversations = Vec::with_capacity(self.conversations.len());
        for numbers in &self.conversations {
            let mut take = |number: usize| std::mem::take(&mut self.streams[number].timed);
            let mut tree = TimedTree::new(take(numbers[0]));
            for &number in &numbers[1..] {
                tree.attach(0, take(number), 1);
            }
            conversations.push(tree.tree);
        }
        conversations
    }
}
