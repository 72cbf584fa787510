//! The cache audit's tables.

use super::findings::capacity_text;
use super::format::{UNKNOWN, figure_or, percent, percent_or, rounded};
use super::table::Table;
use crate::analysis::Cache;
use crate::analysis::cache::{Basis, Group, TierSource, TokenAccount};
use crate::base::text::{grouped, name_of};

const MOST_CURVE_ROWS: usize = 10;
const MOST_REPLICA_ROWS: usize = 16;

/// Makes the tables that have something to show.
pub fn tables(cache: &Cache) -> Vec<Table> {
    let mut tables = vec![
        account_table(cache),
        verdicts_table(cache),
        groups_table("By turn", "turn", &cache.by_turn),
        groups_table("By reuse distance", "tokens", &cache.by_reuse_distance),
        curve_table(cache),
        tiers_table(cache),
        replicas_table(cache),
        replica_counters_table(cache),
    ];
    tables.retain(|table| !table.rows.is_empty());
    tables
}

/// Lists what became of the input's tokens, if there was a server to show it.
fn account_table(cache: &Cache) -> Table {
    let mut table =
        Table::new("Every input token (modelled, but for hits)", ["", "tokens", "share"]);
    let Some(account) = cache.token_account else { return table };
    if cache.verdicts.is_empty() {
        return table;
    }
    let mut parts = vec![("hit", account.hit)];
    parts.extend(parts_not_hit(&account));
    parts.push(("all", account.input));
    for (name, tokens) in parts {
        if tokens > 0 {
            table.rows.push(vec![name.into(), grouped(tokens), percent(account.share(tokens))]);
        }
    }
    table
}

/// Names what became of the tokens that did not hit.
pub fn parts_not_hit(account: &TokenAccount) -> [(&'static str, u64); 11] {
    [
        ("new", account.new),
        ("lost to the application", account.application.unwrap_or(0)),
        ("lost to the chat template", account.template),
        ("lost to rounding", account.rounding),
        ("lost to the router", account.router),
        ("lost to capacity", account.capacity),
        ("lost for want of a checkpoint", account.checkpoint),
        ("lost to expiry", account.expiry),
        ("lost to a restart", account.restart),
        ("answers computed again", account.answer_recomputed),
        ("unknown", account.unknown),
    ]
}

fn verdicts_table(cache: &Cache) -> Table {
    let mut table = Table::new("Verdicts (modelled)", ["verdict", "requests"]);
    for (verdict, &count) in &cache.verdicts {
        table.rows.push(vec![name_of(verdict), grouped(count)]);
    }
    table
}

fn groups_table(title: &str, unit: &str, groups: &[Group]) -> Table {
    // Without a server, nothing is measured.
    let is_measured =
        groups.iter().any(|group| group.hit_rate.is_some() || group.ttft_p50_ms.is_some());
    let mut heading = vec![unit, "requests", "could hit (modelled)"];
    if is_measured {
        heading.extend(["hit (measured)", "p50 TTFT ms (measured)"]);
    }

    let mut table = Table::new(title, heading);
    for group in groups {
        let range = if group.from == group.to {
            grouped(group.to)
        } else {
            format!("{} to {}", grouped(group.from), grouped(group.to))
        };
        let mut row =
            vec![range, grouped(group.requests as u64), percent_or(group.ideal_hit_rate, "-")];
        if is_measured {
            row.push(percent_or(group.hit_rate, "-"));
            row.push(figure_or(group.ttft_p50_ms, "-"));
        }
        table.rows.push(row);
    }
    table
}

/// Lists the sizes that lead up to the highest hit rate, the server's own size, and the sizes of
/// `--cache-sizes`.
fn curve_table(cache: &Cache) -> Table {
    let highest_rate = cache.curve.last().map_or(0.0, |point| point.hit_rate);
    let plateau = cache.curve.iter().take_while(|point| point.hit_rate < highest_rate).count();
    let rise = plateau.saturating_sub(MOST_CURVE_ROWS - 1)..=plateau;

    let mut table = Table::new("By cache size (modelled)", ["tokens", "hit rate", ""]);
    for (index, point) in cache.curve.iter().enumerate() {
        let is_this_server = cache.capacity.capacity_tokens == Some(point.capacity_tokens);
        if !(rise.contains(&index) || is_this_server || point.is_asked_for) {
            continue;
        }
        let size = if point.is_asked_for {
            grouped(point.capacity_tokens)
        } else {
            rounded(point.capacity_tokens)
        };
        let remark = if is_this_server { "this server" } else { "" };
        let row = vec![size, percent(point.hit_rate), remark.to_owned()];

        // A multiple of the capacity may round to a round size. Only one of two rows with the
        // same size is kept, and the server's own row has priority.
        match table.rows.last_mut() {
            Some(previous) if previous[0] == row[0] => {
                if is_this_server {
                    *previous = row;
                }
            }
            _ => table.rows.push(row),
        }
    }
    table
}

/// Lists the tiers, if there are at least two.
fn tiers_table(cache: &Cache) -> Table {
    let source = match cache.tiers_from {
        Some(TierSource::Usage) => "the server's split of each request",
        Some(TierSource::Chunks) => "the chunks that hits came in",
        Some(TierSource::Counters) => "the server's counters",
        Some(TierSource::TtftStep) => "the step in TTFT",
        None => "",
    };
    let is_measured = cache.tiers.iter().any(|tier| tier.basis["share_of_hits"] == Basis::Measured);
    let hits = if is_measured { "hits (measured)" } else { "hits (modelled)" };
    let heading = ["tier", "capacity (modelled)", hits, "ms for 1,000 tokens (modelled)"];

    let mut table = Table::new(format!("Tiers, from {source}"), heading);
    if cache.tiers.len() > 1 {
        for tier in &cache.tiers {
            table.rows.push(vec![
                tier.name.to_owned(),
                capacity_text(&tier.capacity).unwrap_or(UNKNOWN.into()),
                percent_or(tier.share_of_hits, UNKNOWN),
                figure_or(tier.reload_ms_per_1k_tokens, UNKNOWN),
            ]);
        }
    }
    table
}

/// Lists the replicas, unless there are too many to read.
fn replicas_table(cache: &Cache) -> Table {
    let heading = [
        "replica",
        "requests",
        "hit (measured)",
        "could hit there (modelled)",
        "capacity (modelled)",
    ];
    let mut table = Table::new("Replicas", heading);
    if let Some(routing) = &cache.routing
        && routing.replicas.len() <= MOST_REPLICA_ROWS
    {
        for replica in &routing.replicas {
            table.rows.push(vec![
                replica.name.clone(),
                grouped(replica.requests as u64),
                percent_or(replica.hit_rate, "-"),
                percent_or(replica.ideal_hit_rate, "-"),
                capacity_text(&replica.capacity).unwrap_or(UNKNOWN.into()),
            ]);
        }
    }
    table
}

/// Lists what each page and data-parallel rank counted, unless there are too many to read.
fn replica_counters_table(cache: &Cache) -> Table {
    let heading = ["replica", "prompt tokens", "hit rate", "preemptions", "peak KV usage"];
    let mut table = Table::new("Replicas, by the server's counters (measured)", heading);
    let count = |value: Option<f64>| value.map_or("-".into(), |value| grouped(value as u64));
    if let Some(counters) = &cache.counters
        && counters.replicas.len() <= MOST_REPLICA_ROWS
    {
        for replica in &counters.replicas {
            table.rows.push(vec![
                replica.name.clone(),
                count(replica.prompt_tokens),
                percent_or(replica.hit_rate, "-"),
                count(replica.preemptions),
                percent_or(replica.peak_kv_usage, "-"),
            ]);
        }
    }
    table
}
