//! 95% intervals from a few values.

/// The variance is the sample's, which takes two values.
pub fn mean_and_variance(values: &[f64]) -> (f64, Option<f64>) {
    let count = values.len() as f64;
    let mean = values.iter().sum::<f64>() / count;
    (
        mean,
        (count > 1.0).then(|| {
            values.iter().map(|value| (value - mean).powi(2)).sum::<f64>() / (count - 1.0)
        }),
    )
}

/// The 97.5th percentile of Student's distribution, to within 0.3%.
pub fn student_t(degrees: f64) -> f64 {
    const FIRST: [f64; 5] = [12.706, 4.303, 3.182, 2.776, 2.571];
    // Rounding the degrees down errs on the wide side.
    let whole = (degrees + 1e-9).floor().max(1.0);
    FIRST.get(whole as usize - 1).copied().unwrap_or(1.96 + 2.373 / whole + 3.25 / whole.powi(2))
}

/// Half of Welch's interval for the difference of two means. A lone run is taken to vary as the
/// other side's do.
pub fn between_runs(a: &[f64], b: &[f64]) -> Option<f64> {
    let [(a, a_variance), (b, b_variance)] =
        [a, b].map(|values| (values.len() as f64, mean_and_variance(values).1));
    let (Some(a_part), Some(b_part)) =
        (a_variance.map(|variance| variance / a), b_variance.map(|variance| variance / b))
    else {
        return Some(
            student_t(a + b - 2.0) * (a_variance.or(b_variance)? * (1.0 / a + 1.0 / b)).sqrt(),
        );
    };
    let degrees =
        (a_part + b_part).powi(2) / (a_part.powi(2) / (a - 1.0) + b_part.powi(2) / (b - 1.0));
    Some(student_t(degrees) * (a_part + b_part).sqrt())
}
