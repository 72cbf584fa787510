//! The distributions that sizes are drawn from.

use rand::RngExt;
use rand_distr::{LogNormal, Poisson, Zeta};

use super::MOST_TOKENS;
use super::section::Section;
use crate::base::error::Result;
use crate::base::seed::Rng;
use crate::base::text::suggestion;

const NAMES: [&str; 6] = ["constant", "uniform", "zipf", "poisson", "lognormal", "sequence"];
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
    Sequence(Vec<u32>),
}

impl Distribution {
    pub fn parse_or(parent: &Section, key: &str, absent: u32) -> Result<Self> {
        if parent.has(key) {
            Self::parse(parent, key)
        } else {
            Ok(Self { shape: Shape::Constant, max: absent })
        }
    }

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
            "values",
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
            "sequence" => {
                let values: Option<Vec<u32>> =
                    serde_json::from_value(with(&["values"])?.get("values")?.clone()).ok();
                let values = values.filter(|values| !values.is_empty());
                (
                    Shape::Sequence(values.ok_or_else(|| {
                        section.invalid("values", "must be a list of whole numbers")
                    })?),
                    u32::MAX,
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

    /// A sequence gives each conversation, by its `position`, the next of its values.
    pub fn sample(&self, rng: &mut Rng, position: usize) -> u32 {
        let drawn: f64 = match &self.shape {
            Shape::Constant => return self.max,
            Shape::Uniform { min } => return rng.random_range(*min..=self.max),
            Shape::Sequence(values) => return values[position % values.len()],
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
