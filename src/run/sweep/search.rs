//! The order in which a search tries a series of points.

/// A narrow pass is tried again with this many other seeds. A point that is right at the limit then
/// passes all four of its runs only one time in sixteen.
pub const FURTHER_SEEDS: u64 = 3;

/// A binary search for the last point that passes, given that none passes after one has failed.
pub struct Bisection {
    /// Every point before `low` passes, and every point from `high` on fails.
    low: usize,
    high: usize,
}

impl Bisection {
    pub fn new(num_points: usize) -> Self {
        Self { low: 0, high: num_points }
    }

    /// Returns None once the search is over.
    pub fn next_point(&self) -> Option<usize> {
        if self.low < self.high { Some((self.low + self.high - 1) / 2) } else { None }
    }

    pub fn record(&mut self, point: usize, has_passed: bool) {
        if has_passed {
            self.low = point + 1;
        } else {
            self.high = point;
        }
    }
}

/// The most points that a search of this many tries.
pub fn most_points_tried(num_points: usize) -> usize {
    num_points.ilog2() as usize + 1
}
