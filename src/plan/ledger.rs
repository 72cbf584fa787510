//! Accounting for every turn: each one is sent, left or abandoned.

/// A conversation's *index* is its place in the workload, and runs on in later passes over it.
pub struct Ledger {
    /// There is an entry for each conversation of the first pass over the input.
    left: Vec<u64>,
    /// The turns left in those conversations of later passes that have begun.
    left_in_later_passes: u64,
    pub sent: u64,
    /// The turns of those conversations of later passes that have begun.
    pub repeated: u64,
    pub abandoned: u64,
    pub abandoned_conversations: u64,
}

/// One turn of one pass through a conversation.
#[derive(Clone, Copy)]
pub struct TurnPlace {
    pub index: usize,
    /// The turn's number, counted from 1.
    pub turn: u64,
    /// The number of turns that the conversation has.
    pub turns: u64,
}

impl Ledger {
    /// `turns` has the number of turns of each conversation of the first pass.
    pub fn new(turns: Vec<u64>) -> Self {
        Self {
            left: turns,
            left_in_later_passes: 0,
            sent: 0,
            repeated: 0,
            abandoned: 0,
            abandoned_conversations: 0,
        }
    }

    /// A turn is sent once, however many attempts it takes and however they end.
    pub fn add_sent(&mut self, place: TurnPlace) {
        if place.index >= self.left.len() && place.turn == 1 {
            self.repeated += place.turns;
            self.left_in_later_passes += place.turns;
        }
        self.sent += 1;
        *self.left_with(place.index) -= 1;
    }

    /// This turn has failed for good, so those after it will never be sent.
    pub fn abandon_after(&mut self, place: TurnPlace) {
        let unsent = place.turns - place.turn;
        self.abandoned_conversations += 1;
        self.abandoned += unsent;
        *self.left_with(place.index) -= unsent;
    }

    /// The turns left in a conversation of the first pass.
    pub fn left_in(&self, index: usize) -> u64 {
        self.left[index]
    }

    pub fn left(&self) -> u64 {
        self.left.iter().sum::<u64>() + self.left_in_later_passes
    }

    /// The count that holds this conversation's turns.
    fn left_with(&mut self, index: usize) -> &mut u64 {
        self.left.get_mut(index).unwrap_or(&mut self.left_in_later_passes)
    }
}
