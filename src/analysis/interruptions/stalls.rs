//! Telling a stall from a silence that the requests explain, such as a long prefill.

use crate::analysis::statistic::median;
use crate::records::{Facts, Fields, Interval, Row, Run};

/// A silence is a stall if it is this many times as long as its requests would usually be silent.
/// Attention makes a long prompt cost a few times more for each token than a short one does.
const TIMES_THE_USUAL_WAIT: f64 = 5.0;

/// The work that a server does for a request before any output shows.
#[derive(Clone, Copy)]
struct SilentWork {
    uncached_tokens: f64,
    /// These are hidden reasoning, or all of an answer that comes whole.
    unstreamed_tokens: f64,
}

pub fn find(run: &Run) -> Vec<Interval> {
    let silences = &run.info.interruptions.silences;
    if silences.is_empty() {
        return Vec::new();
    }
    let answered: Vec<Row> = run.records.iter().filter(|record| record.is_ok()).collect();
    let Some(usual) = UsualWait::of(&answered) else { return Vec::new() };

    let mut stalls = Vec::new();
    for silence in silences {
        let middle_ms = (silence.start_ms + silence.end_ms) / 2.0;
        let is_held = |record: &Row| {
            record
                .start_time_ms()
                .is_some_and(|start| (start..record.end_time_ms()).contains(&middle_ms))
        };
        let held = run.records.iter().filter(is_held);
        // With no request held, it was convbench that stood still.
        let explained_ms = held.map(|record| usual.explained_ms(record, silence)).reduce(f64::max);
        if explained_ms.is_some_and(|ms| silence.duration_ms() > ms) {
            stalls.push(*silence);
        }
    }
    stalls
}

/// The median request's wait for its first output, and the work that it waited for.
struct UsualWait {
    wait_ms: f64,
    work: SilentWork,
    tpot_ms: f64,
}

impl UsualWait {
    fn of(answered: &[Row]) -> Option<Self> {
        let work = || answered.iter().map(|&record| SilentWork::of(record));
        Some(Self {
            wait_ms: median(
                answered.iter().filter_map(|record| record.time_to_output_ms()).collect(),
            )?,
            work: SilentWork {
                uncached_tokens: median(work().map(|work| work.uncached_tokens).collect())?,
                unstreamed_tokens: median(work().map(|work| work.unstreamed_tokens).collect())?,
            },
            tpot_ms: median(answered.iter().filter_map(|record| record.tpot_ms()).collect())
                .unwrap_or(0.0),
        })
    }

    /// The longest that this request could have made the silence by itself.
    fn explained_ms(&self, record: Row, silence: &Interval) -> f64 {
        let first_output_ms =
            record.began_ms() + record.time_to_output_ms().unwrap_or(f64::INFINITY);
        if first_output_ms <= silence.start_ms + 1.0 {
            // A server may hold tokens back, as it does until a tool call is whole.
            let tokens = record.output_num_tokens().unwrap_or(0);
            let held_back = tokens.saturating_sub(record.output_num_chunks().unwrap_or(0));
            return self.tpot_ms * (TIMES_THE_USUAL_WAIT + f64::from(held_back));
        }
        let work = SilentWork::of(record);
        let prefill = work.uncached_tokens / self.work.uncached_tokens;
        let decode = work.unstreamed_tokens / self.work.unstreamed_tokens;
        TIMES_THE_USUAL_WAIT * self.wait_ms * prefill.max(decode).max(1.0)
    }
}

impl SilentWork {
    fn of(record: Row) -> Self {
        let input = record.input_num_tokens().unwrap_or(0);
        let unstreamed = match record.ttft_ms() {
            Some(_) => record.hidden_tokens(),
            None => record.output_num_tokens(),
        };
        Self {
            uncached_tokens: input
                .saturating_sub(record.cached_tokens().unwrap_or(0))
                .max(1)
                .into(),
            unstreamed_tokens: unstreamed.unwrap_or(0).max(1).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::records::Record;

    /// Ten requests of 100 tokens take 50 ms each to their first token. Then this one is sent.
    fn num_stalls(input_tokens: u32, ttft_ms: f64, latency_ms: f64) -> usize {
        let request = |start_ms: f64, tokens, ttft_ms, latency_ms| Record {
            start_time_ms: Some(start_ms),
            end_time_ms: start_ms + latency_ms,
            input_num_tokens: Some(tokens),
            ttft_ms: Some(ttft_ms),
            ..Record::default()
        };
        let mut run = Run::default();
        run.records.extend((0..10).map(|n| request(f64::from(n) * 100.0, 100, 50.0, 100.0)));
        run.records.push(request(1000.0, input_tokens, ttft_ms, latency_ms));
        run.info.interruptions.add_silence(Interval { start_ms: 1050.0, end_ms: 13_000.0 });
        find(&run).len()
    }

    #[test]
    fn a_silence_is_a_stall_unless_a_long_prompt_explains_it() {
        assert_eq!(num_stalls(100, 12_000.0, 12_050.0), 1);
        assert_eq!(num_stalls(10_000, 12_000.0, 12_050.0), 0);
        // The prompt explains nothing once its answer has begun.
        assert_eq!(num_stalls(10_000, 50.0, 12_050.0), 1);
        // The answer had arrived, and convbench did not look.
        assert_eq!(num_stalls(100, 50.0, 100.0), 0);
    }
}
