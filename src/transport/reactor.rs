//! Reads all of a thread's sockets as bytes arrive, whatever their tasks are doing.
//!
//! A read carries the stamp of its last segment, so a token that is still unread when the next
//! arrives loses its time. In a burst, a socket's task can wait that long in the queue. So reading
//! is done here, apart from decoding: by a task of its own, and now and then from within other
//! tasks' socket calls.
//!
//! A *sweep* polls a list of sockets and reads those that are ready. Sockets that await a first
//! token are *urgent*, and are swept most often.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::os::fd::RawFd;
use std::rc::{Rc, Weak};
use std::time::Duration;

use mio::unix::SourceFd;
use mio::{Events, Interest, Poll, Registry, Token};
use tokio::io::unix::AsyncFd;

use super::nap_policy::{NAP, NapPolicy};
use super::socket_state::{FillOutcome, SocketState};
use crate::base::clock::{Time, WallClock};

/// How often the urgent sockets are swept while tasks keep the thread busy.
const URGENT_INTERVAL: Duration = Duration::from_micros(500);
/// How often all the sockets are swept while tasks keep the thread busy.
const SWEEP_INTERVAL: Duration = Duration::from_millis(3);
/// How long tokens are left to gather before their task is woken for them.
const MAX_HOLD: Duration = Duration::from_millis(100);
/// A long sweep stops after every so many reads to see whether the urgent sockets are due.
const READS_PER_BATCH: usize = 16;
const EVENTS_PER_POLL: usize = 1024;
const SCRATCH_BYTES: usize = 64 << 10;

pub struct Reactor {
    all: RefCell<Watchlist>,
    urgent: RefCell<Watchlist>,
    /// The sockets, indexed by descriptor. A closed socket leaves the watchlists by itself, and its
    /// descriptor is soon used again.
    sockets: RefCell<Vec<Weak<SocketState>>>,
    /// The sockets with tokens that their tasks have not been told of, oldest first.
    held: RefCell<VecDeque<HeldSocket>>,
    /// The buffer for every read. One buffer stays in the processor's cache; one for each
    /// connection would not.
    scratch: RefCell<Box<[u8]>>,
    nap_policy: RefCell<NapPolicy>,
    last_urgent_sweep: Cell<Time>,
    last_sweep: Cell<Time>,
    /// Whether a task has used a socket since the reactor last considered a nap.
    tasks_were_active: Cell<bool>,
}

struct HeldSocket {
    /// When the first of the held tokens arrived.
    since: Time,
    socket: Weak<SocketState>,
}

/// A set of sockets that are polled together.
struct Watchlist {
    poll: Poll,
    events: Events,
    /// The sockets that the current sweep will read. The vector is kept to save allocating it.
    ready: Vec<ReadySocket>,
}

struct ReadySocket {
    is_streaming: bool,
    socket: Rc<SocketState>,
}

impl Watchlist {
    fn new() -> io::Result<Self> {
        Ok(Self {
            poll: Poll::new()?,
            events: Events::with_capacity(EVENTS_PER_POLL),
            ready: Vec::new(),
        })
    }

    fn add(&self, descriptor: RawFd, interest: Interest) -> io::Result<()> {
        let token = Token(descriptor as usize);
        self.poll.registry().register(&mut SourceFd(&descriptor), token, interest)
    }

    fn remove(&self, descriptor: RawFd) -> io::Result<()> {
        self.poll.registry().deregister(&mut SourceFd(&descriptor))
    }
}

thread_local! {
    static CURRENT: RefCell<Weak<Reactor>> = const { RefCell::new(Weak::new()) };
}

impl Reactor {
    /// The thread's reactor, which the first call starts. Call this within a `LocalSet`, with which
    /// the reactor ends.
    pub fn current() -> io::Result<Rc<Self>> {
        if let Some(reactor) = CURRENT.with_borrow(Weak::upgrade) {
            return Ok(reactor);
        }
        let reactor = Self::start()?;
        CURRENT.set(Rc::downgrade(&reactor));
        Ok(reactor)
    }

    fn start() -> io::Result<Rc<Self>> {
        let all = Watchlist::new()?;
        let urgent = Watchlist::new()?;
        // A poll's own descriptor is readable when any of its sockets is ready.
        let registry = all.poll.registry().try_clone()?;
        // SAFETY: a registry owns its descriptor, and never changes it.
        let any_ready =
            unsafe { AsyncFd::register_with_interest(registry, tokio::io::Interest::READABLE)? };
        let reactor = Rc::new(Self {
            all: RefCell::new(all),
            urgent: RefCell::new(urgent),
            sockets: RefCell::default(),
            held: RefCell::default(),
            scratch: RefCell::new(vec![0; SCRATCH_BYTES].into()),
            nap_policy: RefCell::default(),
            last_urgent_sweep: Cell::default(),
            last_sweep: Cell::default(),
            tasks_were_active: Cell::new(false),
        });
        tokio::task::spawn_local(reactor.clone().run(any_ready));
        Ok(reactor)
    }

    pub fn register(&self, socket: &Rc<SocketState>) -> io::Result<()> {
        let descriptor = socket.descriptor();
        let index = descriptor as usize;
        let mut sockets = self.sockets.borrow_mut();
        if sockets.len() <= index {
            sockets.resize_with(index + 1, Weak::new);
        }
        sockets[index] = Rc::downgrade(socket);
        self.all.borrow().add(descriptor, Interest::READABLE | Interest::WRITABLE)
    }

    /// Errors are ignored, since a socket that can't be made urgent is still read with the rest.
    pub fn set_urgent(&self, descriptor: RawFd, is_urgent: bool) {
        let urgent = self.urgent.borrow();
        if is_urgent {
            let _ = urgent.add(descriptor, Interest::READABLE);
        } else {
            let _ = urgent.remove(descriptor);
        }
    }

    /// Reads a socket for its own task, when the kernel may hold more than the sweeps have read.
    pub fn fill(&self, socket: &SocketState) {
        socket.fill(&mut self.scratch.borrow_mut(), socket.is_streaming(), WallClock::now());
    }

    /// Makes whichever sweep is due. Tasks call this with each use of a socket.
    pub fn sweep_if_due(&self) {
        self.tasks_were_active.set(true);
        let now = Time::now();
        if now - self.last_sweep.get() > SWEEP_INTERVAL {
            self.sweep_all();
        } else {
            self.sweep_urgent_if_due(now);
        }
    }

    /// The reactor's own task, which sweeps whenever it gets a turn.
    async fn run(self: Rc<Self>, any_ready: AsyncFd<Registry>) {
        loop {
            self.sweep_all();
            if self.nap_policy.borrow().should_nap() {
                // Waking for each token would cost more than reading it. The nap blocks the thread,
                // so the other tasks get their turn first.
                tokio::task::yield_now().await;
                if self.tasks_were_active.get() {
                    self.tasks_were_active.set(false);
                } else {
                    // The nap is a wait for the urgent sockets, so a first token cuts it short.
                    self.sweep_urgent(NAP);
                }
            } else {
                // The timeout lets held tokens reach their tasks when nothing more arrives.
                let waited = tokio::time::timeout(MAX_HOLD, any_ready.readable()).await;
                if let Ok(Ok(mut readiness)) = waited {
                    readiness.clear_ready();
                }
            }
        }
    }

    fn sweep_all(&self) {
        let mut all = self.all.borrow_mut();
        // These polls are enough for every socket. What is ready after them has come since, and
        // will be reported again.
        let max_polls = self.sockets.borrow().len() / EVENTS_PER_POLL + 1;
        for _ in 0..max_polls {
            let event_count =
                self.poll_and_read(&mut all, Duration::ZERO, |now| self.sweep_urgent_if_due(now));
            if event_count < EVENTS_PER_POLL {
                break;
            }
        }
        let now = Time::now();
        self.wake_overdue(now);
        self.nap_policy.borrow_mut().review(now);
        self.last_sweep.set(now);
        self.last_urgent_sweep.set(now);
    }

    /// Wakes the tasks whose tokens have been held for long enough.
    fn wake_overdue(&self, now: Time) {
        let mut held = self.held.borrow_mut();
        while let Some(overdue) = held.pop_front_if(|oldest| now - oldest.since > MAX_HOLD) {
            if let Some(socket) = overdue.socket.upgrade() {
                socket.wake_reader();
            }
        }
    }

    fn sweep_urgent_if_due(&self, now: Time) {
        if now - self.last_urgent_sweep.get() > URGENT_INTERVAL {
            self.sweep_urgent(Duration::ZERO);
        }
    }

    fn sweep_urgent(&self, max_wait: Duration) {
        self.poll_and_read(&mut self.urgent.borrow_mut(), max_wait, |_| {});
        self.last_urgent_sweep.set(Time::now());
    }

    /// Polls the list once, reads its ready sockets, and returns the poll's count of events.
    /// `after_batch` is called with the time after every `READS_PER_BATCH` reads.
    fn poll_and_read(
        &self,
        list: &mut Watchlist,
        max_wait: Duration,
        after_batch: impl Fn(Time),
    ) -> usize {
        // A poll fails only when a signal interrupts it, and then has no events.
        let _ = list.poll.poll(&mut list.events, Some(max_wait));
        // All the sockets are looked up before any is read, so that their misses in the processor's
        // cache overlap.
        self.collect_ready(list);
        let wall_clock = WallClock::now();
        for (index, ready) in list.ready.drain(..).enumerate() {
            self.read(&ready, wall_clock);
            if (index + 1).is_multiple_of(READS_PER_BATCH) {
                after_batch(Time::now());
            }
        }
        list.events.iter().count()
    }

    /// Tells each socket of its event, and puts those with something to read in `list.ready`.
    fn collect_ready(&self, list: &mut Watchlist) {
        let sockets = self.sockets.borrow();
        for event in &list.events {
            let Token(descriptor) = event.token();
            let Some(socket) = sockets[descriptor].upgrade() else {
                continue;
            };
            socket.note_readiness(event);
            if socket.is_readable() {
                socket.prefetch_inbox();
                list.ready.push(ReadySocket { is_streaming: socket.is_streaming(), socket });
            }
        }
    }

    fn read(&self, ready: &ReadySocket, wall_clock: WallClock) {
        let socket = &ready.socket;
        match socket.fill(&mut self.scratch.borrow_mut(), ready.is_streaming, wall_clock) {
            FillOutcome::Nothing => {}
            FillOutcome::NeedsTask => socket.wake_reader(),
            FillOutcome::HeldTokens { arrival, gap, is_first_held } => {
                if is_first_held {
                    let held = HeldSocket { since: arrival.at, socket: Rc::downgrade(socket) };
                    self.held.borrow_mut().push_back(held);
                }
                let has_kernel_stamp = arrival.waited.is_some();
                if has_kernel_stamp {
                    self.nap_policy.borrow_mut().add_read(gap);
                }
            }
        }
    }
}
