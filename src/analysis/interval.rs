//! 95% confidence intervals from a few values.

/// What a difference is taken of.
#[derive(Clone, Copy)]
pub enum Scale {
    Linear,
    /// A difference of logarithms is a ratio, whose interval cannot reach zero.
    Logarithmic,
}

impl Scale {
    pub fn apply(self, value: f64) -> f64 {
        match self {
            Scale::Linear => value,
            Scale::Logarithmic => value.ln(),
        }
    }
}

/// The variance of a sample, which takes at least two values.
pub fn sample_variance(values: &[f64]) -> Option<f64> {
    if values.len() < 2 {
        return None;
    }
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    let squares: f64 = values.iter().map(|value| (value - mean).powi(2)).sum();
    Some(squares / (count - 1.0))
}

/// The 97.5th percentile of Student's t distribution, to within 0.3%.
pub fn student_t(degrees_of_freedom: f64) -> f64 {
    /// The percentile for 1 to 5 degrees of freedom.
    const TABLE: [f64; 5] = [12.706, 4.303, 3.182, 2.776, 2.571];
    // Rounding the degrees down errs on the side of a wide interval.
    let degrees = (degrees_of_freedom + 1e-9).floor().max(1.0);
    match TABLE.get(degrees as usize - 1) {
        Some(&percentile) => percentile,
        // With more degrees, the percentile nears the normal distribution's 1.96.
        None => 1.96 + 2.373 / degrees + 3.25 / degrees.powi(2),
    }
}

/// Half the width of the interval for the mean of a sample, which takes at least two values.
pub fn margin_of_mean(values: &[f64]) -> Option<f64> {
    let count = values.len() as f64;
    Some(student_t(count - 1.0) * (sample_variance(values)? / count).sqrt())
}

/// Half the width of Welch's interval for the difference between the means of `a` and `b`, which
/// have a value for each run. It is None if both sides have a single run.
pub fn between_runs(a: &[f64], b: &[f64]) -> Option<f64> {
    let a_count = a.len() as f64;
    let b_count = b.len() as f64;
    match (sample_variance(a), sample_variance(b)) {
        (Some(a_variance), Some(b_variance)) => {
            let a_part = a_variance / a_count;
            let b_part = b_variance / b_count;
            // This is the Welch-Satterthwaite equation.
            let degrees = (a_part + b_part).powi(2)
                / (a_part.powi(2) / (a_count - 1.0) + b_part.powi(2) / (b_count - 1.0));
            Some(student_t(degrees) * (a_part + b_part).sqrt())
        }
        // A single run is taken to vary as the other side's runs do.
        (Some(variance), None) | (None, Some(variance)) => {
            let standard_error = (variance * (1.0 / a_count + 1.0 / b_count)).sqrt();
            Some(student_t(a_count + b_count - 2.0) * standard_error)
        }
        (None, None) => None,
    }
}
