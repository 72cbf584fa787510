//! The rules of the benchmarks that `--preset` follows, and which of them a run has broken.

use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::failures::{FailureCause, FailureGroup};
use super::steady::Span;
use super::totals::Requests;
use crate::base::text::name_of;
use crate::base::warning::{Warning, WarningCode};
use crate::records::{Facts, Fields, InputInfo, Row, Run, Settings, Status, is_set};

/// A published benchmark's load and rules. A run that keeps them is compatible with that benchmark,
/// and is never an official result.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, strum::VariantArray)]
#[non_exhaustive]
pub enum Preset {
    /// AgentX on WEKA traces, as agentx-harness 1.0.12 runs it.
    #[serde(rename = "agentx-1.0")]
    AgentX1,
    /// MLPerf's agentic benchmark on agent logs, as MLCommons' endpoints client ran it at ea33275.
    #[serde(rename = "mlperf-agentic-1")]
    MlperfAgentic1,
}

#[derive(Serialize)]
pub struct PresetVerdict {
    pub name: Preset,
    pub compatible: bool,
    pub broken_rules: Vec<String>,
}

/// Neither benchmark lets these change its input, its timing or its requests.
const ALWAYS_UNSET: [&str; 15] = [
    "max_num_requests",
    "think_time",
    "ramp_up",
    "warmup_step",
    "system_prompt",
    "max_turns",
    "min_prompt_length",
    "max_prompt_length",
    "no_stream",
    "stop",
    "stop_token_ids",
    "n_choices",
    "query_template",
    "logprobs",
    "verify_output",
];
/// MLPerf names these values for its two models, and allows no other sampling field.
const MLPERF_SAMPLING: [(&str, &[f64]); 7] = [
    ("top_p", &[0.95, 1.0]),
    ("top_k", &[20.0]),
    ("presence_penalty", &[1.5]),
    ("repetition_penalty", &[1.0]),
    ("frequency_penalty", &[]),
    ("request_seed", &[]),
    ("ignore_eos", &[]),
];
const AGENTX_SHORTEST_SEC: f64 = 900.0;
const AGENTX_MOST_OVERFLOWS: f64 = 0.01;
const AGENTX_MOST_FAILURES: f64 = 0.1;
const AGENTX_LEAST_COVERED: f64 = 0.95;

impl Preset {
    /// It is None if the run had none, or one that this release does not know.
    pub(crate) fn of(settings: &Settings) -> Option<Self> {
        serde_json::from_value(json!(settings.preset)).ok()
    }

    /// The rules that the settings and the input break, which are known before the run.
    pub(crate) fn broken_by(self, settings: &Settings, input: &InputInfo) -> Vec<String> {
        let mut rules = RuleCheck { settings: json!(settings), broken: Vec::new() };
        for name in ALWAYS_UNSET {
            rules.allow(name, &[]);
        }
        rules.allow("trace_scale", &[1.0]);
        rules.allow("trace_speed", &[1.0]);
        rules.require("api", json!("chat"));
        if settings.fit_context.as_deref() != Some("skip") || self == Self::MlperfAgentic1 {
            rules.allow("fit_context", &[]);
        }
        let format = match self {
            Self::AgentX1 => {
                rules.check_agentx(settings);
                "weka"
            }
            Self::MlperfAgentic1 => {
                rules.check_mlperf(settings);
                "agent-log"
            }
        };
        if input.format != format {
            rules
                .broken
                .push(format!("the input must be in the format {format}, not {}", input.format));
        }
        rules.broken
    }

    pub(crate) fn warning(self, broken_rules: &[String]) -> Option<Warning> {
        if broken_rules.is_empty() {
            return None;
        }
        let message = format!(
            "This run is not compatible with {}: {}. Mend that before you compare its figures with \
             published ones.",
            name_of(&self),
            broken_rules.join("; ")
        );
        Some(Warning::new(WarningCode::PresetRuleBroken, message))
    }
}

struct RuleCheck {
    settings: Value,
    broken: Vec<String>,
}

impl RuleCheck {
    /// The setting may be left out, or have one of these values.
    fn allow(&mut self, name: &str, values: &[f64]) {
        let value = &self.settings[name];
        if is_set(value) && !value.as_f64().is_some_and(|number| values.contains(&number)) {
            self.broken.push(format!("--{} is not allowed", name.replace('_', "-")));
        }
    }

    fn require(&mut self, name: &str, value: Value) {
        if self.settings[name] != value {
            let wanted = value.as_str().map_or(value.to_string(), str::to_owned);
            self.broken.push(format!("--{} must be {wanted}", name.replace('_', "-")));
        }
    }

    fn check_agentx(&mut self, settings: &Settings) {
        self.require("start_at", json!("25%..75%"));
        self.require("idle_cap", json!(300.0));
        self.require("limit_max_tokens", json!(0));
        if settings.limit_min_tokens > 0 {
            self.broken.push("--limit-min-tokens is not allowed".into());
        }
        if settings.duration < Some(AGENTX_SHORTEST_SEC) {
            self.broken.push(format!("--duration must be at least {AGENTX_SHORTEST_SEC} s"));
        }
        if ["none", "conversation", "request"]
            .contains(&settings.cache_isolation.as_deref().unwrap_or(""))
        {
            self.broken.push("--cache-isolation must be run, or be left out".into());
        }
        self.forbid_extra_args(
            settings,
            &["ignore_eos", "max_tokens", "max_completion_tokens", "stop", "stream"],
        );
    }

    fn check_mlperf(&mut self, settings: &Settings) {
        for (name, values) in MLPERF_SAMPLING {
            self.allow(name, values);
        }
        self.allow("idle_cap", &[]);
        // A run must play whole passes over the input.
        self.allow("duration", &[]);
        self.allow("start_at", &[]);
        self.require("temperature", json!(1.0));
        self.require("limit_max_tokens", json!(8192));
        self.require("limit_min_tokens", json!(-1));
        self.require("history", json!("dataset"));
        self.require("cache_isolation", json!("run"));
        let keys = settings.extra_args.as_object().into_iter().flat_map(|fields| fields.keys());
        let others: Vec<&str> =
            keys.map(String::as_str).filter(|&key| key != "chat_template_kwargs").collect();
        self.forbid_extra_args(settings, &others);
    }

    fn forbid_extra_args(&mut self, settings: &Settings, keys: &[&str]) {
        for key in keys.iter().filter(|&&key| settings.extra_args.get(key).is_some()) {
            self.broken.push(format!("--extra-args may not set {key}"));
        }
    }
}

impl PresetVerdict {
    pub(super) fn of(
        run: &Run,
        requests: &Requests,
        failures: &[FailureGroup],
        part: Option<Span>,
    ) -> Option<Self> {
        let name = Preset::of(&run.info.settings)?;
        let mut broken_rules = name.broken_by(&run.info.settings, &run.info.input);
        if run.info.ending.as_ref().is_none_or(|ending| ending.reason.status() != Status::Complete)
        {
            broken_rules.push("the run must come to its end".into());
        }
        if run.has_warning(WarningCode::FieldRefused) {
            broken_rules.push("the server must take every field of the requests".into());
        }
        if run.records.iter().any(|record| !record.is_measured() && !record.is_ok()) {
            broken_rules.push("no request of the warm-up may fail".into());
        }
        if name == Preset::AgentX1 {
            broken_rules.extend(broken_by_agentx_run(run, requests, failures, part));
        } else if requests.failed > 0 {
            broken_rules.push("every turn must be answered".into());
        }
        Some(Self { name, compatible: broken_rules.is_empty(), broken_rules })
    }
}

fn broken_by_agentx_run(
    run: &Run,
    requests: &Requests,
    failures: &[FailureGroup],
    part: Option<Span>,
) -> Vec<String> {
    let mut broken = Vec::new();
    let overflows = failures.iter().filter(|group| group.cause == Some(FailureCause::Context));
    let limits = [
        (overflows.map(|group| group.count).sum(), AGENTX_MOST_OVERFLOWS, "overflow the context"),
        (requests.failed, AGENTX_MOST_FAILURES, "fail"),
    ];
    for (count, most, fate) in limits {
        let share = count as f64 / requests.sent as f64;
        if share > most {
            broken.push(format!(
                "at most {}% of the requests may {fate}, and {:.1}% did",
                100.0 * most,
                100.0 * share
            ));
        }
    }
    let last_token_sec =
        |record: Row| Some((record.start_time_ms()? + record.last_token_ms()?) / 1e3);
    let latest = run.records.iter().filter_map(last_token_sec).reduce(f64::max);
    if let Some(Span { start_sec, end_sec }) = part
        && latest < Some(start_sec + AGENTX_LEAST_COVERED * (end_sec - start_sec))
    {
        broken.push(format!(
            "tokens must flow until {}% of the duration",
            100.0 * AGENTX_LEAST_COVERED
        ));
    }
    broken
}
