//! Figures as text.

use crate::base::text::grouped;

pub const UNKNOWN: &str = "unknown";

/// Formats a value with as many decimals as a reader can use: `0.042`, `7.25`, `51.3`, `1,532`.
pub fn figure(value: f64) -> String {
    let size = value.abs();
    // The odd bounds are where the next format down would round up to 1000.0 and to 10.00.
    if size == 0.0 {
        "0".to_owned()
    } else if size >= 999.95 {
        let sign = if value < 0.0 { "-" } else { "" };
        format!("{sign}{}", grouped(size.round() as u64))
    } else if size >= 9.995 {
        format!("{value:.1}")
    } else if size >= 0.1 {
        format!("{value:.2}")
    } else {
        format!("{value:.3}")
    }
}

pub fn figure_or(value: Option<f64>, otherwise: &str) -> String {
    match value {
        Some(value) => figure(value),
        None => otherwise.to_owned(),
    }
}

pub fn percent(share: f64) -> String {
    format!("{:.1}%", 100.0 * share)
}

pub fn percent_or(share: Option<f64>, otherwise: &str) -> String {
    match share {
        Some(share) => percent(share),
        None => otherwise.to_owned(),
    }
}

/// Gives five decimals of a share that fewer would show as none or as all, as with one failure in
/// 30,000 requests. The result is never 0 or 1. Returns None for any other share.
pub fn nearly_none_or_all(share: f64) -> Option<f64> {
    if share > 0.0 && share < 0.0005 {
        Some((share * 1e5).round().max(1.0) / 1e5)
    } else if (0.999..1.0).contains(&share) {
        Some((share * 1e5).floor() / 1e5)
    } else {
        None
    }
}

/// A million cached tokens can cost a small part of a cent, so a cost keeps three digits.
pub fn cost(value: f64) -> String {
    if value <= 0.0 || value >= 1.0 {
        return figure(value);
    }
    let decimals = (2.0 - value.log10().floor()) as usize;
    format!("{value:.decimals$}")
}

/// Rounds an estimate to three digits: `409,871` becomes `410,000`.
pub fn rounded(tokens: u64) -> String {
    let step = rounding_step(tokens);
    grouped((tokens + step / 2) / step * step)
}

/// Rounds a lower bound down, so that it stays true and does not pass the rounded estimate.
pub fn rounded_down(tokens: u64) -> String {
    grouped(tokens - tokens % rounding_step(tokens))
}

/// Rounds an upper bound up, so that it stays true.
pub fn rounded_up(tokens: u64) -> String {
    grouped(tokens.next_multiple_of(rounding_step(tokens)))
}

/// The place value of the number's third digit, or 1 if it has fewer digits.
fn rounding_step(number: u64) -> u64 {
    10u64.pow(number.max(1).ilog10().saturating_sub(2))
}

/// Draws the values as bars from zero up. If there are many, each bar is the mean of several.
pub fn sparkline(values: &[f64]) -> String {
    const MOST_BARS: usize = 40;
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const TALLEST: usize = BARS.len() - 1;

    let values_per_bar = values.len().div_ceil(MOST_BARS).max(1);
    let mut means = Vec::new();
    for group in values.chunks(values_per_bar) {
        means.push(group.iter().sum::<f64>() / group.len() as f64);
    }
    let highest = means.iter().copied().fold(f64::MIN_POSITIVE, f64::max);

    let mut line = String::new();
    for mean in means {
        let height = (mean / highest * TALLEST as f64).round() as usize;
        line.push(BARS[height.min(TALLEST)]);
    }
    line
}

/// Formats a duration as `45s`, `3m05s` or `2h10m`.
pub fn span(seconds: f64) -> String {
    let seconds = seconds.ceil() as u64;
    if seconds < 60 {
        format!("{seconds}s")
    } else if seconds < 3600 {
        format!("{}m{:02}s", seconds / 60, seconds % 60)
    } else {
        format!("{}h{:02}m", seconds / 3600, seconds % 3600 / 60)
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
