//! Finding a server's Prometheus pages, and fetching readings from them.

use std::time::Duration;

use super::engines;
use super::info::ServerInfo;
use super::metric::PageReadings;
use super::pages::PageClient;
use crate::base::error::{Error, Result};
use crate::transport::Address;

/// How long a server is given to count a request that it has just answered.
const SETTLING_TIME: Duration = Duration::from_millis(50);
/// A page that names a new process at every reading is given up on after this many.
const MOST_REPLICAS_IN_TURN: usize = 64;

#[derive(Clone)]
pub struct Scraper {
    pages: PageClient,
    /// The pages to scrape.
    pub sources: Vec<Address>,
    /// Whether each of those pages is served by several processes in turn.
    alternates: Vec<bool>,
}

impl Scraper {
    /// Uses the `given` pages, all of which must work, or else each server's own page if it has one.
    /// Also adds to `server` what the pages say of the cache.
    pub fn find(
        pages: PageClient,
        given: Option<Vec<Address>>,
        server: &mut ServerInfo,
    ) -> Result<Self> {
        let mut scraper = Self { pages, sources: Vec::new(), alternates: Vec::new() };
        if let Some(given) = given {
            for source in given {
                if let Err(cause) = scraper.add_source(&source, server) {
                    let message = format!("--metrics-url {}: {cause}", source.masked());
                    return Err(Error::server(message).hint(engines::METRICS_HINT));
                }
            }
        } else {
            for own_page in scraper.pages.page_urls(server.engine_spec().metrics_path) {
                // A server need not have metrics.
                let _ = scraper.add_source(&Address::from_url(own_page), server);
            }
        }
        Ok(scraper)
    }

    /// Adds a page if it has a known metric. The error is the cause, fit to be shown.
    fn add_source(
        &mut self,
        source: &Address,
        server: &mut ServerInfo,
    ) -> std::result::Result<(), String> {
        let text = self.pages.get(source.url().clone())?;
        let first = engines::read_metrics(&text);
        if first.total.is_empty() {
            return Err(engines::NO_KNOWN_METRIC.into());
        }
        server.cache.fill_gaps(engines::cache_stated_in_metrics(&text));
        self.sources.push(source.clone());
        let alternates = first.process_start.is_some()
            && self
                .read(self.sources.len() - 1)
                .is_some_and(|second| second.process_start != first.process_start);
        self.alternates.push(alternates);
        Ok(())
    }

    /// Scrapes after a pause, for counters that must hold the latest request. A server may count a
    /// request just after it has answered.
    pub fn scrape_settled(&self, source: usize) -> Vec<PageReadings> {
        std::thread::sleep(SETTLING_TIME);
        self.scrape(source)
    }

    /// Reads the page at this index of `sources`. A router may answer with each replica's page in
    /// turn, so it is read until a process comes again. There is no reading if that fails.
    pub fn scrape(&self, source: usize) -> Vec<PageReadings> {
        let mut pages: Vec<PageReadings> = Vec::new();
        while pages.len() < MOST_REPLICAS_IN_TURN
            && let Some(page) = self.read(source)
            && !pages.iter().any(|seen| seen.process_start == page.process_start)
        {
            pages.push(page);
            if !self.alternates[source] {
                break;
            }
        }
        pages
    }

    fn read(&self, source: usize) -> Option<PageReadings> {
        let text = self.pages.get(self.sources[source].url().clone()).ok()?;
        let page = engines::read_metrics(&text);
        if page.total.is_empty() { None } else { Some(page) }
    }
}
