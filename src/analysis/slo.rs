//! Service-level objectives (SLOs): their spelling, and how a run is judged by them.

use std::str::FromStr;

use serde::Serialize;

use super::bound::Bound;
use super::figure::Figure;
use super::metrics::{RequestMetric, TPOT};
use super::statistic::{Statistic, bucket_statistic};
use super::value::interactivity;
use super::window::{Window, WindowRequests};
use crate::base::error::{self, Error};
use crate::base::text::{counted, grouped};
use crate::records::Buckets;

/// A service-level objective: a bound that one of a run's figures must keep.
///
/// It is parsed from a figure's name, one of `<=`, `>=`, `<` and `>`, and a number:
/// `ttft_ms.p90<=500` or `success_rate>=99%`.
#[derive(Clone, Debug)]
pub struct Slo {
    pub(crate) figure: Figure,
    pub(crate) bound: Bound,
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct SloVerdict {
    pub slo: String,
    pub passed: bool,
    pub value: Option<f64>,
    /// The reason why there is no value.
    pub reason: Option<String>,
    /// Half the width of the value's 95% interval, in a run that has a steady part.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub margin: Option<f64>,
}

impl SloVerdict {
    /// An SLO that can't be measured fails.
    pub(super) fn unmeasured(slo: &str, reason: &str) -> Self {
        Self {
            slo: slo.into(),
            passed: false,
            value: None,
            reason: Some(reason.into()),
            margin: None,
        }
    }

    /// The other verdict is on the same SLO, in another run.
    pub fn is_worse_than(&self, other: &Self) -> bool {
        match (self.slo.parse::<Slo>(), self.value, other.value) {
            (Ok(slo), Some(own), Some(other)) if slo.bound.is_upper => own > other,
            (Ok(_), Some(own), Some(other)) => own < other,
            _ => other.passed && !self.passed,
        }
    }

    /// Whether another run of the same load could well have the other verdict.
    pub fn is_within_noise(&self) -> bool {
        match (self.slo.parse::<Slo>(), self.value, self.margin) {
            (Ok(slo), Some(value), Some(margin)) => (value - slo.limit()).abs() < margin,
            _ => false,
        }
    }
}

/// Which of the flags that some figures need were given.
#[derive(Clone, Copy)]
pub struct GivenFlags {
    pub goodput: bool,
    pub token_weights: bool,
    pub gpus: bool,
    pub gpu_hour_cost: bool,
}

impl FromStr for Slo {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (name, bound) = Bound::parse(text)?;
        Ok(Self { figure: Figure::parse(name, None)?, bound })
    }
}

impl Slo {
    pub(crate) fn limit(&self) -> f64 {
        self.bound.limit
    }

    /// Whether the SLO that `text` spells is on a rate of the whole run.
    pub(crate) fn is_on_rate(text: &str) -> bool {
        let Ok(Self { figure, .. }) = text.parse() else { return false };
        matches!(figure, Figure::WholeRun(_)) && !figure.is_share()
    }

    /// Fails if an SLO is on a figure that needs another flag, and that flag is missing.
    pub(crate) fn check_measurable(slos: &[String], given: GivenFlags) -> error::Result<()> {
        let needs = [
            ("goodput_", "--goodput", given.goodput),
            ("weighted_", "--token-weights", given.token_weights),
            ("tokens_per_sec_per_gpu", "--gpus", given.gpus),
            ("cost_", "--gpu-hour-cost", given.gpu_hour_cost),
        ];
        if given.gpu_hour_cost && !given.gpus {
            return Err(Error::usage("--gpu-hour-cost needs --gpus"));
        }
        for text in slos {
            let Ok(slo) = text.parse::<Self>() else { continue };
            let name = slo.figure.name();
            for (prefix, flag, is_given) in needs {
                if name.starts_with(prefix) && !is_given {
                    return Err(Error::usage(format!("--slo: {name} needs {flag}")));
                }
            }
        }
        Ok(())
    }

    /// Judges a window by the SLO that `text` spells.
    pub(crate) fn judge(
        text: &str,
        window: &Window,
        requests: &WindowRequests,
        itl_ns: &Buckets,
    ) -> SloVerdict {
        let slo = match text.parse::<Self>() {
            Ok(slo) => slo,
            Err(reason) => return SloVerdict::unmeasured(text, &reason),
        };
        match slo.measure(window, requests, itl_ns) {
            Ok(value) => SloVerdict {
                slo: text.into(),
                passed: slo.bound.holds(value),
                value: Some(value),
                reason: None,
                margin: None,
            },
            Err(reason) => SloVerdict::unmeasured(text, &reason),
        }
    }

    /// The figure's value, or the reason why it has none.
    ///
    /// A failed request counts as worse than any other. Otherwise a server could pass by dropping
    /// its slow requests.
    fn measure(
        &self,
        window: &Window,
        requests: &WindowRequests,
        itl_ns: &Buckets,
    ) -> Result<f64, String> {
        let value = match self.figure {
            Figure::WholeRun(metric) => {
                return metric.of(window).ok_or(format!("{} is unknown in this run", metric.name));
            }
            Figure::PerRequest(metric, statistic) => {
                measure_per_request(metric, statistic, requests, self.bound.is_upper)?
            }
            Figure::Interactivity(statistic) => {
                let tpot_ms = measure_per_request(TPOT, statistic, requests, !self.bound.is_upper)?;
                tpot_ms.filter(|ms| ms.is_finite()).map(interactivity)
            }
            Figure::Itl(statistic) => self.measure_itl(statistic, requests, itl_ns)?,
        };
        match value {
            Some(value) if value.is_finite() => Ok(value),
            _ => Err(describe_failures(requests)),
        }
    }

    /// The histogram has no entries for failed requests, so the quantile is moved as if they
    /// filled their share of it at the bad end. The value is None if it falls among them.
    fn measure_itl(
        &self,
        statistic: Statistic,
        requests: &WindowRequests,
        itl_ns: &Buckets,
    ) -> Result<Option<f64>, String> {
        check_sample_size(statistic, itl_ns.iter().map(|(_, count)| *count as usize).sum())?;
        let failed = requests.num_failed_or_unserved();
        let share = match statistic {
            Statistic::Mean if failed > 0 => return Ok(None),
            Statistic::Mean => return Ok(bucket_statistic(itl_ns, statistic)),
            Statistic::Quantile(share) => share,
        };
        let succeeded = 1.0 - failed as f64 / requests.num_offered().max(1) as f64;
        let share_of_successes =
            if self.bound.is_upper { share / succeeded } else { 1.0 - (1.0 - share) / succeeded };
        if !(0.0..=1.0).contains(&share_of_successes) {
            return Ok(None);
        }
        Ok(bucket_statistic(itl_ns, Statistic::Quantile(share_of_successes)))
    }
}

/// Takes the statistic with an infinitely bad value for each failed request.
fn measure_per_request(
    metric: RequestMetric,
    statistic: Statistic,
    requests: &WindowRequests,
    is_high_bad: bool,
) -> Result<Option<f64>, String> {
    let mut values = metric.known_values(requests.successes);
    if !values.is_empty() {
        let worst = if is_high_bad { f64::INFINITY } else { f64::NEG_INFINITY };
        values.extend(std::iter::repeat_n(worst, requests.num_failed_or_unserved()));
    }
    check_sample_size(statistic, values.len())?;
    Ok(statistic.of(values))
}

fn check_sample_size(statistic: Statistic, samples: usize) -> Result<(), String> {
    if samples == 0 {
        return Err("no request has this figure".into());
    }
    let fewest = statistic.fewest_samples();
    if samples < fewest {
        return Err(format!(
            "it takes {}, and there are {}",
            counted(fewest, "sample"),
            grouped(samples as u64)
        ));
    }
    Ok(())
}

fn describe_failures(requests: &WindowRequests) -> String {
    let fate = if requests.unserved > 0 { "failed, or were never sent" } else { "failed" };
    format!(
        "{} of {} {fate}",
        grouped(requests.num_failed_or_unserved() as u64),
        counted(requests.num_offered(), "request")
    )
}
