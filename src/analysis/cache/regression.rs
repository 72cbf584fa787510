//! A linear fit by least absolute error, which a few slow requests cannot pull away.

pub const TERMS: usize = 5;
const ROUNDS: usize = 12;
/// Keeps a term that never varies from breaking the fit. Its standard error comes out huge.
const RIDGE: f64 = 1e-9;
/// No residual counts as smaller, in the unit of the values.
const RESOLUTION: f64 = 0.05;

pub type Terms = [f64; TERMS];
type Matrix = [Terms; TERMS];

pub struct Fit {
    pub weights: Terms,
    pub standard_errors: Terms,
    pub mean_error: f64,
}

pub fn fit(samples: &[(Terms, f64)]) -> Fit {
    let error = |weights: &Terms, (terms, value): &(Terms, f64)| {
        (value - dot(weights, terms)).abs().max(RESOLUTION)
    };
    let (mut weights, inverse) = weighted_squares(samples, |_| 1.0);
    for _ in 0..ROUNDS {
        weights = weighted_squares(samples, |sample| 1.0 / error(&weights, sample)).0;
    }
    let mean_error =
        samples.iter().map(|sample| error(&weights, sample)).sum::<f64>() / samples.len() as f64;
    // With normal noise, the median's standard error is π/2 of the mean absolute error, over √n.
    let standard_errors = std::array::from_fn(|term| {
        std::f64::consts::FRAC_PI_2 * mean_error * inverse[term][term].abs().sqrt()
    });
    Fit { weights, standard_errors, mean_error }
}

fn dot(a: &Terms, b: &Terms) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4]
}

fn add_scaled(sum: &mut Terms, terms: &Terms, scale: f64) {
    sum.iter_mut().zip(terms).for_each(|(sum, term)| *sum += scale * term);
}

/// The weights, and the inverse of the normal matrix.
fn weighted_squares(
    samples: &[(Terms, f64)],
    importance: impl Fn(&(Terms, f64)) -> f64,
) -> (Terms, Matrix) {
    let (mut normal, mut moments) = (diagonal(RIDGE), [0.0; TERMS]);
    for sample @ (terms, value) in samples {
        let importance = importance(sample);
        add_scaled(&mut moments, terms, importance * value);
        normal
            .iter_mut()
            .zip(terms)
            .filter(|(_, term)| **term != 0.0)
            .for_each(|(row, term)| add_scaled(row, terms, importance * term));
    }
    let inverse = invert(normal);
    (inverse.map(|row| dot(&row, &moments)), inverse)
}

fn diagonal(value: f64) -> Matrix {
    std::array::from_fn(|row| std::array::from_fn(|column| if row == column { value } else { 0.0 }))
}

/// Gauss-Jordan, which needs no pivoting on a positive definite matrix.
fn invert(mut matrix: Matrix) -> Matrix {
    let mut inverse = diagonal(1.0);
    for pivot in 0..TERMS {
        let size = matrix[pivot][pivot].max(RIDGE);
        let [own, other] = [matrix[pivot], inverse[pivot]].map(|row| row.map(|cell| cell / size));
        for row in 0..TERMS {
            let factor = matrix[row][pivot];
            add_scaled(&mut matrix[row], &own, -factor);
            add_scaled(&mut inverse[row], &other, -factor);
        }
        (matrix[pivot], inverse[pivot]) = (own, other);
    }
    inverse
}
