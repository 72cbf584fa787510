//! A Fenwick tree, which changes an entry or sums a run of entries in logarithmic time.

/// Its places count from 1.
pub struct Fenwick {
    sums: Vec<i64>,
    total: i64,
}

impl Fenwick {
    pub fn new(places: usize) -> Self {
        Self { sums: vec![0; places + 1], total: 0 }
    }

    pub fn add(&mut self, place: u32, amount: i64) {
        self.total += amount;
        let mut index = place as usize;
        while let Some(sum) = self.sums.get_mut(index) {
            *sum += amount;
            index += 1 << index.trailing_zeros();
        }
    }

    pub fn sum_after(&self, place: u32) -> i64 {
        let mut sum = self.total;
        let mut index = place as usize;
        while index > 0 {
            sum -= self.sums[index];
            index &= index - 1;
        }
        sum
    }
}
