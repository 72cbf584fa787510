//! Gathering tokenized conversations into the tree of their prefixes.

use std::ops::Range;

use indexmap::IndexMap;

use super::merge;
use super::prefixes::{Path, Prefixes, ROOT, Rewrite, TemplateSource};
use super::render::{PromptRenderer, TurnTokens};
use super::resent::{LatestTurn, Openings};
use super::tree::{Tree, compact};

/// This many conversations are tokenized side by side before they join the tree.
pub const BATCH_SIZE: usize = 128;

#[derive(Default)]
pub struct PrefixBuilder {
    tree: Tree,
    openings: Openings,
    /// These hold the ids and the paths of all conversations, one after another. Small allocations
    /// of their own would lie among those of the tokens, and keep that memory from being given back.
    ids: String,
    paths: Vec<Path>,
    /// Each conversation has the place of its id, and that of its paths.
    places: Vec<(Range<usize>, Range<usize>)>,
}

impl PrefixBuilder {
    /// Adds the turns of each conversation, which comes with its id.
    pub fn extend(&mut self, tokenized: impl IntoIterator<Item = (String, Vec<TurnTokens>)>) {
        for (id, turns) in tokenized {
            self.add(&id, turns);
        }
    }

    pub fn add(&mut self, conversation_id: &str, turns: Vec<TurnTokens>) {
        // This has the node after each span of the latest prompt.
        let mut trail = vec![ROOT];
        let mut paths: Vec<Path> = Vec::with_capacity(turns.len());
        let mut previous_fate = None;
        let mut latest = LatestTurn::default();
        let mut stranded = 0;
        for turn in turns {
            trail.truncate(turn.prompt.kept + 1);
            let mut prompt = trail[turn.prompt.kept];
            let mut uncached = Vec::with_capacity(turn.prompt.added.len());
            for span in &turn.prompt.added {
                let extension = self.tree.extend(prompt, span.clone());
                prompt = extension.node;
                uncached.push(extension.new_tokens);
                trail.push(prompt);
            }
            let resent = stranded + latest.count_resent(&turn, &uncached, &mut self.openings);
            let mut answered = trail[turn.answer.kept];
            for span in turn.answer.added {
                answered = self.tree.extend(answered, span).node;
            }
            let forfeited = match (paths.last(), previous_fate) {
                (Some(previous), Some(fate)) => self.forfeited(previous, fate, prompt),
                _ => None,
            };
            paths.push(Path { prompt, answered, forfeited, resent });
            previous_fate = turn.answer_fate;
            stranded = turn.stranded_tokens;
        }
        if !paths.is_empty() {
            let id_place = self.ids.len()..self.ids.len() + conversation_id.len();
            self.places.push((id_place, self.paths.len()..self.paths.len() + paths.len()));
            self.ids += conversation_id;
            self.paths.extend(paths);
        }
    }

    /// The tokens of the previous turn that this prompt does not start with, and why.
    fn forfeited(&self, previous: &Path, fate: Rewrite, prompt: u32) -> Option<(Rewrite, u32)> {
        let kept = self.tree.shared_length(previous.answered, prompt);
        let lost = self.tree.length(previous.answered) - kept;
        if lost == 0 {
            return None;
        }
        // What became of an answer cannot explain a change that lies before that answer.
        let keeps_prompt = kept >= self.tree.length(previous.prompt);
        Some((if keeps_prompt { fate } else { Rewrite::Template }, lost))
    }

    /// A shard's tree gets hashes, so that it can be merged with those of the others.
    pub fn finish(self, renderer: &PromptRenderer, is_shard: bool) -> Prefixes {
        self.finish_as(renderer.layout.source(), renderer.opening_tokens().unwrap_or(0), is_shard)
    }

    pub fn finish_as(
        self,
        template: TemplateSource,
        opening_tokens: u32,
        is_shard: bool,
    ) -> Prefixes {
        let all_nodes = self.tree.nodes();
        // Only the hashes need the tokens, which take most of the audit's room.
        let tree = if is_shard {
            Some(self.tree)
        } else {
            drop(self.tree);
            None
        };
        let mut conversations = IndexMap::with_capacity(self.places.len());
        for (id, paths) in self.places {
            conversations.insert(self.ids[id].to_owned(), self.paths[paths].into());
        }
        let (nodes, kept) = compact(&all_nodes, &mut conversations);
        let hashes = tree.map(|tree| merge::hashes(&tree, &nodes, &kept)).unwrap_or_default();
        Prefixes {
            template,
            opening_tokens,
            counts_resent: template != TemplateSource::Server,
            nodes,
            conversations,
            hashes,
        }
    }
}
