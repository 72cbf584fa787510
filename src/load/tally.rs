//! What the coordinator remembers of the attempts that it has saved.
//!
//! It is a few numbers for each conversation of the input, and in an open loop a byte for each
//! arrival, so that memory stays flat however long the load runs.

use crate::base::failure::Outcome;
use crate::records::Record;
use crate::workload::Workload;

pub struct Tally {
    /// There is an entry for each conversation of the first pass over the input.
    turns_left: Vec<u64>,
    /// These are the offsets of the warm-up's answers in the answers' file, by conversation index.
    pub warmup_answers: Vec<Option<u64>>,
    pub has_repeated: bool,
    pub measured_turns: u64,
    pub has_measured_success: bool,
    /// The time at which the latest request left, or was given up.
    pub last_start_ms: Option<f64>,
    pub last_to_end: Option<LastAttempt>,
    /// Each of this shard's clients is marked once it has made a measured attempt.
    served_clients: Vec<bool>,
    num_shards: usize,
}

pub struct LastAttempt {
    end_time_ms: f64,
    pub error: Option<String>,
    pub could_not_connect: bool,
}

impl Tally {
    pub fn new(workload: &Workload) -> Self {
        let conversations = workload.first_pass();
        Self {
            turns_left: conversations.iter().map(|own| own.turns.len() as u64).collect(),
            warmup_answers: vec![None; conversations.len()],
            has_repeated: false,
            measured_turns: 0,
            has_measured_success: false,
            last_start_ms: None,
            last_to_end: None,
            served_clients: Vec::new(),
            num_shards: workload.share.shard.count,
        }
    }

    /// `index` is that of the attempt's script.
    pub fn add(&mut self, index: usize, ends_conversation: bool, record: &Record) {
        match self.turns_left.get_mut(index) {
            None => self.has_repeated = true,
            Some(left) if record.is_ok() => *left -= 1,
            Some(left) if ends_conversation => *left = 0,
            Some(_) => {}
        }
        if record.is_measured() {
            self.measured_turns += u64::from(record.is_measured_turn());
            self.has_measured_success |= record.is_ok();
            let client = record.client_id as usize / self.num_shards;
            if client >= self.served_clients.len() {
                self.served_clients.resize(client + 1, false);
            }
            self.served_clients[client] = true;
        }
        if self.last_start_ms < Some(record.began_ms()) {
            self.last_start_ms = Some(record.began_ms());
        }
        if self.last_to_end.as_ref().is_none_or(|last| last.end_time_ms <= record.end_time_ms) {
            self.last_to_end = Some(LastAttempt {
                end_time_ms: record.end_time_ms,
                error: record.error.clone(),
                could_not_connect: record.outcome == Outcome::ConnectError
                    && record.start_time_ms.is_none(),
            });
        }
    }

    /// A conversation that a failure has ended has no turns left.
    pub fn turns_left(&self, index: usize) -> u64 {
        self.turns_left[index]
    }

    pub fn all_turns_left(&self) -> u64 {
        self.turns_left.iter().sum()
    }

    /// `client` is the number that this shard knows the client by.
    pub fn has_served(&self, client: usize) -> bool {
        self.served_clients.get(client) == Some(&true)
    }
}
