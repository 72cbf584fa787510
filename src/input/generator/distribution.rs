//! The distributions that sizes are drawn from.

use std::fmt::Display;

use rand::RngExt;
use rand_distr::{LogNormal, Poisson, Zeta};

use super::config::ConfigSection;
use super::limits::MAX_TOKENS;
use crate::base::error::Result;
use crate::base::seed::Rng;
use crate::base::text::suggestion;

const NAMES: [&str; 6] = ["constant", "uniform", "zipf", "poisson", "lognormal", "sequence"];
/// The keys of all the distributions together.
const ALL_KEYS: [&str; 10] = [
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
const LOGNORMAL_KEYS: [&str; 6] =
    ["distribution", "average", "median_ratio", "mean", "sigma", "max"];
/// A lognormal's median over its average, unless the config gives it.
const DEFAULT_MEDIAN_RATIO: f64 = 0.85;

/// A distribution of whole numbers. An unbounded one's draws are clamped to its `max`.
#[derive(Debug)]
pub enum Distribution {
    Constant(u32),
    /// Both bounds are included.
    Uniform {
        min: u32,
        max: u32,
    },
    /// Zipf's law without an upper bound, which is the zeta distribution.
    Zipf {
        zeta: Zeta<f64>,
        max: u32,
    },
    Poisson {
        poisson: Poisson<f64>,
        max: u32,
    },
    LogNormal {
        lognormal: LogNormal<f64>,
        max: u32,
    },
    /// Values that the conversations take in turn. There is at least one.
    Sequence(Vec<u32>),
}

impl Distribution {
    /// Reads the distribution under `key`, or returns the constant `default` if there is none.
    pub fn parse_or(parent: &ConfigSection, key: &str, default: u32) -> Result<Self> {
        if parent.has(key) { Self::parse(parent, key) } else { Ok(Self::Constant(default)) }
    }

    /// Reads the distribution under `key`. A bare number is a constant.
    pub fn parse(parent: &ConfigSection, key: &str) -> Result<Self> {
        if !parent.get(key)?.is_object() {
            return Ok(Self::Constant(parse_size(parent, key, 0)?));
        }
        let section = parent.section(key)?;
        // This check comes first so that a misspelt `distribution` key is reported as such.
        section.allow_only(&ALL_KEYS)?;
        let cannot_draw =
            |error: &dyn Display| parent.invalid(key, &format!("cannot be drawn: {error}"));

        match section.text("distribution")?.trim().to_lowercase().as_str() {
            "constant" => {
                section.allow_only(&["distribution", "value"])?;
                Ok(Self::Constant(parse_size(&section, "value", 0)?))
            }
            "uniform" => {
                section.allow_only(&["distribution", "min", "max"])?;
                let min = parse_size(&section, "min", 0)?;
                let max = parse_size(&section, "max", min)?;
                Ok(Self::Uniform { min, max })
            }
            "zipf" => {
                section.allow_only(&["distribution", "alpha", "max"])?;
                let alpha = section.number("alpha", "a number above 1", |n| n > 1.0)?;
                let zeta = Zeta::new(alpha).map_err(|error| cannot_draw(&error))?;
                Ok(Self::Zipf { zeta, max: parse_optional_max(&section)? })
            }
            "poisson" => {
                section.allow_only(&["distribution", "alpha", "max"])?;
                let mean = section.number("alpha", "a number above 0", |n| n > 0.0)?;
                let poisson = Poisson::new(mean).map_err(|error| cannot_draw(&error))?;
                Ok(Self::Poisson { poisson, max: parse_optional_max(&section)? })
            }
            "lognormal" => {
                section.allow_only(&LOGNORMAL_KEYS)?;
                let UnderlyingNormal { mean, sigma } = UnderlyingNormal::parse(&section)?;
                let lognormal = LogNormal::new(mean, sigma).map_err(|error| cannot_draw(&error))?;
                Ok(Self::LogNormal { lognormal, max: parse_optional_max(&section)? })
            }
            "sequence" => {
                section.allow_only(&["distribution", "values"])?;
                Ok(Self::Sequence(parse_values(&section)?))
            }
            other => {
                let problem = format!("is {other:?}, which is not a known distribution");
                Err(section.invalid("distribution", &problem).hint(suggestion(other, &NAMES)))
            }
        }
    }

    /// Draws a size for the conversation or document at `index`. Only a sequence uses the index.
    pub fn sample(&self, rng: &mut Rng, index: usize) -> u32 {
        match self {
            Self::Constant(value) => *value,
            Self::Uniform { min, max } => rng.random_range(*min..=*max),
            Self::Zipf { zeta, max } => round_and_clamp(rng.sample(zeta), *max),
            Self::Poisson { poisson, max } => round_and_clamp(rng.sample(poisson), *max),
            Self::LogNormal { lognormal, max } => round_and_clamp(rng.sample(lognormal), *max),
            Self::Sequence(values) => values[index % values.len()],
        }
    }
}

fn round_and_clamp(drawn: f64, max: u32) -> u32 {
    (drawn.round() as u32).min(max)
}

fn parse_size(section: &ConfigSection, key: &str, min: u32) -> Result<u32> {
    Ok(section.whole_number(key, min.into(), MAX_TOKENS)? as u32)
}

fn parse_optional_max(section: &ConfigSection) -> Result<u32> {
    if section.has("max") { parse_size(section, "max", 1) } else { Ok(u32::MAX) }
}

fn parse_values(section: &ConfigSection) -> Result<Vec<u32>> {
    match serde_json::from_value::<Vec<u32>>(section.get("values")?.clone()) {
        Ok(values) if !values.is_empty() => Ok(values),
        _ => Err(section.invalid("values", "must be a list of whole numbers")),
    }
}

/// The mean and standard deviation of a lognormal's logarithm.
struct UnderlyingNormal {
    mean: f64,
    sigma: f64,
}

impl UnderlyingNormal {
    /// A config gives either `mean` and `sigma`, or the lognormal's own `average`.
    fn parse(section: &ConfigSection) -> Result<Self> {
        if !section.has("mean") && !section.has("sigma") {
            return Self::from_average(section);
        }
        for key in ["average", "median_ratio"] {
            if section.has(key) {
                return Err(section.invalid(key, "cannot be combined with `mean` and `sigma`"));
            }
        }
        let mean = section.number("mean", "a number", |_| true)?;
        let sigma = section.number("sigma", "a number from 0", |n| n >= 0.0)?;
        Ok(Self { mean, sigma })
    }

    fn from_average(section: &ConfigSection) -> Result<Self> {
        let average = section.number("average", "a number above 0", |n| n > 0.0)?;
        let median_ratio = if section.has("median_ratio") {
            section.number("median_ratio", "a number between 0 and 1", |n| n > 0.0 && n < 1.0)?
        } else {
            DEFAULT_MEDIAN_RATIO
        };
        // A lognormal's median is exp(mean), and its average is exp(mean + sigma^2 / 2).
        let median = average * median_ratio;
        Ok(Self { mean: median.ln(), sigma: (-2.0 * median_ratio.ln()).sqrt() })
    }
}
