//! The overview of a comparison.

use super::{Overview, Tile, VerdictWord, tested};
use crate::analysis::Summary;
use crate::analysis::compare::{Change, ChangeVerdict, Comparison, Comparisons, Side};
use crate::base::text::counted;
use crate::report::format::{UNKNOWN, percent};
use crate::report::line::{LabelledLine, Tone};
use crate::report::{compared_caches, comparison, words};

const TILE_FIGURES: [&str; 4] =
    ["ttft_ms.p50", "latency_ms.p50", "output_tokens_per_sec", "hit_rate"];
/// The table has the other changes, which would make the verdict a list.
const MOST_CHANGES_NAMED: usize = 3;
/// A smaller change can be real, but nobody would choose a server by it. The table still shows it.
const NOTABLE_CHANGE: f64 = 0.01;

impl Overview {
    pub fn of_comparisons(comparisons: &Comparisons, sides: &[Side]) -> Self {
        let runs: Vec<&Summary> = sides.iter().flat_map(Side::summaries).collect();
        let others: Vec<String> = comparisons.iter().map(|own| own.b.name.clone()).collect();
        Self {
            title: format!("{} against {}", words::listed(&others), comparisons.first.a.name),
            is_simulated: runs.iter().any(|run| run.server.simulated),
            tested: tested::lines(&runs),
            verdict: verdict(comparisons),
            tiles: tiles(comparisons),
            findings: findings(comparisons),
            warnings: comparisons.warnings(),
        }
    }
}

/// If there is a gate on regressions, it chooses the word, and its sentences come first.
fn verdict(comparisons: &Comparisons) -> LabelledLine {
    let (word, text) = if comparisons.further.is_empty() {
        conclusion(&comparisons.first)
    } else {
        (common_word(comparisons), grouped_conclusions(comparisons))
    };
    let Some(gate) = &comparisons.first.regression else { return word.before(text) };

    let failures: Vec<String> = comparisons.iter().filter_map(gate_failure).collect();
    if !failures.is_empty() {
        return VerdictWord::Fail.before(format!("{}\n{text}", failures.join("\n")));
    }
    VerdictWord::Pass.before(format!(
        "There is no clear regression of over {} in the {}. No other time is checked.\n{text}",
        percent(gate.limit),
        labels(&gate.judged)
    ))
}

/// The word that every comparison ends in, or `Mixed` if they differ.
fn common_word(comparisons: &Comparisons) -> VerdictWord {
    let (word, _) = conclusion(&comparisons.first);
    if comparisons.iter().all(|own| conclusion(own).0 == word) { word } else { VerdictWord::Mixed }
}

/// Sorts several runs by how they compare. The findings have the sentence on each.
fn grouped_conclusions(comparisons: &Comparisons) -> String {
    let baseline = &comparisons.first.a.name;
    let relations = [
        (VerdictWord::Better, "better than"),
        (VerdictWord::Worse, "worse than"),
        (VerdictWord::Mixed, "both better and worse than"),
        (VerdictWord::Unclear, "not clearly different from"),
    ];
    let mut sentences = Vec::new();
    for (word, relation) in relations {
        let alike = comparisons.iter().filter(|own| conclusion(own).0 == word);
        let names: Vec<String> = alike.map(|own| own.b.name.clone()).collect();
        if !names.is_empty() {
            let verb = if names.len() == 1 { "is" } else { "are" };
            sentences.push(format!("{} {verb} {relation} {baseline}.", words::listed(&names)));
        }
    }
    sentences.join(" ")
}

fn conclusion(comparison: &Comparison) -> (VerdictWord, String) {
    let (baseline, name) = (&comparison.a.name, &comparison.b.name);
    let with_verdict = |verdict| {
        Vec::from_iter(comparison.metrics.iter().filter(|change| change.verdict == verdict))
    };
    let mut better = with_verdict(ChangeVerdict::Better);
    let mut worse = with_verdict(ChangeVerdict::Worse);
    let has_changes = !better.is_empty() || !worse.is_empty();
    let is_notable = |own: &&Change| own.change.is_none_or(|share| share.abs() >= NOTABLE_CHANGE);
    better.retain(is_notable);
    worse.retain(is_notable);
    if !better.is_empty() && !worse.is_empty() {
        let text = format!(
            "{name} is both better and worse than {baseline}: {}, but {}.",
            clauses(&better),
            clauses(&worse)
        );
        (VerdictWord::Mixed, text)
    } else if !better.is_empty() {
        (VerdictWord::Better, format!("{name} is better than {baseline}: {}.", clauses(&better)))
    } else if !worse.is_empty() {
        (VerdictWord::Worse, format!("{name} is worse than {baseline}: {}.", clauses(&worse)))
    } else if has_changes {
        let text = format!(
            "There is no clear difference of {:.0}% or more between {name} and {baseline}.",
            100.0 * NOTABLE_CHANGE
        );
        (VerdictWord::Unclear, text)
    } else if !with_verdict(ChangeVerdict::NoClearDifference).is_empty() {
        let text = format!("There is no clear difference between {name} and {baseline}.");
        (VerdictWord::Unclear, text)
    } else {
        let text = format!("There are too few conversations to tell {name} from {baseline}.");
        (VerdictWord::Unclear, text)
    }
}

/// Words the first of the changes, and the hit rate's, which most often explains the others.
fn clauses(changes: &[&Change]) -> String {
    let mut named = changes[..changes.len().min(MOST_CHANGES_NAMED)].to_vec();
    if let Some(hit_rate) = changes[named.len()..].iter().find(|own| own.metric == "hit_rate") {
        named[MOST_CHANGES_NAMED - 1] = hit_rate;
    }
    let clauses: Vec<String> = named.into_iter().map(clause).collect();
    words::listed(&clauses)
}

fn clause(change: &Change) -> String {
    let direction = if change.b > change.a { "higher" } else { "lower" };
    let size = match (change.points, change.change) {
        (Some(points), _) => format!("{:.1} points ", points.abs()),
        (None, Some(share)) => format!("{} ", percent(share.abs())),
        (None, None) => String::new(),
    };
    format!("its {} is {size}{direction}", words::figure_label(&change.metric))
}

fn labels(figure_names: &[String]) -> String {
    let labels: Vec<String> = figure_names.iter().map(|name| words::figure_label(name)).collect();
    words::listed(&labels)
}

fn gate_failure(comparison: &Comparison) -> Option<String> {
    let gate = comparison.regression.as_ref()?;
    let name = &comparison.b.name;
    if !gate.regressed.is_empty() {
        let limit = percent(gate.limit);
        Some(format!("{name} has a regression of over {limit} in {}.", labels(&gate.regressed)))
    } else if !gate.unknown.is_empty() {
        Some(format!("{name} has no interval to judge its {} by.", labels(&gate.unknown)))
    } else {
        None
    }
}

fn findings(comparisons: &Comparisons) -> Vec<LabelledLine> {
    let mut lines = Vec::new();
    if !comparisons.further.is_empty() {
        let each: Vec<String> = comparisons.iter().map(|own| conclusion(own).1).collect();
        lines.push(LabelledLine::new("Changes", each.join("\n")));
    }
    let caches: Vec<String> = comparisons.iter().filter_map(compared_caches::finding).collect();
    if !caches.is_empty() {
        lines.push(LabelledLine::new("Cache", caches.join("\n")));
    }

    let mut failures = Vec::new();
    let mut places = Vec::new();
    for side in comparisons.sides() {
        if side.failed > 0 {
            failures.push(format!("{} of {}", counted(side.failed, "failed request"), side.name));
        }
        // The time shows a side that was left over from an earlier measurement.
        let started = words::start_time(&side.started_at);
        let mut place = format!("{} is {} from {started}", side.name, counted(side.runs, "run"));
        if side.name != side.path {
            place += &format!(", in {}", side.path);
        }
        places.push(place + ".");
    }
    if !failures.is_empty() {
        let text = format!("The times leave out {}.", words::listed(&failures));
        lines.push(LabelledLine::new("Failures", text).with_tone(Tone::Bad));
    }

    let mut unjudged = Vec::new();
    for change in comparisons.iter().flat_map(|own| &own.metrics) {
        let lacks_interval = change.verdict == ChangeVerdict::Unknown && change.change.is_some();
        if lacks_interval && !unjudged.contains(&change.metric) {
            unjudged.push(change.metric.clone());
        }
    }
    if !unjudged.is_empty() {
        let text = format!("It takes more runs to judge the {}.", labels(&unjudged));
        lines.push(LabelledLine::new("Unknown", text));
    }

    let shared = comparisons.iter().map(|own| {
        let requests = counted(own.pairs, "request");
        let conversations = counted(own.conversations, "conversation");
        format!("{} and {} share {requests} of {conversations}.", own.b.name, own.a.name)
    });
    lines.push(LabelledLine::new("Runs", Vec::from_iter(shared.chain(places)).join(" ")));
    lines
}

/// Two runs have a tile for each main figure, and more have a tile each.
fn tiles(comparisons: &Comparisons) -> Vec<Tile> {
    if comparisons.further.is_empty() {
        let only = &comparisons.first;
        return TILE_FIGURES.into_iter().filter_map(|name| tile(only, name)).collect();
    }
    // Runs without streaming have no TTFT, and so take the next figure.
    let first_known = |own| TILE_FIGURES.into_iter().find_map(|name| tile(own, name));
    comparisons.iter().filter_map(first_known).collect()
}

fn tile(comparison: &Comparison, figure_name: &str) -> Option<Tile> {
    let change = comparison.metrics.iter().find(|change| change.metric == figure_name)?;
    let before = change.a.map_or(UNKNOWN.into(), |value| words::figure_value(figure_name, value));
    let label = words::capitalized(&words::figure_label(figure_name));
    Some(Tile {
        label: format!("{label} of {}", comparison.b.name),
        figure: words::figure_value(figure_name, change.b?),
        remark: format!(
            "{before} in {}; {}",
            comparison.a.name,
            comparison::verdict_words(change.verdict)
        ),
    })
}
