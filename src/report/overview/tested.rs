//! What was tested, in words.

use serde_json::json;

use crate::analysis::Summary;
use crate::base::text::{counted, excerpt};
use crate::records::Settings;
use crate::report::format::span;
use crate::report::line::LabelledLine;
use crate::report::words;

/// Runs that have nothing in common under a label get this many of their descriptions listed.
const MOST_ALTERNATIVES: usize = 4;
const MOST_PART_CHARS: usize = 100;

/// Gives the parts that describe a run under one label, such as its server or its load.
type Describe = fn(&Summary) -> Vec<String>;

/// Describes what the runs have in common. Their tables show how they differ.
pub fn lines(runs: &[&Summary]) -> Vec<LabelledLine> {
    let describers: [(&str, Describe); 5] = [
        ("Model", |run| vec![run.settings.served_model_name.clone()]),
        ("Server", server),
        ("Workload", workload),
        ("Load", |run| load(&run.settings)),
        ("Target", |run| run.settings.slo.iter().map(|slo| words::target(slo)).collect()),
    ];
    let mut lines = Vec::new();
    for (label, describe) in describers {
        let text = common_text(runs.iter().map(|run| describe(run)).collect());
        if !text.is_empty() {
            lines.push(LabelledLine::new(label, text));
        }
    }
    lines
}

/// Names the workload and the model, as `chat on smol`.
pub fn subject(runs: &[&Summary]) -> String {
    let named = |read: fn(&Settings) -> &str| {
        common_text(runs.iter().map(|run| vec![read(&run.settings).to_owned()]).collect())
    };
    format!("{} on {}", named(input_name), named(|settings| &settings.served_model_name))
}

fn common_text(descriptions: Vec<Vec<String>>) -> String {
    let joined = |parts: &[String]| {
        let short: Vec<String> = parts.iter().map(|part| excerpt(part, MOST_PART_CHARS)).collect();
        short.join(", ")
    };
    let mut common = descriptions.first().cloned().unwrap_or_default();
    common.retain(|part| descriptions.iter().all(|parts| parts.contains(part)));
    if !common.is_empty() {
        return joined(&common);
    }

    let mut alternatives = Vec::new();
    for text in descriptions.iter().map(|parts| joined(parts)) {
        if !text.is_empty() && !alternatives.contains(&text) {
            alternatives.push(text);
        }
    }
    if alternatives.len() > MOST_ALTERNATIVES {
        let others = counted(alternatives.len() - MOST_ALTERNATIVES, "other");
        alternatives.truncate(MOST_ALTERNATIVES);
        alternatives.push(format!("and {others}"));
    }
    alternatives.join("; ")
}

fn server(run: &Summary) -> Vec<String> {
    let mut parts = Vec::new();
    match (&run.server.engine, &run.server.version) {
        (Some(engine), Some(version)) => parts.push(format!("{engine} {version}")),
        (Some(engine), None) => parts.push(engine.clone()),
        (None, _) => {}
    }
    let settings = &run.settings;
    if settings.replica_url.len() > 1 {
        parts.push(counted(settings.replica_url.len(), "replica"));
        if let Some(route) = &settings.route {
            parts.push(format!("{} routing", route.replace('_', " ")));
        }
    } else {
        parts.push(settings.url.clone());
    }
    if let Some(gpus) = settings.gpus {
        parts.push(counted(gpus, "GPU"));
    }
    parts
}

fn input_name(settings: &Settings) -> &str {
    match &settings.input_file {
        Some(path) => path.trim_end_matches('/').rsplit('/').next().unwrap_or(path),
        None if settings.prompt.is_some() => "one prompt",
        None => "a program's conversations",
    }
}

fn workload(run: &Summary) -> Vec<String> {
    let mut parts = vec![input_name(&run.settings).to_owned()];
    if run.input.generator.is_some() {
        parts.push("generated".into());
    }
    if let Some(scale) = run.settings.trace_scale {
        parts.push(format!("scaled by {scale}"));
    }
    let mean_tokens = |metric| run.windows.first()?.metric(metric)?.get("mean");
    if let Some(prompt) = mean_tokens("input_num_tokens")
        && let Some(answer) = mean_tokens("output_num_tokens")
    {
        let prompt = counted(prompt.round() as u64, "token");
        parts.push(format!("a mean prompt of {prompt} and answer of {answer:.0}"));
    }
    parts
}

fn load(settings: &Settings) -> Vec<String> {
    let mut parts = Vec::new();
    if let Some(rate) = settings.arrival_rate {
        parts.push(words::setting("arrival-rate", &json!(rate)));
    }
    if let Some(users) = settings.users {
        parts.push(counted(users, "user"));
    } else {
        if let Some(clients) = settings.num_clients {
            parts.push(counted(clients, "client"));
        }
        if let Some(open) = settings.max_active_conversations {
            parts.push(counted(open, "open conversation"));
        }
    }
    if parts.is_empty() {
        parts.push("the input's recorded times".into());
    }
    if let Some(think_time) = &settings.think_time {
        parts.push(match think_time.strip_prefix("exp:") {
            Some(mean) => format!("thinking for {mean} on average"),
            None => format!("think time {}", think_time.replace("..", " to ")),
        });
    }
    if let Some(seconds) = settings.duration {
        parts.push(format!("for {}", span(seconds)));
    }
    parts
}
