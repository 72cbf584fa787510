//! Finding text that a prompt sends again and that cannot hit, because something before it changed.
//!
//! Prompts are cut into pieces by their content, so a passage gives the same pieces wherever it stands.

use std::collections::HashSet;

use super::render::TurnTokens;
use super::span::{Span, SpanId};

/// A shorter piece, such as a role's marker, is in new messages too. So it counts only after a longer one.
const SHORTEST_TELLING_TOKENS: u32 = 8;

/// The pieces of the instructions and tools of every prompt so far, each with its isolation tag.
#[derive(Default)]
pub(super) struct Openings(HashSet<(u64, SpanId)>);

/// The pieces of one conversation's latest turn.
#[derive(Default)]
pub(super) struct LatestTurn {
    prompt: Vec<SpanId>,
    answer: Vec<SpanId>,
    tag: u64,
    is_extended: bool,
}

impl LatestTurn {
    /// Moves on to this turn, and counts its tokens that were sent before. `uncached` has, for each
    /// span that its prompt adds, the tokens that no earlier request had at that place.
    pub(super) fn count_resent(
        &mut self,
        turn: &TurnTokens,
        uncached: &[u32],
        openings: &mut Openings,
    ) -> u32 {
        let kept = turn.prompt.kept;
        let mut earlier = HashSet::new();
        if !self.is_extended && self.tag == turn.tag {
            earlier.extend(self.prompt[kept..].iter().chain(&self.answer).copied());
        }
        let mut resent = 0;
        let mut follows_resent = false;
        for (offset, (span, tokens)) in turn.prompt.added.iter().zip(uncached).enumerate() {
            let is_opening = kept + offset < turn.opening_spans;
            let is_known = (is_opening && !openings.0.insert((turn.tag, span.id())))
                || earlier.contains(&span.id());
            follows_resent = is_known && (follows_resent || span.len() >= SHORTEST_TELLING_TOKENS);
            if follows_resent {
                resent += tokens;
            }
        }

        self.prompt.truncate(kept);
        self.prompt.extend(turn.prompt.added.iter().map(Span::id));
        self.answer = turn.answer.added.iter().map(Span::id).collect();
        self.tag = turn.tag;
        self.is_extended = turn.answer_fate.is_some();
        resent
    }
}
