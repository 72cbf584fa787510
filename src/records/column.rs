//! The values of one optional field, for all of a run's records.

use indexmap::IndexSet;
use polars_arrow::array::{MutableArray, MutablePrimitiveArray};
use polars_arrow::types::NativeType;

/// The array ends at the last value that was ever known, so a field that no record has takes no room.
#[derive(Default)]
pub struct NumberColumn<T: NativeType>(MutablePrimitiveArray<T>);

/// Each distinct text is kept once, and a record has its number.
#[derive(Default)]
pub struct TextColumn {
    numbers: NumberColumn<u32>,
    texts: IndexSet<Box<str>, foldhash::fast::RandomState>,
}

impl<T: NativeType> NumberColumn<T> {
    pub fn get(&self, index: usize) -> Option<T> {
        let value = *self.0.values().get(index)?;
        let is_known = self.0.validity().is_none_or(|known| known.get(index));
        if is_known { Some(value) } else { None }
    }

    pub fn set(&mut self, index: usize, value: Option<T>) {
        let len = self.0.len();
        if index < len {
            self.0.set(index, value);
        } else if let Some(value) = value {
            if index > len {
                self.0.extend_null(index - len);
            }
            self.0.push_value(value);
        }
    }
}

impl TextColumn {
    pub fn get(&self, index: usize) -> Option<&str> {
        Some(&self.texts[self.numbers.get(index)? as usize])
    }

    pub fn set(&mut self, index: usize, text: Option<&str>) {
        let number = text.map(|text| self.number_of(text));
        self.numbers.set(index, number);
    }

    fn number_of(&mut self, text: &str) -> u32 {
        let known = self.texts.get_index_of(text);
        known.unwrap_or_else(|| self.texts.insert_full(text.into()).0) as u32
    }
}
