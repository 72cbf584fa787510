//! The events of a replay, in the order of their times.

use std::cmp::Ordering;

use super::visit::Visit;

/// Events at the same time take this order.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum ReplayEvent {
    Computed,
    Ended,
    Sent,
    Admitted,
}

#[derive(Clone, Copy)]
pub struct TimedEvent {
    pub time: f64,
    pub event: ReplayEvent,
    /// The index of its visit's record, which also orders like events at one time.
    pub index: u32,
}

impl ReplayEvent {
    /// The event at which the visit's answer starts to take room.
    pub fn start_of_answer(visit: &Visit) -> Self {
        if visit.is_streamed { Self::Computed } else { Self::Admitted }
    }

    /// It is None if the visit never got as far.
    pub fn time_in(self, visit: &Visit) -> Option<f64> {
        // A request can't hit itself, even where the clock gives its events one time.
        let computed = visit.computed.map(|time| time.max(visit.admitted.next_up()));
        match self {
            Self::Sent => Some(visit.sent),
            Self::Admitted => Some(visit.admitted),
            Self::Computed => computed,
            Self::Ended => Some(visit.ended.max(computed?)),
        }
    }
}

impl TimedEvent {
    pub fn first_of(index: u32, visit: &Visit) -> Self {
        Self { time: visit.sent, event: ReplayEvent::Sent, index }
    }

    /// The same visit's next event, if it has one.
    pub fn next(self, visit: &Visit) -> Option<Self> {
        let event = match self.event {
            ReplayEvent::Sent => ReplayEvent::Admitted,
            ReplayEvent::Admitted => ReplayEvent::Computed,
            ReplayEvent::Computed => ReplayEvent::Ended,
            ReplayEvent::Ended => return None,
        };
        Some(Self { time: event.time_in(visit)?, event, index: self.index })
    }
}

impl Ord for TimedEvent {
    fn cmp(&self, other: &Self) -> Ordering {
        let by_time = self.time.total_cmp(&other.time);
        by_time.then((self.event, self.index).cmp(&(other.event, other.index)))
    }
}

impl PartialOrd for TimedEvent {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl PartialEq for TimedEvent {
    fn eq(&self, other: &Self) -> bool {
        self.cmp(other).is_eq()
    }
}

impl Eq for TimedEvent {}
