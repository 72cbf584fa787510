//! A linear fit by least absolute error, which a few slow requests cannot pull away.
//!
//! The method is iteratively reweighted least squares. Each round weights an observation by the
//! inverse of its residual in the round before, which makes its squared error count as an absolute
//! one.

use std::f64::consts::FRAC_PI_2;

const NUM_TERMS: usize = 5;
const ROUNDS: usize = 12;
/// This is added to the normal matrix's diagonal, so that a term that never varies does not break
/// the fit. Such a term's standard error comes out huge.
const RIDGE: f64 = 1e-9;
/// No residual counts as smaller than this, in the unit of the values.
const RESOLUTION: f64 = 0.05;

/// One number for each term of the linear model.
pub type Terms = [f64; NUM_TERMS];
type Matrix = [Terms; NUM_TERMS];

pub struct Observation {
    pub terms: Terms,
    pub value: f64,
}

pub struct Fit {
    pub coefficients: Terms,
    pub standard_errors: Terms,
    /// The mean absolute residual.
    pub mean_error: f64,
}

pub fn fit(observations: &[Observation]) -> Fit {
    let unweighted = least_squares(observations, |_| 1.0);
    let mut coefficients = unweighted.coefficients;
    for _ in 0..ROUNDS {
        let weight_of = |observation: &Observation| 1.0 / residual(&coefficients, observation);
        coefficients = least_squares(observations, weight_of).coefficients;
    }
    let total_error: f64 =
        observations.iter().map(|observation| residual(&coefficients, observation)).sum();
    let mean_error = total_error / observations.len() as f64;
    // With normal noise, the median's standard error is π/2 of the mean absolute error, over √n.
    let standard_errors = std::array::from_fn(|term| {
        FRAC_PI_2 * mean_error * unweighted.inverse_normal[term][term].abs().sqrt()
    });
    Fit { coefficients, standard_errors, mean_error }
}

fn residual(coefficients: &Terms, observation: &Observation) -> f64 {
    (observation.value - dot(coefficients, &observation.terms)).abs().max(RESOLUTION)
}

struct LeastSquares {
    coefficients: Terms,
    /// The inverse of the normal matrix.
    inverse_normal: Matrix,
}

/// Solves weighted least squares by the normal equations.
fn least_squares(
    observations: &[Observation],
    weight_of: impl Fn(&Observation) -> f64,
) -> LeastSquares {
    let mut normal = diagonal(RIDGE);
    let mut moments = [0.0; NUM_TERMS];
    for observation in observations {
        let weight = weight_of(observation);
        let terms = &observation.terms;
        add_scaled(&mut moments, terms, weight * observation.value);
        for (row, &term) in normal.iter_mut().zip(terms) {
            if term != 0.0 {
                add_scaled(row, terms, weight * term);
            }
        }
    }
    let inverse_normal = invert(normal);
    LeastSquares { coefficients: inverse_normal.map(|row| dot(&row, &moments)), inverse_normal }
}

/// Inverts by Gauss-Jordan elimination, which needs no row swaps on a positive definite matrix.
fn invert(mut matrix: Matrix) -> Matrix {
    let mut inverse = diagonal(1.0);
    for pivot in 0..NUM_TERMS {
        let divisor = matrix[pivot][pivot].max(RIDGE);
        let matrix_row = matrix[pivot].map(|cell| cell / divisor);
        let inverse_row = inverse[pivot].map(|cell| cell / divisor);
        for row in 0..NUM_TERMS {
            let factor = matrix[row][pivot];
            add_scaled(&mut matrix[row], &matrix_row, -factor);
            add_scaled(&mut inverse[row], &inverse_row, -factor);
        }
        matrix[pivot] = matrix_row;
        inverse[pivot] = inverse_row;
    }
    inverse
}

fn diagonal(value: f64) -> Matrix {
    let mut matrix = [[0.0; NUM_TERMS]; NUM_TERMS];
    for (index, row) in matrix.iter_mut().enumerate() {
        row[index] = value;
    }
    matrix
}

fn dot(a: &Terms, b: &Terms) -> f64 {
    a[0] * b[0] + a[1] * b[1] + a[2] * b[2] + a[3] * b[3] + a[4] * b[4]
}

fn add_scaled(sums: &mut Terms, terms: &Terms, scale: f64) {
    for (sum, term) in sums.iter_mut().zip(terms) {
        *sum += scale * term;
    }
}
