//! The values of one field, for all of a run's records.

use std::marker::PhantomData;

use indexmap::IndexSet;

use crate::base::packed::Packed;

/// The code of a value that is unknown. A field that no record has thus takes no room.
const UNKNOWN: u64 = 0;
/// A time of fewer nanoseconds than this, which is 13 days, has their number as its code.
const MOST_NANOS: u64 = 1 << 50;

#[derive(Default)]
pub struct NumberColumn<T> {
    codes: Packed,
    kind: PhantomData<T>,
}

/// Each distinct text is kept once, and a record has its number.
#[derive(Default)]
pub struct TextColumn {
    numbers: NumberColumn<u32>,
    texts: IndexSet<Box<str>, foldhash::fast::RandomState>,
}

/// A number with a code from which it comes back exactly, unless it is `u64::MAX`. The usual
/// values have small codes.
pub trait Coded: Copy {
    fn code(self) -> u64;
    fn from_code(code: u64) -> Self;
}

macro_rules! coded_as_next_number {
    ($($whole:ty),+) => {
        $(impl Coded for $whole {
            fn code(self) -> u64 {
                u64::from(self).saturating_add(1)
            }

            fn from_code(code: u64) -> Self {
                (code - 1) as Self
            }
        })+
    };
}

coded_as_next_number!(u16, u32, u64);

/// A measured time is in milliseconds, and is a whole number of nanoseconds. Any other value has its
/// inverted bits as its code, and only those of a NaN could pass for nanoseconds.
impl Coded for f64 {
    fn code(self) -> u64 {
        let nanos = (self * 1e6 + 0.5) as u64;
        let is_time = nanos < MOST_NANOS && Self::from_code(nanos + 1).to_bits() == self.to_bits();
        if is_time { nanos + 1 } else { !self.to_bits() }
    }

    fn from_code(code: u64) -> Self {
        if code <= MOST_NANOS { (code - 1) as f64 / 1e6 } else { Self::from_bits(!code) }
    }
}

impl<T: Coded> NumberColumn<T> {
    #[inline]
    pub fn get(&self, index: usize) -> Option<T> {
        let code = self.codes.get(index);
        if code == UNKNOWN { None } else { Some(T::from_code(code)) }
    }

    #[inline]
    pub fn set(&mut self, index: usize, value: Option<T>) {
        self.codes.set(index, value.map_or(UNKNOWN, T::code));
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

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use proptest::prelude::*;

    use super::*;
    use crate::base::clock::millis;
    use crate::base::seed::property_config;

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn any_number_comes_back_bit_for_bit(
            number in prop_oneof![any::<f64>(), Just(-0.0), Just(f64::INFINITY), Just(f64::NAN)],
        ) {
            let mut column = NumberColumn::default();
            column.set(0, Some(number));
            prop_assert_eq!(column.get(0).map(f64::to_bits), Some(number.to_bits()));
        }

        #[test]
        fn a_measured_time_has_a_small_code(nanos in 0..MOST_NANOS) {
            let time = millis(Duration::from_nanos(nanos));
            prop_assert_eq!((time.code(), f64::from_code(nanos + 1)), (nanos + 1, time));
        }
    }
}
