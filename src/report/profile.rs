//! An input's profile as text.

use super::statistics_table;
use crate::analysis::Profile;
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
        "{read}{notes}\n{totals}\n\nSizes in {unit}{advice}; an input is a question with its history\n{}",
        statistics_table(&rows, styled)
    )
}
