//! Reading the server's Prometheus pages while the load runs.

use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::base::clock::Time;
use crate::records::Scrape;
use crate::server::Scraper;

const INTERVAL: Duration = Duration::from_secs(1);

pub struct Scraping {
    pub scrapes: Receiver<Scrape>,
    /// Dropping it tells the threads to take their last readings.
    stop: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Scraping {
    /// Takes the readings that counters start from. It then takes and returns the time that the run
    /// counts from, unless shards have agreed on one.
    pub fn start(scraper: &Scraper, agreed_origin: Option<Time>) -> (Self, Time) {
        let (stop, stopped) = crossbeam_channel::bounded(0);
        let (sender, scrapes) = crossbeam_channel::unbounded();
        for source in 0..scraper.sources.len() {
            for scrape in Scrape::of_pages(0.0, source, scraper.scrape(source)) {
                let _ = sender.send(scrape);
            }
        }
        let origin = agreed_origin.unwrap_or_else(Time::now);
        // Each page has a thread, so that one that hangs delays no other.
        let mut threads = Vec::new();
        for source in 0..scraper.sources.len() {
            let scraper = scraper.clone();
            let stopped = stopped.clone();
            let sender = sender.clone();
            threads.push(thread::spawn(move || {
                let send = |pages| {
                    let time_ms = Time::now().ms_since(origin);
                    for scrape in Scrape::of_pages(time_ms, source, pages) {
                        let _ = sender.send(scrape);
                    }
                };
                while stopped.recv_timeout(INTERVAL) == Err(RecvTimeoutError::Timeout) {
                    send(scraper.scrape(source));
                }
                send(scraper.scrape_settled(source));
            }));
        }
        (Self { scrapes, stop: Some(stop), threads }, origin)
    }

    /// Returns once the last readings are among the scrapes.
    pub fn finish(&mut self) {
        self.stop = None;
        for thread in self.threads.drain(..) {
            let _ = thread.join();
        }
    }
}
