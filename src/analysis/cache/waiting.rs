//! Whether requests waited in the server's queue, going by how much slower they were than the quickest.

use crate::records::Record;

/// A request waited if it took this many times as long as its tokens explain.
const SLOWER: f64 = 2.0;
/// Of the requests, for the run to count as queued.
const FEWEST_WAITING: f64 = 0.1;
/// Of a cached token against a computed one. It is high, since a hit may have to be reloaded.
const CACHED_WORK: f64 = 0.25;

/// What it took to get the first of a reply: one token, or all if it was not streamed.
#[derive(Clone, Copy)]
struct Effort {
    ms: f64,
    prefill_work: f64,
    output_tokens: f64,
}

impl Effort {
    fn of(record: &Record) -> Option<Self> {
        let (ms, output_tokens) = match record.ttft_ms {
            Some(ttft) => (ttft, 1),
            None => (record.latency_ms?, record.output_num_tokens?),
        };
        let input = record.input_num_tokens.filter(|_| record.is_ok())?;
        let cached = record.cached_tokens.unwrap_or(0).min(input);
        let prefill_work = f64::from(input - cached) + CACHED_WORK * f64::from(cached);
        Some(Self {
            ms,
            prefill_work: prefill_work.max(1.0),
            output_tokens: output_tokens.max(1).into(),
        })
    }

    fn ms_per_output_token(&self) -> f64 {
        self.ms / self.output_tokens
    }

    /// The longest that the other would have taken with no more of a wait than this one had.
    fn bound_for(&self, other: &Self) -> f64 {
        let (prefill, output) =
            (other.prefill_work / self.prefill_work, other.output_tokens / self.output_tokens);
        self.ms * prefill.max(output).max(1.0)
    }
}

/// The server's pace at its best.
#[derive(Clone, Copy)]
pub struct ServerPace {
    ms_per_output_token: f64,
    pub shows_queue: bool,
}

impl ServerPace {
    /// None if no request was timed and counted.
    pub fn of(records: &[Record]) -> Option<Self> {
        let efforts: Vec<Effort> = records.iter().filter_map(Effort::of).collect();
        // A later turn without a count may have hit, and would then seem too quick for its size.
        let yardsticks = records
            .iter()
            .filter(|record| record.cached_tokens.is_some() || record.turn == 1)
            .filter_map(Effort::of);
        let quickest = |time: fn(&Effort) -> f64| {
            yardsticks.clone().min_by(|a, b| time(a).total_cmp(&time(b)))
        };
        let best = [
            quickest(Effort::ms_per_output_token)?,
            quickest(|effort| effort.ms / effort.prefill_work)?,
            quickest(|effort| effort.ms)?,
        ];
        let waited =
            |effort: &&Effort| best.iter().any(|best| effort.ms > SLOWER * best.bound_for(effort));
        let waiting = efforts.iter().filter(waited).count();
        Some(Self {
            ms_per_output_token: best[0].ms_per_output_token(),
            shows_queue: waiting as f64 >= FEWEST_WAITING * efforts.len() as f64,
        })
    }

    /// The longest that it can have waited, if the server then kept this pace.
    pub fn wait_ms(&self, record: &Record) -> f64 {
        let wait = |effort: Effort| effort.ms - effort.output_tokens * self.ms_per_output_token;
        Effort::of(record).map(wait).or(record.ttft_ms).unwrap_or(0.0).max(0.0)
    }
}
