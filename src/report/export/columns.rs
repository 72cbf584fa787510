//! A record as a row of typed cells, for every export that is a table.

use std::borrow::Cow;

use crate::base::failure::Outcome;
use crate::records::{Phase, Record, TokenSource, Verdict};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Whole,
    Real,
    Text,
}

#[derive(Debug, PartialEq)]
pub enum Cell<'a> {
    Unknown,
    Whole(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

pub struct Column {
    pub name: &'static str,
    pub kind: Kind,
    pub read: fn(&Record) -> Cell<'_>,
}

trait Field {
    const KIND: Kind;

    fn cell(&self) -> Cell<'_>;
}

macro_rules! fields {
    ($kind:ident, |$value:ident| $content:expr, for $($type:ty),+) => {$(
        impl Field for $type {
            const KIND: Kind = Kind::$kind;

            fn cell(&self) -> Cell<'_> {
                let $value = self;
                Cell::$kind($content)
            }
        }
    )+};
}

fields!(Whole, |number| *number as i64, for u16, u32, u64);
fields!(Real, |number| *number, for f64);
fields!(Text, |text| text.into(), for String);
fields!(Text, |variant| crate::base::text::name_of(variant).into(), for Outcome, Phase, TokenSource, Verdict);

impl<T: Field> Field for Option<T> {
    const KIND: Kind = T::KIND;

    fn cell(&self) -> Cell<'_> {
        self.as_ref().map_or(Cell::Unknown, T::cell)
    }
}

fn kind_of<T: Field>(_: &T) -> Kind {
    T::KIND
}

macro_rules! columns {
    ($($name:ident)+) => {{
        // A field that is left out here does not compile.
        let Record { $($name),+ } = Record::default();
        vec![$(Column { name: stringify!($name), kind: kind_of(&$name), read: |record| record.$name.cell() }),+]
    }};
}

/// Every field, in the order of `requests.jsonl`.
pub fn all() -> Vec<Column> {
    columns!(
        conversation_id client_id turn attempt phase outcome http_status error finish_reason
        start_time_ms end_time_ms send_lag_ms connect_ms queued_ms ttft_ms ttft_adjusted_ms
        ttft_from_due_ms first_answer_ms last_token_ms latency_ms tpot_ms decode_tokens_per_sec
        read_lag_ms first_read_num_chunks input_num_turns input_num_tokens
        input_num_content_tokens output_num_tokens token_source output_num_chunks
        output_num_first_chunk_tokens requested_min_tokens requested_max_tokens reasoning_tokens
        cached_tokens approx_cached_percent ideal_cached_tokens reuse_distance_tokens
        cache_verdict cached_gpu_tokens cached_host_tokens cached_storage_tokens replica
    )
}
