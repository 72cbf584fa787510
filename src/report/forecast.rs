//! A forecast as text.

use super::findings::estimated_capacity;
use super::format::{figure, percent, rounded};
use super::layout::{sentence_list, simulated_notice, titled_table};
use super::table::Table;
use crate::analysis::cache::forecast::{Forecast, OffloadKind, Outcome, Refusal, Setup};
use crate::analysis::cache::{ModelKind, UNLIMITED};
use crate::base::error::Error;
use crate::base::text::{counted, grouped, name_of};

const WITHOUT_RUN: &str =
    "`convbench forecast -i FILE` forecasts a plain cache from the input alone";

/// `order` says in what order the requests of an input were taken, where there is no run.
pub fn forecast_text(forecast: &Forecast, order: Option<&str>) -> String {
    let mut sections = Vec::new();
    if forecast.simulated {
        sections.push(simulated_notice());
    }
    sections.push(sentence_list(&[advice(forecast)]));
    sections.push(titled_table(table(forecast)));
    let mut notes = Vec::from_iter(order.map(str::to_owned));
    notes.extend(check(forecast));
    notes.extend(assumptions(forecast));
    sections.push(sentence_list(&notes));
    sections.join("\n\n")
}

fn advice(forecast: &Forecast) -> String {
    let Forecast { baseline, options, .. } = forecast;
    let best = forecast.best.map(|position| &options[position]);
    let ideal = percent(forecast.ideal_hit_rate.unwrap_or(baseline.hit_rate));
    match (best, forecast.measured_hit_rate) {
        (Some(best), Some(_)) => format!(
            "The change worth most is {}: the hit rate would rise from {} to {}, and the prefill \
             work would fall by {:.0}%.",
            changes(&best.setup, &baseline.setup),
            percent(baseline.hit_rate),
            percent(best.hit_rate),
            -100.0 * prefill_change(best, baseline)
        ),
        (Some(best), None) => format!(
            "Of these, {} is the least that hits about as much as any: {}, where {ideal} could hit.",
            changes(&best.setup, &baseline.setup),
            percent(best.hit_rate)
        ),
        (None, None) => format!("None of these hits anything, where {ideal} could hit."),
        (None, Some(_)) => format!(
            "None of these changes raises the hit rate. It is {}, and {ideal} could hit.",
            percent(baseline.hit_rate)
        ),
    }
}

/// Words what a set-up has that the baseline has not.
fn changes(setup: &Setup, base: &Setup) -> String {
    let mut parts = Vec::new();
    if (setup.replicas, setup.route) != (base.replicas, base.route) {
        parts.push(match setup.route {
            Some(route) => {
                format!("{} replicas with the route {}", setup.replicas, name_of(&route))
            }
            None => "one replica".to_owned(),
        });
    }
    if setup.cache_tokens != base.cache_tokens {
        parts.push(format!("a cache of {} tokens", rounded(setup.cache_tokens)));
    }
    if setup.offload_tokens != base.offload_tokens {
        parts.push(format!("an offload tier of {} tokens", rounded(setup.offload_tokens)));
    }
    if let Some(seconds) = setup.ttl_sec
        && setup.ttl_sec != base.ttl_sec
    {
        parts.push(format!("expiry after {} s", figure(seconds)));
    }
    if parts.is_empty() { "a cache without a limit".into() } else { parts.join(" and ") }
}

fn prefill_change(option: &Outcome, baseline: &Outcome) -> f64 {
    option.prefill_tokens as f64 / baseline.prefill_tokens.max(1) as f64 - 1.0
}

fn table(forecast: &Forecast) -> Table {
    let Forecast { baseline, options, .. } = forecast;
    let has_run = forecast.measured_hit_rate.is_some();
    let title = format!(
        "For {} with {} (modelled; sizes are of one replica)",
        counted(forecast.requests, "request"),
        counted(forecast.input_tokens, "input token")
    );
    let heading = [
        "",
        "cache",
        "offload",
        "replicas",
        "route",
        "expiry",
        "hit rate",
        "prefill tokens",
        "change",
    ];
    let mut table = Table::new(title, heading);
    table.rows.push(row(if has_run { "as run" } else { "ideal" }, baseline, baseline));
    for (position, option) in options.iter().enumerate() {
        let best = if forecast.best == Some(position) { "best" } else { "" };
        let mark = if option.is_overloaded { "*" } else { "" };
        table.rows.push(row(&format!("{best}{mark}"), option, baseline));
    }
    // A column of dashes says nothing.
    for column in (0..table.heading.len()).rev() {
        if table.rows.iter().all(|row| row[column] == "-") {
            table.heading.remove(column);
            for row in &mut table.rows {
                row.remove(column);
            }
        }
    }
    table
}

fn row(label: &str, outcome: &Outcome, baseline: &Outcome) -> Vec<String> {
    let size = |tokens| match tokens {
        0 => "-".to_owned(),
        UNLIMITED => "no limit".to_owned(),
        _ => grouped(tokens),
    };
    let setup = &outcome.setup;
    vec![
        label.to_owned(),
        size(setup.cache_tokens),
        size(setup.offload_tokens),
        setup.replicas.to_string(),
        match setup.route {
            Some(route) => name_of(&route),
            None if setup.replicas > 1 => "as run".into(),
            None => "-".into(),
        },
        setup.ttl_sec.map_or("-".into(), |seconds| format!("{} s", figure(seconds))),
        match outcome.hit_rate_in_step {
            Some(rate) => format!("{} ({})", percent(outcome.hit_rate), percent(rate)),
            None => percent(outcome.hit_rate),
        },
        grouped(outcome.prefill_tokens),
        format!("{:+.0}%", 100.0 * prefill_change(outcome, baseline)),
    ]
}

/// Says how well the model explains the run.
fn check(forecast: &Forecast) -> Option<String> {
    Some(format!(
        "The model reproduces the cached tokens of {} of the run's requests. It gives a hit rate of \
         {}, and {} was measured.",
        percent(forecast.explained_share?),
        percent(forecast.baseline.hit_rate),
        percent(forecast.measured_hit_rate?)
    ))
}

fn assumptions(forecast: &Forecast) -> Vec<String> {
    let Forecast { baseline, options, .. } = forecast;
    let mut sentences = Vec::new();
    if forecast.measured_hit_rate.is_some() {
        if baseline.setup.cache_tokens == UNLIMITED && baseline.setup.ttl_sec.is_none() {
            sentences.push("The run never filled the cache, so its size is unknown.".into());
        }
        if baseline.setup.offload_tokens == UNLIMITED {
            sentences.push("The run never filled the offload tier, so its size is unknown.".into());
        }
        sentences.push("Each row has the run's own requests, at the times that they had.".into());
    }
    if forecast.best.is_some() {
        let rule =
            "The best row is the cheapest of these within half a point of the highest hit rate.";
        sentences.push(rule.into());
    }
    if let Some(seconds) = baseline.prefill_sec {
        sentences.push(format!("The run's prefill added {} s to TTFT in all.", figure(seconds)));
    }
    let has_offload = options.iter().any(|option| option.setup.offload_tokens > 0);
    if has_offload && forecast.offload_kind == OffloadKind::Lmcache {
        sentences.push(String::from(
            "The offload tier is taken to be LMCache, which keeps whole chunks and uses about three \
             quarters of its room. For another, pass --offload-kind lru.",
        ));
    }
    if options.iter().any(|option| option.hit_rate_in_step.is_some()) {
        sentences.push(String::from(
            "The hit rate in brackets holds only if the clients stay in step with one another, as they \
             were in the run.",
        ));
    }
    if options.iter().any(|option| option.is_overloaded) {
        sentences.push(String::from(
            "* This cache is too small for the requests that ran together, so some would have to \
             wait, and the figure is rough.",
        ));
    }
    sentences
}

pub fn refusal_error(refusal: Refusal) -> Error {
    match refusal {
        Refusal::NoPrompts => Error::input("no forecast: no request has known tokens")
            .hint("it takes a whole run with -m, in which requests succeeded"),
        Refusal::NoCounts => {
            Error::server("no forecast: the server reported no cached tokens to fit a model to")
                .hint(WITHOUT_RUN)
        }
        Refusal::Unexplained(cache) => {
            let why = estimated_capacity(&cache).unwrap_or_default();
            Error::server(format!("no forecast, since no one model explains the run. {why}"))
                .hint(WITHOUT_RUN)
        }
        Refusal::UnknownTier => Error::server(
            "no forecast: the run does not show how much the server's second tier holds",
        )
        .hint("raise -k, so that more requests reach back beyond the first tier"),
        Refusal::OtherKind(kind) => {
            let cache = match kind {
                ModelKind::Slots => "holds a conversation in each slot",
                _ => "hits only where it kept a sliding-window or recurrent layer's state",
            };
            Error::server(format!(
                "no forecast: this cache {cache}, and no size in tokens gives that"
            ))
            .hint("measure other set-ups with `convbench sweep`")
        }
        Refusal::MissesRun { modelled, measured } => Error::server(format!(
            "no forecast: the model gives this run a hit rate of {}, and {} was measured",
            percent(modelled),
            percent(measured)
        ))
        .hint(
            "make a longer run with --cache-isolation run, and with no other client on the server",
        ),
    }
}
