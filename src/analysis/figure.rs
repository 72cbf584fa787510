//! The names by which SLOs and comparisons ask for a figure, such as `ttft_ms.p90` and
//! `success_rate`.

use super::bound::names_share;
use super::metrics::{ITL, RequestMetric, no_such_figure};
use super::statistic::Statistic;
use super::value::INTERACTIVITY;
use super::window::Window;

/// A metric that has one value for a whole run.
#[derive(Clone, Copy, Debug)]
pub struct RunMetric {
    pub name: &'static str,
    read: fn(&Window) -> Option<f64>,
}

const RUN_METRICS: [RunMetric; 17] = [
    metric("success_rate", |window| window.success_rate),
    metric("error_rate", |window| window.error_rate),
    metric("hit_rate", |window| window.hit_rate),
    metric("requests_per_sec", |window| window.requests_per_sec),
    metric("output_tokens_per_sec", |window| window.output_tokens_per_sec),
    metric("input_tokens_per_sec", |window| window.input_tokens_per_sec),
    metric("uncached_tokens_per_sec", |window| window.uncached_tokens_per_sec),
    metric("cached_tokens_per_sec", |window| window.cached_tokens_per_sec),
    metric("weighted_tokens_per_sec", |window| window.weighted_tokens_per_sec),
    metric("goodput_per_sec", |window| window.goodput_per_sec),
    metric("goodput_share", |window| window.goodput_share),
    metric("user_tokens_per_sec", |window| window.value.user_tokens_per_sec),
    metric("total_tokens_per_sec", |window| window.value.total_tokens_per_sec),
    metric("uncached_share", |window| window.value.uncached_share),
    metric("tokens_per_sec_per_gpu", |window| window.value.tokens_per_sec_per_gpu),
    metric("cost_per_million_tokens", |window| window.value.cost_per_million_tokens),
    metric("cost_per_million_output_tokens", |window| window.value.cost_per_million_output_tokens),
];

const fn metric(name: &'static str, read: fn(&Window) -> Option<f64>) -> RunMetric {
    RunMetric { name, read }
}

impl RunMetric {
    fn named(name: &str) -> Option<Self> {
        RUN_METRICS.into_iter().find(|metric| metric.name == name)
    }

    /// The metric's value in a window of the run, if it is known.
    pub fn of(&self, window: &Window) -> Option<f64> {
        (self.read)(window)
    }
}

/// One number that describes a run.
#[derive(Clone, Copy, Debug)]
pub enum Figure {
    WholeRun(RunMetric),
    PerRequest(RequestMetric, Statistic),
    /// A statistic of the inter-token latency, which is kept as a histogram and not by request.
    Itl(Statistic),
    /// A statistic of TPOT, as tokens a second.
    Interactivity(Statistic),
}

impl Figure {
    /// Reads a figure's name. A metric that is named without a statistic gets the `default` one.
    pub fn parse(text: &str, default: Option<Statistic>) -> Result<Self, String> {
        let text = text.trim().to_lowercase();
        if let Some(metric) = RunMetric::named(&text) {
            return Ok(Self::WholeRun(metric));
        }
        let (name, statistic) = match text.split_once('.') {
            Some((name, statistic)) => (name, Statistic::parse(statistic)),
            None => {
                let missing = format!("{text} needs a statistic, as in {text}.p90");
                (text.as_str(), default.ok_or(missing))
            }
        };
        if name == ITL {
            return Ok(Self::Itl(statistic?));
        }
        if name == INTERACTIVITY {
            return match statistic? {
                // Its percentiles count from the fastest answer, so these two would read backwards.
                Statistic::Quantile(0.0 | 1.0) => Err(format!(
                    "{name} has no min or max; the slowest answer's pace is decode_tokens_per_sec.min"
                )),
                statistic => Ok(Self::Interactivity(statistic)),
            };
        }
        if let Some(metric) = RequestMetric::named(name) {
            return Ok(Self::PerRequest(metric, statistic?));
        }
        if RunMetric::named(name).is_some() {
            return Err(format!("{name} is one figure for the whole run, and takes no statistic"));
        }
        Err(no_such_figure(name, &Self::metric_names()))
    }

    /// Every name that a figure may have before its statistic.
    pub fn metric_names() -> Vec<&'static str> {
        let mut names = RequestMetric::names();
        names.extend([ITL, INTERACTIVITY]);
        names.extend(RUN_METRICS.map(|metric| metric.name));
        names
    }

    pub fn name(&self) -> String {
        match self {
            Self::WholeRun(metric) => metric.name.to_owned(),
            Self::PerRequest(metric, statistic) => format!("{}.{}", metric.name, statistic.name()),
            Self::Itl(statistic) => format!("{ITL}.{}", statistic.name()),
            Self::Interactivity(statistic) => format!("{INTERACTIVITY}.{}", statistic.name()),
        }
    }

    /// Whether the figure is a share from 0 to 1.
    pub fn is_share(&self) -> bool {
        names_share(&self.name())
    }

    pub fn is_better_higher(&self) -> bool {
        let name = self.name();
        if name == "error_rate" || name == "uncached_share" {
            return false;
        }
        let is_rate = ["_per_sec", "_rate", "_share"].iter().any(|part| name.contains(part));
        is_rate || name.contains("cached_") || name.starts_with(INTERACTIVITY)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn more_cached_is_better_however_it_is_counted() {
        let names =
            ["cached_tokens.p50", "approx_cached_percent.p50", "uncached_share", "ttft_ms.p50"];
        let is_better = names.map(|name| Figure::parse(name, None).unwrap().is_better_higher());
        assert_eq!(is_better, [true, true, false, false]);
    }
}
