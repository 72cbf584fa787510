//! Words and units for the names of figures and flags, for a reader who has seen neither.

use serde_json::{Map, Value};

use super::format::{cost, figure, nearly_none_or_all, percent};
use super::settings::plain;
use crate::analysis::{Slo, SloVerdict};
use crate::base::text::{as_percent, grouped};

const SHARE: &str = "%";

/// Each metric has its name in files, its words and its unit.
const METRICS: [(&str, &str, &str); 41] = [
    ("ttft_ms", "time to first token", "ms"),
    ("ttft_adjusted_ms", "adjusted time to first token", "ms"),
    ("ttft_from_due_ms", "time to first token with queueing", "ms"),
    ("first_answer_ms", "time to the answer after reasoning", "ms"),
    ("tpot_ms", "time per output token", "ms"),
    ("itl_ms", "time between chunks", "ms"),
    ("latency_ms", "time to the whole answer", "ms"),
    ("latency_from_due_ms", "time to the whole answer with queueing", "ms"),
    ("send_lag_ms", "delay in sending", "ms"),
    ("connect_ms", "time to connect", "ms"),
    ("read_lag_ms", "delay in reading", "ms"),
    ("queued_ms", "time held back by the client", "ms"),
    ("input_num_turns", "length of the history", "messages"),
    ("input_num_tokens", "prompt length", "tokens"),
    ("output_num_tokens", "answer length", "tokens"),
    ("output_num_chunks", "number of chunks", "chunks"),
    ("output_num_first_chunk_tokens", "size of the first chunk", "tokens"),
    ("reasoning_tokens", "reasoning length", "tokens"),
    ("cached_tokens", "cached part of a prompt", "tokens"),
    ("approx_cached_percent", "history's part of a prompt", "percent"),
    ("decode_tokens_per_sec", "decoding speed", "tokens/s"),
    ("time_between_user_turns_sec", "time between a user's turns", "s"),
    ("interactivity", "interactivity", "tokens/s"),
    ("success_rate", "success rate", SHARE),
    ("error_rate", "error rate", SHARE),
    ("hit_rate", "cache hit rate", SHARE),
    ("ideal_hit_rate", "possible cache hit rate", SHARE),
    ("uncached_share", "uncached share of tokens", SHARE),
    ("goodput_share", "share of good requests", SHARE),
    ("goodput_per_sec", "goodput", "requests/s"),
    ("requests_per_sec", "throughput", "requests/s"),
    ("output_tokens_per_sec", "output rate", "tokens/s"),
    ("input_tokens_per_sec", "input rate", "tokens/s"),
    ("uncached_tokens_per_sec", "uncached input rate", "tokens/s"),
    ("cached_tokens_per_sec", "cached input rate", "tokens/s"),
    ("weighted_tokens_per_sec", "weighted token rate", "tokens/s"),
    ("user_tokens_per_sec", "output rate for one user", "tokens/s"),
    ("total_tokens_per_sec", "rate of input and output", "tokens/s"),
    ("tokens_per_sec_per_gpu", "rate for each GPU", "tokens/s"),
    ("cost_per_million_tokens", "cost of a million tokens", ""),
    ("cost_per_million_output_tokens", "cost of a million output tokens", ""),
];

/// The flags whose values count something, each with what it counts.
const COUNTING_FLAGS: [(&str, &str, &str); 5] = [
    ("users", "user", "users"),
    ("num-clients", "client", "clients"),
    ("max-active-conversations", "open conversation", "open conversations"),
    ("max-num-requests", "request", "requests"),
    ("arrival-rate", "new conversation a second", "new conversations a second"),
];

/// The words and the unit of a figure's metric. A name that is not in the table stays as it is.
fn metric_of(figure_name: &str) -> (&str, &'static str) {
    let metric = figure_name.split('.').next().unwrap_or(figure_name);
    match METRICS.iter().find(|(name, ..)| *name == metric) {
        Some(&(_, words, unit)) => (words, unit),
        None => (metric, ""),
    }
}

/// Writes `ttft_ms.p50` as `median time to first token`.
pub fn figure_label(name: &str) -> String {
    let (words, _) = metric_of(name);
    match name.split_once('.') {
        None => words.to_owned(),
        Some((_, "p50")) => format!("median {words}"),
        Some((_, "min")) => format!("least {words}"),
        Some((_, "max")) => format!("greatest {words}"),
        Some((_, statistic)) => format!("{statistic} {words}"),
    }
}

/// Writes `ttft_ms.p50` as `median time to first token (ms)`, for bare numbers to stand under.
pub fn figure_heading(name: &str) -> String {
    match unit(name) {
        "" | SHARE => figure_label(name),
        unit => format!("{} ({unit})", figure_label(name)),
    }
}

pub fn unit(figure_name: &str) -> &'static str {
    let (_, unit) = metric_of(figure_name);
    unit
}

pub fn is_share(figure_name: &str) -> bool {
    unit(figure_name) == SHARE
}

/// Writes a figure's value with its unit, as `391.6 ms` or `76.3%`.
pub fn figure_value(name: &str, value: f64) -> String {
    let number = bare_value(name, value);
    if is_share(name) { number } else { with_unit(number, name) }
}

/// Writes a figure's value for a table or a chart whose heading has the unit, as `391.6` or `76.3%`.
pub fn metric_cell(name: &str, value: Option<f64>) -> String {
    match value {
        Some(value) => bare_value(name, value),
        None => "-".to_owned(),
    }
}

fn bare_value(name: &str, value: f64) -> String {
    if !is_share(name) {
        return if name.starts_with("cost_") { cost(value) } else { figure(value) };
    }
    match nearly_none_or_all(value) {
        Some(share) => format!("{}%", (share * 1e5).round() / 1e3),
        None => percent(value),
    }
}

fn with_unit(number: String, figure_name: &str) -> String {
    match unit(figure_name) {
        "" => number,
        unit => format!("{number} {unit}"),
    }
}

/// Writes an SLO's bound with its limit as it was given, as `at most 500 ms`.
pub fn bound(slo: &Slo) -> String {
    let name = slo.figure.name();
    let limit = slo.limit();
    let limit = if is_share(&name) {
        format!("{}%", as_percent(limit))
    } else if limit >= 0.0 && limit.fract() == 0.0 {
        with_unit(grouped(limit as u64), &name)
    } else {
        with_unit(limit.to_string(), &name)
    };
    let relation = match (slo.bound.is_upper, slo.bound.is_strict) {
        (true, false) => "at most",
        (true, true) => "under",
        (false, false) => "at least",
        (false, true) => "over",
    };
    format!("{relation} {limit}")
}

/// Writes `ttft_ms.p90<=500` as `p90 time to first token at most 500 ms`.
pub fn target(slo_text: &str) -> String {
    match slo_text.parse::<Slo>() {
        Ok(slo) => parsed_target(&slo),
        Err(_) => slo_text.to_owned(),
    }
}

pub fn parsed_target(slo: &Slo) -> String {
    format!("{} {}", figure_label(&slo.figure.name()), bound(slo))
}

/// Says what an SLO's figure was, or why it has no value, and what was wanted.
pub fn target_result(verdict: &SloVerdict) -> String {
    let reason = verdict.reason.as_deref().unwrap_or_default();
    let Ok(slo) = verdict.slo.parse::<Slo>() else { return format!("{}: {reason}", verdict.slo) };
    let name = slo.figure.name();
    let label = figure_label(&name);
    let bound = bound(&slo);
    match verdict.value {
        Some(value) => {
            let mut shown = figure_value(&name, value);
            if let Some(margin) = verdict.margin
                && verdict.is_within_noise()
            {
                shown += &format!(", give or take {}", figure_value(&name, margin));
            }
            format!("the {label} was {shown} (wanted: {bound})")
        }
        None => format!("the {label} has no value, as {reason} (wanted: {bound})"),
    }
}

/// Names what a flag sets, as `clients` or `think time`.
pub fn setting_label(flag: &str) -> String {
    let flag = flag.replace('_', "-");
    match COUNTING_FLAGS.iter().find(|(name, ..)| *name == flag) {
        Some((_, _, plural)) => (*plural).to_owned(),
        None => flag.replace('-', " "),
    }
}

/// Writes a flag's value alone, as `1,200` or `2s`.
pub fn setting_value(value: &Value) -> String {
    match value.as_u64() {
        Some(number) => grouped(number),
        None => plain(value),
    }
}

/// Words a flag with its value, as `8 clients` or `think time 2s`.
pub fn setting(flag: &str, value: &Value) -> String {
    let text = setting_value(value);
    match COUNTING_FLAGS.iter().find(|(name, ..)| *name == flag) {
        Some((_, singular, _)) if text == "1" => format!("1 {singular}"),
        Some((_, _, plural)) => format!("{text} {plural}"),
        None => format!("{} {text}", setting_label(flag)),
    }
}

/// Words a point of a sweep, as `8 clients and think time 2s`.
pub fn point(values: &Map<String, Value>) -> String {
    let settings: Vec<String> = values.iter().map(|(flag, value)| setting(flag, value)).collect();
    listed(&settings)
}

/// Writes a run's `started_at` to the minute, as `2026-03-01 14:05 UTC`.
pub fn start_time(started_at: &str) -> String {
    let to_the_minute = started_at.get(.."2026-03-01T14:05".len()).unwrap_or(started_at);
    format!("{} UTC", to_the_minute.replace('T', " "))
}

/// Joins the items as `a, b and c`.
pub fn listed(items: &[String]) -> String {
    match items {
        [] => String::new(),
        [only] => only.clone(),
        [earlier @ .., last] => format!("{} and {last}", earlier.join(", ")),
    }
}

/// Gives the text a capital, unless it opens with a percentile, which is always written `p90`.
pub fn capitalized(text: &str) -> String {
    let mut characters = text.chars();
    match characters.next() {
        Some(first) if !characters.as_str().starts_with(char::is_numeric) => {
            format!("{}{}", first.to_uppercase(), characters.as_str())
        }
        _ => text.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::analysis::{Figure, Statistic};

    #[test]
    fn every_figure_has_words() {
        for name in Figure::metric_names() {
            assert!(METRICS.iter().any(|(known, ..)| *known == name), "{name}");
        }
    }

    #[test]
    fn a_cell_is_a_percentage_where_an_slo_takes_one() {
        for name in Figure::metric_names() {
            let parsed = Figure::parse(name, Some(Statistic::MEDIAN)).unwrap();
            let expected = if parsed.is_share() { "95.0%" } else { "0.95" };
            let cell = metric_cell(name, Some(0.95));
            assert!(cell.starts_with(expected), "{name}: {cell}");
        }
    }

    #[test]
    fn targets_and_settings_read_as_words() {
        assert_eq!(
            ["ttft_ms.p99.9<=5000", "success_rate>=99.95%", "tpot_ms.median<7.5"].map(target),
            [
                "p99.9 time to first token at most 5,000 ms",
                "success rate at least 99.95%",
                "median time per output token under 7.5 ms"
            ]
        );
        let values = json!({"num-clients": 1, "users": 1200, "think-time": "2s"});
        assert_eq!(point(values.as_object().unwrap()), "1 client, 1,200 users and think time 2s");
    }

    #[test]
    fn a_figure_comes_with_its_margin_if_that_reaches_the_target() {
        let result = |margin| {
            let slo = "ttft_ms.p90<=300".into();
            let value = Some(400.0);
            target_result(&SloVerdict { slo, passed: false, value, reason: None, margin })
        };
        assert!(result(Some(141.0)).contains("400.0 ms, give or take 141.0 ms (wanted"));
        assert!(result(Some(20.0)).contains("400.0 ms (wanted"));
    }

    #[test]
    fn one_failure_in_many_does_not_read_as_none() {
        assert_eq!(figure_value("success_rate", 0.999_999_9), "99.999%");
        assert_eq!(figure_value("success_rate", 1.0), "100.0%");
        assert_eq!(figure_value("error_rate", 0.000_000_1), "0.001%");
        assert_eq!(figure_value("error_rate", 0.0), "0.0%");
    }
}
