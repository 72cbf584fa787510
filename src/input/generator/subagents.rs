//! The sub-agents of generated conversations.

use rand::RngExt;

use super::config::ConfigSection;
use super::distribution::Distribution;
use super::sizes::{SizeBudget, TurnSizes};
use crate::base::error::Result;
use crate::base::seed::{self, Rng};

const KEYS: [&str; 6] = [
    "launches",
    "parallel",
    "background_share",
    "num_turns",
    "common_prefix_num_tokens",
    "prefix_num_tokens",
];

/// What a config's `subagents` says. Their questions and answers are as long as the main agent's.
#[derive(Debug)]
pub struct SubAgentDistributions {
    /// How often a conversation launches sub-agents.
    launches: Distribution,
    /// How many it launches each time.
    parallel: Distribution,
    /// The share of the launches that the next turn does not wait for.
    background_share: f64,
    num_messages: Distribution,
    /// The opening that all sub-agents share. It is drawn once.
    common_prefix: Distribution,
    own_prefix: Distribution,
}

pub struct SubAgentSizes {
    /// The index of the main agent's turn whose answer launches it.
    pub after_turn: usize,
    pub join_turn: Option<usize>,
    pub own_prefix: u32,
    pub turns: Vec<TurnSizes>,
}

impl SubAgentDistributions {
    pub fn parse(section: &ConfigSection) -> Result<Self> {
        section.allow_only(&KEYS)?;
        let mut background_share = 0.0;
        if section.has("background_share") {
            let is_share = |share| (0.0..=1.0).contains(&share);
            background_share = section.number("background_share", "from 0 to 1", is_share)?;
        }
        Ok(Self {
            launches: Distribution::parse(section, "launches")?,
            parallel: Distribution::parse_or(section, "parallel", 1)?,
            background_share,
            num_messages: Distribution::parse(section, "num_turns")?,
            common_prefix: Distribution::parse_or(section, "common_prefix_num_tokens", 0)?,
            own_prefix: Distribution::parse_or(section, "prefix_num_tokens", 0)?,
        })
    }

    pub fn common_prefix_tokens(&self, seed: u64) -> u32 {
        self.common_prefix.sample(&mut seed::rng(seed, "sub-agent prefix size", &[]), 0)
    }

    /// Draws those of the conversation with this index, which has `main_turns` turns.
    pub(super) fn draw(
        &self,
        seed: u64,
        index: usize,
        main_turns: usize,
        messages: &mut SizeBudget,
        draw_turns: impl Fn(u32, &mut Rng) -> Vec<TurnSizes>,
    ) -> Result<Vec<SubAgentSizes>> {
        // A stream of its own leaves the main agent as it would be without sub-agents.
        let mut rng = seed::rng(seed, "sub-agent sizes", &[index as u64]);
        let mut subagents = Vec::new();
        for _ in 0..self.launches.sample(&mut rng, index) {
            let after_turn = rng.random_range(..(main_turns - 1).max(1));
            let is_joined = !rng.random_bool(self.background_share) && after_turn + 1 < main_turns;
            let join_turn = if is_joined { Some(after_turn + 1) } else { None };
            for _ in 0..self.parallel.sample(&mut rng, index).max(1) {
                let num_turns = self.num_messages.sample(&mut rng, index).max(2).div_ceil(2);
                messages.spend(2 * u64::from(num_turns))?;
                let own_prefix = self.own_prefix.sample(&mut rng, index);
                let turns = draw_turns(num_turns, &mut rng);
                subagents.push(SubAgentSizes { after_turn, join_turn, own_prefix, turns });
            }
        }
        subagents.sort_by_key(|subagent| subagent.after_turn);
        Ok(subagents)
    }
}
