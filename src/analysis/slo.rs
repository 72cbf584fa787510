//! SLOs, goodput and token weights: their spelling, and how a run is judged by them.

use std::str::FromStr;

use serde::Serialize;

use super::figure::{Figure, Statistic, per_request};
use super::stats::bucket_statistic;
use super::window::{Field, Members};
use super::{Tokens, Window};
use crate::base::error::{self, Error};
use crate::base::text::{counted, grouped};
use crate::records::{Buckets, Record};

#[derive(Clone, Copy, Debug)]
struct Bound {
    is_upper: bool,
    is_strict: bool,
    limit: f64,
}

impl Bound {
    /// Splits `name<=5` into the name and the bound.
    fn parse(text: &str) -> Result<(&str, Self), String> {
        let at = text.find(['<', '>']).ok_or(
            "expected a figure, one of <= >= < >, and a number; in a shell, put quotes around them",
        )?;
        let (name, rest) = (text[..at].trim(), &text[at + 1..]);
        let number = rest.trim_start_matches('=').trim();
        let (digits, scale) =
            number.strip_suffix('%').map_or((number, 1.0), |digits| (digits.trim(), 100.0));
        let limit = digits
            .parse::<f64>()
            .ok()
            .filter(|limit| limit.is_finite())
            .ok_or(format!("{number:?} is not a number; the unit is in the figure's name"))?
            / scale;
        let is_share = name.ends_with("_rate") || name.ends_with("_share");
        match (is_share, scale > 1.0) {
            (true, _) if !(0.0..=1.0).contains(&limit) => {
                Err(format!("{name} is a share from 0 to 1; write 0.99 or 99%"))
            }
            (false, true) => Err(format!("{name} is not a share, so its bound takes no %")),
            _ => Ok((
                name,
                Self {
                    is_upper: text[at..].starts_with('<'),
                    is_strict: !rest.starts_with('='),
                    limit,
                },
            )),
        }
    }

    fn holds(&self, value: f64) -> bool {
        (value == self.limit && !self.is_strict)
            || if self.is_upper { value < self.limit } else { value > self.limit }
    }
}

#[derive(Clone, Debug)]
pub struct Slo {
    pub figure: Figure,
    bound: Bound,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SloVerdict {
    pub slo: String,
    pub passed: bool,
    pub value: Option<f64>,
    /// Why there is no value.
    pub reason: Option<String>,
}

impl FromStr for Slo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, bound) = Bound::parse(text)?;
        Ok(Self { figure: Figure::parse(name, None)?, bound })
    }
}

impl Slo {
    pub fn limit(&self) -> f64 {
        self.bound.limit
    }

    /// Fails if a target is on a figure that takes another flag, which is missing.
    pub fn check_measurable(
        slos: &[String],
        has_goodput: bool,
        has_weights: bool,
    ) -> error::Result<()> {
        for name in slos.iter().filter_map(|text| Some(text.parse::<Self>().ok()?.figure.name())) {
            let flag = match name.split('_').next() {
                Some("goodput") if !has_goodput => "--goodput",
                Some("weighted") if !has_weights => "--token-weights",
                _ => continue,
            };
            return Err(Error::usage(format!("--slo: {name} needs {flag}")));
        }
        Ok(())
    }

    pub(super) fn judge(
        text: &str,
        window: &Window,
        members: &Members,
        itl: &Buckets,
    ) -> SloVerdict {
        let judged = text.parse::<Self>().and_then(|slo| {
            slo.measure(window, members, itl).map(|value| (value, slo.bound.holds(value)))
        });
        SloVerdict {
            slo: text.into(),
            passed: matches!(judged, Ok((_, true))),
            value: judged.as_ref().ok().map(|(value, _)| *value),
            reason: judged.err(),
        }
    }

    /// A failed request counts as worse than any other, or dropping the slow ones would pass.
    fn measure(&self, window: &Window, members: &Members, itl: &Buckets) -> Result<f64, String> {
        let failed = members.failures.len() + members.unserved;
        let all = failed + members.successes.len();
        let fate = if members.unserved > 0 { "failed, or were never sent" } else { "failed" };
        let worst = if self.bound.is_upper { f64::INFINITY } else { f64::NEG_INFINITY };
        let (samples, statistic, value) = match self.figure {
            Figure::WholeRun(name, read) => {
                return read(window).ok_or(format!("{name} is unknown in this run"));
            }
            Figure::PerRequest(_, field, statistic) => {
                let known: Vec<f64> =
                    members.successes.iter().filter_map(|record| field(record)).collect();
                let samples = if known.is_empty() { 0 } else { known.len() + failed };
                (samples, statistic, statistic.of([known, vec![worst; failed]].concat()))
            }
            Figure::Itl(statistic) => {
                let kept = 1.0 - failed as f64 / all.max(1) as f64;
                let among_successes = match statistic {
                    Statistic::Mean => (failed == 0).then_some(statistic),
                    Statistic::Quantile(share) => {
                        let share = if self.bound.is_upper {
                            share / kept
                        } else {
                            1.0 - (1.0 - share) / kept
                        };
                        (0.0..=1.0).contains(&share).then_some(Statistic::Quantile(share))
                    }
                };
                let samples = itl.iter().map(|(_, count)| *count as usize).sum();
                (
                    samples,
                    statistic,
                    among_successes.and_then(|statistic| bucket_statistic(itl, statistic)),
                )
            }
        };
        match statistic.fewest_samples() {
            _ if samples == 0 => Err("no request has this figure".into()),
            fewest if samples < fewest => Err(format!(
                "it takes {}, and there are {}",
                counted(fewest, "sample"),
                grouped(samples as u64)
            )),
            _ => value.filter(|value| value.is_finite()).ok_or(format!(
                "{} of {} {fate}",
                grouped(failed as u64),
                counted(all, "request")
            )),
        }
    }
}

/// What a request must meet to count.
#[derive(Clone, Debug)]
pub struct Goodput(Vec<(&'static str, Field, Bound)>);

impl FromStr for Goodput {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let condition = |text| {
            let (name, bound) = Bound::parse(text)?;
            per_request(&name.to_lowercase()).map(|(name, field)| (name, field, bound))
        };
        text.split(',').map(condition).collect::<Result<_, _>>().map(Self)
    }
}

impl Goodput {
    /// A figure that is unknown is a miss, except the pace of an answer of one token.
    pub(super) fn is_met_by(&self, record: &Record) -> bool {
        self.0.iter().all(|(name, field, bound)| match field(record) {
            Some(value) => bound.holds(value),
            None => {
                ["tpot_ms", "decode_tokens_per_sec"].contains(name)
                    && record.output_num_tokens == Some(1)
            }
        })
    }
}

/// For output, uncached input and cached input.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct TokenWeights([f64; 3]);

impl FromStr for TokenWeights {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let mut given = [None; 3];
        for pair in text.split(',') {
            let parsed = pair.split_once('=').and_then(|(name, weight)| {
                let place = ["output", "input", "cached"]
                    .iter()
                    .position(|known| name.trim().eq_ignore_ascii_case(known))?;
                Some((
                    place,
                    weight.trim().parse().ok().filter(|weight| (0.0..=1e12).contains(weight))?,
                ))
            });
            let (place, weight) = parsed
                .ok_or("expected weights from 0 up, such as output=16.8,input=2.8,cached=0.56")?;
            given[place] = Some(weight);
        }
        let [output, input, cached] = given;
        Ok(Self([output, input, cached.or(input)].map(|weight| weight.unwrap_or(0.0))))
    }
}

impl TokenWeights {
    /// Unknown if a rate that matters is.
    pub(super) fn apply(&self, rates: &Tokens<f64>) -> Option<f64> {
        let [output, input, cached] = self.0;
        let weighted = |weight: f64, rate: Option<f64>| {
            if weight == 0.0 { Some(0.0) } else { Some(weight * rate?) }
        };
        let inputs = match input == cached {
            true => weighted(input, rates.input)?,
            false => weighted(input, rates.uncached)? + weighted(cached, rates.cached)?,
        };
        Some(weighted(output, rates.output)? + inputs)
    }
}
