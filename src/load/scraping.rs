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
    stop: Option<Sender<()>>,
    threads: Vec<JoinHandle<()>>,
}

impl Scraping {
    /// Takes the readings that counters start from, and then the time that the run counts from,
    /// unless shards have agreed on that.
    pub fn start(scraper: &Scraper, agreed: Option<Time>) -> (Self, Time) {
        let ((stop, stopped), (sender, scrapes)) =
            (crossbeam_channel::bounded(0), crossbeam_channel::unbounded());
        let sources = 0..scraper.sources.len();
        for source in sources.clone() {
            let _ = sender.send(Scrape { time_ms: 0.0, source, readings: scraper.scrape(source) });
        }
        let origin = agreed.unwrap_or_else(Time::now);
        // A thread for each, so that a page that hangs delays no other.
        let watch = |source| {
            let (scraper, stopped, sender) = (scraper.clone(), stopped.clone(), sender.clone());
            thread::spawn(move || {
                let mut is_last = false;
                while !is_last {
                    is_last = stopped.recv_timeout(INTERVAL) != Err(RecvTimeoutError::Timeout);
                    let readings = if is_last {
                        scraper.scrape_settled(source)
                    } else {
                        scraper.scrape(source)
                    };
                    let time_ms = Time::now().ms_since(origin);
                    let _ = sender.send(Scrape { time_ms, source, readings });
                }
            })
        };
        (Self { scrapes, stop: Some(stop), threads: sources.map(watch).collect() }, origin)
    }

    /// Returns once the last readings are among the scrapes.
    pub fn finish(&mut self) {
        self.stop = None;
        self.threads.drain(..).for_each(|thread| drop(thread.join()));
    }
}
