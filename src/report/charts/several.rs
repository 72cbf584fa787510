//! The charts of sweeps and comparisons.

use super::run::{TIMINGS, sorted, time_axis};
use super::{Axis, Chart, Mark, Series, Shape, axis, mark_x, share_axis};
use crate::analysis::Slo;
use crate::analysis::compare::{Comparison, Side};
use crate::analysis::sweep::{Row, SweepSummary};
use crate::report::settings::plain;
use crate::report::sweep::label;

const QUANTILES: usize = 200;

pub fn sweep(sweep: &SweepSummary) -> Vec<Chart> {
    let Some(first) = sweep.points.first() else { return Vec::new() };
    let crossings: Vec<&[Row]> = sweep.points.chunk_by(|a, b| a.crossed() == b.crossed()).collect();
    let lines = |name: &str, x: &dyn Fn(&Row) -> Option<f64>, y: &dyn Fn(&Row) -> Option<f64>| {
        let line = |rows: &&[Row]| {
            let name = [name.to_owned(), label(&rows[0].crossed())]
                .into_iter()
                .filter(|part| !part.is_empty());
            Series::noted(
                Vec::from_iter(name).join(", "),
                rows.iter().filter_map(|row| Some((x(row)?, y(row), label(&row.values)))),
            )
        };
        Vec::from_iter(crossings.iter().map(line))
    };
    let figure = |name: &'static str| move |row: &Row| row.figures.get(name).copied();
    let throughput = figure("requests_per_sec");

    // Each SLO on a time gets a chart with its line, and the usual times get one in any case.
    let slos = first
        .slos
        .iter()
        .enumerate()
        .filter_map(|(at, verdict)| Some((at, verdict.slo.parse::<Slo>().ok()?)));
    let slos = Vec::from_iter(slos.filter(|(_, slo)| slo.figure.name().contains("_ms.")));
    let against_throughput = |name: &str, y: &dyn Fn(&Row) -> Option<f64>| {
        Chart::new(
            format!("{name} against throughput"),
            axis("requests/s"),
            axis("ms"),
            lines("", &throughput, y),
        )
    };
    let with_slo = slos.iter().map(|(at, slo)| {
        let line =
            Mark { is_vertical: false, value: slo.limit(), label: format!("SLO {}", slo.limit()) };
        Some(
            against_throughput(&slo.figure.name(), &|row| row.slos.get(*at)?.value)?.marked([line]),
        )
    });
    let usual = ["ttft_ms.p90", "latency_ms.p50"]
        .into_iter()
        .filter(|name| slos.iter().all(|(_, slo)| slo.figure.name() != *name));
    let usual = usual.map(|name| against_throughput(name, &figure(name)));

    let (x, place) = varied_axis(sweep);
    let hits = [
        lines("hit", &place, &figure("hit_rate")),
        lines("could hit", &place, &figure("ideal_hit_rate")),
    ]
    .concat();
    let rates =
        [lines("all", &place, &throughput), lines("good", &place, &figure("goodput_per_sec"))]
            .concat();
    let by_value = [
        Chart::new("Throughput", x.clone(), axis("requests/s"), rates),
        Chart::new("Median TTFT", x.clone(), axis("ms"), lines("", &place, &figure("ttft_ms.p50"))),
        Chart::new("Hit rate", x, share_axis("of input tokens"), hits),
    ];
    with_slo.chain(usual).chain(by_value).flatten().collect()
}

/// The first varied name as an axis, and each row's place on it.
fn varied_axis(sweep: &SweepSummary) -> (Axis, impl Fn(&Row) -> Option<f64>) {
    let varied = |row: &Row| {
        row.values
            .iter()
            .nth(row.num_crossed)
            .map(|(name, value)| (name.clone(), value.clone()))
            .unwrap_or_default()
    };
    let numbers: Option<Vec<f64>> = sweep.points.iter().map(|row| varied(row).1.as_f64()).collect();
    let title = varied(&sweep.points[0]).0;
    let mut names = Vec::new();
    for name in sweep.points.iter().filter(|_| numbers.is_none()).map(|row| plain(&varied(row).1)) {
        names.extend((!names.contains(&name)).then_some(name));
    }
    let [least, most] = [f64::min, f64::max]
        .map(|pick| numbers.iter().flatten().copied().reduce(pick).unwrap_or(0.0));
    let x = Axis { names: names.clone(), ..time_axis(&title, least, most) };
    (x, move |row: &Row| {
        names.iter().position(|name| *name == plain(&varied(row).1)).map(|at| at as f64).or(varied(
            row,
        )
        .1
        .as_f64())
    })
}

pub fn changes(comparison: &Comparison) -> Option<Chart> {
    let known = comparison
        .metrics
        .iter()
        .rev()
        .filter_map(|metric| Some((metric, metric.change?, metric.interval?)));
    let (names, points): (Vec<String>, Vec<_>) = known
        .map(|(metric, change, [_, high])| (metric.metric.clone(), (change, high - change)))
        .unzip();
    let series = Series::new(
        "change",
        Shape::Intervals,
        points.iter().zip(0..).map(|((change, _), place)| (*change, Some(f64::from(place)))),
    );
    let series = Series { reach: points.iter().map(|(_, reach)| *reach).collect(), ..series };
    Some(
        Chart::new(
            "B against A, with 95% intervals",
            share_axis("change"),
            Axis { names, ..axis("") },
            [series],
        )?
        .marked([mark_x(0.0, "")]),
    )
}

/// Each side's distribution, over all its runs.
pub fn overlaid(sides: &[Side; 2]) -> Vec<Chart> {
    let chart = |timing| {
        let values =
            sides.each_ref().map(|side| sorted(side.runs.iter().map(|(run, _)| run), timing));
        let line = |(name, values): (&str, &Vec<f64>)| {
            let steps = values.len().min(QUANTILES);
            let ranks = (1..=steps).map(|step| step * values.len() / steps);
            Series::new(
                name,
                Shape::Line,
                ranks.map(|rank| (values[rank - 1], Some(rank as f64 / values.len() as f64))),
            )
        };
        let ends = values
            .iter()
            .flat_map(|values| values.first().into_iter().chain(values.last()))
            .copied();
        let x = time_axis("ms", ends.clone().reduce(f64::min)?, ends.reduce(f64::max)?);
        Chart::new(
            timing.0,
            x,
            share_axis("requests within"),
            ["A", "B"].into_iter().zip(&values).map(line),
        )
    };
    TIMINGS.into_iter().filter_map(chart).collect()
}
