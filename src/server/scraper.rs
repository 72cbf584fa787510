//! Finding a server's Prometheus pages, and fetching readings from them.

use std::time::Duration;

use super::engines;
use super::info::ServerInfo;
use super::metric::Readings;
use super::pages::PageClient;
use crate::base::error::{Error, Result};
use crate::transport::Address;

/// How long a server is given to count a request that it has just answered.
const SETTLING_TIME: Duration = Duration::from_millis(50);

#[derive(Clone)]
pub struct Scraper {
    pages: PageClient,
    /// The pages to scrape.
    pub sources: Vec<Address>,
}

impl Scraper {
    /// Uses the `given` pages, all of which must work, or else the server's own page if it has one.
    /// Also adds to `server` what the pages say of the cache.
    pub fn find(
        pages: PageClient,
        given: Option<Vec<Address>>,
        server: &mut ServerInfo,
    ) -> Result<Self> {
        let mut scraper = Self { pages, sources: Vec::new() };
        if let Some(given) = given {
            for source in given {
                if let Err(cause) = scraper.add_source(&source, server) {
                    let message = format!("--metrics-url {}: {cause}", source.masked());
                    return Err(Error::server(message).hint(engines::METRICS_HINT));
                }
            }
        } else {
            let own_page = scraper.pages.page_url(server.engine_spec().metrics_path);
            // A server need not have metrics.
            let _ = scraper.add_source(&Address::from_url(own_page), server);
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
        if engines::read_metrics(&text).is_empty() {
            return Err(engines::NO_KNOWN_METRIC.into());
        }
        server.cache.fill_gaps(engines::cache_stated_in_metrics(&text));
        self.sources.push(source.clone());
        Ok(())
    }

    /// Scrapes after a pause, for counters that must hold the latest request. A server may count a
    /// request just after it has answered.
    pub fn scrape_settled(&self, source: usize) -> Option<Readings> {
        std::thread::sleep(SETTLING_TIME);
        self.scrape(source)
    }

    /// Reads the page at this index of `sources`. Returns None if that fails or gives no metric.
    pub fn scrape(&self, source: usize) -> Option<Readings> {
        let text = self.pages.get(self.sources[source].url().clone()).ok()?;
        let readings = engines::read_metrics(&text);
        if readings.is_empty() { None } else { Some(readings) }
    }
}
