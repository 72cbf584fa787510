//! A conversation and its sub-agents, as a worker gets them.

use serde::{Deserialize, Serialize};

use super::script::{Script, ScriptRules};
use crate::base::conversation::Conversation;
use crate::base::tree::{Entry, Outline};
use crate::dialect::{Answer, Codec};

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ScriptTree {
    pub outline: Outline,
    /// There is one for each stream, at the first of its turns that are to be sent.
    pub scripts: Vec<Script>,
}

impl ScriptTree {
    pub(super) fn new(
        index: usize,
        tree: &Conversation,
        rules: ScriptRules,
        codec: &Codec,
    ) -> Self {
        let outline = tree.outline();
        let mut scripts = Vec::with_capacity(tree.num_streams());
        for (stream, conversation) in tree.streams().enumerate() {
            let mut script = Script::new(conversation, rules, codec);
            script.index = index;
            script.stream = stream;
            script.play.root_id.clone_from(&tree.id);
            if let Some(launch) = outline.streams[stream].launch {
                script.parent_id = Some(tree.stream(launch.parent.stream).id.clone());
            }
            scripts.push(script);
        }
        Self { outline, scripts }
    }

    /// Makes this the conversation's copy for a later pass over the input. Passes count from 0.
    pub fn repeat(&mut self, index: usize, pass: usize, pass_marks: usize) {
        let suffix = if pass > 0 {
            format!("{}{}", "@".repeat(pass_marks), pass + 1)
        } else {
            String::new()
        };
        for (script, stream) in self.scripts.iter_mut().zip(&mut self.outline.streams) {
            script.index = index;
            script.id += &suffix;
            stream.id += &suffix;
            if let Some(parent_id) = &mut script.parent_id {
                *parent_id += &suffix;
            }
            script.play.pass_suffix.clone_from(&suffix);
        }
    }

    /// Leaves only the main agent's first turn, with an answer of at most `max_tokens`.
    pub fn cut_for_warmup(&mut self, max_tokens: Option<u32>) {
        self.outline.keep_only(|stream| if stream == 0 { 0..1 } else { 0..0 });
        self.scripts.truncate(1);
        self.scripts[0].cut_to(1, max_tokens);
    }

    /// Leaves only the turns that fill the cache before an entry, with answers of one token.
    pub fn cut_for_priming(&mut self, entry: &Entry, codec: &Codec) {
        self.outline.keep_only(|stream| entry.primed_turns(stream));
        for (stream, script) in self.scripts.iter_mut().enumerate() {
            script.cut_to(entry.primed_turns(stream).end, Some(1));
        }
        self.skip_unsent_turns(codec);
    }

    pub fn resume_at(&mut self, entry: &Entry, codec: &Codec) {
        entry.resume(&mut self.outline);
        self.skip_unsent_turns(codec);
    }

    fn skip_unsent_turns(&mut self, codec: &Codec) {
        for (script, stream) in self.scripts.iter_mut().zip(&self.outline.streams) {
            for _ in 0..stream.to_send.start {
                script.advance(&Answer::default(), codec);
            }
        }
    }

    /// Goes on from the answer that the warm-up got.
    pub fn resume_after_warmup(&mut self, answer: &Answer, codec: &Codec) {
        self.outline.skip_first_turn();
        self.scripts[0].advance(answer, codec);
    }
}
