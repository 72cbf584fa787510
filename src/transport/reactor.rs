//! Reads all of a thread's sockets as bytes arrive, whatever their tasks are doing.
//!
//! A read carries the stamp of its last segment, so a token that is still unread when the next
//! arrives loses its time. In a burst, a socket's task can wait that long in the queue. So reading
//! is done here, apart from decoding: by a task of its own, and now and then from within other
//! tasks' socket calls. Sockets that await a first token are looked at most often.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::RawFd;
use std::rc::{Rc, Weak};
use std::time::Duration;

use mio::event::Event;
use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use tokio::io::unix::AsyncFd;

use super::socket::{Filled, Shared};
use crate::base::clock::{Time, WallClock};

const URGENT_INTERVAL: Duration = Duration::from_micros(500);
const SWEEP_INTERVAL: Duration = Duration::from_millis(3);
/// How long tokens are left to gather before their task is woken for them.
const LONGEST_HOLD: Duration = Duration::from_millis(100);
const NAP: Duration = Duration::from_millis(1);
const EVENTS_AT_ONCE: usize = 1024;
const SCRATCH_BYTES: usize = 64 << 10;

pub struct Reactor {
    all: RefCell<Watchlist>,
    urgent: RefCell<Watchlist>,
    /// By descriptor. A closed socket leaves the watchlists by itself, and its number is soon used again.
    sockets: RefCell<Vec<Weak<Shared>>>,
    /// Those with tokens that their tasks have not been told of, and since when.
    held: RefCell<VecDeque<(Time, Weak<Shared>)>>,
    /// One buffer stays in the processor's cache; one for each connection would not.
    scratch: RefCell<Box<[u8]>>,
    pace: RefCell<Pace>,
    last_urgent_sweep: Cell<Time>,
    last_sweep: Cell<Time>,
    /// Whether a task has used a socket since this was last cleared.
    has_worked: Cell<bool>,
}

struct Watchlist {
    poll: Poll,
    events: Events,
    /// Each with whether its answer has begun.
    ready: Vec<(bool, Rc<Shared>)>,
}

thread_local! {
    static CURRENT: RefCell<Weak<Reactor>> = const { RefCell::new(Weak::new()) };
}

impl Reactor {
    /// Call within a `LocalSet`, with which it ends.
    pub fn current() -> io::Result<Rc<Self>> {
        if let Some(reactor) = CURRENT.with_borrow(Weak::upgrade) {
            return Ok(reactor);
        }
        let watchlist = || {
            io::Result::Ok(Watchlist {
                poll: Poll::new()?,
                events: Events::with_capacity(EVENTS_AT_ONCE),
                ready: Vec::new(),
            })
        };
        let (all, urgent) = (watchlist()?, watchlist()?);
        let own = all.poll.registry().try_clone()?;
        // SAFETY: a registry owns its descriptor, and never changes it.
        let any_ready =
            unsafe { AsyncFd::register_with_interest(own, tokio::io::Interest::READABLE)? };
        let reactor = Rc::new(Self {
            all: all.into(),
            urgent: urgent.into(),
            sockets: RefCell::default(),
            held: RefCell::default(),
            scratch: RefCell::new(vec![0; SCRATCH_BYTES].into()),
            pace: RefCell::default(),
            last_urgent_sweep: Cell::default(),
            last_sweep: Cell::default(),
            has_worked: Cell::default(),
        });
        CURRENT.set(Rc::downgrade(&reactor));
        tokio::task::spawn_local(reactor.clone().keep_watch(any_ready));
        Ok(reactor)
    }

    pub fn watch(&self, socket: &Rc<Shared>) -> io::Result<()> {
        let (descriptor, mut sockets) = (socket.descriptor(), self.sockets.borrow_mut());
        let count = sockets.len().max(descriptor as usize + 1);
        sockets.resize_with(count, Weak::new);
        sockets[descriptor as usize] = Rc::downgrade(socket);
        let (list, interest) = (self.all.borrow(), Interest::READABLE | Interest::WRITABLE);
        list.poll.registry().register(
            &mut SourceFd(&descriptor),
            Token(descriptor as usize),
            interest,
        )
    }

    /// A socket that can't be made urgent is still read with the rest.
    pub fn set_urgent(&self, descriptor: RawFd, is_urgent: bool) {
        let (list, source) = (self.urgent.borrow(), &mut SourceFd(&descriptor));
        let _ = match is_urgent {
            true => list.poll.registry().register(
                source,
                Token(descriptor as usize),
                Interest::READABLE,
            ),
            false => list.poll.registry().deregister(source),
        };
    }

    /// For a task whose socket has more than was read for it.
    pub fn fill(&self, socket: &Shared) {
        socket.fill(&mut self.scratch.borrow_mut(), socket.is_streaming(), WallClock::now());
    }

    /// Tasks call this with each use of a socket.
    pub fn sweep_if_due(&self) {
        self.has_worked.set(true);
        let now = Time::now();
        if now - self.last_sweep.get() > SWEEP_INTERVAL {
            self.sweep();
        } else {
            self.sweep_urgent_if_due(now);
        }
    }

    async fn keep_watch(self: Rc<Self>, any_ready: AsyncFd<Registry>) {
        loop {
            self.sweep();
            if self.pace.borrow().is_brisk {
                // Waking for each token would cost more than reading it. A first token cuts the nap short.
                tokio::task::yield_now().await;
                if !self.has_worked.take() {
                    self.sweep_urgent(NAP);
                }
            } else if let Ok(Ok(mut ready)) =
                tokio::time::timeout(LONGEST_HOLD, any_ready.readable()).await
            {
                ready.clear_ready();
            }
        }
    }

    fn sweep(&self) {
        let mut list = self.all.borrow_mut();
        // Enough rounds for every socket. What is ready after those has come since, and says so again.
        for _ in 0..=self.sockets.borrow().len() / EVENTS_AT_ONCE {
            if self.visit(&mut list, Duration::ZERO, |now| self.sweep_urgent_if_due(now))
                < EVENTS_AT_ONCE
            {
                break;
            }
        }
        let now = Time::now();
        while let Some((_, socket)) =
            self.held.borrow_mut().pop_front_if(|(since, _)| now - *since > LONGEST_HOLD)
        {
            socket.upgrade().inspect(|socket| socket.wake_reader());
        }
        self.pace.borrow_mut().review(now);
        self.last_sweep.set(now);
        self.last_urgent_sweep.set(now);
    }

    fn sweep_urgent_if_due(&self, now: Time) {
        if now - self.last_urgent_sweep.get() > URGENT_INTERVAL {
            self.sweep_urgent(Duration::ZERO);
        }
    }

    fn sweep_urgent(&self, wait: Duration) {
        self.visit(&mut self.urgent.borrow_mut(), wait, |_| {});
        self.last_urgent_sweep.set(Time::now());
    }

    /// Reads the list's ready sockets, and returns how many there were.
    fn visit(
        &self,
        Watchlist { poll, events, ready }: &mut Watchlist,
        wait: Duration,
        between: impl Fn(Time),
    ) -> usize {
        const READS_BETWEEN_LOOKS: usize = 16;
        // It fails only when a signal interrupts it, and then has no events.
        let _ = poll.poll(events, Some(wait));
        // All are looked up before any is read, so that their misses in the processor's cache overlap.
        let readable = |event: &Event| {
            let socket = self.sockets.borrow()[event.token().0].upgrade()?;
            socket.note_readiness(event).then(|| (socket.is_streaming(), socket))
        };
        ready.extend(events.iter().filter_map(readable));
        let wall_clock = WallClock::now();
        for ((is_streaming, socket), number) in ready.drain(..).zip(1usize..) {
            self.read(&socket, is_streaming, wall_clock);
            if number.is_multiple_of(READS_BETWEEN_LOOKS) {
                between(Time::now());
            }
        }
        events.iter().count()
    }

    fn read(&self, socket: &Rc<Shared>, is_streaming: bool, wall_clock: WallClock) {
        match socket.fill(&mut self.scratch.borrow_mut(), is_streaming, wall_clock) {
            Filled::Nothing => {}
            Filled::Other => socket.wake_reader(),
            Filled::Tokens { arrival, gap, is_first_held } => {
                if is_first_held {
                    self.held.borrow_mut().push_back((arrival.at, Rc::downgrade(socket)));
                }
                if arrival.waited.is_some() {
                    self.pace.borrow_mut().add(gap);
                }
            }
        }
    }
}

/// Whether naps pay, and do no harm.
#[derive(Default)]
struct Pace {
    since: Time,
    /// Those of tokens with kernel stamps, and the sum of their gaps.
    reads: u32,
    gaps: Duration,
    is_brisk: bool,
}

impl Pace {
    fn add(&mut self, gap: Duration) {
        self.reads += 1;
        self.gaps += gap;
    }

    /// A nap must gather several reads, and be far shorter than one stream's gaps.
    fn review(&mut self, now: Time) {
        const PERIOD: Duration = Duration::from_millis(10);
        const FEWEST_READS_PER_NAP: u32 = 8;
        const FEWEST_NAPS_PER_GAP: u32 = 5;
        let period = now - self.since;
        if period >= PERIOD {
            let naps = NAP * self.reads;
            let is_brisk =
                naps >= period * FEWEST_READS_PER_NAP && self.gaps >= naps * FEWEST_NAPS_PER_GAP;
            *self = Self { since: now, is_brisk, ..Self::default() };
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_naps_only_among_many_streams_that_are_each_slow() {
        let is_brisk = |streams: u32, gap_ms: u32| {
            let mut pace = Pace::default();
            (0..streams * 20 / gap_ms).for_each(|_| pace.add(Duration::from_millis(gap_ms.into())));
            pace.review(Time::default() + Duration::from_millis(20));
            pace.is_brisk
        };
        assert_eq!([is_brisk(1000, 10), is_brisk(16, 10), is_brisk(1000, 2)], [true, false, false]);
    }
}
