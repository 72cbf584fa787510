//! Whether a side B is better than the baseline A, judged from the requests that both sent.

mod bootstrap;
mod change;
mod gate;
mod pairs;
mod settings;
mod side;
mod warnings;

use serde::Serialize;

pub use change::{Change, ChangeVerdict};
pub use gate::Gate;
pub use side::{Side, SideCache, SideInfo, give_names};

use super::figure::Figure;
use super::statistic::Statistic;
use crate::base::warning::Warning;
use pairs::Pairs;
use settings::SettingDifference;

/// The figures that every comparison shows.
const USUAL_FIGURES: [&str; 8] = [
    "ttft_ms",
    "latency_ms",
    "tpot_ms",
    "ttft_ms.p90",
    "requests_per_sec",
    "output_tokens_per_sec",
    "hit_rate",
    "success_rate",
];

#[derive(Serialize)]
pub struct Comparison {
    pub a: SideInfo,
    pub b: SideInfo,
    /// The number of requests that succeeded in every run.
    pub pairs: usize,
    /// The number of conversations that the pairs belong to.
    pub conversations: usize,
    pub metrics: Vec<Change>,
    pub regression: Option<Gate>,
    pub settings_that_differ: Vec<SettingDifference>,
    pub warnings: Vec<Warning>,
}

/// Each further side against the baseline. Two sides give the JSON of their one comparison.
#[derive(Serialize)]
pub struct Comparisons {
    #[serde(flatten)]
    pub first: Comparison,
    pub further: Vec<Comparison>,
}

impl Comparisons {
    /// Compares each of two or more sides with the first, on the `asked` figures and the usual ones.
    /// With a `limit`, it also judges whether each is a regression.
    pub fn of(sides: &[Side], asked: &[Figure], limit: Option<f64>) -> Self {
        let with_baseline = |side| compare([&sides[0], side], asked, limit);
        Self {
            first: with_baseline(&sides[1]),
            further: sides[2..].iter().map(with_baseline).collect(),
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = &Comparison> {
        [&self.first].into_iter().chain(&self.further)
    }

    /// The baseline, and then the others.
    pub fn sides(&self) -> Vec<&SideInfo> {
        [&self.first.a].into_iter().chain(self.iter().map(|own| &own.b)).collect()
    }

    /// A warning about the baseline is in every comparison, and is here only once.
    pub fn warnings(&self) -> Vec<Warning> {
        let mut warnings = Vec::new();
        for warning in self.iter().flat_map(|own| &own.warnings) {
            if !warnings.contains(warning) {
                warnings.push(warning.clone());
            }
        }
        warnings
    }
}

fn compare(sides: [&Side; 2], asked: &[Figure], limit: Option<f64>) -> Comparison {
    let [a, b] = sides;
    let pairs = Pairs::of(sides);
    let usual = USUAL_FIGURES
        .map(|name| Figure::parse(name, Some(Statistic::MEDIAN)).expect("these are figures"));
    let mut changes: Vec<Change> = Vec::new();
    for figure in asked.iter().chain(&usual) {
        let name = figure.name();
        if changes.iter().all(|change| change.metric != name) {
            changes.push(Change::of(figure, sides, &pairs));
        }
    }
    let regression = limit.map(|limit| Gate::judge(limit, &changes, asked));
    Comparison {
        a: a.info(),
        b: b.info(),
        pairs: pairs.len(),
        conversations: pairs.num_conversations(),
        metrics: changes,
        regression,
        settings_that_differ: settings::differences(a.first_summary(), b.first_summary()),
        warnings: warnings::find(sides, &pairs),
    }
}

#[cfg(test)]
mod tests;
