//! A comparison as text.

use super::format::{figure, percent};
use super::table::{Table, table};
use super::{settings, terminal};
use crate::analysis::compare::{Change, Comparison, Gate, SideInfo, Verdict};
use crate::base::text::{counted, excerpt, grouped};

pub fn comparison_text(comparison: &Comparison) -> String {
    let simulated = terminal::simulated_notice(comparison.a.simulated || comparison.b.simulated);
    let findings: Vec<String> =
        findings(comparison).iter().map(|line| terminal::fitted(line, 0)).collect();
    let tables = tables(comparison).into_iter().map(terminal::titled);
    simulated
        .into_iter()
        .chain([findings.join("\n")])
        .chain(tables)
        .collect::<Vec<_>>()
        .join("\n\n")
}

pub(super) fn findings(comparison: &Comparison) -> Vec<String> {
    let side = |side: &SideInfo| format!("{} ({})", side.path, counted(side.runs, "run"));
    let those = |verdict| {
        Vec::from_iter(
            comparison
                .metrics
                .iter()
                .filter(|change| change.verdict == verdict)
                .map(|change| change.metric.as_str()),
        )
        .join(", ")
    };
    let conclusion = match (those(Verdict::Better).as_str(), those(Verdict::Worse).as_str()) {
        ("", "") if those(Verdict::NoClearDifference).is_empty() => {
            "There are too few conversations to tell A from B.".into()
        }
        ("", "") => format!(
            "There is no clear difference between A and B in {}.",
            those(Verdict::NoClearDifference)
        ),
        (better, "") => format!("B is better in {better}."),
        ("", worse) => format!("B is worse in {worse}."),
        (better, worse) => format!("B is better in {better}, and worse in {worse}."),
    };
    let paired = format!(
        "A is {}, and B is {}. They share {} of {}.",
        side(&comparison.a),
        side(&comparison.b),
        counted(comparison.pairs, "request"),
        counted(comparison.conversations, "conversation")
    );
    let unjudged = comparison
        .metrics
        .iter()
        .filter(|change| change.verdict == Verdict::Unknown && change.change.is_some());
    let unjudged = Vec::from_iter(unjudged.map(|change| change.metric.as_str())).join(", ");
    let unjudged =
        (!unjudged.is_empty()).then(|| format!("It takes more runs to judge {unjudged}."));
    let [a, b] = [&comparison.a, &comparison.b].map(|side| side.failed);
    let failures = (a + b > 0).then(|| {
        format!(
            "The times leave out {} of A, and {} of B.",
            counted(a, "failed request"),
            grouped(b)
        )
    });
    [conclusion]
        .into_iter()
        .chain(failures)
        .chain(unjudged)
        .chain(comparison.regression.as_ref().map(gate))
        .chain([paired])
        .collect()
}

fn gate(gate: &Gate) -> String {
    let limit = percent(gate.limit);
    match (gate.regressed.join(", ").as_str(), gate.unknown.join(", ").as_str()) {
        ("", "") => format!("pass: there is no clear regression of over {limit}."),
        ("", unknown) => format!("FAIL: there is no interval to judge {unknown} by."),
        (regressed, _) => format!("FAIL: a regression of over {limit} in {regressed}."),
    }
}

pub(super) fn tables(comparison: &Comparison) -> Vec<Table> {
    let signed = |share: f64| format!("{:+.1}%", 100.0 * share);
    let row = |change: &Change| {
        let value = |value: Option<f64>| {
            value
                .map_or("-".into(), if change.metric.ends_with("_rate") { percent } else { figure })
        };
        let verdict = match change.verdict {
            Verdict::Better => "better",
            Verdict::Worse => "worse",
            Verdict::NoClearDifference => "no clear difference",
            Verdict::Unknown => "unknown",
        };
        let interval = change.interval.map_or("-".into(), |ends| ends.map(signed).join(" to "));
        [
            change.metric.clone(),
            value(change.a),
            value(change.b),
            change.change.map_or("-".into(), signed),
            interval,
            verdict.into(),
        ]
    };
    let shown = |value: &serde_json::Value| {
        if value.is_null() { "-".into() } else { excerpt(&settings::plain(value), 60) }
    };
    let differences = comparison
        .settings_that_differ
        .iter()
        .map(|found| [found.setting.clone(), shown(&found.a), shown(&found.b)]);
    let all = [
        table(
            "B against A",
            ["", "A", "B", "change", "95% interval", "B is"],
            comparison.metrics.iter().map(row),
        ),
        table("Settings that differ", ["", "A", "B"], differences),
    ];
    all.into_iter().filter(|(_, rows)| rows.len() > 1).collect()
}
