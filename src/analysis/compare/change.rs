//! How one figure changed from side A to side B, and whether the change is more than noise.

use serde::Serialize;

use super::bootstrap::Bootstrap;
use super::pairs::{PairedSamples, Pairs};
use super::side::Side;
use crate::analysis::figure::{Figure, RunMetric};
use crate::analysis::interval::{Scale, between_runs};
use crate::analysis::metrics::TPOT;
use crate::analysis::statistic::{Statistic, bucket_statistic, mean};
use crate::analysis::value::interactivity;

#[derive(Clone, Debug, Serialize)]
pub struct Change {
    pub metric: String,
    /// The figure's mean over A's runs.
    pub a: Option<f64>,
    /// The figure's mean over B's runs.
    pub b: Option<f64>,
    /// B less A, as a share of A.
    pub change: Option<f64>,
    /// The 95% confidence interval of the change.
    pub interval: Option<[f64; 2]>,
    /// For a figure that is a share, this is B less A in percentage points.
    pub points: Option<f64>,
    /// The 95% confidence interval of those points.
    pub points_interval: Option<[f64; 2]>,
    pub verdict: ChangeVerdict,
}

/// How B compares with A.
#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum ChangeVerdict {
    Better,
    Worse,
    NoClearDifference,
    /// The change has no interval.
    Unknown,
}

impl Change {
    pub(super) fn of(figure: &Figure, sides: [&Side; 2], pairs: &Pairs) -> Self {
        let values = FigureByRun::of(figure, sides, pairs);
        let mut change = Self {
            metric: figure.name(),
            a: values.a.as_deref().and_then(mean),
            b: values.b.as_deref().and_then(mean),
            change: None,
            interval: None,
            points: None,
            points_interval: None,
            verdict: ChangeVerdict::Unknown,
        };
        let (Some(a), Some(b)) = (change.a, change.b) else {
            return change;
        };
        let difference = b - a;
        change.change = relative(difference, a);

        if figure.is_share() {
            change.points = Some(100.0 * difference);
        }

        let Some(half_width) = values.half_width(Scale::Linear) else {
            return change;
        };
        let mut is_unclear = difference.abs() <= half_width;
        if let Some(log_half_width) = values.half_width(Scale::Logarithmic)
            && a > 0.0
            && b > 0.0
        {
            let factor = log_half_width.exp();
            change.interval = Some([b / a / factor - 1.0, b / a * factor - 1.0]);
            if !figure.is_share() {
                is_unclear = (b / a).ln().abs() <= log_half_width;
            }
        } else if let Some(low) = relative(difference - half_width, a)
            && let Some(high) = relative(difference + half_width, a)
        {
            // A figure that is zero somewhere has no logarithm, and can still not fall below zero.
            change.interval = Some([low.max(-1.0), high]);
        }
        if figure.is_share() {
            let [low, high] =
                [(difference - half_width).max(-a), (difference + half_width).min(1.0 - a)];
            change.points_interval = Some([100.0 * low, 100.0 * high]);
        }
        change.verdict = if is_unclear {
            ChangeVerdict::NoClearDifference
        } else if (difference > 0.0) == figure.is_better_higher() {
            ChangeVerdict::Better
        } else {
            ChangeVerdict::Worse
        };
        change
    }
}

/// A difference as a share of the baseline, or None if the baseline is zero.
fn relative(difference: f64, baseline: f64) -> Option<f64> {
    let share = difference / baseline.abs();
    if share.is_finite() { Some(share) } else { None }
}

/// A figure's value in each run. A side has None if any of its runs lacks the figure.
struct FigureByRun {
    a: Option<Vec<f64>>,
    b: Option<Vec<f64>>,
    /// Only a figure that is kept by request can be resampled.
    between_conversations: Option<Bootstrap>,
}

impl FigureByRun {
    fn of(figure: &Figure, [a, b]: [&Side; 2], pairs: &Pairs) -> Self {
        match *figure {
            Figure::WholeRun(metric) => Self {
                a: run_metric_of_each_run(a, metric),
                b: run_metric_of_each_run(b, metric),
                between_conversations: if metric.name == "hit_rate" {
                    pairs.bootstrap_hit_rate()
                } else {
                    None
                },
            },
            Figure::Itl(statistic) => Self {
                a: itl_of_each_run(a, statistic),
                b: itl_of_each_run(b, statistic),
                between_conversations: None,
            },
            Figure::PerRequest(metric, statistic) => {
                Self::paired(&pairs.samples(metric), statistic)
            }
            Figure::Interactivity(statistic) => {
                Self::paired(&pairs.samples(TPOT).shown_as(interactivity), statistic)
            }
        }
    }

    fn paired(samples: &PairedSamples, statistic: Statistic) -> Self {
        let [a, b] = samples.of_each_run(statistic);
        Self { a, b, between_conversations: samples.bootstrap(statistic) }
    }

    /// Half the width of the 95% interval for B less A, on this scale.
    fn half_width(&self, scale: Scale) -> Option<f64> {
        let scaled =
            |values: &[f64]| Vec::from_iter(values.iter().map(|&value| scale.apply(value)));
        let by_run = between_runs(&scaled(self.a.as_ref()?), &scaled(self.b.as_ref()?));
        let by_conversation =
            self.between_conversations.as_ref().and_then(|bootstrap| bootstrap.half_width(scale));
        let half_widths: Vec<f64> = [by_run, by_conversation].into_iter().flatten().collect();
        if half_widths.iter().any(|half_width| !half_width.is_finite()) {
            return None;
        }
        // Runs also differ by the noise of their requests, so adding the two would count it twice.
        half_widths.into_iter().reduce(f64::max)
    }
}

fn run_metric_of_each_run(side: &Side, metric: RunMetric) -> Option<Vec<f64>> {
    side.summaries().map(|summary| metric.of(summary.windows.last()?)).collect()
}

fn itl_of_each_run(side: &Side, statistic: Statistic) -> Option<Vec<f64>> {
    side.runs.iter().map(|(run, _)| bucket_statistic(&run.histograms.itl_ns, statistic)).collect()
}
