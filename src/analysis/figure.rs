//! The names by which SLOs and comparisons ask for a figure: `ttft_ms.p90`, `success_rate`.

use super::Window;
use super::stats::quantile;
use super::window::{Field, ITL, METRICS};
use crate::base::text::suggestion;

type WholeRun = fn(&Window) -> Option<f64>;

const WHOLE_RUN: [(&str, WholeRun); 11] = [
    ("success_rate", |window| window.success_rate),
    ("error_rate", |window| window.error_rate),
    ("hit_rate", |window| window.hit_rate),
    ("requests_per_sec", |window| window.requests_per_sec),
    ("output_tokens_per_sec", |window| window.output_tokens_per_sec),
    ("input_tokens_per_sec", |window| window.input_tokens_per_sec),
    ("uncached_tokens_per_sec", |window| window.uncached_tokens_per_sec),
    ("cached_tokens_per_sec", |window| window.cached_tokens_per_sec),
    ("weighted_tokens_per_sec", |window| window.weighted_tokens_per_sec),
    ("goodput_per_sec", |window| window.goodput_per_sec),
    ("goodput_share", |window| window.goodput_share),
];

#[derive(Clone, Copy, Debug)]
pub enum Figure {
    WholeRun(&'static str, WholeRun),
    PerRequest(&'static str, Field, Statistic),
    /// It is kept as a histogram, and not by request.
    Itl(Statistic),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Statistic {
    Mean,
    /// From 0 for the least to 1 for the greatest.
    Quantile(f64),
}

impl Figure {
    /// A metric without a statistic gets the `default` one.
    pub fn parse(text: &str, default: Option<Statistic>) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if let Some(&(name, read)) = WHOLE_RUN.iter().find(|(name, _)| *name == text) {
            return Ok(Self::WholeRun(name, read));
        }
        let (name, statistic) =
            text.split_once('.').map_or((text.as_str(), None), |(name, rest)| (name, Some(rest)));
        let statistic = || match statistic {
            Some(statistic) => Statistic::parse(statistic),
            None => default.ok_or(format!("{name} needs a statistic, as in {name}.p90")),
        };
        if name == ITL {
            return statistic().map(Self::Itl);
        }
        let (name, field) = per_request(name).map_err(|_| {
            let names = METRICS
                .iter()
                .map(|(name, _)| *name)
                .chain([ITL])
                .chain(WHOLE_RUN.map(|(name, _)| name));
            match WHOLE_RUN.iter().any(|(known, _)| *known == name) {
                true => format!("{name} is one figure for the whole run, and takes no statistic"),
                false => unknown(name, names),
            }
        })?;
        Ok(Self::PerRequest(name, field, statistic()?))
    }

    pub fn name(&self) -> String {
        match self {
            Self::WholeRun(name, _) => name.to_string(),
            Self::PerRequest(name, _, statistic) => format!("{name}.{}", statistic.name()),
            Self::Itl(statistic) => format!("{ITL}.{}", statistic.name()),
        }
    }

    pub fn is_better_higher(&self) -> bool {
        let name = self.name();
        name != "error_rate"
            && ["_per_sec", "_rate", "_share"].iter().any(|part| name.contains(part))
            || name.starts_with("cached_tokens")
    }
}

pub fn per_request(name: &str) -> Result<(&'static str, Field), String> {
    METRICS
        .into_iter()
        .find(|(known, _)| *known == name)
        .ok_or_else(|| unknown(name, METRICS.map(|(name, _)| name)))
}

fn unknown<'a>(name: &str, known: impl IntoIterator<Item = &'a str>) -> String {
    format!("there is no figure {name:?} here; {}", suggestion(name, &Vec::from_iter(known)))
}

impl Statistic {
    pub const MEDIAN: Self = Self::Quantile(0.5);

    fn parse(text: &str) -> Result<Self, String> {
        let percentile = || {
            text.strip_prefix('p')?.parse().ok().filter(|percent| (0.0..=100.0).contains(percent))
        };
        match text {
            "mean" => Ok(Self::Mean),
            "min" => Ok(Self::Quantile(0.0)),
            "median" => Ok(Self::MEDIAN),
            "max" => Ok(Self::Quantile(1.0)),
            _ => percentile()
                .map(|percent: f64| Self::Quantile(percent / 100.0))
                .ok_or(format!("{text:?} is not mean, min, max or a percentile such as p90")),
        }
    }

    fn name(&self) -> String {
        match *self {
            Self::Mean => "mean".into(),
            Self::Quantile(0.0) => "min".into(),
            Self::Quantile(1.0) => "max".into(),
            Self::Quantile(share) => format!("p{}", (share * 1e8).round() / 1e6),
        }
    }

    /// As in the tables, p99 and what lies further out takes a sample beyond it.
    pub fn fewest_samples(&self) -> usize {
        match *self {
            Self::Quantile(share) if (1e-9..0.0101).contains(&share.min(1.0 - share)) => {
                (1.0 / share.min(1.0 - share)).round() as usize
            }
            _ => 1,
        }
    }

    pub fn of(&self, values: Vec<f64>) -> Option<f64> {
        match *self {
            Self::Mean => {
                (!values.is_empty()).then(|| values.iter().sum::<f64>() / values.len() as f64)
            }
            Self::Quantile(share) => quantile(values, share),
        }
    }
}
