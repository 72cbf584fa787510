//! A run's records as columns, which take a fifth of the room of the `Record`s that they stand for.
//! A scan of one field also reads no other.

use serde::{Serialize, Serializer};

use super::column::{NumberColumn, TextColumn};
use super::record::{Phase, Record, TokenSource, Verdict};
use crate::base::failure::Outcome;

/// One record of a table. `Fields` reads it.
#[derive(Clone, Copy)]
pub struct Row<'a> {
    table: &'a RecordTable,
    index: usize,
}

/// Makes all that has a line for each field. The fields are listed by the kind of their column.
macro_rules! table_of {
    (
        plain { $($plain:ident: $plain_type:ty,)+ }
        numbers { $($known:ident: $known_type:ty,)+ }
        optional_numbers { $($number:ident: $number_type:ty,)+ }
        optional_texts { $($text:ident,)+ }
    ) => {
        #[derive(Default)]
        pub struct RecordTable {
            conversation_id: TextColumn,
            $($plain: Vec<$plain_type>,)+
            $($known: NumberColumn<$known_type>,)+
            $($number: NumberColumn<$number_type>,)+
            $($text: TextColumn,)+
        }

        /// A record's fields, whether it is a `Record` of its own or a `Row`.
        pub trait Fields<'a>: Copy {
            fn conversation_id(self) -> &'a str;
            $(fn $plain(self) -> $plain_type;)+
            $(fn $known(self) -> $known_type;)+
            $(fn $number(self) -> Option<$number_type>;)+
            $(fn $text(self) -> Option<&'a str>;)+
        }

        impl<'a> Fields<'a> for &'a Record {
            fn conversation_id(self) -> &'a str {
                &self.conversation_id
            }
            $(fn $plain(self) -> $plain_type {
                self.$plain
            })+
            $(fn $known(self) -> $known_type {
                self.$known
            })+
            $(fn $number(self) -> Option<$number_type> {
                self.$number
            })+
            $(fn $text(self) -> Option<&'a str> {
                self.$text.as_deref()
            })+
        }

        impl<'a> Fields<'a> for Row<'a> {
            fn conversation_id(self) -> &'a str {
                self.table.conversation_id.get(self.index).expect("every record has one")
            }
            $(#[inline] fn $plain(self) -> $plain_type {
                self.table.$plain[self.index]
            })+
            $(#[inline] fn $known(self) -> $known_type {
                self.table.$known.get(self.index).expect("every record has one")
            })+
            $(#[inline] fn $number(self) -> Option<$number_type> {
                self.table.$number.get(self.index)
            })+
            $(fn $text(self) -> Option<&'a str> {
                self.table.$text.get(self.index)
            })+
        }

        impl Row<'_> {
            pub fn to_record(self) -> Record {
                Record {
                    conversation_id: self.conversation_id().to_owned(),
                    $($plain: self.$plain(),)+
                    $($known: self.$known(),)+
                    $($number: self.$number(),)+
                    $($text: self.$text().map(str::to_owned),)+
                }
            }
        }

        impl RecordTable {
            pub fn push(&mut self, record: Record) {
                let index = self.len();
                self.conversation_id.set(index, Some(&record.conversation_id));
                $(self.$plain.push(record.$plain);)+
                $(self.$known.set(index, Some(record.$known));)+
                $(self.$number.set(index, record.$number);)+
                $(self.$text.set(index, record.$text.as_deref());)+
            }

            pub fn set(&mut self, index: usize, record: &Record) {
                self.conversation_id.set(index, Some(&record.conversation_id));
                $(self.$plain[index] = record.$plain;)+
                $(self.$known.set(index, Some(record.$known));)+
                $(self.$number.set(index, record.$number);)+
                $(self.$text.set(index, record.$text.as_deref());)+
            }
        }
    };
}

table_of! {
    plain {
        phase: Phase, outcome: Outcome, token_source: Option<TokenSource>,
        cache_verdict: Option<Verdict>, answer_replaced: Option<bool>, chained: Option<bool>,
    }
    numbers {
        client_id: u32, turn: u32, attempt: u32, end_time_ms: f64, input_num_turns: u32,
    }
    optional_numbers {
        http_status: u16, start_time_ms: f64, send_lag_ms: f64, connect_ms: f64, queued_ms: f64,
        ttft_ms: f64, ttft_adjusted_ms: f64, ttft_from_due_ms: f64, first_answer_ms: f64,
        last_token_ms: f64, latency_ms: f64, tpot_ms: f64, decode_tokens_per_sec: f64,
        read_lag_ms: f64, first_read_num_chunks: u32, input_num_tokens: u32,
        input_num_content_tokens: u32, output_num_tokens: u32, output_num_chunks: u32,
        output_num_first_chunk_tokens: u32, requested_min_tokens: u32, requested_max_tokens: u32,
        reasoning_tokens: u32, cached_tokens: u32, approx_cached_percent: f64,
        ideal_cached_tokens: u32, reuse_distance_tokens: u64, cached_gpu_tokens: u32,
        cached_host_tokens: u32, cached_storage_tokens: u32, server_queue_ms: f64,
        cache_write_tokens: u32, earlier_attempts_ms: f64, hidden_tokens: u32,
    }
    optional_texts {
        error, finish_reason, replica, parent_conversation_id,
    }
}

/// The fields of the records that the cache audit derives.
#[derive(Default)]
pub struct CacheFields {
    ideal_cached_tokens: NumberColumn<u32>,
    reuse_distance_tokens: NumberColumn<u64>,
    verdicts: Vec<Option<Verdict>>,
}

impl CacheFields {
    /// They are all unknown at first.
    pub fn new(num_records: usize) -> Self {
        Self { verdicts: vec![None; num_records], ..Self::default() }
    }

    pub fn set(&mut self, index: usize, ideal: u32, distance: Option<u64>, verdict: Verdict) {
        self.ideal_cached_tokens.set(index, Some(ideal));
        self.reuse_distance_tokens.set(index, distance);
        self.verdicts[index] = Some(verdict);
    }

    pub fn count(&self, verdict: Verdict) -> usize {
        self.verdicts.iter().filter(|&&own| own == Some(verdict)).count()
    }
}

impl RecordTable {
    pub fn len(&self) -> usize {
        self.phase.len()
    }

    pub fn row(&self, index: usize) -> Row<'_> {
        Row { table: self, index }
    }

    pub fn iter(&self) -> impl ExactSizeIterator<Item = Row<'_>> + Clone {
        (0..self.len()).map(|index| self.row(index))
    }

    /// The rows from the one at `first` on, and at most `count` of them.
    pub fn part(&self, first: usize, count: usize) -> impl Iterator<Item = Row<'_>> {
        (first..self.len()).take(count).map(|index| self.row(index))
    }

    /// Returns whether any record had other values before.
    pub fn set_cache_fields(&mut self, fields: CacheFields) -> bool {
        let differs = |row: Row| {
            row.ideal_cached_tokens() != fields.ideal_cached_tokens.get(row.index)
                || row.reuse_distance_tokens() != fields.reuse_distance_tokens.get(row.index)
        };
        let has_changed = self.cache_verdict != fields.verdicts || self.iter().any(differs);
        self.ideal_cached_tokens = fields.ideal_cached_tokens;
        self.reuse_distance_tokens = fields.reuse_distance_tokens;
        self.cache_verdict = fields.verdicts;
        has_changed
    }

    /// Lets a test change one record.
    #[cfg(test)]
    pub fn update(&mut self, index: usize, change: impl FnOnce(&mut Record)) {
        let mut record = self.row(index).to_record();
        change(&mut record);
        self.set(index, &record);
    }

    /// Lets a test change the records as a list.
    #[cfg(test)]
    pub fn edit(&mut self, change: impl FnOnce(&mut Vec<Record>)) {
        let mut records = self.iter().map(Row::to_record).collect();
        change(&mut records);
        *self = records.into_iter().collect();
    }
}

impl Extend<Record> for RecordTable {
    fn extend<I: IntoIterator<Item = Record>>(&mut self, records: I) {
        for record in records {
            self.push(record);
        }
    }
}

impl FromIterator<Record> for RecordTable {
    fn from_iter<I: IntoIterator<Item = Record>>(records: I) -> Self {
        let mut table = Self::default();
        table.extend(records);
        table
    }
}

impl Row<'_> {
    /// Its position among the run's records.
    pub fn index(self) -> usize {
        self.index
    }
}

impl Serialize for Row<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.to_record().serialize(serializer)
    }
}

#[cfg(test)]
mod tests {
    use proptest::option;
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;

    fn any_record() -> impl Strategy<Value = Record> {
        let fields = ("[ab]?", any::<u32>(), option::of(0.0..9.0), option::of("[ab]?"));
        fields.prop_map(|(conversation_id, turn, ttft_ms, error)| Record {
            conversation_id,
            turn,
            ttft_ms,
            error,
            ..Record::default()
        })
    }

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn a_table_holds_what_a_list_does(
            mut list in prop::collection::vec(any_record(), 1..20),
            changes in prop::collection::vec((any::<prop::sample::Index>(), any_record()), 0..9),
        ) {
            let mut table: RecordTable = list.iter().cloned().collect();
            for (place, other) in changes {
                table.set(place.index(list.len()), &other);
                *place.get_mut(&mut list) = other;
            }
            prop_assert_eq!(Vec::from_iter(table.iter().map(Row::to_record)), list);
        }
    }
}
