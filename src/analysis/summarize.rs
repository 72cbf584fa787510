//! Assembles a run's summary from its statistics, its cache audit and its warnings.

use super::cache::{self, Cache};
use super::figure::Figure;
use super::interval::margin_of_mean;
use super::load::LoadSummary;
use super::preset::PresetVerdict;
use super::slo::{Slo, SloVerdict};
use super::stats::Stats;
use super::steady::{Span, Steady};
use super::summary::{ClientTiming, Clock, Summary, Warmup};
use super::totals::{self, ReportedCounts, Requests, Tokens};
use super::window::{self, Window, WindowRequests};
use super::{failures, interruptions, shards, warnings};
use crate::base::memory::return_freed_memory;
use crate::base::warning::WarningCode;
use crate::records::{Ending, FORMAT_VERSION, Facts, Fields, Row, Run};

/// Summarizes the run, and replaces its records' audit fields with the results of this audit.
pub fn summarize(run: &mut Run) -> Summary {
    // Side by side, these two would need the memory of both.
    let mut summary = summarize_without_audit(run);
    return_freed_memory();
    let (cache, cache_fields) = cache::audit(run);
    summary.cache = cache;
    summary.warnings.append(&mut summary.cache.warnings);
    run.set_cache_fields(cache_fields);
    let found = warnings::find(run, &summary);
    summary.warnings.extend(found);
    summary
}

fn summarize_without_audit(run: &Run) -> Summary {
    let info = run.info.clone();
    let ending = info.ending.unwrap_or_else(Ending::unfinished);
    let (measured, warmup): (Vec<Row>, Vec<Row>) =
        run.records.iter().partition(|record| record.is_measured());
    let successes = window::successes(&run.records);
    let requests = Requests::of(&measured);
    let reported = ReportedCounts::of(&run.records);
    let tokens = Tokens::of(&successes, reported);
    let runtime_sec = totals::runtime_sec(&successes);
    let steady = Steady::of(run);
    let part = steady.and_then(|steady| steady.part);
    let windows = window::windows(run, &successes, part, reported);
    let sending_sec = runtime_sec.and_then(|own| totals::longer_sending_sec(run, &measured, own));
    let mut slos = judge_slos(run, &successes, part, &windows, sending_sec.is_some());
    if let Some(part) = part {
        add_margins(&mut slos, run, &successes, part, reported);
    }
    let failures = failures::group(&measured);

    Summary {
        preset: PresetVerdict::of(run, &requests, &failures, part),
        format_version: FORMAT_VERSION,
        status: ending.reason.status(),
        ending,
        success_rate: totals::share(requests.ok, requests.sent),
        requests,
        runtime_sec,
        tokens,
        tokens_per_sec: tokens.per_second(runtime_sec),
        steady,
        windows,
        slos,
        load: LoadSummary::of(run, &measured),
        cache: Cache::default(),
        failures,
        interruptions: interruptions::find(run),
        warmup: summarize_warmup(&warmup),
        verification: info.verification,
        gpu: info.gpu,
        client: client_timing(run, &successes),
        shard: info.shard.map(|info| info.shard),
        shards: shards::summaries(run, &measured),
        warnings: info.warnings,
        tool_version: info.tool_version,
        started_at: info.started_at,
        server: info.server,
        input: info.input,
        settings: info.settings,
    }
}

pub(super) fn judge_slos(
    run: &Run,
    successes: &[Row],
    part: Option<Span>,
    windows: &[Window],
    are_rates_overstated: bool,
) -> Vec<SloVerdict> {
    // An SLO is a target for the whole run, so it is judged only once the shards are merged.
    if run.info.is_one_of_several_shards() {
        return Vec::new();
    }
    let Some(window) = windows.last() else {
        return Vec::new();
    };
    let requests = WindowRequests::of(run, successes, part, window.warmup_percent);
    let slos = &run.info.settings.slo;
    let has_lost_records = run.has_warning(WarningCode::RecordsMissing);
    let mut verdicts = Vec::new();
    for slo in slos {
        verdicts.push(if has_lost_records {
            SloVerdict::unmeasured(slo, "some of the run's records are missing")
        } else if are_rates_overstated && Slo::is_on_rate(slo) {
            let reason = "the successes span only a part of the run, so its rates are too high";
            SloVerdict::unmeasured(slo, reason)
        } else {
            Slo::judge(slo, window, &requests, &run.histograms.itl_ns)
        });
    }
    verdicts
}

/// Gives each verdict its margin by the method of batch means: equal stretches of the steady part
/// are judged by themselves, and their values are taken as a sample.
fn add_margins(
    verdicts: &mut [SloVerdict],
    run: &Run,
    successes: &[Row],
    part: Span,
    reported: ReportedCounts,
) {
    /// More stretches would be too short to be independent, since a queue outlasts its requests.
    const NUM_BATCHES: usize = 5;
    if verdicts.is_empty() {
        return;
    }
    let mut batches = Vec::new();
    for stretch in part.split(NUM_BATCHES) {
        let windows = window::windows(run, successes, Some(stretch), reported);
        batches.push(judge_slos(run, successes, Some(stretch), &windows, false));
    }
    for (index, verdict) in verdicts.iter_mut().enumerate() {
        // ITL is kept for the whole run only, so it would seem to have no noise.
        if verdict.slo.parse::<Slo>().is_ok_and(|slo| matches!(slo.figure, Figure::Itl(_))) {
            continue;
        }
        let values: Option<Vec<f64>> =
            batches.iter().map(|batch| batch.get(index)?.value).collect();
        verdict.margin = values.and_then(|values| margin_of_mean(&values));
    }
}

fn summarize_warmup(records: &[Row]) -> Option<Warmup> {
    if records.is_empty() {
        return None;
    }
    Some(Warmup { requests: Requests::of(records), runtime_sec: totals::runtime_sec(records) })
}

fn client_timing(run: &Run, successes: &[Row]) -> ClientTiming {
    let lags_by_worker = &run.histograms.loop_lag_ns;
    ClientTiming {
        clock: prevailing_clock(successes),
        loop_lag_ms: lags_by_worker.iter().map(|lags| Stats::of_buckets(lags, &[])).collect(),
    }
}

/// The clock that timed most of the requests.
fn prevailing_clock(successes: &[Row]) -> Option<Clock> {
    if successes.is_empty() {
        return None;
    }
    // A request has a read lag only if the kernel stamped it.
    let stamped = successes.iter().filter(|record| record.read_lag_ms().is_some()).count();
    if stamped * 2 > successes.len() { Some(Clock::Kernel) } else { Some(Clock::Read) }
}
