//! Accounting for every turn: each one is sent, left, abandoned or skipped.

use std::collections::HashMap;

/// A conversation's *index* is its place in the workload, and runs on in later passes over it.
pub struct Ledger {
    /// There is an entry for each conversation of the first pass over the input.
    left: Vec<u64>,
    /// The turns left in those conversations of later passes that have begun and not ended.
    left_in_later_passes: HashMap<usize, u64>,
    pub sent: u64,
    /// The turns of those conversations of later passes that have begun.
    pub repeated: u64,
    pub abandoned: u64,
    pub abandoned_conversations: u64,
    /// The turns that lay before the place where a user started.
    pub skipped: u64,
}

/// One pass through one conversation.
#[derive(Clone, Copy)]
pub struct Account {
    pub index: usize,
    /// The number of turns that the conversation has, with those of its sub-agents.
    pub turns: u64,
}

impl Ledger {
    /// `turns` has the number of turns of each conversation of the first pass.
    pub fn new(turns: Vec<u64>) -> Self {
        Self {
            left: turns,
            left_in_later_passes: HashMap::new(),
            sent: 0,
            repeated: 0,
            abandoned: 0,
            abandoned_conversations: 0,
            skipped: 0,
        }
    }

    /// A turn is sent once, however many attempts it takes and however they end.
    pub fn add_sent(&mut self, account: Account) {
        self.sent += 1;
        self.take(account, 1);
    }

    /// A turn has failed for good, so `unsent` others will never be sent.
    pub fn abandon(&mut self, account: Account, unsent: u64) {
        self.abandoned_conversations += 1;
        self.abandoned += unsent;
        self.take(account, unsent);
    }

    /// The conversation is taken up with only this many turns left.
    pub fn skip_until(&mut self, account: Account, left: u64) {
        let skipped = self.left_in(account) - left;
        self.skipped += skipped;
        self.take(account, skipped);
    }

    /// The turns left in a conversation that has not ended.
    pub fn left_in(&self, account: Account) -> u64 {
        let later = self.left_in_later_passes.get(&account.index);
        self.left.get(account.index).or(later).copied().unwrap_or(account.turns)
    }

    pub fn left(&self) -> u64 {
        self.left.iter().chain(self.left_in_later_passes.values()).sum()
    }

    fn take(&mut self, account: Account, turns: u64) {
        if let Some(left) = self.left.get_mut(account.index) {
            *left -= turns;
        } else if turns > 0 {
            let left = self.left_in_later_passes.remove(&account.index).unwrap_or_else(|| {
                self.repeated += account.turns;
                account.turns
            });
            if left > turns {
                self.left_in_later_passes.insert(account.index, left - turns);
            }
        }
    }
}
