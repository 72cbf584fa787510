//! What the coordinator remembers of the attempts that it has saved.
//!
//! It is a few numbers for each conversation of the input, and in an open loop a byte for each
//! arrival, so that memory stays flat however long the load runs.

use std::ops::Range;

use crate::base::conversation::Conversation;
use crate::base::tree::TurnId;
use crate::plan::{Account, Ledger};
use crate::records::{Facts, Record};
use crate::workload::Workload;

pub struct Tally {
    pub turns: Ledger,
    /// These are the lines of the warm-up's answers in the answers' file, by conversation index.
    pub warmup_answers: Vec<Option<Range<u64>>>,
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
            turns: Ledger::new(conversations.iter().map(Conversation::num_turns).collect()),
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

    pub fn add(&mut self, index: usize, conversation: &Conversation, record: &Record) {
        if record.attempt == 1 {
            self.turns.add_sent(Account { index, turns: conversation.num_turns() });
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

    /// The record's turn has failed for good. In the warm-up step, that ends the whole conversation.
    pub fn add_failure(
        &mut self,
        index: usize,
        conversation: &Conversation,
        stream: usize,
        record: &Record,
    ) {
        let account = Account { index, turns: conversation.num_turns() };
        let unsent = if record.is_measured() {
            conversation.turns_lost_with(TurnId { stream, turn: record.turn as usize - 1 })
        } else {
            self.turns.left_in(account)
        };
        self.turns.abandon(account, unsent);
    }

    /// Whatever the warm-up has not sent of the turns before an entry is skipped.
    pub fn skip_to_entries(&mut self, workload: &Workload) {
        for &index in workload.entries.keys() {
            let account = Account { index, turns: workload.conversation(index).num_turns() };
            self.turns.skip_until(account, workload.measured_outline(index, false).turns_to_send());
        }
    }

    /// `client` is the number that this shard knows the client by.
    pub fn has_served(&self, client: usize) -> bool {
        self.served_clients.get(client) == Some(&true)
    }
}
