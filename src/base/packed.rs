//! Long lists of whole numbers that take only as many bytes each as the largest of them needs.
//!
//! Most of a request's counts fit in a byte or two, and a run can have ten million requests.

const WORD_BYTES: usize = size_of::<u64>();
const GROWTH_BYTES: usize = 256;

/// Every index that has not been set holds zero, so a list of zeros takes no room.
#[derive(Default)]
pub struct Packed {
    /// A whole word follows the start of each number that was set, so one read gets any of them.
    bytes: Vec<u8>,
    /// The bytes for one number.
    width: usize,
    /// The largest number that fits in that width.
    largest: u64,
}

/// A `Packed` whose numbers have 32 bits, as counts of tokens do.
#[derive(Default)]
pub struct PackedCounts(Packed);

impl Packed {
    #[inline]
    pub fn get(&self, index: usize) -> u64 {
        match self.bytes.get(index * self.width..).and_then(<[u8]>::first_chunk) {
            Some(word) => u64::from_le_bytes(*word) & self.largest,
            None => 0,
        }
    }

    #[inline]
    pub fn set(&mut self, index: usize, number: u64) {
        if number > self.largest {
            self.widen_for(number);
        }
        let start = index * self.width;
        if self.bytes.len() < start + WORD_BYTES {
            if number == 0 {
                return;
            }
            self.bytes.resize(start + GROWTH_BYTES, 0);
        }
        let word = self.bytes[start..].first_chunk_mut().expect("there is room by now");
        *word = (u64::from_le_bytes(*word) & !self.largest | number).to_le_bytes();
    }

    #[cold]
    fn widen_for(&mut self, number: u64) {
        let width = WORD_BYTES - number.leading_zeros() as usize / 8;
        let largest = u64::MAX >> (8 * (WORD_BYTES - width));
        let mut wider = Self { bytes: Vec::new(), width, largest };
        for index in 0..self.bytes.len() / self.width.max(1) {
            wider.set(index, self.get(index));
        }
        *self = wider;
    }
}

impl PackedCounts {
    #[inline]
    pub fn get(&self, index: usize) -> u32 {
        self.0.get(index) as u32
    }

    #[inline]
    pub fn set(&mut self, index: usize, count: u32) {
        self.0.set(index, count.into());
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn it_holds_what_a_plain_list_does(
            changes in prop::collection::vec((0..300usize, any::<u64>(), 0..=64u32), 0..60),
        ) {
            let mut plain = [0; 600];
            let mut packed = Packed::default();
            for (index, bits, shift) in changes {
                plain[index] = bits.unbounded_shr(shift);
                packed.set(index, plain[index]);
                prop_assert_eq!(std::array::from_fn(|index| packed.get(index)), plain);
            }
        }
    }
}
