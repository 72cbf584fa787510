//! Charts of the cache audit.

use super::chart::{Chart, ChartAxis, Mark, Series, SeriesStyle};
use crate::analysis::Cache;
use crate::analysis::cache::Group;
use crate::base::text::{counted, grouped};
use crate::report::format::rounded;

pub fn cache(cache: &Cache) -> Vec<Chart> {
    let by_distance = Grouping {
        name: "reuse distance",
        axis: ChartAxis::log("tokens"),
        groups: &cache.by_reuse_distance,
    };
    let by_turn =
        Grouping { name: "turn", axis: ChartAxis::linear("turn"), groups: &cache.by_turn };

    // The charts with tokens along x come first, and they alone show the capacities.
    let mut charts = by_distance.charts();
    if let Some(chart) = curve_chart(cache) {
        charts.push(chart);
    }
    for chart in &mut charts {
        chart.marks = capacity_marks(cache);
    }
    charts.extend(by_turn.charts());
    charts
}

/// The requests, grouped by ranges of one quantity.
struct Grouping<'a> {
    name: &'static str,
    axis: ChartAxis,
    groups: &'a [Group],
}

impl Grouping<'_> {
    /// Charts the groups' hit rates, and then their TTFT.
    fn charts(&self) -> Vec<Chart> {
        let hit_rates = Chart::new(
            format!("Hit rate by {}", self.name),
            self.axis.clone(),
            ChartAxis::share("of input tokens"),
            vec![
                self.series("hit (measured)", |group| group.hit_rate),
                self.series("could hit (modelled)", |group| group.ideal_hit_rate),
            ],
        );
        let ttft = Chart::new(
            format!("Median time to first token by {}", self.name),
            self.axis.clone(),
            ChartAxis::linear("ms"),
            vec![self.series("median", |group| group.ttft_p50_ms)],
        );
        [hit_rates, ttft].into_iter().flatten().collect()
    }

    fn series(&self, name: &str, read: fn(&Group) -> Option<f64>) -> Series {
        let mut series = Series::new(name, SeriesStyle::Points);
        for group in self.groups {
            let Some(value) = read(group) else { continue };
            let mut note = counted(group.requests, "request");
            if group.from != group.to {
                note += &format!(", {} to {}", grouped(group.from), grouped(group.to));
            }
            series.push_with_note(self.middle(group), value, note);
        }
        series
    }

    /// The middle of the group's range as it is drawn, which on a logarithmic axis is the
    /// geometric mean of its ends.
    fn middle(&self, group: &Group) -> f64 {
        if self.axis.is_log {
            (group.from as f64 * group.to as f64).sqrt().round()
        } else {
            (group.from + group.to) as f64 / 2.0
        }
    }
}

fn curve_chart(cache: &Cache) -> Option<Chart> {
    let mut series = Series::new("hit rate", SeriesStyle::Points);
    for point in &cache.curve {
        // A logarithmic axis has no place for zero.
        if point.capacity_tokens > 0 {
            series.push(point.capacity_tokens as f64, point.hit_rate);
        }
    }
    Chart::new(
        "Hit rate by cache size (modelled)",
        ChartAxis::log("tokens"),
        ChartAxis::share("of input tokens"),
        vec![series],
    )
}

fn capacity_marks(cache: &Cache) -> Vec<Mark> {
    let mut marks = Vec::new();
    for tier in &cache.tiers {
        let Some(tokens) = tier.capacity.capacity_tokens else { continue };
        let name = if cache.tiers.len() > 1 { tier.name } else { "capacity" };
        marks.push(Mark::vertical(tokens as f64, format!("{name} {}", rounded(tokens))));
    }
    marks
}
