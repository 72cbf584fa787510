//! The result of `convbench determinism` as text.

use console::style;

use super::table::aligned;
use super::{headline, terminal};
use crate::base::text::{counted, grouped, printable};
use crate::determinism::{ColdMethod, Comparison, Conclusion, Finding};

const MOST_DIFFERENCES_SHOWN: usize = 10;

pub fn determinism_text(finding: &Finding, is_simulated: bool) -> String {
    let passes = [
        ("cold", Some(&finding.cold)),
        ("warm", Some(&finding.warm)),
        ("reloaded", finding.reloaded.as_ref()),
    ];
    let passes: Vec<(&str, &Comparison)> =
        passes.into_iter().filter_map(|(name, pass)| Some((name, pass?))).collect();
    let (title, explanation) = conclusion(finding, &passes);
    let method = match finding.cold_method {
        ColdMethod::CacheSalt => "a new cache_salt",
        ColdMethod::CachePrompt => "cache_prompt: false",
        ColdMethod::Reset => "a reset of the cache",
    };
    let method = format!(
        "Sent {}, one request at a time. Cold ones were made so by {method}. An answer is \
         compared with a cold one, and only if its cached tokens were as intended.",
        counted(finding.prompts, "prompt")
    );
    let heading =
        ["answers", "compared", "differing", "in a second try too"].map(String::from).into();
    let row = |(name, pass): &(&str, &Comparison)| {
        let repeated = if *name == "cold" { "-".into() } else { grouped(pass.repeated as u64) };
        vec![
            name.to_string(),
            grouped(pass.compared as u64),
            grouped(pass.differing as u64),
            repeated,
        ]
    };
    let table = aligned(&Vec::from_iter([heading].into_iter().chain(passes.iter().map(row))), true);
    let opening = format!(
        "{}\n{}\n{}",
        style(title).bold(),
        terminal::paragraph(&explanation),
        terminal::paragraph(&method)
    );
    let simulated = terminal::simulated_notice(is_simulated);
    let differences = passes.iter().filter(|(_, pass)| pass.differing > 0).map(|(name, pass)| {
        let lines = pass
            .differences
            .iter()
            .take(MOST_DIFFERENCES_SHOWN)
            .map(|found| format!("\n  {}", printable(&headline::mismatch(found))));
        let more = pass
            .differing
            .checked_sub(MOST_DIFFERENCES_SHOWN)
            .filter(|&more| more > 0)
            .map(|more| format!("\n  and {more} more"));
        format!(
            "{}{}",
            style(format!("Where {name} answers differ")).bold(),
            lines.chain(more).collect::<String>()
        )
    });
    simulated
        .into_iter()
        .chain([opening, table])
        .chain(differences)
        .collect::<Vec<_>>()
        .join("\n\n")
}

fn conclusion(finding: &Finding, passes: &[(&str, &Comparison)]) -> (&'static str, String) {
    let named = |is_so: fn(&Comparison) -> bool| {
        Vec::from_iter(passes[1..].iter().filter(|(_, pass)| is_so(pass)).map(|(name, _)| *name))
            .join(" and ")
    };
    match finding.conclusion {
        Conclusion::Deterministic if finding.reloads_confirmed == Some(false) => (
            "The cache changed no answer.",
            "But nothing confirms that the reloaded ones came from a second tier: the server \
             neither splits nor counts its hits by tier. That holds only if --evict exceeded the \
             first."
                .into(),
        ),
        Conclusion::Deterministic if finding.reloaded.is_some() => (
            "The cache changed no answer.",
            "Cold, warm and reloaded answers were the same.".into(),
        ),
        Conclusion::Deterministic => (
            "The cache changed no answer.",
            "Cold and warm answers were the same. To test a second tier too, pass --evict.".into(),
        ),
        Conclusion::CacheChangesAnswers => (
            "The cache changes answers.",
            format!(
                "The {} answers differ from cold ones, beyond any noise among those. A change to \
                 other sensible words is usually rounding; nonsense from the start points to \
                 damaged cache entries.",
                named(|pass| pass.changes_answers)
            ),
        ),
        Conclusion::Noisy => (
            "The server is noisy anyway.",
            "Its answers differ even between cold requests, and the cache can't be shown to add \
             to that. Stop other clients, check that it decodes greedily, or turn on its \
             deterministic mode."
                .into(),
        ),
        Conclusion::Inconclusive => match named(|pass| pass.compared == 0).as_str() {
            "" => (
                "Inconclusive.",
                "A cached answer differed once, and not in a second try. Raise -n.".into(),
            ),
            "reloaded" => (
                "Inconclusive.",
                "No prompt came back from a second tier. Check that there is one, with room for \
                 the prompts and for what --evict sends, and that --evict exceeds the first tier."
                    .into(),
            ),
            _ => (
                "Inconclusive.",
                "No prompt hit the cache when it was sent again. Use prompts longer than a cache \
                 block."
                    .into(),
            ),
        },
    }
}
