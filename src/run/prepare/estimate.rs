//! What a plan will send, and how long it will take, worked out without a server.

use std::time::Duration;

use crate::base::conversation::Conversation;
use crate::base::tree::Outline;
use crate::plan::{Plan, Reply, ThinkRule};
use crate::report::LoadEstimate;
use crate::workload::Workload;

/// A timetable is followed no further than this.
const MOST_ARRIVALS: usize = 10_000_000;
/// A run of more requests than this is not rehearsed for its time, which would take seconds.
const MOST_REHEARSED: u64 = 2_000_000;

/// The measured phase, with its conversations in the positions that a worker would find them in.
struct MeasuredPhase<'a> {
    plan: Plan,
    workload: &'a Workload,
    warmup_step: bool,
    /// The indices of the conversations that have a turn to measure. Later passes come after them.
    in_play: Vec<usize>,
    trace_starts: Vec<Duration>,
}

pub fn estimate(plan: &Plan, workload: &Workload, warmup_step: bool) -> LoadEstimate {
    let phase = MeasuredPhase::new(plan, workload, warmup_step);
    let plan = &phase.plan;
    let most =
        plan.max_requests.map_or(MOST_ARRIVALS, |requests| MOST_ARRIVALS.min(requests as usize));
    let last = plan.timetable(&phase.trace_starts).take(most).enumerate().last();
    let primed: u64 = workload.entries.values().map(|entry| entry.num_primed()).sum();
    let turns = || workload.conversations.iter().flat_map(Conversation::all_turns);
    let has_latencies = matches!(plan.pacing.think_time, ThinkRule::Recorded { .. })
        && turns().any(|turn| turn.recorded_latency.is_some());
    LoadEstimate {
        shard: plan.shard,
        open_loop: plan.open_loop.is_some(),
        warmup_requests: if warmup_step { workload.first_pass().len() } else { primed as usize },
        requests: plan.expected_requests(|position| phase.outline(position)),
        arrivals: last.map(|(number, _)| number + 1),
        last_arrival_sec: last.map(|(_, time)| time.as_secs_f64()),
        least_duration_sec: phase.duration_sec(false),
        recorded_duration_sec: if has_latencies { phase.duration_sec(true) } else { None },
        longest_pause_sec: longest_pause(plan, workload).map(|pause| pause.as_secs_f64()),
    }
}

/// The longest recorded wait, if it is long enough to surprise and nothing caps it.
pub fn longest_pause(plan: &Plan, workload: &Workload) -> Option<Duration> {
    const LONG_PAUSE_SEC: f64 = 600.0;
    let (ThinkRule::Recorded { speed }, None) = (plan.pacing.think_time, plan.pacing.idle_cap)
    else {
        return None;
    };
    let streams = workload.conversations.iter().flat_map(Conversation::streams);
    let longest =
        streams.flat_map(|stream| &stream.turns[1..]).filter_map(|turn| turn.delay).max()?;
    let seconds = longest.as_secs_f64() / speed;
    if seconds > LONG_PAUSE_SEC { Duration::try_from_secs_f64(seconds).ok() } else { None }
}

impl<'a> MeasuredPhase<'a> {
    fn new(plan: &Plan, workload: &'a Workload, warmup_step: bool) -> Self {
        let has_turns =
            |&index: &usize| workload.measured_outline(index, warmup_step).turns_to_send() > 0;
        let in_play: Vec<usize> = workload.opening().into_iter().filter(has_turns).collect();
        let mut plan = Plan { num_conversations: in_play.len(), ..*plan };
        if let Some(repeat) = &mut plan.repeat {
            repeat.start = in_play.len();
            repeat.first_index = workload.index_after_opening();
        }
        let opening = in_play.iter().map(|&index| workload.conversation(index));
        let trace_starts =
            opening.chain(&workload.conversations).filter_map(Conversation::start).collect();
        Self { plan, workload, warmup_step, in_play, trace_starts }
    }

    fn conversation(&self, position: usize) -> &Conversation {
        match self.in_play.get(position) {
            Some(&index) => self.workload.conversation(index),
            None => &self.workload.conversations[position - self.in_play.len()],
        }
    }

    fn outline(&self, position: usize) -> Outline {
        match self.in_play.get(position) {
            Some(&index) => self.workload.measured_outline(index, self.warmup_step),
            None => self.conversation(position).outline(),
        }
    }

    /// How long it takes if answers take their recorded times, or else if they take none.
    fn duration_sec(&self, with_latencies: bool) -> Option<f64> {
        let plan = &self.plan;
        let most_requests = match plan.repeat {
            Some(_) => plan.max_requests.unwrap_or(u64::MAX),
            None => self.workload.num_turns(),
        };
        if most_requests > MOST_REHEARSED {
            return plan.duration.map(|duration| duration.as_secs_f64());
        }
        let end = plan.rehearse(
            &self.trace_starts,
            |position| self.outline(position),
            |claimed, _| {
                let turn =
                    self.conversation(plan.locate(claimed.conversation).0).turn(claimed.turn);
                if with_latencies {
                    plan.recorded_reply(turn)
                } else {
                    Reply { latency: Duration::ZERO, is_answer: true }
                }
            },
        );
        Some(end.as_secs_f64())
    }
}
