//! An input's profile as text.

use super::dry_run::contents_text;
use super::format::percent;
use super::table::statistics_table;
use super::{findings, terminal};
use crate::analysis::{Cache, Profile, SizeUnit};
use crate::base::text::{grouped, name_of};

/// Describes the input. If `is_for_stdout`, its table is styled and fitted to the terminal.
pub fn profile_text(profile: &Profile, is_for_stdout: bool) -> String {
    let unit = name_of(&profile.unit);
    let mut lines = vec![format!(
        "Read {} ({})",
        contents_text(profile.conversations, profile.subagents, profile.requests as u64),
        profile.format
    )];
    for note in &profile.notes {
        lines.push(format!("  {note}"));
    }
    lines.push(format!(
        "A whole run sends {} {unit}, and the recorded answers hold {}",
        grouped(profile.total_input),
        grouped(profile.total_output)
    ));

    let advice = if profile.unit == SizeUnit::Characters { " (pass -m for tokens)" } else { "" };
    let title = format!("Sizes in {unit}{advice}; an input is a question with its history");
    let metrics: Vec<_> = profile.metrics.iter().map(|(name, stats)| (*name, stats)).collect();
    let table = statistics_table(title, &metrics, &[]);
    format!("{}\n\n{}\n{}", lines.join("\n"), table.title, table.aligned(is_for_stdout))
}

/// Describes what a cache could do for the input. `order` is a sentence that says how the
/// conversations were taken to be interleaved.
pub fn prediction_text(cache: &Cache, order: String) -> String {
    let mut sentences = Vec::new();
    if let Some(ideal) = cache.ideal_hit_rate {
        sentences.push(format!("{} of input tokens could hit (modelled).", percent(ideal)));
    }
    sentences.extend(findings::explanations(cache));
    sentences.push(order);
    sentences.extend(findings::forfeits(cache));
    sentences.extend(findings::method(cache));
    terminal::cache_section(cache, &sentences)
}
