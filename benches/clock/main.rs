//! How far convbench's TTFT is from the truth on this machine.
//!
//! `cargo bench` tries 16, 256 and 1,024 streams, and `cargo bench -- 64 2000` those numbers. Each
//! is on one worker, so divide your own load by your `--workers`.

mod server;

use std::error::Error;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use server::{Server, TOKENS, TrueTtfts};

const USUAL_STREAMS: [usize; 3] = [16, 256, 1024];
const TURNS: usize = 5;

type BenchResult<T> = Result<T, Box<dyn Error>>;

fn main() -> BenchResult<()> {
    // `cargo test --all-targets` runs this too, without optimisation and without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let mut stream_counts: Vec<usize> =
        std::env::args().filter_map(|argument| argument.parse().ok()).collect();
    if stream_counts.is_empty() {
        stream_counts = USUAL_STREAMS.to_vec();
    }

    println!("Each request's TTFT as convbench reports it, less what the server took, in ms.\n");
    println!("streams  tokens/s  mean error  p50 error  p99 error  worst error  client_saturated");
    for streams in stream_counts {
        measure(streams)?;
    }
    println!("\nThe last three errors are sizes, without their signs.");
    Ok(())
}

/// Makes one run with this many streams, and prints its row of the table.
fn measure(streams: usize) -> BenchResult<()> {
    let folder = tempfile::tempdir()?;
    let server = Server::start()?;
    write_input(folder.path(), streams)?;
    let summary = run_convbench(folder.path(), &server.url, streams)?;
    let mut errors = ttft_errors(folder.path(), &server.finish())?;

    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    errors.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    let quantile = |share: f64| errors[(share * (errors.len() - 1) as f64) as usize].abs();
    let p50 = quantile(0.5);
    let p99 = quantile(0.99);
    let worst = quantile(1.0);
    let rate = summary["tokens_per_sec"]["output"].as_f64().ok_or("the rate is unknown")?;
    let warned = if has_warning(&summary, "client_saturated") { "yes" } else { "no" };
    println!(
        "{streams:7}  {rate:8.0}  {mean:10.3}  {p50:9.3}  {p99:9.3}  {worst:11.3}  {warned:>16}"
    );
    Ok(())
}

/// Writes `in.json`, with a conversation for each stream.
fn write_input(folder: &Path, streams: usize) -> BenchResult<()> {
    let questions = vec![json!({"role": "user", "content": "word ".repeat(256)}); TURNS];
    let requests_after: Vec<usize> = (1..=TURNS).collect();
    let mut conversations = Vec::new();
    for id in 0..streams {
        conversations.push(json!({
            "id": format!("c{id}"),
            "messages": questions,
            "requests_after": requests_after,
        }));
    }
    std::fs::write(folder.join("in.json"), Value::Array(conversations).to_string())?;
    Ok(())
}

/// Replays `in.json` into the folder `run`, and returns the run's summary.
fn run_convbench(folder: &Path, url: &str, streams: usize) -> BenchResult<Value> {
    let flags = format!(
        "-i in.json -m clock -u {url} -p {streams} --limit-max-tokens {TOKENS} --workers 1 \
         --no-early-stop --send-conversation-id --out-dir run --json"
    );
    let output = Command::new(env!("CARGO_BIN_EXE_convbench"))
        .args(flags.split(' '))
        .env("HF_HUB_OFFLINE", "1")
        .env_remove("OPENAI_API_KEY")
        .current_dir(folder)
        .output()?;
    if !output.status.success() {
        return Err(String::from_utf8_lossy(&output.stderr).into());
    }
    Ok(serde_json::from_slice(&output.stdout)?)
}

/// Gives each request's reported TTFT less its true one, in milliseconds.
fn ttft_errors(folder: &Path, true_ttfts: &TrueTtfts) -> BenchResult<Vec<f64>> {
    let mut errors = Vec::new();
    for line in std::fs::read_to_string(folder.join("run/requests.jsonl"))?.lines() {
        let record: Value = serde_json::from_str(line)?;
        let Some(error) = ttft_error(&record, true_ttfts) else {
            return Err(format!("a request failed: {}", record["error"]).into());
        };
        errors.push(error);
    }
    Ok(errors)
}

fn ttft_error(record: &Value, true_ttfts: &TrueTtfts) -> Option<f64> {
    let id = record["conversation_id"].as_str()?;
    let turn = record["turn"].as_u64()? as usize;
    let true_ttft = true_ttfts.get(id)?.get(turn - 1)?;
    Some(record["ttft_ms"].as_f64()? - true_ttft)
}

fn has_warning(summary: &Value, code: &str) -> bool {
    let Some(warnings) = summary["warnings"].as_array() else { return false };
    warnings.iter().any(|warning| warning["code"] == code)
}
