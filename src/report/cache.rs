//! The cache audit's tables.

use super::findings;
use super::format::{UNKNOWN, figure, figure_or, percent, rounded};
use super::table::{Table, table};
use crate::analysis::Cache;
use crate::analysis::cache::{Basis, CurvePoint, Group, Tier};
use crate::base::text::{grouped, name_of};

const MOST_CURVE_ROWS: usize = 10;
const MOST_REPLICA_ROWS: usize = 16;

pub fn tables(cache: &Cache) -> Vec<Table> {
    let all = [
        verdicts(cache),
        groups("By turn", "turn", &cache.by_turn),
        groups("By reuse distance", "tokens", &cache.by_reuse_distance),
        curve(cache),
        tiers(cache),
        replicas(cache),
    ];
    all.into_iter().filter(|(_, rows)| rows.len() > 1).collect()
}

fn share(rate: Option<f64>) -> String {
    rate.map_or("-".into(), percent)
}

fn verdicts(cache: &Cache) -> Table {
    let row = |(verdict, &count)| [name_of(verdict), grouped(count)];
    table("Verdicts (modelled)", ["verdict", "requests"], cache.verdicts.iter().map(row))
}

fn groups(title: &str, unit: &str, groups: &[Group]) -> Table {
    let row = |group: &Group| {
        let range = if group.from == group.to {
            grouped(group.to)
        } else {
            format!("{} to {}", grouped(group.from), grouped(group.to))
        };
        [
            range,
            grouped(group.requests as u64),
            share(group.ideal_hit_rate),
            share(group.hit_rate),
            figure_or(group.ttft_p50_ms, "-"),
        ]
    };
    let heading =
        [unit, "requests", "could hit (modelled)", "hit (measured)", "p50 TTFT ms (measured)"];
    let (title, mut rows) = table(title, heading, groups.iter().map(row));
    // Without a server, nothing is measured.
    if groups.iter().all(|group| group.hit_rate.or(group.ttft_p50_ms).is_none()) {
        rows.iter_mut().for_each(|row| row.truncate(3));
    }
    (title, rows)
}

fn curve(cache: &Cache) -> Table {
    let is_own = |point: &CurvePoint| Some(point.capacity_tokens) == cache.capacity.capacity_tokens;
    let top = cache.curve.last().map_or(0.0, |point| point.hit_rate);
    let rising = cache.curve.iter().take_while(|point| point.hit_rate < top).count();
    let is_shown = |(index, point): &(usize, &CurvePoint)| {
        (rising.saturating_sub(MOST_CURVE_ROWS - 1)..=rising).contains(index)
            || is_own(point)
            || point.is_asked_for
    };
    let row = |(_, point): (usize, &CurvePoint)| {
        [
            if point.is_asked_for {
                grouped(point.capacity_tokens)
            } else {
                rounded(point.capacity_tokens)
            },
            percent(point.hit_rate),
            if is_own(point) { "this server" } else { "" }.into(),
        ]
    };
    let mut rows: Vec<[String; 3]> =
        cache.curve.iter().enumerate().filter(is_shown).map(row).collect();
    // A multiple of the capacity may round to a round size.
    rows.dedup_by(|later, kept| {
        let is_same = later[0] == kept[0];
        if is_same && !later[2].is_empty() {
            std::mem::swap(later, kept);
        }
        is_same
    });
    table("By cache size (modelled)", ["tokens", "hit rate", ""], rows.into_iter())
}

fn tiers(cache: &Cache) -> Table {
    let shown = cache.tiers.iter().filter(|_| cache.tiers.len() > 1);
    let row = |tier: &Tier| {
        [
            tier.name.to_owned(),
            findings::size(&tier.capacity).unwrap_or(UNKNOWN.into()),
            tier.share_of_hits.map_or(UNKNOWN.into(), percent),
            tier.reload_ms_per_1k_tokens.map_or(UNKNOWN.into(), figure),
        ]
    };
    let is_measured = cache.tiers.iter().any(|tier| tier.basis["share_of_hits"] == Basis::Measured);
    let hits = if is_measured { "hits (measured)" } else { "hits (modelled)" };
    let title = format!("Tiers, from {}", cache.tiers_from.map_or("", findings::tier_source));
    table(
        title,
        ["tier", "capacity (modelled)", hits, "ms for 1,000 tokens (modelled)"],
        shown.map(row),
    )
}

fn replicas(cache: &Cache) -> Table {
    let replicas = cache
        .routing
        .iter()
        .filter(|routing| routing.replicas.len() <= MOST_REPLICA_ROWS)
        .flat_map(|routing| &routing.replicas);
    let rows = replicas.map(|replica| {
        [replica.name.clone(), grouped(replica.requests as u64), share(replica.hit_rate)]
    });
    table("Replicas (measured)", ["replica", "requests", "hit rate"], rows)
}
