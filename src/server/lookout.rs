//! Reads first tokens ahead of their turn.
//!
//! A read carries the stamp of its last segment, so a first token that is still unread when the
//! second arrives loses its time. In a burst, a socket's task can wait that long in the queue.
//! So every socket operation on the thread also looks, now and then, at the few sockets that
//! await a first token, and reads what they have.

use std::cell::RefCell;
use std::collections::HashMap;
use std::os::fd::{AsRawFd, RawFd};
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::socket::Shared;
use super::system::Watchlist;
use crate::base::clock::Time;

const SWEEP_INTERVAL: Duration = Duration::from_micros(500);

#[derive(Default)]
struct Lookout {
    watchlist: Watchlist,
    /// A closed socket leaves the watchlist by itself, and its number is soon used again.
    sockets: HashMap<RawFd, Weak<Shared>>,
    next_sweep: Time,
}

thread_local! {
    static LOOKOUT: RefCell<Lookout> = RefCell::default();
}

pub fn watch(socket: &Rc<Shared>) {
    LOOKOUT.with_borrow_mut(|lookout| {
        lookout.watchlist.add(&socket.stream);
        lookout.sockets.insert(socket.stream.as_raw_fd(), Rc::downgrade(socket));
    });
}

pub fn sweep_if_due() {
    LOOKOUT.with_borrow_mut(|Lookout { watchlist, sockets, next_sweep }| {
        if Time::now() < *next_sweep {
            return;
        }
        watchlist.for_each_readable(|descriptor| {
            if let Some(socket) = sockets.get(&descriptor).and_then(Weak::upgrade)
                && !socket.read_early()
            {
                watchlist.remove(&socket.stream);
            }
        });
        *next_sweep = Time::now() + SWEEP_INTERVAL;
    });
}
