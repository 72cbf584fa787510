//! A sweep as text.

use serde_json::{Map, Value};

use super::format::{figure, percent};
use super::table::Table;
use super::{headline, settings, terminal};
use crate::analysis::sweep::{Found, Row, SweepSummary};

use crate::records::Status;

/// Each figure with its heading. `summary.json` holds more.
const RATES: [(&str, &str); 4] = [
    ("requests_per_sec", "req/s"),
    ("goodput_per_sec", "good/s"),
    ("output_tokens_per_sec", "out tok/s"),
    ("weighted_tokens_per_sec", "weighted/s"),
];
/// With their usual percentiles.
const TIMES: [(&str, &str, &[f64]); 3] = [
    ("ttft_ms", "TTFT", &[50.0, 90.0]),
    ("tpot_ms", "TPOT", &[50.0]),
    ("latency_ms", "latency", &[50.0]),
];
const SHARES: [(&str, &str); 3] =
    [("ideal_hit_rate", "could hit"), ("hit_rate", "hit"), ("success_rate", "ok")];

/// Those that any point has a figure for.
fn columns(sweep: &SweepSummary) -> Vec<(String, String)> {
    let owned = |(name, heading): (&str, &str)| (name.to_owned(), heading.to_owned());
    let times = TIMES.into_iter().flat_map(|(name, heading, usual)| {
        let percentiles = if sweep.percentiles.is_empty() { usual } else { &sweep.percentiles };
        percentiles
            .iter()
            .map(move |percent| (format!("{name}.p{percent}"), format!("{heading} p{percent}")))
    });
    let all = RATES.map(owned).into_iter().chain(times).chain(SHARES.map(owned));
    all.filter(|(name, _)| sweep.points.iter().any(|row| row.figures.contains_key(name))).collect()
}

pub fn sweep_text(sweep: &SweepSummary) -> String {
    let simulated = terminal::simulated_notice(sweep.simulated);
    let findings = Some(
        Vec::from_iter(findings(sweep).iter().map(|line| terminal::fitted(line, 0))).join("\n"),
    )
    .filter(|text| !text.is_empty());
    let tables = tables(sweep).into_iter().map(terminal::titled);
    simulated.into_iter().chain(tables).chain(findings).collect::<Vec<_>>().join("\n\n")
}

pub(super) fn label(values: &Map<String, Value>) -> String {
    Vec::from_iter(values.iter().map(|(name, value)| format!("{name}={}", settings::plain(value))))
        .join(", ")
}

pub(super) fn findings(sweep: &SweepSummary) -> Vec<String> {
    let unfinished = (sweep.status == Status::Interrupted).then(|| {
        "The sweep is not finished. The same command with this --out-dir resumes it.".into()
    });
    let rate = |row: &&Row| row.figures.get("requests_per_sec").copied();
    let fastest = |rows: &mut dyn Iterator<Item = &Row>| {
        let (row, rate) =
            rows.filter_map(|row| Some((row, rate(&row)?))).max_by(|a, b| a.1.total_cmp(&b.1))?;
        Some(format!("{} requests/s, at {}", figure(rate), label(&row.values)))
    };
    let peak = fastest(&mut sweep.points.iter())
        .map(|point| format!("The highest throughput was {point}."));
    let has_checks = sweep.search.is_empty() && sweep.points.iter().any(|row| row.passed.is_some());
    let passing = has_checks.then(|| {
        match fastest(&mut sweep.points.iter().filter(|row| row.passed == Some(true))) {
            Some(point) => {
                format!("Of the points that passed their checks, the highest was {point}.")
            }
            None => "No point passed its checks.".into(),
        }
    });
    unfinished
        .into_iter()
        .chain(peak)
        .chain(passing)
        .chain(sweep.search.iter().map(found))
        .collect()
}

fn found(found: &Found) -> String {
    let crossed = if found.crossed.is_empty() {
        String::new()
    } else {
        format!("With {}: ", label(&found.crossed))
    };
    let outcome = match (found.best.as_ref().map(label), found.first_failing.as_ref().map(label)) {
        (Some(best), Some(failing)) => {
            format!("{best} is the highest that meets the SLOs; {failing} does not.")
        }
        (Some(best), None) => format!(
            "{best} meets the SLOs, and is the highest tried. Raise the range to find the limit."
        ),
        (None, failing) => {
            format!("No point meets the SLOs, not even {}.", failing.unwrap_or_default())
        }
    };
    let doubt = found.doubt.as_ref().map(|code| {
        format!(" That run did not keep its load up, so don't rely on it: see the warning {code}.")
    });
    crossed + &outcome + &doubt.unwrap_or_default()
}

pub(super) fn tables(sweep: &SweepSummary) -> Vec<Table> {
    let Some(first) = sweep.points.first() else { return Vec::new() };
    let is_repeated = sweep.points.iter().any(|row| row.runs.len() > 1);
    let columns = columns(sweep);
    let keys = |row: &Row| Vec::from_iter(row.values.values().map(settings::plain));
    let shown = |name: &str, value: f64| {
        if name.ends_with("_rate") { percent(value) } else { figure(value) }
    };
    let table = |title: &str, headings: Vec<String>, cells: &dyn Fn(&Row) -> Vec<String>| {
        let heading = first.values.keys().cloned().chain(headings).collect();
        (
            title.to_owned(),
            [heading]
                .into_iter()
                .chain(sweep.points.iter().map(|row| [keys(row), cells(row)].concat()))
                .collect(),
        )
    };

    let headings = columns.iter().map(|(_, heading)| heading.to_string()).chain(["".into()]);
    let figures = |row: &Row| {
        let cells = columns
            .iter()
            .map(|(name, _)| row.figures.get(name).map_or("-".into(), |&value| shown(name, value)));
        cells.chain([remark(row)]).collect()
    };
    let title =
        if is_repeated { "Medians over the repeats (times in ms)" } else { "Points (times in ms)" };
    let mut tables = vec![table(title, headings.collect(), &figures)];
    if is_repeated {
        let varying = Vec::from_iter(
            columns
                .iter()
                .filter(|(name, _)| name == "requests_per_sec" || name.starts_with("ttft_ms")),
        );
        let range = |row: &Row, name: &str| {
            row.ranges.get(name).map_or("-".into(), |ends| ends.map(figure).join(" to "))
        };
        let headings = varying.iter().map(|(_, heading)| heading.to_string()).collect();
        tables.push(table("Least and greatest", headings, &|row| {
            varying.iter().map(|(name, _)| range(row, name)).collect()
        }));
    }
    if !first.slos.is_empty() && sweep.points.iter().all(|row| row.slos.len() == first.slos.len()) {
        let headings = first.slos.iter().map(|verdict| verdict.slo.clone()).collect();
        let verdicts = |row: &Row| {
            Vec::from_iter(row.slos.iter().map(|verdict| {
                format!(
                    "{} {}",
                    headline::slo_value(verdict),
                    headline::pass_or_fail(verdict.passed)
                )
            }))
        };
        tables.push(table("SLOs", headings, &verdicts));
    }
    tables
}

fn remark(row: &Row) -> String {
    let outcome = match (row.status, row.passed) {
        (Status::Failed, _) => Some("broke"),
        (Status::Interrupted, _) => Some("interrupted"),
        (_, passed) => passed.map(headline::pass_or_fail),
    };
    Vec::from_iter(outcome.into_iter().chain(row.warnings.iter().map(<&str>::from))).join(" ")
}
