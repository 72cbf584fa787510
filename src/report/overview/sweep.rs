//! The overview of a sweep.

use serde_json::{Map, Value};

use super::{Overview, Tile, VerdictWord, met_or_missed, tested};
use crate::analysis::sweep::{Found, Row, SweepSummary};
use crate::analysis::{Slo, Summary};
use crate::base::text::counted;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Settings, Status};
use crate::report::format::span;
use crate::report::line::{LabelledLine, Tone};
use crate::report::words;

const THROUGHPUT: &str = "requests_per_sec";
const MOST_TILES: usize = 6;
/// Runs of one set-up differ by about this much in throughput, so a point this close is as good.
const NEAR_BEST: f64 = 0.02;
/// Near its limit a server's queue takes minutes to grow, which a shorter run does not show.
const CONFIRMING_MINUTES: f64 = 5.0;

impl Overview {
    /// `runs` are all the sweep's runs. One that was killed in its first run has none.
    pub fn of_sweep(sweep: &SweepSummary, runs: &[&Summary]) -> Self {
        let best = best_points(sweep);
        Self {
            title: title(sweep, runs),
            is_simulated: sweep.simulated,
            tested: tested::lines(runs),
            verdict: verdict(sweep, &best),
            tiles: tiles(sweep, &best),
            findings: findings(sweep, &best, runs),
            warnings: warnings(sweep),
        }
    }

    /// Keeps a finished sweep that was asked for again from passing for a new measurement.
    pub fn mark_as_old(&mut self, first_run: &Summary) {
        let text = format!(
            "Nothing was sent: the folder already held every run, from {}. To measure again, name \
             another --out-dir. {}",
            words::start_time(&first_run.started_at),
            self.verdict.text
        );
        if self.verdict.tone == Tone::Good {
            self.verdict = VerdictWord::Doubtful.before(text);
        } else {
            self.verdict.text = text;
        }
    }
}

fn title(sweep: &SweepSummary, runs: &[&Summary]) -> String {
    let Some(first) = sweep.points.first() else { return "A sweep".into() };
    let kind = if sweep.search.is_empty() { "a sweep of" } else { "a search over" };
    let varied: Vec<String> = first.values.keys().map(|flag| words::setting_label(flag)).collect();
    format!("{}: {kind} {}", tested::subject(runs), words::listed(&varied))
}

/// The points that answer the sweep's question: what each search found, or else the highest
/// throughput of a point that neither broke off nor missed a check.
fn best_points(sweep: &SweepSummary) -> Vec<&Row> {
    if !sweep.search.is_empty() {
        return sweep
            .search
            .iter()
            .filter_map(|found| sweep.row(found, found.best.as_ref()?))
            .collect();
    }
    let best = sound_rates(sweep).max_by(|(_, a), (_, b)| a.total_cmp(b));
    best.map(|(row, _)| row).into_iter().collect()
}

/// The points that neither broke off nor missed a check, each with its throughput.
fn sound_rates(sweep: &SweepSummary) -> impl Iterator<Item = (&Row, f64)> {
    let is_sound = |row: &&Row| row.status == Status::Complete && row.passed != Some(false);
    sweep.points.iter().filter(is_sound).filter_map(|row| Some((row, row.figure(THROUGHPUT)?)))
}

fn verdict(sweep: &SweepSummary, best: &[&Row]) -> LabelledLine {
    if sweep.status == Status::Interrupted {
        let text = "The sweep is not finished. The same command with this --out-dir resumes it.";
        return VerdictWord::Stopped.before(text.into());
    }
    let (word, mut text) = if sweep.search.is_empty() {
        grid_verdict(sweep, best.first().copied())
    } else {
        search_verdict(sweep)
    };
    let mut is_doubtful = sweep.search.iter().any(|found| found.decided_by_opening);
    for row in best {
        let point = words::point(&row.values);
        if let Some(share) = row.figure("success_rate").filter(|&share| share < 1.0) {
            let share = words::figure_value("success_rate", share);
            text += &format!(" With {point}, only {share} of requests succeeded.");
            is_doubtful = true;
        } else if !row.warnings.is_empty() {
            let warnings = counted(row.warnings.len(), "warning");
            text += &format!(" The run with {point} has {warnings}.");
            is_doubtful = true;
        }
    }
    let is_good = matches!(word, VerdictWord::Ok | VerdictWord::Pass | VerdictWord::Found);
    if is_doubtful && is_good { VerdictWord::Doubtful.before(text) } else { word.before(text) }
}

fn targets(sweep: &SweepSummary) -> &'static str {
    match sweep.points.first().map_or(0, |row| row.slos.len()) {
        0 => "the check",
        1 => "the target",
        _ => "the targets",
    }
}

fn grid_verdict(sweep: &SweepSummary, best: Option<&Row>) -> (VerdictWord, String) {
    let points = &sweep.points;
    let has_checks = points.iter().any(|row| row.passed.is_some());
    let targets = targets(sweep);
    let Some(best) = best else {
        if points.iter().all(|row| row.status == Status::Failed) {
            return (VerdictWord::BrokeOff, "Every run broke off.".into());
        }
        let missed = if has_checks { format!("met {targets}") } else { "has a throughput".into() };
        return (VerdictWord::Fail, format!("No point {missed}."));
    };
    let highest = best.figure(THROUGHPUT).unwrap_or_default();
    let rate = words::figure_value(THROUGHPUT, highest);
    let within = if has_checks { format!(" within {targets}") } else { String::new() };
    let mut text =
        format!("The highest throughput{within} was {rate}, with {}.", words::point(&best.values));
    // Values are usually given from the smallest, so the first such point is the cheapest.
    if let Some((near, _)) = sound_rates(sweep).find(|(_, own)| *own >= (1.0 - NEAR_BEST) * highest)
        && near.values != best.values
    {
        let point = words::point(&near.values);
        text += &format!(" With {point} it was already within {:.0}% of that.", 100.0 * NEAR_BEST);
    }

    let num_broken = points.iter().filter(|row| row.status == Status::Failed).count();
    // A point that broke off has not passed either, and is counted only once.
    let has_missed = |row: &&Row| row.status != Status::Failed && row.passed == Some(false);
    let num_missed = points.iter().filter(has_missed).count();
    let of_all = counted(points.len(), "point");
    if num_missed > 0 {
        text += &format!(" {num_missed} of {of_all} missed {targets}.");
    }
    if num_broken > 0 {
        text += &format!(" {num_broken} of {of_all} broke off.");
    }
    let word = if num_missed + num_broken > 0 {
        VerdictWord::Mixed
    } else if has_checks {
        VerdictWord::Pass
    } else {
        VerdictWord::Ok
    };
    (word, text)
}

fn search_verdict(sweep: &SweepSummary) -> (VerdictWord, String) {
    let sentences: Vec<String> =
        sweep.search.iter().map(|found| search_sentence(found, targets(sweep))).collect();
    let word = if sweep.search.iter().any(|found| found.best.is_none()) {
        VerdictWord::Fail
    } else if sweep.search.iter().any(|found| found.first_failing.is_none()) {
        VerdictWord::AtLeast
    } else {
        VerdictWord::Found
    };
    (word, sentences.join("\n"))
}

fn search_sentence(found: &Found, targets: &str) -> String {
    let best = found.best.as_ref().map(words::point);
    let failing = found.first_failing.as_ref().map(words::point);
    let result = match (best, failing) {
        (Some(best), Some(failing)) => {
            format!("the server meets {targets} with {best}, and not with {failing}.")
        }
        (Some(best), None) => format!(
            "the server meets {targets} with {best}, the most that was tried. Raise the range to \
             find the limit."
        ),
        (None, failing) => format!(
            "the server misses {targets} even with {}, the least that was tried.",
            failing.unwrap_or_default()
        ),
    };
    within_crossing(found, &result)
}

/// Makes a sentence of the text, which says which of several searches it is about.
fn within_crossing(found: &Found, text: &str) -> String {
    if found.crossed.is_empty() {
        return words::capitalized(text);
    }
    format!("With {}, {text}", words::point(&found.crossed))
}

fn findings(sweep: &SweepSummary, best: &[&Row], runs: &[&Summary]) -> Vec<LabelledLine> {
    let mut lines = Vec::new();
    for row in best {
        lines.extend(target_line(sweep, row));
    }
    for found in &sweep.search {
        let failing = found.first_failing.as_ref().and_then(|values| sweep.row(found, values));
        lines.extend(failing.and_then(|row| target_line(sweep, row)));
        for doubt in doubts(sweep, found) {
            let text = within_crossing(found, &doubt);
            lines.push(LabelledLine::new("Doubt", text).with_tone(Tone::Doubtful));
        }
    }
    if !best.is_empty() && !sweep.search.is_empty() {
        lines.extend(runs.first().and_then(|run| confirmation_line(&run.settings)));
    }
    lines
}

/// Asks for a long run after a search of short ones, with the flags that the search set by itself.
fn confirmation_line(settings: &Settings) -> Option<LabelledLine> {
    let seconds = settings.duration?;
    if seconds >= 60.0 * CONFIRMING_MINUTES {
        return None;
    }
    let mut flags = format!("--duration {CONFIRMING_MINUTES}m");
    if let Some(range) = &settings.start_at {
        flags += &format!(" --start-at {range}");
    }
    if let Some(scope) = &settings.cache_isolation {
        flags += &format!(" --cache-isolation {scope}");
    }
    let text = format!(
        "Runs of {} can pass a load that the server does not sustain. Before you rely on the \
         answer, run that load alone with {flags}.",
        span(seconds)
    );
    Some(LabelledLine::new("Confirm", text))
}

/// Gives the figure that the point missed its target in, or else the one that sets the limit.
fn target_line(sweep: &SweepSummary, row: &Row) -> Option<LabelledLine> {
    let point = words::point(&row.values);
    if row.status == Status::Failed {
        return Some(met_or_missed(false, format!("With {point}, the run broke off.")));
    }
    let indexes = sweep.slos_by_misses();
    let index = indexes.iter().find(|&&index| row.has_missed(index)).or(indexes.first())?;
    let verdict = row.slos.get(*index)?;
    let text = format!("With {point}, {}.", words::target_result(verdict));
    Some(met_or_missed(verdict.passed, text))
}

/// Says of each warning which points it is about, as it may not concern the answer.
fn warnings(sweep: &SweepSummary) -> Vec<Warning> {
    let mut warnings = sweep.warnings.clone();
    for warning in &mut warnings {
        let rows = sweep.points.iter().filter(|row| row.warnings.contains(&warning.code));
        let points: Vec<String> = rows.map(|row| words::point(&row.values)).collect();
        let place = match points.as_slice() {
            [] => continue,
            [only] => format!("With {only}"),
            [first, others @ ..] => {
                format!("With {first}, and at {}", counted(others.len(), "other point"))
            }
        };
        warning.message = format!("{place}: {}", warning.message);
    }
    warnings
}

fn doubts(sweep: &SweepSummary, found: &Found) -> Vec<String> {
    let mut doubts = Vec::new();
    if let Some([lowest, highest]) = &found.within_noise {
        let mut text = format!(
            "from {} to {}, chance could have turned the verdict. Longer runs narrow that down.",
            words::point(lowest),
            words::point(highest)
        );
        if let Some(row) = pass_below(sweep, found, lowest) {
            text += &format!(" The highest clear pass was with {}.", words::point(&row.values));
        }
        doubts.push(text);
    }
    if found.decided_by_opening {
        let text = "the opening of a run decided that, so don't rely on it: see the warning opening_burst.";
        doubts.push(text.into());
    }
    match found.doubt {
        Some(WarningCode::NoSteadyState) => doubts.push(String::from(
            "that run was not steady, so confirm it with a longer one: see the warning no_steady_state.",
        )),
        Some(code) => doubts.push(format!(
            "that run did not keep its load up, so don't rely on it: see the warning {code}."
        )),
        None => {}
    }
    doubts
}

/// The highest point of the search that lies below these varied values, and passed.
fn pass_below<'a>(
    sweep: &'a SweepSummary,
    found: &Found,
    varied: &Map<String, Value>,
) -> Option<&'a Row> {
    let limit = sweep.row(found, varied)?;
    let below = sweep.points.iter().take_while(|row| row.values != limit.values);
    below.filter(|row| row.crossed() == found.crossed && row.passed == Some(true)).last()
}

/// One best point has a tile for each of its figures, and several have a tile each.
fn tiles(sweep: &SweepSummary, best: &[&Row]) -> Vec<Tile> {
    let [only] = best else {
        return best.iter().take(MOST_TILES).map(|row| point_tile(sweep, row)).collect();
    };
    let remark = format!("with {}", words::point(&only.values));
    let mut tiles = vec![point_tile(sweep, only)];
    let (limiting_name, limiting_value) = limiting_figure(sweep, only);
    let mut figures = vec![(limiting_name.as_str(), limiting_value)];
    for name in [THROUGHPUT, "hit_rate", "cost_per_million_tokens"] {
        if name != limiting_name {
            figures.push((name, only.figure(name)));
        }
    }
    for (name, value) in figures {
        let Some(value) = value else { continue };
        tiles.push(Tile {
            label: words::capitalized(&words::figure_label(name)),
            figure: words::figure_value(name, value),
            remark: remark.clone(),
        });
    }
    tiles
}

/// The name and the row's value of the figure whose SLO most points missed. Without SLOs, it is
/// the p90 TTFT.
fn limiting_figure(sweep: &SweepSummary, row: &Row) -> (String, Option<f64>) {
    if let Some(&index) = sweep.slos_by_misses().first()
        && let Some(verdict) = row.slos.get(index)
        && let Ok(slo) = verdict.slo.parse::<Slo>()
    {
        return (slo.figure.name(), verdict.value);
    }
    let name = "ttft_ms.p90";
    (name.to_owned(), row.figure(name))
}

fn point_tile(sweep: &SweepSummary, row: &Row) -> Tile {
    let (flag, value) = row.first_varied();
    let setting = words::capitalized(&words::setting_label(flag));
    let label = if sweep.search.is_empty() {
        format!("{setting} at the best throughput")
    } else {
        format!("{setting} within {}", targets(sweep))
    };
    let crossed = row.crossed();
    Tile {
        label,
        figure: words::setting_value(value),
        remark: if crossed.is_empty() {
            String::new()
        } else {
            format!("with {}", words::point(&crossed))
        },
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    fn row(clients: u32, status: Status, passed: bool) -> Row {
        Row {
            values: Map::from_iter([("num-clients".to_owned(), Value::from(clients))]),
            num_crossed: 0,
            runs: Vec::new(),
            status,
            passed: Some(passed),
            figures: BTreeMap::from([(THROUGHPUT.to_owned(), f64::from(clients))]),
            ranges: BTreeMap::new(),
            slos: Vec::new(),
            warnings: Vec::new(),
        }
    }

    #[test]
    fn a_point_that_broke_off_is_not_also_counted_as_a_miss() {
        let sweep = SweepSummary {
            format_version: 1,
            status: Status::Failed,
            simulated: false,
            percentiles: Vec::new(),
            points: vec![
                row(1, Status::Complete, true),
                row(2, Status::Complete, false),
                row(3, Status::Failed, false),
            ],
            search: Vec::new(),
            warnings: Vec::new(),
        };
        let (_, text) = grid_verdict(&sweep, sweep.points.first());
        let counts = " 1 of 3 points missed the check. 1 of 3 points broke off.";
        assert!(text.ends_with(counts), "{text}");
    }
}
