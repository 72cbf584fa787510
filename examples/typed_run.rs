//! A run with typed settings and results, which is cancelled at its first failed request.
//!
//! Start `convbench sim`, then run `cargo run --example typed_run -- localhost:8000`.

use std::time::Duration;

use convbench::{CancelToken, ErrorKind, RunSpec, Runner, Source, ThinkTime};

fn main() -> Result<(), convbench::Error> {
    let url = std::env::args().nth(1).unwrap_or("localhost:8000".into());
    let mut spec = RunSpec::new(url, Source::Builtin("small-chat".into()));
    spec.server.ready_timeout = Some(Duration::from_secs(2));
    spec.load.num_clients = Some(4);
    spec.load.max_num_requests = Some(40);
    spec.load.think_time = Some(ThinkTime::Exponential(Duration::from_millis(100)).into());
    spec.checks.slos.push("ttft_ms.p90<=500".parse()?);

    let cancel = CancelToken::new();
    let runner = Runner::new(spec).cancel_token(cancel.clone()).on_request(|request| {
        if request.error.is_some() {
            cancel.cancel();
        }
    });
    let results = match runner.run() {
        Err(error) if error.kind() == ErrorKind::Server => {
            println!("There is no server to measure: {error}");
            return Ok(());
        }
        other => other?,
    };

    let summary = results.summary;
    println!("{} requests succeeded; {}", summary.requests.ok, summary.ending);
    if let Some(ttft) = summary.ttft_ms {
        println!("TTFT p90 is {:.1} ms; target met: {}", ttft.p90, summary.passed_checks);
    }
    for warning in &summary.warnings {
        println!("{}: {}", warning.code, warning.message);
    }
    println!("The report is in {}", results.folder.display());
    Ok(())
}
