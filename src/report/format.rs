//! Figures as text.

use crate::base::text::grouped;

pub const UNKNOWN: &str = "unknown";

/// As many decimals as a reader can use: `0.042`, `7.25`, `51.3`, `1,532`.
pub fn figure(value: f64) -> String {
    match value.abs() {
        0.0 => "0".to_owned(),
        size if size >= 999.95 => {
            format!("{}{}", if value < 0.0 { "-" } else { "" }, grouped(size.round() as u64))
        }
        size if size >= 9.995 => format!("{value:.1}"),
        size if size >= 0.1 => format!("{value:.2}"),
        _ => format!("{value:.3}"),
    }
}

pub fn figure_or(value: Option<f64>, otherwise: &str) -> String {
    value.map_or_else(|| otherwise.to_owned(), figure)
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

/// An estimate, to three digits: `409,871` as `410,000`.
pub fn rounded(tokens: u64) -> String {
    let step = third_digit(tokens);
    grouped((tokens + step / 2) / step * step)
}

/// For a lower bound, which stays true so, and stays below a rounded estimate.
pub fn rounded_down(tokens: u64) -> String {
    grouped(tokens - tokens % third_digit(tokens))
}

pub fn rounded_up(tokens: u64) -> String {
    grouped(tokens.next_multiple_of(third_digit(tokens)))
}

fn third_digit(number: u64) -> u64 {
    10u64.pow(number.max(1).ilog10().saturating_sub(2))
}

/// The values as bars from zero up, in at most 40 characters.
pub fn sparkline(values: &[f64]) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    let groups = values.chunks(values.len().div_ceil(40).max(1));
    let means: Vec<f64> =
        groups.map(|group| group.iter().sum::<f64>() / group.len() as f64).collect();
    let top = means.iter().copied().fold(f64::MIN_POSITIVE, f64::max);
    means.iter().map(|mean| BARS[((mean / top * 7.0).round() as usize).min(7)]).collect()
}

/// `45s`, `3m05s`, `2h10m`.
pub fn span(seconds: f64) -> String {
    match seconds.ceil() as u64 {
        whole @ 0..60 => format!("{whole}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole % 3600 / 60),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn figures_keep_about_three_digits() {
        assert_eq!(
            [0.0, 0.0421, 7.251, 51.34, 999.97, 1532.4].map(figure),
            ["0", "0.042", "7.25", "51.3", "1,000", "1,532"]
        );
        assert_eq!([44.2, 185.0, 7800.0].map(span), ["45s", "3m05s", "2h10m"]);
    }

    #[test]
    fn rounded_bounds_hold_the_rounded_estimate() {
        let shown = |min, best, max| [rounded_down(min), rounded(best), rounded_up(max)];
        assert_eq!(shown(19_824, 19_847, 19_871), ["19,800", "19,800", "19,900"]);
        assert_eq!(shown(99_960, 99_980, 99_999), ["99,900", "100,000", "100,000"]);
        assert_eq!(shown(0, 16, 20_000), ["0", "16", "20,000"]);
    }
}
