//! `prefixes.json`: the tree of the requests' common prefixes, as it is saved.

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::hashes::{Hashes, hashed_lengths};

pub const ROOT: u32 = 0;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Prefixes {
    pub template: TemplateSource,
    /// The length of the template's own start, which even the probe leaves in the cache.
    pub opening_tokens: u32,
    /// Whether the paths say how many tokens were sent again. That takes the prompts' text.
    #[serde(default)]
    pub counts_resent: bool,
    /// The first node is the empty prefix, and each comes after its parent.
    pub nodes: Vec<Node>,
    /// Each conversation's id has a path for each turn that was sent.
    pub conversations: IndexMap<String, Box<[Path]>>,
    /// A shard has hashes for each node, which tell whether another shard has the same tokens.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub hashes: Vec<Hashes>,
}

/// Which chat template the prompts were rendered with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum TemplateSource {
    Model,
    Assumed,
    /// The server rendered and tokenized them itself.
    Server,
    #[default]
    None,
}

/// A prefix at which a request ends or requests part. The file holds it as a pair.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(from = "(u32, u32)", into = "(u32, u32)")]
pub struct Node {
    pub parent: u32,
    /// This counts the tokens from the root on.
    pub length: u32,
}

impl From<(u32, u32)> for Node {
    fn from((parent, length): (u32, u32)) -> Self {
        Self { parent, length }
    }
}

impl From<Node> for (u32, u32) {
    fn from(node: Node) -> Self {
        (node.parent, node.length)
    }
}

/// The nodes at which one turn ends.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Path {
    pub prompt: u32,
    /// The prompt with all of its answer that the server computed.
    pub answered: u32,
    /// Why this prompt does not start with all of the previous turn, and how many tokens it lacks.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub forfeited: Option<(Rewrite, u32)>,
    /// The prompt's tokens that the server had met before, and that lie behind a change.
    #[serde(default, skip_serializing_if = "is_zero")]
    pub resent: u32,
}

fn is_zero(tokens: &u32) -> bool {
    *tokens == 0
}

/// Why a prompt does not start with what the server computed for the turn before.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Rewrite {
    /// The template renders a message differently once another follows it.
    Template,
    DroppedReasoning,
    /// The history holds the dataset's answer, and not the one that the server computed.
    RecordedAnswer,
}

impl Prefixes {
    pub fn path(&self, conversation_id: &str, turn: u32) -> Option<Path> {
        self.conversations.get(conversation_id)?.get(turn.checked_sub(1)? as usize).copied()
    }

    /// Takes the counts of tokens that were sent again from another tree of the same requests.
    pub fn take_resent_from(&mut self, other: &Self) {
        self.counts_resent = other.counts_resent;
        for (id, paths) in &mut self.conversations {
            for (path, turn) in paths.iter_mut().zip(1..) {
                path.resent = other.path(id, turn).map_or(0, |own| own.resent);
            }
        }
    }

    pub fn length(&self, node: u32) -> u32 {
        self.nodes[node as usize].length
    }

    /// The tokens that the node adds to its parent.
    pub fn own_tokens(&self, node: u32) -> u32 {
        self.length(node) - self.length(self.nodes[node as usize].parent)
    }

    /// The node and those above it, without the root.
    pub fn ancestry(&self, node: u32) -> impl Iterator<Item = u32> {
        let parent = |&node: &u32| Some(self.nodes[node as usize].parent);
        std::iter::successors(Some(node), parent).take_while(|&node| node != ROOT)
    }

    /// The node that holds the n-th token of the prefix that ends at `end`.
    pub fn node_at(&self, end: u32, token: u32) -> u32 {
        self.ancestry(end).take_while(|&node| self.length(node) >= token).last().unwrap_or(end)
    }

    /// Whether a file that was read is a tree, with every path in it.
    pub fn is_sound(&self) -> bool {
        if self.nodes.first() != Some(&Node { parent: ROOT, length: 0 }) {
            return false;
        }
        for (index, &Node { parent, length }) in self.nodes.iter().enumerate().skip(1) {
            if parent as usize >= index || self.length(parent) >= length {
                return false;
            }
        }
        let mut paths = self.conversations.values().flatten();
        paths.all(|path| (path.prompt.max(path.answered) as usize) < self.nodes.len())
            && self.hashes_fit()
    }

    /// Whether there are no hashes at all, or else the right number for every node.
    fn hashes_fit(&self) -> bool {
        if self.hashes.is_empty() {
            return true;
        }
        if self.hashes.len() != self.nodes.len() {
            return false;
        }
        self.nodes.iter().zip(&self.hashes).all(|(&Node { parent, length: end }, hashes)| {
            hashed_lengths(self.length(parent), end).count() == hashes.0.len()
        })
    }
}
