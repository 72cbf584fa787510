//! How far convbench's times are from the truth on this machine, and how promptly it sends.
//!
//! `cargo bench` tries 16, 256 and 1,024 streams, and `cargo bench -- 64 2000` those numbers. Each
//! is on one worker, so divide your own load by your `--workers`.

mod figures;
mod floor;
mod process;
mod server;
mod stamped;

use std::error::Error;
use std::fs::{self, File};
use std::path::Path;
use std::process::{Child, Command};
use std::time::Duration;

use nix::sys::resource::{Resource, getrlimit, setrlimit};
use serde_json::{Value, json};

use figures::COLUMNS;
use server::{Server, TOKENS};

const USUAL_STREAMS: [usize; 3] = [16, 256, 1024];
const ROUNDS: usize = 5;
const TURNS: usize = 6;
const QUESTION_WORDS: usize = 256;
const WORD: &str = "word ";
const SERVER_CORE: usize = 0;
const CLIENT_CORE: usize = 1;

type BenchResult<T> = Result<T, Box<dyn Error>>;

#[derive(Clone, Copy, PartialEq)]
enum Client {
    Floor,
    Plain,
    Tls,
}

const CLIENTS: [(Client, &str); 3] =
    [(Client::Floor, "floor"), (Client::Plain, "convbench"), (Client::Tls, "over TLS")];

struct Measured {
    /// The values of the first `COLUMNS`. The floor reports no times, and so has no errors.
    figures: Vec<Option<f64>>,
    has_warned: bool,
}

fn main() -> BenchResult<()> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if let [flag, address, streams] = &arguments[..]
        && flag == "--floor"
    {
        return Ok(floor::run(address.parse()?, streams.parse()?)?);
    }
    // `cargo test --all-targets` runs this too, without optimisation and without the flag.
    if !arguments.iter().any(|argument| argument == "--bench") {
        return Ok(());
    }
    let mut stream_counts: Vec<usize> =
        arguments.iter().filter_map(|argument| argument.parse().ok()).collect();
    if stream_counts.is_empty() {
        stream_counts = USUAL_STREAMS.to_vec();
    }
    let (_, most_files) = getrlimit(Resource::RLIMIT_NOFILE)?;
    // macOS refuses its own hard limit, and the usual one is then enough for a few streams.
    let _ = setrlimit(Resource::RLIMIT_NOFILE, most_files, most_files);
    process::move_to_core(SERVER_CORE)?;

    println!("Medians of {ROUNDS} runs. Times are in ms, and those after turnaround are errors.\n");
    let headings = COLUMNS.map(|(heading, _)| heading).join("  ");
    println!("streams  client     {headings}  runs that warned");
    for streams in stream_counts {
        // The clients take turns, so that a drift of the machine touches them alike.
        let mut runs = CLIENTS.map(|_| Vec::new());
        for _ in 0..ROUNDS {
            for ((client, _), own) in CLIENTS.into_iter().zip(&mut runs) {
                own.push(measure(client, streams)?);
            }
        }
        for ((_, name), own) in CLIENTS.into_iter().zip(&runs) {
            print_row(streams, name, own);
        }
    }
    Ok(())
}

fn print_row(streams: usize, name: &str, runs: &[Measured]) {
    print!("{streams:7}  {name:9}");
    for (index, (heading, decimals)) in COLUMNS.into_iter().enumerate() {
        let values: Option<Vec<f64>> = runs.iter().map(|run| *run.figures.get(index)?).collect();
        let cell = match values {
            Some(values) => format!("{:.decimals$}", figures::quantile(&values, 0.5)),
            None => "-".to_owned(),
        };
        print!("  {cell:>width$}", width = heading.chars().count());
    }
    println!("  {:16}", runs.iter().filter(|run| run.has_warned).count());
}

fn measure(client: Client, streams: usize) -> BenchResult<Measured> {
    let folder = tempfile::tempdir()?;
    let folder = folder.path();
    let server = Server::start(client == Client::Tls)?;
    let mut command = command(client, &server, streams, folder)?;
    command.stdout(File::create(folder.join("stdout"))?);
    command.stderr(File::create(folder.join("stderr"))?);
    process::move_to_core(CLIENT_CORE)?;
    let mut child = command.spawn()?;
    process::move_to_core(SERVER_CORE)?;

    let cpu_us = cpu_us_per_token(&mut child, &server, streams)?;
    if !child.wait()?.success() {
        return Err(fs::read_to_string(folder.join("stderr"))?.into());
    }
    let answers = server.finish();
    let turnaround = figures::turnaround_ms(&answers);
    let mut figures = vec![figures::tokens_per_sec(&answers), cpu_us, Some(turnaround)];
    if client == Client::Floor {
        return Ok(Measured { figures, has_warned: false });
    }

    let summary: Value = serde_json::from_slice(&fs::read(folder.join("stdout"))?)?;
    figures.extend(figures::errors_ms(&folder.join("run"), &summary, &answers)?.map(Some));
    let mut warnings = summary["warnings"].as_array().into_iter().flatten();
    let has_warned = warnings.any(|warning| warning["code"] == "client_saturated");
    Ok(Measured { figures, has_warned })
}

fn command(client: Client, server: &Server, streams: usize, folder: &Path) -> BenchResult<Command> {
    let address = server.address;
    let server_flags = match client {
        Client::Floor => {
            let mut command = Command::new(std::env::current_exe()?);
            command.args(["--floor", &address.to_string(), &streams.to_string()]);
            return Ok(command);
        }
        Client::Plain => format!("-u http://{address}"),
        Client::Tls => format!("-u https://{address} --insecure"),
    };
    write_input(folder, streams)?;
    let flags = format!(
        "-i in.json -m clock {server_flags} -p {streams} --limit-max-tokens {TOKENS} --workers 1 \
         --no-early-stop --send-conversation-id --out-dir run --json"
    );
    let mut command = Command::new(env!("CARGO_BIN_EXE_convbench"));
    command.args(flags.split(' ')).current_dir(folder);
    command.env("HF_HUB_OFFLINE", "1").env_remove("OPENAI_API_KEY");
    Ok(command)
}

/// Writes `in.json`, with a conversation for each stream.
fn write_input(folder: &Path, streams: usize) -> BenchResult<()> {
    let questions = vec![json!({"role": "user", "content": WORD.repeat(QUESTION_WORDS)}); TURNS];
    let requests_after: Vec<usize> = (1..=TURNS).collect();
    let mut conversations = Vec::new();
    for id in 0..streams {
        conversations.push(json!({
            "id": format!("chat-{id}"),
            "messages": questions,
            "requests_after": requests_after,
        }));
    }
    fs::write(folder.join("in.json"), Value::Array(conversations).to_string())?;
    Ok(())
}

/// Waits for the client to end. Its CPU time counts from its first token to nearly its last, which
/// leaves out the work before and after the load.
fn cpu_us_per_token(
    child: &mut Child,
    server: &Server,
    streams: usize,
) -> BenchResult<Option<f64>> {
    const SAMPLE_INTERVAL: Duration = Duration::from_millis(100);
    let all_tokens = (streams * TURNS) as u64 * u64::from(TOKENS);
    let mut samples = Vec::new();
    while child.try_wait()?.is_none() {
        let time = process::cpu_time(child.id());
        let tokens = server.tokens_sent();
        if let Some(time) = time
            && (1..all_tokens).contains(&tokens)
        {
            samples.push((time, tokens));
        }
        std::thread::sleep(SAMPLE_INTERVAL);
    }
    let [(first_time, first_tokens), .., (last_time, last_tokens)] = samples[..] else {
        return Ok(None);
    };
    Ok(Some(1e6 * (last_time - first_time).as_secs_f64() / (last_tokens - first_tokens) as f64))
}
