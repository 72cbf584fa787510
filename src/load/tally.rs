//! What the coordinator remembers of the attempts that it has saved.
//!
//! It is a few numbers for each conversation of the input, and in an open loop a byte for each
//! arrival, so that memory stays flat however long the load runs.

use crate::plan::{Ledger, TurnPlace};
use crate::records::Record;
use crate::workload::Workload;

pub struct Tally {
    pub turns: Ledger,
    /// These are the offsets of the warm-up's answers in the answers' file, by conversation index.
    pub warmup_answers: Vec<Option<u64>>,
    pub measured_turns: u64,
    pub answers_shortened: u64,
    pub has_measured_success: bool,
    /// The time at which the latest request left, or was given up.
    pub last_start_ms: Option<f64>,
    pub last_error: Option<String>,
    /// Each of this shard's clients is marked once it has made a measured attempt.
    served_clients: Vec<bool>,
    num_shards: usize,
}

impl Tally {
    pub fn new(workload: &Workload) -> Self {
        let conversations = workload.first_pass();
        Self {
            turns: Ledger::new(conversations.iter().map(|own| own.turns.len() as u64).collect()),
            warmup_answers: vec![None; conversations.len()],
            measured_turns: 0,
            answers_shortened: 0,
            has_measured_success: false,
            last_start_ms: None,
            last_error: None,
            served_clients: Vec::new(),
            num_shards: workload.share.shard.count,
        }
    }

    pub fn add(&mut self, place: TurnPlace, ends_conversation: bool, record: &Record) {
        if record.attempt == 1 {
            self.turns.add_sent(place);
        }
        if ends_conversation && !record.is_ok() {
            self.turns.abandon_after(place);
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
        if record.error.is_some() {
            self.last_error.clone_from(&record.error);
        }
    }

    /// `client` is the number that this shard knows the client by.
    pub fn has_served(&self, client: usize) -> bool {
        self.served_clients.get(client) == Some(&true)
    }
}
