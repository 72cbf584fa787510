//! Which tokens the requests have in common, once the chat template has been applied.
//!
//! The result is a tree of lengths with no text in it, which is all that the cache audit needs.

mod dialogue;
mod layout;
mod merge;
mod span;
mod tree;

use std::collections::BTreeMap;

use rayon::prelude::*;
use serde::{Deserialize, Serialize};

pub use dialogue::{Dialogue, Generated, PrefixBuilder};
pub use layout::{Layout, TemplateSource};

use dialogue::Step;
use tree::{Tree, compact};

/// Conversations that are tokenized side by side before they join the tree.
const BATCH: usize = 128;
pub const ROOT: u32 = 0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefixes {
    pub template: TemplateSource,
    /// The template's own start, which even the probe leaves in the cache.
    pub opening_tokens: u32,
    /// The first is the empty prefix. Each comes after its parent.
    pub nodes: Vec<Node>,
    /// By id, a path for each turn that was sent.
    pub conversations: BTreeMap<String, Vec<Path>>,
    /// Of a shard: for each node, what tells whether another shard's prefixes have its tokens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hashes: Vec<merge::Hashes>,
}

/// A prefix at which a request ends or requests part: its parent, and its length in tokens.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Node(pub u32, pub u32);

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Path {
    pub prompt: u32,
    /// The prompt with all of its answer that the server computed.
    pub answered: u32,
    /// Tokens of the turn before that this prompt does not start with, and why.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forfeited: Option<(Rewrite, u32)>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewrite {
    /// It renders a message otherwise once another follows.
    Template,
    DroppedReasoning,
    /// The history holds the dataset's answer, and not the one that the server computed.
    RecordedAnswer,
}

impl Prefixes {
    /// `dialogue` makes each of `count` conversations. None if `go_on(done, total)` says to stop.
    /// A conversation that can't be rendered or tokenized is followed up to there.
    pub fn trace<'a>(
        builder: &PrefixBuilder,
        count: usize,
        dialogue: impl Fn(usize) -> Dialogue<'a> + Sync,
        mut go_on: impl FnMut(u64, u64) -> bool,
    ) -> Option<Self> {
        let (mut tree, mut conversations) = (Tree::default(), BTreeMap::new());
        for first in (0..count).step_by(BATCH) {
            if !go_on(first as u64, count as u64) {
                return None;
            }
            let batch = (first..count.min(first + BATCH)).into_par_iter().map(&dialogue);
            let traced: Vec<_> =
                batch.map(|dialogue| (builder.steps(&dialogue), dialogue.id)).collect();
            for (steps, id) in traced.into_iter().filter(|(steps, _)| !steps.is_empty()) {
                conversations.insert(id, plant(&mut tree, steps));
            }
        }
        let (nodes, kept) = compact(&tree.nodes(), &mut conversations);
        let hashes =
            if builder.is_for_shard { merge::hashes(&tree, &nodes, &kept) } else { Vec::new() };
        let opening_tokens = builder.opening_tokens().unwrap_or(0);
        Some(Self {
            template: builder.layout.source(),
            opening_tokens,
            nodes,
            conversations,
            hashes,
        })
    }

    pub fn path(&self, conversation_id: &str, turn: u32) -> Option<Path> {
        self.conversations.get(conversation_id)?.get(turn.checked_sub(1)? as usize).copied()
    }

    pub fn length(&self, node: u32) -> u32 {
        self.nodes[node as usize].1
    }

    /// From the node up to the root, which is left out.
    pub fn ancestry(&self, node: u32) -> impl Iterator<Item = u32> {
        let parent = |&node: &u32| Some(self.nodes[node as usize].0);
        std::iter::successors(Some(node), parent).take_while(|&node| node != ROOT)
    }

    /// Whether a file that was read is a tree, with every path in it.
    pub fn is_sound(&self) -> bool {
        let grows = |(index, &Node(parent, length)): (usize, &Node)| {
            (parent as usize) < index && self.length(parent) < length
        };
        let mut ends =
            self.conversations.values().flatten().map(|path| path.prompt.max(path.answered));
        self.nodes.first() == Some(&Node(ROOT, 0))
            && self.nodes.iter().enumerate().skip(1).all(grows)
            && ends.all(|node| (node as usize) < self.nodes.len())
            && self.hashes_fit()
    }
}

fn plant(tree: &mut Tree, steps: Vec<Step>) -> Vec<Path> {
    // The node after each span of the latest prompt.
    let mut trail = vec![ROOT];
    let mut before: Option<(Path, Option<Rewrite>)> = None;
    let path = |Step { prompt, answer, answer_fate }: Step| {
        trail.truncate(prompt.kept + 1);
        for span in prompt.added {
            trail.push(tree.extend(trail[trail.len() - 1], span));
        }
        let prompt = trail[trail.len() - 1];
        let answered =
            answer.added.into_iter().fold(trail[answer.kept], |at, span| tree.extend(at, span));
        let forfeited = before.and_then(|(earlier, fate)| {
            let (fate, kept) = (fate?, tree.shared_length(earlier.answered, prompt));
            let spares_prompt = kept >= tree.length(earlier.prompt);
            let cause = if spares_prompt { fate } else { Rewrite::Template };
            Some((cause, tree.length(earlier.answered) - kept)).filter(|(_, lost)| *lost > 0)
        });
        let path = Path { prompt, answered, forfeited };
        before = Some((path, answer_fate));
        path
    };
    steps.into_iter().map(path).collect()
}

#[cfg(test)]
mod tests;
