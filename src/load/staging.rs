//! Putting a phase's scripts where the workers find them.
//!
//! A conversation's *index* stays the same in every phase, and runs on in later passes over the
//! input. A *position* here is a place among one phase's scripts, which leave out those with no turn
//! to send. It is not the place in the input that `Workload::position` gives.

use std::time::Duration;

use super::job::Job;
use super::tally::Tally;
use super::worker::{ScriptTable, SharedState};
use crate::base::error::Result;
use crate::plan::{Account, Plan};
use crate::records::{Phase, RunWriter, SavedAnswer};
use crate::workload::ScriptTree;

pub struct StoredPhase {
    pub plan: Plan,
    pub scripts: ScriptTable,
    pub trace_starts: Vec<Duration>,
    pub expected_requests: Option<u64>,
    /// These are the indexes of the first conversation that a closed loop deals to each client.
    pub starting_together: Vec<usize>,
}

pub struct Staging<'a> {
    pub job: &'a Job,
    pub writer: &'a RunWriter,
    pub tally: &'a Tally,
    pub phase: Phase,
}

impl Staging<'_> {
    /// Stores the scripts, and fits the plan to them.
    pub fn store(&self, mut plan: Plan, shared: &SharedState) -> Result<StoredPhase> {
        let Job { workload, codec, warmup_step, .. } = self.job;
        let mut in_play = match self.phase {
            Phase::Warmup => workload.priming_order(),
            Phase::Measure => workload.opening(),
        };
        in_play.retain(|&index| self.turns_to_send(index) > 0);
        plan.num_conversations = in_play.len();

        // Later passes use the first pass's scripts, unless those differ from theirs.
        let mut for_later_passes = 0..0;
        if let Some(repeat) = &mut plan.repeat {
            let are_alike = !self.job.has_warmup() && !workload.has_own_scripts_to_repeat();
            let num_reusable = if are_alike { in_play.len() } else { 0 };
            repeat.start = in_play.len() - num_reusable;
            repeat.first_index = workload.index_after_opening();
            for_later_passes = num_reusable..repeat.share.period();
        }
        let expected_requests = match self.phase {
            Phase::Warmup => Some(in_play.iter().map(|&index| self.turns_to_send(index)).sum()),
            Phase::Measure => plan.expected_requests(|position| {
                workload.measured_outline(in_play[position], *warmup_step)
            }),
        };
        let indexes = in_play.iter().copied().chain(for_later_passes.clone());
        let trace_starts =
            indexes.filter_map(|index| workload.conversation(index).start()).collect();

        let make = |position: usize| match in_play.get(position) {
            Some(&index) => self.scripts(index),
            None => Ok(workload
                .scripts_to_repeat(for_later_passes.start + position - in_play.len(), codec)),
        };
        let scripts = shared.store_scripts(in_play.len() + for_later_passes.len(), &make)?;
        in_play.truncate(if plan.open_loop.is_some() { 0 } else { plan.num_clients });
        Ok(StoredPhase {
            plan,
            scripts,
            trace_starts,
            expected_requests,
            starting_together: in_play,
        })
    }

    fn turns_to_send(&self, index: usize) -> u64 {
        let workload = &self.job.workload;
        match (self.phase, workload.entries.get(&index)) {
            (Phase::Warmup, Some(entry)) => entry.num_primed(),
            (Phase::Warmup, None) => u64::from(self.job.warmup_step),
            (Phase::Measure, Some(_)) => workload.measured_outline(index, false).turns_to_send(),
            (Phase::Measure, None) => self
                .tally
                .turns
                .left_in(Account { index, turns: workload.conversation(index).num_turns() }),
        }
    }

    /// The conversation's scripts as the phase is to meet them.
    fn scripts(&self, index: usize) -> Result<ScriptTree> {
        let Job { workload, codec, .. } = self.job;
        if let Some(entry) = workload.entries.get(&index) {
            let mut tree = workload.scripts_to_enter(index, codec);
            match self.phase {
                Phase::Warmup => tree.cut_for_priming(entry, codec),
                Phase::Measure => tree.resume_at(entry, codec),
            }
            return Ok(tree);
        }
        let mut tree = workload.scripts(index, codec);
        if self.phase == Phase::Warmup {
            tree.cut_for_warmup(self.job.warmup_max_tokens);
        } else if let Some(line) = &self.tally.warmup_answers[index] {
            let mut saved: SavedAnswer = self.writer.unaudited.answers.line_in(line)?;
            saved.reveal(&self.job.secrets);
            tree.resume_after_warmup(&saved.answer, codec);
        }
        Ok(tree)
    }
}
