//! How one figure changed from side A to side B, and whether the change is more than noise.

use serde::Serialize;

use super::interval::between_runs;
use super::pairs::Pairs;
use super::side::Side;
use crate::analysis::figure::{Figure, RunMetric};
use crate::analysis::statistic::{Statistic, bucket_statistic, mean};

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
    pub(super) fn of(figure: &Figure, sides: &[Side; 2], pairs: &Pairs) -> Self {
        let values = FigureByRun::of(figure, sides, pairs);
        let mut change = Self {
            metric: figure.name(),
            a: values.a.as_deref().and_then(mean),
            b: values.b.as_deref().and_then(mean),
            change: None,
            interval: None,
            verdict: ChangeVerdict::Unknown,
        };
        let (Some(a), Some(b)) = (change.a, change.b) else {
            return change;
        };
        let difference = b - a;
        change.change = relative(difference, a);

        let Some(half_width) = values.half_width() else {
            return change;
        };
        if let Some(low) = relative(difference - half_width, a)
            && let Some(high) = relative(difference + half_width, a)
        {
            change.interval = Some([low, high]);
        }
        change.verdict = if difference.abs() <= half_width {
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
    /// Half the interval that comes from resampling conversations. Only a figure that is kept by
    /// request has one.
    between_conversations: Option<f64>,
}

impl FigureByRun {
    fn of(figure: &Figure, [a, b]: &[Side; 2], pairs: &Pairs) -> Self {
        match *figure {
            Figure::WholeRun(metric) => Self {
                a: run_metric_of_each_run(a, metric),
                b: run_metric_of_each_run(b, metric),
                between_conversations: None,
            },
            Figure::Itl(statistic) => Self {
                a: itl_of_each_run(a, statistic),
                b: itl_of_each_run(b, statistic),
                between_conversations: None,
            },
            Figure::PerRequest(metric, statistic) => {
                let samples = pairs.samples(metric);
                let [a, b] = samples.of_each_run(statistic);
                Self { a, b, between_conversations: samples.half_width(statistic) }
            }
        }
    }

    /// Half the width of the 95% interval for B less A.
    fn half_width(&self) -> Option<f64> {
        let by_run = between_runs(self.a.as_ref()?, self.b.as_ref()?);
        // Runs also differ by the noise of their requests, so adding the two would count it twice.
        match (self.between_conversations, by_run) {
            (Some(by_conversation), Some(by_run)) => Some(by_conversation.max(by_run)),
            (by_conversation, by_run) => by_conversation.or(by_run),
        }
    }
}

fn run_metric_of_each_run(side: &Side, metric: RunMetric) -> Option<Vec<f64>> {
    side.summaries().map(|summary| metric.of(summary.windows.last()?)).collect()
}

fn itl_of_each_run(side: &Side, statistic: Statistic) -> Option<Vec<f64>> {
    side.runs.iter().map(|(run, _)| bucket_statistic(&run.histograms.itl_ns, statistic)).collect()
}
