//! The readings of a server's Prometheus pages.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::server::{PageReadings, Readings};

/// One reading of one page.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Scrape {
    /// When the page was read, from the start of the run.
    pub time_ms: f64,
    /// The page's index in `run.json`'s `cache.metrics_urls`.
    pub source: usize,
    /// The page's values, or `None` if the page could not be read.
    pub readings: Option<Readings>,
    /// The values of each data-parallel rank, if there are several.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub ranks: BTreeMap<String, Readings>,
    /// When the process that served the page started, if the page says so.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub process_start: Option<f64>,
}

/// The successful readings of one server, in time order. There is at least one.
pub struct ScrapeSeries<'a> {
    pub source: usize,
    /// The server's number, from 1, if the page shows several servers in turn.
    pub replica: Option<usize>,
    pub scrapes: Vec<&'a Scrape>,
}

impl Scrape {
    /// Makes a scrape of each page, or a failed one if there is none.
    pub fn of_pages(time_ms: f64, source: usize, pages: Vec<PageReadings>) -> Vec<Self> {
        if pages.is_empty() {
            return vec![Self { time_ms, source, ..Self::default() }];
        }
        let scrape = |PageReadings { total, ranks, process_start }| Self {
            time_ms,
            source,
            readings: Some(total),
            ranks,
            process_start,
        };
        pages.into_iter().map(scrape).collect()
    }
}

impl<'a> ScrapeSeries<'a> {
    /// Sorts the scrapes by the server that they are of.
    pub fn all(scrapes: &'a [Scrape]) -> Vec<Self> {
        let mut by_source = BTreeMap::<usize, Vec<&Scrape>>::new();
        for scrape in scrapes.iter().filter(|scrape| scrape.readings.is_some()) {
            by_source.entry(scrape.source).or_default().push(scrape);
        }
        let mut all = Vec::new();
        for (source, scrapes) in by_source {
            let mut by_process = BTreeMap::<Option<u64>, Vec<&Scrape>>::new();
            for &scrape in &scrapes {
                by_process.entry(scrape.process_start.map(f64::to_bits)).or_default().push(scrape);
            }
            // A server that restarts never shows its earlier process again.
            let stints = scrapes.chunk_by(|a, b| a.process_start == b.process_start).count();
            if stints == by_process.len() {
                all.push(Self { source, replica: None, scrapes });
                continue;
            }
            for (index, scrapes) in by_process.into_values().enumerate() {
                all.push(Self { source, replica: Some(index + 1), scrapes });
            }
        }
        all
    }

    pub fn start_ms(&self) -> f64 {
        self.scrapes[0].time_ms
    }

    pub fn end_ms(&self) -> f64 {
        self.scrapes[self.scrapes.len() - 1].time_ms
    }

    /// The names of the server's data-parallel ranks, if it has several.
    pub fn ranks(&self) -> BTreeSet<&'a String> {
        self.scrapes.iter().flat_map(|scrape| scrape.ranks.keys()).collect()
    }

    /// Tells the series from others, as in `page 1, replica 2`. `page` is what to call its page.
    pub fn name(&self, page: &str) -> String {
        match self.replica {
            Some(number) => format!("{page}, replica {number}"),
            None => page.to_owned(),
        }
    }
}
