//! What one run shows, from the server's own times and from what convbench reported.

use std::path::Path;
use std::time::SystemTime;

use serde_json::Value;

use crate::BenchResult;
use crate::server::{Answer, Answers};

/// The figures in the table's order, each with its heading and its decimals.
pub const COLUMNS: [(&str, usize); 9] = [
    ("tokens/s", 0),
    ("CPU µs/token", 2),
    ("turnaround", 2),
    ("TTFT mean", 3),
    ("TTFT p99", 3),
    ("latency mean", 3),
    ("latency p99", 3),
    ("ITL p50", 3),
    ("ITL p99", 3),
];

pub fn mean(values: &[f64]) -> f64 {
    values.iter().sum::<f64>() / values.len() as f64
}

pub fn quantile(values: &[f64], share: f64) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(share * (sorted.len() - 1) as f64) as usize]
}

fn ms_between(earlier: SystemTime, later: SystemTime) -> f64 {
    later.duration_since(earlier).unwrap_or_default().as_secs_f64() * 1e3
}

fn end_of(answer: &Answer) -> SystemTime {
    answer.written[answer.written.len() - 1]
}

pub fn tokens_per_sec(answers: &Answers) -> Option<f64> {
    let all = || answers.values().flatten();
    let began = all().map(|answer| answer.arrived).min()?;
    let ended = all().map(end_of).max()?;
    let tokens: usize = all().map(|answer| answer.written.len()).sum();
    Some(1e3 * tokens as f64 / ms_between(began, ended))
}

/// The mean time from the end of an answer to the arrival of its conversation's next request.
pub fn turnaround_ms(answers: &Answers) -> f64 {
    let pairs = answers.values().flat_map(|own| own.windows(2));
    mean(&Vec::from_iter(pairs.map(|pair| ms_between(end_of(&pair[0]), pair[1].arrived))))
}

/// The errors of the run in this folder, in the order of the last six `COLUMNS`.
pub fn errors_ms(folder: &Path, summary: &Value, answers: &Answers) -> BenchResult<[f64; 6]> {
    let mut ttft_errors = Vec::new();
    let mut latency_errors = Vec::new();
    for line in std::fs::read_to_string(folder.join("requests.jsonl"))?.lines() {
        let record: Value = serde_json::from_str(line)?;
        let (Some(answer), Some(ttft), Some(latency)) = (
            answer_of(&record, answers),
            record["ttft_ms"].as_f64(),
            record["latency_ms"].as_f64(),
        ) else {
            return Err(format!("a request failed: {}", record["error"]).into());
        };
        ttft_errors.push(ttft - ms_between(answer.arrived, answer.written[0]));
        latency_errors.push(latency - ms_between(answer.arrived, end_of(answer)));
    }
    let p99_of_sizes =
        |errors: &[f64]| quantile(&Vec::from_iter(errors.iter().map(|own| own.abs())), 0.99);

    // A run keeps ITL as one histogram, so only its percentiles can be compared.
    let pairs = answers.values().flatten().flat_map(|answer| answer.written.windows(2));
    let gaps = Vec::from_iter(pairs.map(|pair| ms_between(pair[0], pair[1])));
    let itl_error = |name: &str, share: f64| -> BenchResult<f64> {
        let reported = summary["windows"][0]["metrics"]["itl_ms"][name].as_f64();
        Ok(reported.ok_or("ITL is unknown")? - quantile(&gaps, share))
    };
    Ok([
        mean(&ttft_errors),
        p99_of_sizes(&ttft_errors),
        mean(&latency_errors),
        p99_of_sizes(&latency_errors),
        itl_error("p50", 0.5)?,
        itl_error("p99", 0.99)?,
    ])
}

fn answer_of<'a>(record: &Value, answers: &'a Answers) -> Option<&'a Answer> {
    let turn = record["turn"].as_u64()? as usize;
    answers.get(record["conversation_id"].as_str()?)?.get(turn - 1)
}
