//! The conversations of a run, cut to size and made ready to send.

mod alternation;
mod context;
mod history;
mod images;
mod isolation;
mod lengths;
mod samples;
mod script;
mod script_tree;
mod standalone;
mod substitute;
mod synthesizer;
mod tracer;

pub use alternation::sample_of_roles;
pub use context::{ContextRule, FitContext, Fitted, Overflow};
pub use history::{History, HistoryRule, Reopening, RequestEdit, Segment};
pub use images::{image_tokens, patches};
pub use isolation::{
    Isolation, IsolationScope, Play, TAG_TOKENS, mark_question, tag_message, tag_tools,
};
pub use lengths::{AnswerLength, LENGTH_FIELDS, LengthRule};
pub use samples::{Sample, samples, test_text};
pub use script::Script;
pub use script_tree::ScriptTree;
pub use standalone::standalone_requests;
pub use substitute::Generation;
pub use synthesizer::Synthesizer;
pub use tracer::Tracer;

use std::cmp::Reverse;
use std::collections::BTreeMap;

use history::PLACEHOLDER;
use script::ScriptRules;

use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::base::shard::{InputShare, Shard};
use crate::base::tree::{Entry, Outline};
use crate::dialect::{Answer, Codec};

/// This is about right for English, in the absence of a tokenizer.
pub const CHARACTERS_PER_TOKEN: usize = 4;

pub struct Workload {
    /// A shard holds only its own conversations: those of the first pass over the input, or of a
    /// whole lap if the input repeats.
    pub conversations: Vec<Conversation>,
    pub share: InputShare,
    pub synthesizer: Option<Synthesizer>,
    pub history_rule: HistoryRule,
    /// This many `@` stand between an id and the number of its pass, as in `chat@2`.
    pub pass_marks: usize,
    /// The conversations with these indices are taken up part of the way in.
    pub entries: BTreeMap<usize, Entry>,
    /// The entries were drawn from all over the input. Otherwise they are its first conversations.
    pub are_entries_drawn: bool,
    lengths: LengthRule,
}

impl Workload {
    pub fn new(
        conversations: Vec<Conversation>,
        synthesizer: Option<Synthesizer>,
        lengths: LengthRule,
        history_rule: HistoryRule,
    ) -> Self {
        let share = InputShare::whole(conversations.len());
        let pass_marks = pass_marks(&conversations);
        Self {
            conversations,
            share,
            synthesizer,
            history_rule,
            pass_marks,
            entries: BTreeMap::new(),
            are_entries_drawn: false,
            lengths,
        }
    }

    /// Drops the conversations that other shards send.
    pub fn keep_share(&mut self, shard: Shard, repeats: bool) {
        self.share.shard = shard;
        let mut input = std::mem::take(&mut self.conversations);
        let num_kept = if repeats { self.share.period() } else { self.share.first_pass() };
        for index in 0..num_kept {
            self.conversations.push(std::mem::take(&mut input[self.share.input_index(index)]));
        }
    }

    pub fn first_pass(&self) -> &[Conversation] {
        &self.conversations[..self.share.first_pass()]
    }

    /// The position in `conversations` of a script's index, which runs on in later passes.
    pub fn position(&self, index: usize) -> usize {
        index % self.conversations.len()
    }

    pub fn conversation(&self, index: usize) -> &Conversation {
        &self.conversations[self.position(index)]
    }

    /// The indices of the conversations that have scripts of their own. With entries, some of those
    /// may be from later passes.
    ///
    /// They are in the order in which they start. The user who is in a quick exchange comes back first.
    pub fn opening(&self) -> Vec<usize> {
        if !self.are_entries_drawn {
            return (0..self.index_after_opening()).collect();
        }
        let mut indexes: Vec<usize> = self.entries.keys().copied().collect();
        indexes.sort_by_key(|index| self.entries[index].until_next);
        indexes
    }

    /// A user who is before a first turn has just ended another conversation, which still takes up
    /// room in the cache. A copy from a later pass stands in for it. Without those, a cache would seem
    /// larger than it is until it had turned over.
    pub fn add_ended_conversations(&mut self) {
        for mut index in self.opening() {
            let entry = &self.entries[&index];
            if entry.primed_turns(0).end > 0 {
                continue;
            }
            let ended = Entry::after_end(self.conversation(index), entry.since_previous);
            while self.entries.contains_key(&index) {
                index += self.conversations.len();
            }
            self.entries.insert(index, ended);
        }
    }

    /// The opening conversations, in the order in which they fill the cache. The user who has been away
    /// longest goes first, so that a cache which can't hold them all evicts whom it would have by now.
    pub fn priming_order(&self) -> Vec<usize> {
        let mut indexes = self.opening();
        if self.are_entries_drawn {
            indexes.sort_by_key(|index| Reverse(self.entries[index].since_previous));
        }
        indexes
    }

    /// Where a repeated input goes on. A draw favours long conversations and leaves the short ones,
    /// so what follows one is a fresh lap.
    pub fn index_after_opening(&self) -> usize {
        let after_entries = self.entries.last_key_value().map_or(0, |(index, _)| index + 1);
        if self.are_entries_drawn {
            return after_entries.next_multiple_of(self.conversations.len());
        }
        after_entries.max(self.share.first_pass())
    }

    pub fn isolation(&self) -> Isolation {
        self.synthesizer.as_ref().map(|synthesizer| synthesizer.isolation).unwrap_or_default()
    }

    /// Makes the roles of any traces alternate, for a server that takes nothing else.
    pub fn alternate_traced_roles(&mut self) {
        for tree in &mut self.conversations {
            for stream in 0..tree.num_streams() {
                alternation::alternate_roles(tree.stream_mut(stream));
            }
        }
    }

    pub fn num_turns(&self) -> u64 {
        self.first_pass().iter().map(Conversation::num_turns).sum()
    }

    /// The turns of a conversation that are left for the measured phase.
    pub fn measured_outline(&self, index: usize, warmup_step: bool) -> Outline {
        let mut outline = self.conversation(index).outline();
        if let Some(entry) = self.entries.get(&index) {
            entry.resume(&mut outline);
        } else if warmup_step {
            outline.skip_first_turn();
        }
        outline
    }

    /// The scripts of a conversation of the first pass, from its first turn.
    pub fn scripts(&self, index: usize, codec: &Codec) -> ScriptTree {
        ScriptTree::new(index, &self.conversations[index], self.script_rules(false), codec)
    }

    /// The scripts from which a worker makes each later play of the conversation at this position.
    pub fn scripts_to_repeat(&self, position: usize, codec: &Codec) -> ScriptTree {
        ScriptTree::new(position, &self.conversations[position], self.script_rules(true), codec)
    }

    /// The scripts of a conversation that has an entry. They are still at their first turns.
    pub fn scripts_to_enter(&self, index: usize, codec: &Codec) -> ScriptTree {
        let mut conversation = self.conversation(index).clone();
        for stream in 0..conversation.num_streams() {
            let num_before = self.entries[&index].primed_turns(stream).end;
            for turn in &mut conversation.stream_mut(stream).turns[..num_before] {
                turn.is_before_entry = true;
            }
        }
        let pass = self.share.pass(index);
        let mut tree = ScriptTree::new(index, &conversation, self.script_rules(pass > 0), codec);
        tree.repeat(index, pass, self.pass_marks);
        tree
    }

    /// The script of one stream, without any sub-agents.
    pub fn script(&self, stream: &Conversation, codec: &Codec) -> Script {
        Script::new(stream, self.script_rules(false), codec)
    }

    /// The script that made the requests of a stream that has run in this play.
    pub fn script_that_ran(&self, play: &Play, stream: &Conversation, codec: &Codec) -> Script {
        let mut script = Script::new(stream, self.script_rules(play.is_replay()), codec);
        script.id += &play.pass_suffix;
        script.play = play.clone();
        script
    }

    /// Whether later passes need scripts with a place for a tag, which the first pass's lack. A trace's
    /// messages are tagged as they are written, and need no such place.
    pub fn has_own_scripts_to_repeat(&self) -> bool {
        let has_text =
            |conversation: &Conversation| conversation.turns[0].new_messages().next().is_some();
        self.isolation().tags(true) != self.isolation().tags(false)
            && self.conversations.iter().any(has_text)
    }

    fn script_rules(&self, is_replay: bool) -> ScriptRules {
        ScriptRules {
            history_rule: self.history_rule,
            lengths: self.lengths,
            is_marked: self.isolation().marks_plays,
            is_isolated: self.isolation().tags(is_replay),
        }
    }

    /// Makes each conversation's last request, so that a chat template objects before the run.
    pub fn check_renders(&self, codec: &Codec) -> Result<()> {
        let answer = Answer { content: PLACEHOLDER.into(), ..Answer::default() };
        for (index, conversation) in
            self.conversations.iter().flat_map(Conversation::streams).enumerate()
        {
            // Whether a template takes the roles of traces is asked once, for them all.
            if index > 0 && conversation.is_traced() {
                continue;
            }
            let mut script = self.script(conversation, codec);
            for _ in 1..conversation.turns.len() {
                script.advance(&answer, codec);
            }
            script.synthesize(self.synthesizer.as_ref(), codec);
            if let Err(why) = codec.body(&script.request()) {
                let id = &conversation.id;
                return Err(Error::input(format!(
                    "the chat template refuses conversation {id}: {why}"
                ))
                .hint("mend that conversation, or use --no-chat-template"));
            }
        }
        Ok(())
    }
}

/// A file that a repeated run has saved holds ids such as `chat@2` already. One mark more than any
/// id has before its closing number keeps the ids of later passes distinct from them.
fn pass_marks(conversations: &[Conversation]) -> usize {
    let mut most = 0;
    for Conversation { id, .. } in conversations.iter().flat_map(Conversation::streams) {
        let stem = id.trim_end_matches(|c: char| c.is_ascii_digit());
        if stem.len() < id.len() {
            most = most.max(stem.len() - stem.trim_end_matches('@').len());
        }
    }
    most + 1
}
