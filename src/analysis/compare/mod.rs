//! Whether B is better than A, judged from the requests that both sides sent.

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
pub use side::{Side, SideInfo};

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

/// Compares side B with side A on the `asked` figures and the usual ones. With a `limit`, it also
/// judges whether B is a regression.
pub fn compare(sides: &[Side; 2], asked: &[Figure], limit: Option<f64>) -> Comparison {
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
