//! `--visualizer`: live figures and the summary, for wandb or SwanLab.

mod process;

use std::time::{Duration, Instant};

use serde::Serialize;
use serde_json::{Map, Value, json};

use process::Bridge;

use crate::analysis::{ReportedCounts, Statistic, Summary, cached_and_input};
use crate::base::error::{Error, Result};
use crate::base::text::name_of;
use crate::load::{Observer, PhasePlan};
use crate::records::{Facts, Record, SavedAnswer, Settings};

const INTERVAL: Duration = Duration::from_secs(1);
/// Importing, logging in and the last upload may each take this long.
const PATIENCE: Duration = Duration::from_secs(120);

/// An experiment tracker whose Python client can be sent a run's figures.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, strum::VariantArray)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum VisualizerKind {
    /// Weights & Biases.
    Wandb,
    /// SwanLab.
    Swanlab,
}

pub struct Visualizer {
    client: String,
    bridge: Bridge,
    /// These are the measured requests since the last figures were sent.
    recent: Vec<Record>,
    last_sent: Instant,
    requests: usize,
    reported: ReportedCounts,
}

impl Visualizer {
    /// Fails if the client is not installed.
    pub fn find(kind: VisualizerKind) -> Result<Self> {
        let client = name_of(&kind);
        let python = std::env::var("CONVBENCH_PYTHON").unwrap_or("python3".into());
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
        Ok(Self {
            client,
            bridge,
            recent: Vec::new(),
            last_sent: Instant::now(),
            requests: 0,
            reported: ReportedCounts::default(),
        })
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

    /// Sends the figures of the requests that ended in the last second or more. Workers count no tokens, so those are the server's.
    fn send_recent(&mut self) {
        if self.recent.is_empty() {
            return;
        }
        let seconds = self.last_sent.elapsed().as_secs_f64();
        self.last_sent = Instant::now();
        self.requests += self.recent.len();
        let (ok, failed): (Vec<Record>, Vec<Record>) =
            self.recent.drain(..).partition(|record| record.is_ok());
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
            "hit_rate": self.reported.hit_rate(ok.iter().filter_map(cached_and_input)),
            "ttft_ms": {"p50": at(0.5, |record| record.ttft_ms), "p90": at(0.9, |record| record.ttft_ms)},
            "tpot_ms": {"p50": at(0.5, Record::live_tpot)},
            "latency_ms": {"p50": at(0.5, |record| record.latency_ms)},
        });
        let mut figures = Map::new();
        add_numbers("live", &live, &mut figures);
        self.bridge.send(json!({"figures": figures, "is_final": false}));
    }
}

/// Adds them under names such as `summary/cache/hit_rate`. Lists and unknowns are left out.
fn add_numbers(name: &str, value: &Value, figures: &mut Map<String, Value>) {
    if value.is_number() {
        figures.insert(name.into(), value.clone());
    } else if let Value::Object(fields) = value {
        for (key, field) in fields {
            add_numbers(&format!("{name}/{key}"), field, figures);
        }
    }
}

impl Observer for Visualizer {
    fn phase_began(&mut self, _: &PhasePlan) {
        self.last_sent = Instant::now();
    }

    fn attempt_ended(&mut self, record: &Record, _: &SavedAnswer) {
        self.reported.add(record);
        if record.is_measured() {
            self.recent.push(record.clone());
        }
    }

    fn tick(&mut self) {
        if self.last_sent.elapsed() >= INTERVAL {
            self.send_recent();
        }
    }
}
