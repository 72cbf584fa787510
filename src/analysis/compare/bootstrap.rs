//! Estimating the noise in a difference between the sides, by a cluster bootstrap.
//!
//! It resamples whole conversations. The turns of one conversation are alike, so resampling single
//! requests would make the intervals too narrow.

use rand::RngExt;
use rayon::prelude::*;

use crate::analysis::interval::{Scale, sample_variance, student_t};
use crate::analysis::statistic::mean;
use crate::base::seed;

/// This many resamples give a standard error to within 5%.
const RESAMPLES: u64 = 200;

/// A figure in each of A's runs, and in each of B's.
pub type ValuesByRun = [Option<Vec<f64>>; 2];

pub struct Bootstrap {
    /// The figure's mean over A's runs and over B's, in each resample.
    resamples: Vec<[f64; 2]>,
    num_conversations: usize,
}

impl Bootstrap {
    /// `weighted` gives the figure when each conversation counts as many times as its weight says.
    pub fn of(
        num_conversations: usize,
        weighted: impl Fn(&[f64]) -> ValuesByRun + Sync,
    ) -> Option<Self> {
        if num_conversations < 2 {
            return None;
        }
        let resample = |number| {
            let mut rng = seed::rng(0, "resample", &[number]);
            let mut times_drawn = vec![0.0; num_conversations];
            for _ in 0..num_conversations {
                times_drawn[rng.random_range(..num_conversations)] += 1.0;
            }
            let [a, b] = weighted(&times_drawn);
            Some([mean(&a?)?, mean(&b?)?])
        };
        let resamples = (0..RESAMPLES).into_par_iter().map(resample).collect::<Option<_>>()?;
        Some(Self { resamples, num_conversations })
    }

    /// Half the width of the 95% interval for B less A, on this scale.
    pub fn half_width(&self, scale: Scale) -> Option<f64> {
        let differences: Vec<f64> =
            self.resamples.iter().map(|&[a, b]| scale.apply(b) - scale.apply(a)).collect();
        // Resampling n items understates their variance by a factor of (n - 1) / n.
        let count = self.num_conversations as f64;
        let degrees = count - 1.0;
        let variance = sample_variance(&differences)? * count / degrees;
        Some(student_t(degrees) * variance.sqrt())
    }
}
