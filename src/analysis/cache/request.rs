//! Each request beside what it could have hit.

use super::granularity::Granularity;
use super::hit_finder::find_ideal_hits;
use super::ideal::{IdealHit, IdealHits};
use super::visit::{AdmissionClue, Visit, Visits};
use crate::analysis::steady::{Span, Steady};
use crate::analysis::totals::ReportedCounts;
use crate::prefix::Path;
use crate::records::{Facts, Fields, RecordTable, Row, Run};

/// The requests that left. A request is known by its record's index.
pub struct AuditedRequests<'a> {
    pub records: &'a RecordTable,
    reported: ReportedCounts,
    /// What lies outside a steady part fills the cache, as a warm-up does, and is in no figure.
    steady: Option<Span>,
    /// There are none without a tree of the prompts.
    visits: Option<Visits<'a>>,
    ideal_hits: IdealHits,
}

#[derive(Clone, Copy)]
pub struct AuditedRequest<'a> {
    all: &'a AuditedRequests<'a>,
    index: usize,
}

impl<'a> AuditedRequests<'a> {
    pub fn of(run: &'a Run, granularity: Granularity, clue: AdmissionClue) -> Self {
        let records = &run.records;
        let visits = run.whole_prefixes().map(|prefixes| Visits::new(records, prefixes, clue));
        let ideal_hits = visits.as_ref().map(|visits| find_ideal_hits(run, visits, granularity));
        Self {
            records,
            reported: ReportedCounts::of(records),
            steady: Steady::part_of(run),
            visits,
            ideal_hits: ideal_hits.unwrap_or_default(),
        }
    }

    pub fn get(&self, index: usize) -> AuditedRequest<'_> {
        AuditedRequest { all: self, index }
    }

    /// They come in the records' order.
    pub fn iter(&self) -> impl Iterator<Item = AuditedRequest<'_>> + Clone {
        let sent = self.records.iter().filter(|record| record.start_time_ms().is_some());
        sent.map(|record| self.get(record.index()))
    }

    pub fn measured_successes(&self) -> impl Iterator<Item = AuditedRequest<'_>> + Clone {
        self.iter().filter(|request| request.is_measured_success())
    }
}

impl<'a> AuditedRequest<'a> {
    pub fn index(self) -> usize {
        self.index
    }

    pub fn record(self) -> Row<'a> {
        self.all.records.row(self.index)
    }

    /// The prompt's length by the server's count, or else by the audit's.
    pub fn input(self) -> u32 {
        self.record()
            .server_input()
            .unwrap_or_else(|| self.all.ideal_hits.get(self.index).local_input)
    }

    pub fn cached(self) -> Option<u32> {
        self.all.reported.cached_of(self.record())
    }

    pub fn is_measured_success(self) -> bool {
        let record = self.record();
        let is_steady = self.all.steady.is_none_or(|part| part.contains(record));
        record.is_measured() && record.is_ok() && is_steady
    }

    /// This, the visit and the path are None if the prompt is unknown.
    #[inline(always)]
    pub fn ideal_hit(self) -> Option<IdealHit<'a>> {
        self.visits()?;
        Some(self.all.ideal_hits.get(self.index))
    }

    pub fn visit(self) -> Option<Visit> {
        Some(self.visits()?.get(self.index))
    }

    pub fn path(self) -> Option<Path> {
        Some(self.visits()?.path(self.index))
    }

    /// What it hit and what it could have, where both are known.
    #[inline(always)]
    pub fn cached_and_ideal(self) -> Option<(u32, IdealHit<'a>)> {
        self.cached().zip(self.ideal_hit())
    }

    fn visits(self) -> Option<&'a Visits<'a>> {
        self.all.visits.as_ref().filter(|visits| visits.has(self.index))
    }
}
