//! `--visualizer`: live figures and the summary, for wandb or SwanLab.

mod process;

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value, json};

use process::Bridge;

use crate::analysis::{Statistic, Summary};
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::base::text::name_of;
use crate::load::Observer;
use crate::load::worker::Attempt;
use crate::plan::Plan;
use crate::records::{Phase, Record, Settings};

const INTERVAL: Duration = Duration::from_secs(1);
/// For each of importing, logging in, and uploading at the end.
const PATIENCE: Duration = Duration::from_secs(120);

#[derive(Clone, Copy, Debug, Serialize, clap::ValueEnum, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
pub enum VisualizerKind {
    Wandb,
    Swanlab,
}

pub struct Visualizer {
    client: String,
    bridge: Bridge,
    /// The measured requests since the last figures, and when those were sent.
    recent: Vec<Record>,
    since: Instant,
    requests: usize,
}

impl Visualizer {
    /// Fails if the client is not installed.
    pub fn find(tracker: VisualizerKind) -> Result<Self> {
        let (client, python) =
            (name_of(&tracker), std::env::var("CONVBENCH_PYTHON").unwrap_or("python3".into()));
        let missing = |why: String| {
            Error::usage(format!("--visualizer: {python} cannot load {client}: {why}")).hint(
                format!(
                    "run `{python} -m pip install {client}`, or set CONVBENCH_PYTHON to a Python \
                     that has it"
                ),
            )
        };
        let bridge = Bridge::start(&python, &client).map_err(|error| missing(error.to_string()))?;
        bridge.expect("imported", PATIENCE, || true).map_err(missing)?;
        Ok(Self { client, bridge, recent: Vec::new(), since: Instant::now(), requests: 0 })
    }

    pub fn begin(&self, name: &str, settings: &Settings) -> Result<()> {
        self.bridge.send(json!({"name": name, "config": settings}));
        self.bridge.expect("started", PATIENCE, || true).map_err(|why| {
            let client = &self.client;
            Error::usage(format!("--visualizer: {client} cannot start a run: {why}")).hint(format!(
                "run `{client} login`, or set {}_MODE=offline",
                client.to_uppercase()
            ))
        })
    }

    /// Sends the summary and waits for the upload, for as long as `go_on`. The error is a warning's text.
    pub fn finish(
        mut self,
        summary: &Summary,
        go_on: impl Fn() -> bool,
    ) -> std::result::Result<(), String> {
        self.send_recent();
        let parts = json!({
            "requests": summary.requests,
            "window": summary.windows.last(),
            "cache": summary.cache,
            "load": summary.load,
            "checks_passed": u8::from(summary.passed_checks()),
        });
        let mut figures = Map::new();
        add_numbers("summary", &parts, &mut figures);
        self.bridge.send(json!({"figures": figures, "is_final": true}));
        self.bridge.close();
        let finished = self.bridge.expect("finished", PATIENCE, go_on);
        finished.map_err(|why| {
            format!(
                "{} may lack figures of this run: {why}. The run folder is complete.",
                self.client
            )
        })
    }

    /// The requests that ended in the last second or more. Workers count no tokens, so those are the server's.
    fn send_recent(&mut self) {
        if self.recent.is_empty() {
            return;
        }
        let seconds = std::mem::replace(&mut self.since, Instant::now()).elapsed().as_secs_f64();
        self.requests += self.recent.len();
        let (ok, failed): (Vec<Record>, Vec<Record>) =
            self.recent.drain(..).partition(Record::is_ok);
        let total = |field: fn(&Record) -> Option<u32>| {
            ok.iter().filter_map(field).map(f64::from).reduce(|a, b| a + b)
        };
        let at = |share, field: fn(&Record) -> Option<f64>| {
            Statistic::Quantile(share).of(ok.iter().filter_map(field).collect())
        };
        let live = json!({
            "requests": self.requests,
            "failed": failed.len(),
            "requests_per_sec": ok.len() as f64 / seconds,
            "output_tokens_per_sec": total(|record| record.output_num_tokens).map(|tokens| tokens / seconds),
            "hit_rate": total(|record| record.cached_tokens).zip(total(|record| record.input_num_tokens)).map(|(cached, input)| cached / input),
            "ttft_ms": {"p50": at(0.5, |record| record.ttft_ms), "p90": at(0.9, |record| record.ttft_ms)},
            "tpot_ms": {"p50": at(0.5, super::progress::live_tpot)},
            "latency_ms": {"p50": at(0.5, |record| record.latency_ms)},
        });
        let mut figures = Map::new();
        add_numbers("live", &live, &mut figures);
        self.bridge.send(json!({"figures": figures, "is_final": false}));
    }
}

/// Under names such as `summary/cache/hit_rate`. Lists and unknowns are left out.
fn add_numbers(name: &str, value: &Value, figures: &mut Map<String, Value>) {
    match value {
        Value::Number(_) => drop(figures.insert(name.into(), value.clone())),
        Value::Object(fields) => fields
            .iter()
            .for_each(|(key, value)| add_numbers(&format!("{name}/{key}"), value, figures)),
        _ => {}
    }
}

impl Observer for Visualizer {
    fn phase_began(&mut self, _: Phase, _: Option<u64>, _: &Plan) {
        self.since = Instant::now();
    }

    fn attempt_ended(&mut self, attempt: &Attempt, _: &Conversation) {
        self.recent.extend(attempt.record.is_measured().then(|| attempt.record.clone()));
    }

    fn tick(&mut self) {
        if self.since.elapsed() >= INTERVAL {
            self.send_recent();
        }
    }
}
