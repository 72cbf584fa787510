//! A record as a row of typed cells, for every export that is a table.

use std::borrow::Cow;

use crate::base::failure::Outcome;
use crate::base::text::name_of;
use crate::records::{Phase, Record, TokenSource, Verdict};

pub struct Column {
    pub name: &'static str,
    pub kind: ColumnKind,
    pub read: fn(&Record) -> Cell<'_>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum ColumnKind {
    Integer,
    Real,
    Text,
}

#[derive(Debug, PartialEq)]
pub enum Cell<'a> {
    Unknown,
    Integer(i64),
    Real(f64),
    Text(Cow<'a, str>),
}

/// The type of a record's field, which decides the kind of its column.
trait ToCell {
    const KIND: ColumnKind;

    fn to_cell(&self) -> Cell<'_>;
}

impl ToCell for f64 {
    const KIND: ColumnKind = ColumnKind::Real;

    fn to_cell(&self) -> Cell<'_> {
        Cell::Real(*self)
    }
}

impl ToCell for String {
    const KIND: ColumnKind = ColumnKind::Text;

    fn to_cell(&self) -> Cell<'_> {
        Cell::Text(Cow::Borrowed(self))
    }
}

impl<T: ToCell> ToCell for Option<T> {
    const KIND: ColumnKind = T::KIND;

    fn to_cell(&self) -> Cell<'_> {
        match self {
            Some(value) => value.to_cell(),
            None => Cell::Unknown,
        }
    }
}

macro_rules! impl_to_cell_for_integers {
    ($($type:ty),+) => {$(
        impl ToCell for $type {
            const KIND: ColumnKind = ColumnKind::Integer;

            fn to_cell(&self) -> Cell<'_> {
                Cell::Integer(*self as i64)
            }
        }
    )+};
}

macro_rules! impl_to_cell_for_enums {
    ($($type:ty),+) => {$(
        impl ToCell for $type {
            const KIND: ColumnKind = ColumnKind::Text;

            fn to_cell(&self) -> Cell<'_> {
                Cell::Text(Cow::Owned(name_of(self)))
            }
        }
    )+};
}

impl_to_cell_for_integers!(bool, u16, u32, u64);
impl_to_cell_for_enums!(Outcome, Phase, TokenSource, Verdict);

/// Finds a column's kind from a value of its field, since a macro can't name a field's type.
fn kind_of<T: ToCell>(_: &T) -> ColumnKind {
    T::KIND
}

/// Makes a `Column` for each named field of `Record`.
macro_rules! columns {
    ($($name:ident)+) => {{
        // This pattern does not compile if a field is left out.
        let Record { $($name),+ } = Record::default();
        vec![$(Column {
            name: stringify!($name),
            kind: kind_of(&$name),
            read: |record| record.$name.to_cell(),
        }),+]
    }};
}

/// Makes a column for every field of a record, in the order of `requests.jsonl`.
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
        server_queue_ms cache_write_tokens earlier_attempts_ms hidden_tokens
        answer_replaced parent_conversation_id chained
    )
}
