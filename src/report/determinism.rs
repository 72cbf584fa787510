//! The result of `convbench determinism` as text.

use console::style;

use super::table::Table;
use super::{headline, layout};
use crate::base::text::{counted, grouped, printable};
use crate::determinism::{ColdMethod, Conclusion, DeterminismResult, PassComparison};

const MOST_DIFFERENCES_SHOWN: usize = 10;
const COLD: &str = "cold";
const WARM: &str = "warm";
const RELOADED: &str = "reloaded";

/// How the answers from one state of the cache compare with cold answers.
struct NamedComparison<'a> {
    name: &'static str,
    comparison: &'a PassComparison,
}

pub fn determinism_text(result: &DeterminismResult, is_simulated: bool) -> String {
    let mut passes = vec![
        NamedComparison { name: COLD, comparison: &result.cold },
        NamedComparison { name: WARM, comparison: &result.warm },
    ];
    if let Some(comparison) = &result.reloaded {
        passes.push(NamedComparison { name: RELOADED, comparison });
    }

    let mut sections = Vec::new();
    if is_simulated {
        sections.push(layout::simulated_notice());
    }
    sections.push(format!(
        "{}\n{}\n{}",
        style(title(result)).bold(),
        layout::paragraph(&explanation(result, &passes)),
        layout::paragraph(&method(result))
    ));
    sections.push(counts_table(&passes).aligned(true));
    for pass in &passes {
        if pass.comparison.differing > 0 {
            sections.push(differences_section(pass));
        }
    }
    sections.join("\n\n")
}

fn title(result: &DeterminismResult) -> &'static str {
    match result.conclusion {
        Conclusion::Deterministic => "The cache changed no answer.",
        Conclusion::CacheChangesAnswers => "The cache changes answers.",
        Conclusion::Noisy => "The server is noisy anyway.",
        Conclusion::Inconclusive => "Inconclusive.",
    }
}

fn explanation(result: &DeterminismResult, passes: &[NamedComparison]) -> String {
    match result.conclusion {
        Conclusion::Deterministic => deterministic_explanation(result).into(),
        Conclusion::CacheChangesAnswers => {
            let changed = cached_pass_names(passes, |comparison| comparison.changes_answers);
            format!(
                "The {} answers differ from cold ones, beyond any noise among those. A change to \
                 other sensible words is usually rounding; nonsense from the start points to \
                 damaged cache entries.",
                changed.join(" and ")
            )
        }
        Conclusion::Noisy => String::from(
            "Its answers differ even between cold requests, and the cache can't be shown to add \
             to that. Stop other clients, check that it decodes greedily, or turn on its \
             deterministic mode.",
        ),
        Conclusion::Inconclusive => inconclusive_explanation(passes).into(),
    }
}

fn deterministic_explanation(result: &DeterminismResult) -> &'static str {
    if result.reloads_confirmed == Some(false) {
        "But nothing confirms that the reloaded ones came from a second tier: the server neither \
         splits nor counts its hits by tier. That holds only if --evict exceeded the first."
    } else if result.reloaded.is_some() {
        "Cold, warm and reloaded answers were the same."
    } else {
        "Cold and warm answers were the same. To test a second tier too, pass --evict."
    }
}

fn inconclusive_explanation(passes: &[NamedComparison]) -> &'static str {
    let uncompared = cached_pass_names(passes, |comparison| comparison.compared == 0);
    if uncompared.is_empty() {
        "A cached answer differed once, and not in a second try. Raise -n."
    } else if uncompared == [RELOADED] {
        "No prompt came back from a second tier. Check that there is one, with room for the \
         prompts and for what --evict sends, and that --evict exceeds the first tier."
    } else {
        "No prompt hit the cache when it was sent again. Use prompts longer than a cache block."
    }
}

/// Names the wanted passes among those that used the cache.
fn cached_pass_names(
    passes: &[NamedComparison],
    is_wanted: fn(&PassComparison) -> bool,
) -> Vec<&'static str> {
    let mut names = Vec::new();
    for pass in passes {
        if pass.name != COLD && is_wanted(pass.comparison) {
            names.push(pass.name);
        }
    }
    names
}

fn method(result: &DeterminismResult) -> String {
    let cold_method = match result.cold_method {
        ColdMethod::CacheSalt => "a new cache_salt",
        ColdMethod::CachePrompt => "cache_prompt: false",
        ColdMethod::Reset => "a reset of the cache",
    };
    format!(
        "Sent {}, one request at a time. Cold ones were made so by {cold_method}. An answer is \
         compared with a cold one, and only if its cached tokens were as intended.",
        counted(result.prompts, "prompt")
    )
}

fn counts_table(passes: &[NamedComparison]) -> Table {
    let mut table = Table::new("", ["answers", "compared", "differing", "in a second try too"]);
    for &NamedComparison { name, comparison } in passes {
        let repeated = if name == COLD { "-".into() } else { grouped(comparison.repeated as u64) };
        table.rows.push(vec![
            name.to_owned(),
            grouped(comparison.compared as u64),
            grouped(comparison.differing as u64),
            repeated,
        ]);
    }
    table
}

fn differences_section(pass: &NamedComparison) -> String {
    let mut text = style(format!("Where {} answers differ", pass.name)).bold().to_string();
    for mismatch in pass.comparison.differences.iter().take(MOST_DIFFERENCES_SHOWN) {
        text += &format!("\n  {}", printable(&headline::mismatch(mismatch)));
    }
    if pass.comparison.differing > MOST_DIFFERENCES_SHOWN {
        text += &format!("\n  and {} more", pass.comparison.differing - MOST_DIFFERENCES_SHOWN);
    }
    text
}
