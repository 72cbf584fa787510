//! The metrics that each request has, by name.

use polars::prelude::Float64Chunked;

use super::totals;
use crate::base::text::suggestion;
use crate::records::{Facts, Fields, Record, Row};

/// The name of the inter-token latency. It is not among the `REQUEST_METRICS`, because a run keeps
/// it as one histogram and not by request.
pub const ITL: &str = "itl_ms";

#[derive(Clone, Copy, Debug)]
pub struct RequestMetric {
    pub name: &'static str,
    read_row: fn(Row) -> Option<f64>,
    read_record: fn(&Record) -> Option<f64>,
}

/// A function pointer cannot be generic, so the closure is compiled once for each form of a record.
macro_rules! metric {
    ($name:literal, $read:expr) => {
        RequestMetric { name: $name, read_row: $read, read_record: $read }
    };
}

pub const TPOT: RequestMetric = metric!("tpot_ms", |record| record.tpot_ms());

/// The metrics in the order in which a summary lists them.
pub const REQUEST_METRICS: [RequestMetric; 21] = [
    metric!("ttft_ms", |record| record.ttft_ms()),
    TPOT,
    metric!("latency_ms", |record| record.latency_ms()),
    metric!("input_num_turns", |record| Some(record.input_num_turns().into())),
    metric!("input_num_tokens", |record| record.input_num_tokens().map(f64::from)),
    metric!("output_num_tokens", |record| record.output_num_tokens().map(f64::from)),
    metric!("output_num_chunks", |record| record.output_num_chunks().map(f64::from)),
    metric!("cached_tokens", |record| record.cached_tokens().map(f64::from)),
    metric!("send_lag_ms", |record| record.send_lag_ms()),
    metric!("ttft_adjusted_ms", |record| record.ttft_adjusted_ms()),
    metric!("first_answer_ms", |record| record.first_answer_ms()),
    metric!("decode_tokens_per_sec", |record| record.decode_tokens_per_sec()),
    metric!("output_num_first_chunk_tokens", |record| {
        record.output_num_first_chunk_tokens().map(f64::from)
    }),
    metric!("reasoning_tokens", |record| record.reasoning_tokens().map(f64::from)),
    metric!("approx_cached_percent", |record| record.approx_cached_percent()),
    metric!("connect_ms", |record| record.connect_ms()),
    metric!("read_lag_ms", |record| record.read_lag_ms()),
    metric!("queued_ms", |record| record.queued_ms()),
    metric!("ttft_from_due_ms", |record| record.since_due(record.ttft_ms())),
    metric!("latency_from_due_ms", |record| record.since_due(record.latency_ms())),
    metric!("output_tokens_per_sec", |record| {
        totals::rate(record.output_num_tokens()?.into(), Some(record.latency_ms()? / 1e3))
    }),
];

impl RequestMetric {
    pub fn named(name: &str) -> Option<Self> {
        REQUEST_METRICS.into_iter().find(|metric| metric.name == name)
    }

    pub fn names() -> Vec<&'static str> {
        REQUEST_METRICS.iter().map(|metric| metric.name).collect()
    }

    /// The metric's value for one request, if it is known.
    pub fn of(&self, record: Row) -> Option<f64> {
        (self.read_row)(record)
    }

    /// The metric's value for one request, as far as it is known during the load.
    pub fn live_value(&self, record: &Record) -> Option<f64> {
        if self.name == TPOT.name { record.live_tpot() } else { (self.read_record)(record) }
    }

    /// The metric's values for those of the requests that have one.
    pub fn known_values(&self, records: &[Row]) -> Vec<f64> {
        records.iter().filter_map(|record| self.of(*record)).collect()
    }

    /// The metric's value for each of the requests, which is null where it is unknown.
    pub(super) fn column(&self, records: &[Row]) -> Float64Chunked {
        records.iter().map(|&record| self.of(record)).collect()
    }
}

/// The error message for a name that is not among the `known` ones.
pub fn no_such_figure(name: &str, known: &[&str]) -> String {
    format!("there is no figure {name:?} here; {}", suggestion(name, known))
}
