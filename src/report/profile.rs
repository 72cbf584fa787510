//! An input's profile as text.

use super::format::percent;
use super::table::{aligned, statistics_cells};
use super::{findings, terminal};
use crate::analysis::{Cache, Profile};
use crate::base::text::{counted, grouped};

/// `styled` is for standard output.
pub fn profile_text(profile: &Profile, styled: bool) -> String {
    let Profile { format, unit, .. } = profile;
    let read = format!(
        "Read {} with {} ({format})",
        counted(profile.conversations, "conversation"),
        counted(profile.requests, "request")
    );
    let notes: String = profile.notes.iter().map(|note| format!("\n  {note}")).collect();
    let totals = format!(
        "A whole run sends {} {unit}, and the recorded answers hold {}",
        grouped(profile.total_input),
        grouped(profile.total_output)
    );
    let advice = if *unit == "characters" { " (pass -m for tokens)" } else { "" };
    let rows: Vec<_> = profile.metrics.iter().map(|(name, stats)| (*name, stats)).collect();
    format!(
        "{read}{notes}\n{totals}\n\nSizes in {unit}{advice}; an input is a question with its \
         history\n{}",
        aligned(&statistics_cells(&rows, &[]), styled)
    )
}

/// `order` says how the conversations were taken to be interleaved.
pub fn forecast_text(cache: &Cache, order: String) -> String {
    let ideal = cache
        .ideal_hit_rate
        .map(|ideal| format!("{} of input tokens could hit (modelled).", percent(ideal)));
    let size = findings::main_findings(cache).into_iter().skip(1);
    let lines = ideal
        .into_iter()
        .chain(size)
        .chain([order])
        .chain(findings::forfeits(cache))
        .chain(findings::method(cache));
    terminal::cache_section(cache, lines.collect())
}
