//! The caches of compared runs, side by side.

use super::findings::capacity_text;
use super::format::{UNKNOWN, percent, percent_or};
use super::table::Table;
use crate::analysis::cache::Capacity;
use crate::analysis::compare::{Comparison, Comparisons, SideCache};
use crate::base::text::grouped;

/// A part of the input that differs by less would be printed as nearly the same in both runs.
const NOTABLE_DIFFERENCE: f64 = 0.01;

/// Gives both hit rates, and the loss in which the two runs differ most.
pub fn finding(comparison: &Comparison) -> Option<String> {
    let Comparison { a, b, .. } = comparison;
    let mut text = format!(
        "{} of the input hit in {}, and {} in {} (measured).",
        percent(b.cache.hit_rate?),
        b.name,
        percent(a.cache.hit_rate?),
        a.name
    );
    let mut largest = NOTABLE_DIFFERENCE;
    let mut explanation = String::new();
    for ((fate, in_a), (_, in_b)) in
        shares_not_hit(&a.cache).into_iter().zip(shares_not_hit(&b.cache))
    {
        if (in_b - in_a).abs() > largest {
            largest = (in_b - in_a).abs();
            explanation = format!(
                " They differ most in the part \"{fate}\", which is {} against {} (modelled).",
                percent(in_b),
                percent(in_a)
            );
        }
    }
    text += &explanation;
    Some(text)
}

/// Each fate of a token that did not hit, with its share of the input. It is empty without an audit.
fn shares_not_hit(cache: &SideCache) -> Vec<(&'static str, f64)> {
    let Some(account) = cache.token_account else { return Vec::new() };
    let parts = super::cache::parts_not_hit(&account);
    parts.into_iter().map(|(fate, tokens)| (fate, account.share(tokens))).collect()
}

/// Makes a table with a column for each run, and the rows that any of them has a figure for.
pub fn table(comparisons: &Comparisons) -> Table {
    let sides = comparisons.sides();
    let names = sides.iter().map(|side| side.name.as_str());
    let title = "Caches, and every input token (modelled, but for hits)";
    let mut table = Table::new(title, [""].into_iter().chain(names));
    let mut add_row = |label: &str, cell: &dyn Fn(&SideCache) -> Option<String>| {
        let cells: Vec<Option<String>> = sides.iter().map(|side| cell(&side.cache)).collect();
        if cells.iter().any(Option::is_some) {
            let mut row = vec![label.to_owned()];
            row.extend(cells.into_iter().map(|cell| cell.unwrap_or(UNKNOWN.into())));
            table.rows.push(row);
        }
    };

    add_row("size", &|cache| capacity_text(&Capacity { capacity_gb: None, ..cache.capacity }));
    add_row("size that the server states", &|cache| {
        Some(format!("{} tokens", grouped(cache.stated_capacity_tokens?)))
    });
    add_row("busiest replica, against the mean", &|cache| {
        Some(format!("{:.2} times", cache.imbalance?))
    });
    add_row("turns that stayed on their replica", &|cache| cache.stickiness.map(percent));
    add_row("could hit", &|cache| cache.ideal_hit_rate.map(percent));
    add_row("hit", &|cache| cache.hit_rate.map(percent));
    let shares: Vec<_> = sides.iter().map(|side| shares_not_hit(&side.cache)).collect();
    let fates = shares.iter().find(|own| !own.is_empty()).cloned().unwrap_or_default();
    for (index, (fate, _)) in fates.into_iter().enumerate() {
        let of_each = shares.iter().map(|own| own.get(index).map(|&(_, share)| share));
        if of_each.clone().any(|share| share > Some(0.0)) {
            let mut row = vec![fate.to_owned()];
            row.extend(of_each.map(|share| percent_or(share, UNKNOWN)));
            table.rows.push(row);
        }
    }
    table
}
