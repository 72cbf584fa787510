//! `--start-at`: in which conversation each user starts, and where in it.

use std::time::Duration;

use rand::RngExt;
use rayon::prelude::*;
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::pacing::{Pacing, ThinkRule, duration_or_max};
use super::phase::Plan;
use super::rehearsal::Reply;
use crate::base::conversation::{Conversation, Turn};
use crate::base::seed;
use crate::base::tree::{Entry, StreamEntry, TurnId};

/// Multiples of each of these, less their whole part, cover the range from 0 to 1 evenly for any
/// count, and those of one are unrelated to those of the other.
const GOLDEN_RATIO: f64 = 0.618_033_988_749_895;
const SILVER_RATIO: f64 = 0.414_213_562_373_095;
/// An answer without a recorded time takes this long, which is enough to keep the turns in order.
const UNKNOWN_LATENCY: Duration = Duration::from_micros(1);

#[derive(Clone, Copy, Default)]
pub struct EntryRule {
    /// The range of the shares of a conversation's time that lie before its entry.
    pub from: f64,
    pub to: f64,
    /// The time is counted without the idle cap, so an entry most often follows a long pause.
    pub counts_whole_pauses: bool,
    /// This many more of the conversation's requests are sent unmeasured.
    pub extra_primed: usize,
}

/// A conversation's turns in their recorded order, each with its time from the first.
pub fn recorded_times(tree: &Conversation) -> Vec<(TurnId, Duration)> {
    let pacing = Pacing { think_time: ThinkRule::Recorded { speed: 1.0 }, ..Pacing::default() };
    Plan { pacing, ..Plan::default() }.play_alone(tree, None)
}

/// The mean size of the main agent's prompts. It is 0 for text, whose tokens are not known yet.
fn mean_traced_tokens(tree: &Conversation) -> u64 {
    let prompts = tree.turns.iter().filter_map(|turn| turn.traced_prompt.as_ref());
    prompts.map(|prompt| u64::from(prompt.tokens)).sum::<u64>() / tree.turns.len().max(1) as u64
}

impl Plan {
    /// The index of the conversation that each user starts in, given one lap of the input.
    ///
    /// At a random moment of a long run, a user is in a conversation with a chance in proportion to
    /// its length. A conversation that is drawn again is taken from the next lap, so that no two users
    /// share a history. More users start in the same conversations, and in further ones.
    pub fn draw_first_conversations(&self, lap: &[Conversation]) -> Vec<usize> {
        let length_sec = |tree| {
            let requests = self.play_alone(tree, self.pacing.idle_cap);
            requests.last().map_or(0.0, |(_, start)| start.as_secs_f64())
        };
        let lengths: Vec<f64> = lap.par_iter().map(length_sec).collect();
        let num_gaps: u64 = lap.iter().map(|tree| tree.num_turns() - 1).sum();
        // A conversation also takes the time of a gap before its first request.
        let gap_sec = (lengths.iter().sum::<f64>() / num_gaps.max(1) as f64)
            .max(UNKNOWN_LATENCY.as_secs_f64());

        // The conversations are laid end to end, and each user is at some moment of that time. Traces
        // differ hundredfold in size, so they go by size, which gives every seed its share of each.
        let mut order: Vec<usize> = (0..lap.len()).collect();
        order.sort_by_cached_key(|&position| mean_traced_tokens(&lap[position]));
        let mut ends_sec = Vec::with_capacity(lap.len());
        let mut total_sec = 0.0;
        for &position in &order {
            total_sec += gap_sec + lengths[position];
            ends_sec.push(total_sec);
        }
        let mut times_drawn = vec![0; lap.len()];
        let mut indexes = Vec::new();
        for user in 0..self.initial_conversations() {
            let moment_sec = total_sec * self.even_share(user, SILVER_RATIO);
            let position =
                order[ends_sec.partition_point(|&end| end <= moment_sec).min(lap.len() - 1)];
            indexes.push(times_drawn[position] * lap.len() + position);
            times_drawn[position] += 1;
        }
        indexes
    }

    /// The entry into the first conversation of this shard's user.
    pub fn entry(&self, rule: EntryRule, user: usize, tree: &Conversation) -> Entry {
        let share = rule.from + (rule.to - rule.from) * self.even_share(user, GOLDEN_RATIO);
        let requests = self
            .play_alone(tree, if rule.counts_whole_pauses { None } else { self.pacing.idle_cap });
        let last = requests.len() - 1;
        // The first request is given a mean gap before it, so that it has its chance to be next.
        let length_sec = requests[last].1.as_secs_f64();
        let gap_sec = length_sec / last.max(1) as f64;
        let instant_sec = share * (length_sec + gap_sec) - gap_sec;
        let entered = requests
            .partition_point(|(_, start)| start.as_secs_f64() <= instant_sec + 1e-9)
            .min(last);
        let first_measured = (entered + rule.extra_primed).min(last);

        let mut streams = vec![StreamEntry { primed: 0..0, wait: None }; tree.num_streams()];
        for (id, _) in &requests[..entered] {
            // A stream that has ended has no use for a cache.
            let has_ended = id.turn + 1 == tree.stream(id.stream).turns.len();
            streams[id.stream].primed = id.turn + usize::from(has_ended)..id.turn + 1;
        }
        for (id, _) in &requests[entered..first_measured] {
            streams[id.stream].primed.end = id.turn + 1;
        }
        for (id, start) in &requests[first_measured..] {
            streams[id.stream].wait.get_or_insert(*start - requests[first_measured].1);
        }
        let previous_sec =
            entered.checked_sub(1).map_or(-gap_sec, |own| requests[own].1.as_secs_f64());
        Entry {
            streams,
            since_previous: duration_or_max((instant_sec - previous_sec).max(0.0)),
            until_next: duration_or_max((requests[entered].1.as_secs_f64() - instant_sec).max(0.0)),
        }
    }

    /// The time that a turn's answer took when it was recorded, at the speed that it is played at.
    pub fn recorded_reply(&self, turn: &Turn) -> Reply {
        let latency = self.pacing.think_time.as_played(turn.recorded_latency);
        Reply { latency: latency.max(UNKNOWN_LATENCY), is_answer: true }
    }

    fn even_share(&self, user: usize, ratio: f64) -> f64 {
        let offset: f64 = seed::rng(self.seed, "entry", &[ratio.to_bits()]).random();
        // Stepping by the shard's own users keeps the shares even in each shard.
        (offset + self.shard.index as f64 / self.shard.count as f64 + user as f64 * ratio).fract()
    }

    /// A conversation's turns in the order that one user would send them, each with its time.
    fn play_alone(
        &self,
        tree: &Conversation,
        idle_cap: Option<Duration>,
    ) -> Vec<(TurnId, Duration)> {
        let alone = Plan {
            num_conversations: 1,
            num_clients: 1,
            num_open: 1,
            has_users: true,
            // Otherwise every conversation would have the think times of the plan's first one.
            seed: xxh3_64_with_seed(tree.id.as_bytes(), self.seed),
            pacing: Pacing { idle_cap, ..self.pacing },
            ..Plan::default()
        };
        let mut requests = Vec::new();
        alone.rehearse(
            &[],
            |_| tree.outline(),
            |claimed, start| {
                requests.push((claimed.turn, start));
                self.recorded_reply(tree.turn(claimed.turn))
            },
        );
        requests
    }
}
