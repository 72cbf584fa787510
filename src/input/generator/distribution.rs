//! The five distributions that sizes are drawn from.

use rand::RngExt;
use rand_distr::{LogNormal, Poisson, Zeta};

use super::MOST_TOKENS;
use super::section::{Section, suggestion};
use crate::base::error::Result;
use crate::base::seed::Rng;

const NAMES: [&str; 5] = ["constant", "uniform", "zipf", "poisson", "lognormal"];
const DEFAULT_MEDIAN_RATIO: f64 = 0.85;

#[derive(Debug)]
pub struct Distribution {
    shape: Shape,
    max: u32,
}

#[derive(Debug)]
enum Shape {
    Constant,
    Uniform { min: u32 },
    Zipf(Zeta<f64>),
    Poisson(Poisson<f64>),
    LogNormal(LogNormal<f64>),
}

impl Distribution {
    pub const ZERO: Self = Self { shape: Shape::Constant, max: 0 };

    pub fn parse(parent: &Section, key: &str) -> Result<Self> {
        let size = |section: &Section, key, least: u32| {
            section.whole_number(key, least.into(), MOST_TOKENS).map(|size| size as u32)
        };
        if !parent.get(key)?.is_object() {
            return Ok(Self { shape: Shape::Constant, max: size(parent, key, 0)? });
        }
        let every_key = [
            "distribution",
            "value",
            "min",
            "max",
            "alpha",
            "average",
            "median_ratio",
            "mean",
            "sigma",
        ];
        let section = parent.section(key)?.allowing(&every_key)?;
        let with =
            |keys: &[&str]| parent.section(key)?.allowing(&[&["distribution"], keys].concat());
        let cap = || if section.has("max") { size(&section, "max", 1) } else { Ok(u32::MAX) };
        let rejected = |error: &dyn std::error::Error| {
            parent.invalid(key, &format!("cannot be drawn: {error}"))
        };

        let (shape, max) = match section.text("distribution")?.trim().to_lowercase().as_str() {
            "constant" => (Shape::Constant, size(&with(&["value"])?, "value", 0)?),
            "uniform" => {
                let min = size(&with(&["min", "max"])?, "min", 0)?;
                (Shape::Uniform { min }, size(&section, "max", min)?)
            }
            "zipf" => {
                let alpha =
                    with(&["alpha", "max"])?.number("alpha", "a number above 1", |n| n > 1.0)?;
                (Shape::Zipf(Zeta::new(alpha).map_err(|error| rejected(&error))?), cap()?)
            }
            "poisson" => {
                let mean =
                    with(&["alpha", "max"])?.number("alpha", "a number above 0", |n| n > 0.0)?;
                (Shape::Poisson(Poisson::new(mean).map_err(|error| rejected(&error))?), cap()?)
            }
            "lognormal" => {
                let (mu, sigma) =
                    normal_behind(&with(&["average", "median_ratio", "mean", "sigma", "max"])?)?;
                (
                    Shape::LogNormal(LogNormal::new(mu, sigma).map_err(|error| rejected(&error))?),
                    cap()?,
                )
            }
            other => {
                let problem = format!("is {other:?}, which is not a known distribution");
                return Err(section
                    .invalid("distribution", &problem)
                    .hint(suggestion(other, &NAMES)));
            }
        };
        Ok(Self { shape, max })
    }

    pub fn sample(&self, rng: &mut Rng) -> u32 {
        let drawn: f64 = match &self.shape {
            Shape::Constant => return self.max,
            Shape::Uniform { min } => return rng.random_range(*min..=self.max),
            Shape::Zipf(zeta) => rng.sample(zeta),
            Shape::Poisson(poisson) => rng.sample(poisson),
            Shape::LogNormal(lognormal) => rng.sample(lognormal),
        };
        (drawn.round() as u32).min(self.max)
    }
}

/// The mean and deviation of a lognormal's logarithm.
fn normal_behind(section: &Section) -> Result<(f64, f64)> {
    let direct = section.has("mean") || section.has("sigma");
    if direct {
        if let Some(key) = ["average", "median_ratio"].into_iter().find(|key| section.has(key)) {
            return Err(section.invalid(key, "cannot be combined with `mean` and `sigma`"));
        }
        let mean = section.number("mean", "a number", |_| true)?;
        return Ok((mean, section.number("sigma", "a number from 0", |n| n >= 0.0)?));
    }
    let average = section.number("average", "a number above 0", |n| n > 0.0)?;
    let ratio = match section.has("median_ratio") {
        true => {
            section.number("median_ratio", "a number between 0 and 1", |n| n > 0.0 && n < 1.0)?
        }
        false => DEFAULT_MEDIAN_RATIO,
    };
    Ok(((average * ratio).ln(), (-2.0 * ratio.ln()).sqrt()))
}
