//! How far convbench's TTFT is from the truth on this machine.
//!
//! `cargo bench` tries 16, 256 and 1,024 streams, and `cargo bench -- 64 2000` those numbers. Each is
//! on one worker, so divide your own load by your `--workers`.

mod server;

use std::error::Error;
use std::path::Path;
use std::process::Command;

use serde_json::{Value, json};

use server::{Server, TOKENS};

const STREAMS: [usize; 3] = [16, 256, 1024];
const TURNS: usize = 5;

type Result<T> = std::result::Result<T, Box<dyn Error>>;

fn main() -> Result<()> {
    // `cargo test --all-targets` runs this too, without optimisation and without the flag.
    if !std::env::args().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let asked = Vec::from_iter(std::env::args().filter_map(|argument| argument.parse().ok()));
    println!("Each request's TTFT as convbench reports it, less what the server took, in ms.\n");
    println!("streams  tokens/s  mean error  p50 error  p99 error  worst error  client_saturated");
    for &streams in if asked.is_empty() { &STREAMS[..] } else { &asked } {
        measure(streams)?;
    }
    println!("\nThe last three errors are sizes, without their signs.");
    Ok(())
}

fn measure(streams: usize) -> Result<()> {
    let (folder, server) = (tempfile::tempdir()?, Server::start()?);
    let summary = replay(folder.path(), &server.url, streams)?;
    let truth = server.finish();
    let mut errors = Vec::new();
    for line in std::fs::read_to_string(folder.path().join("run/requests.jsonl"))?.lines() {
        let record: Value = serde_json::from_str(line)?;
        let turn = record["turn"].as_u64().unwrap_or(0) as usize;
        let took = record["conversation_id"].as_str().and_then(|id| truth.get(id)?.get(turn - 1));
        let (reported, took) = record["ttft_ms"]
            .as_f64()
            .zip(took)
            .ok_or_else(|| format!("a request failed: {}", record["error"]))?;
        errors.push(reported - took);
    }

    let mean = errors.iter().sum::<f64>() / errors.len() as f64;
    errors.sort_by(|a, b| a.abs().total_cmp(&b.abs()));
    let [p50, p99, worst] =
        [0.5, 0.99, 1.0].map(|share| errors[(share * (errors.len() - 1) as f64) as usize].abs());
    let rate = summary["tokens_per_sec"]["output"].as_f64().ok_or("the rate is unknown")?;
    let mut warnings = summary["warnings"].as_array().into_iter().flatten();
    let warned =
        if warnings.any(|warning| warning["code"] == "client_saturated") { "yes" } else { "no" };
    println!(
        "{streams:7}  {rate:8.0}  {mean:10.3}  {p50:9.3}  {p99:9.3}  {worst:11.3}  {warned:>16}"
    );
    Ok(())
}

/// Returns the summary.
fn replay(folder: &Path, url: &str, streams: usize) -> Result<Value> {
    let questions = vec![json!({"role": "user", "content": "word ".repeat(256)}); TURNS];
    let conversation = |id| json!({"id": format!("c{id}"), "messages": questions, "requests_after": Vec::from_iter(1..=TURNS)});
    std::fs::write(
        folder.join("in.json"),
        Value::from_iter((0..streams).map(conversation)).to_string(),
    )?;

    let flags = format!(
        "-i in.json -m clock -u {url} -p {streams} --limit-max-tokens {TOKENS} --workers 1 --no-early-stop --send-conversation-id --out-dir run --json"
    );
    let ended = Command::new(env!("CARGO_BIN_EXE_convbench"))
        .args(flags.split(' '))
        .env("HF_HUB_OFFLINE", "1")
        .env_remove("OPENAI_API_KEY")
        .current_dir(folder)
        .output()?;
    match ended.status.success() {
        true => Ok(serde_json::from_slice(&ended.stdout)?),
        false => Err(String::from_utf8_lossy(&ended.stderr).into()),
    }
}
