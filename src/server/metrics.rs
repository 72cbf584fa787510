//! Prometheus pages, reduced to the few figures that every engine has under a name of its own.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::info::StatedCache;
use super::{PageClient, ServerInfo};
use crate::base::error::{Error, Result};
use crate::transport::Address;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Metric {
    PromptTokens,
    /// Of all tiers, of which the next is the part that was not on the GPU.
    HitTokens,
    OffloadHitTokens,
    /// llama.cpp counts only the prompt tokens that missed.
    ComputedTokens,
    Preemptions,
    LmcacheRequestedTokens,
    LmcacheHitTokens,
    OnboardBytes,
    OffloadBytes,
    KvUsage,
    Running,
    Waiting,
}

pub type Readings = BTreeMap<Metric, f64>;

use Metric::*;

/// Without `_total`, which depends on the version of a server's Prometheus library.
const NAMES: [(Metric, &[&str]); 12] = [
    (ComputedTokens, &["llamacpp:prompt_tokens"]),
    (
        PromptTokens,
        &[
            "vllm:prefix_cache_queries",
            "vllm:gpu_prefix_cache_queries",
            "sglang:prompt_tokens",
            "trtllm_prompt_tokens",
        ],
    ),
    (
        HitTokens,
        &[
            "vllm:prefix_cache_hits",
            "vllm:gpu_prefix_cache_hits",
            "sglang:cached_tokens",
            "trtllm_prompt_cached_tokens",
        ],
    ),
    (OffloadHitTokens, &["vllm:external_prefix_cache_hits"]),
    (Preemptions, &["vllm:num_preemptions", "sglang:num_retracted_requests"]),
    (
        LmcacheRequestedTokens,
        &["lmcache:num_requested_tokens", "lmcache_mp_lookup_requested_tokens"],
    ),
    (LmcacheHitTokens, &["lmcache:num_hit_tokens", "lmcache_mp_lookup_hit_tokens"]),
    (OnboardBytes, &["trtllm_kv_cache_onboard_bytes"]),
    (OffloadBytes, &["trtllm_kv_cache_offload_bytes"]),
    (
        KvUsage,
        &[
            "vllm:kv_cache_usage_perc",
            "vllm:gpu_cache_usage_perc",
            "sglang:token_usage",
            "trtllm_kv_cache_utilization",
            "llamacpp:kv_cache_usage_ratio",
        ],
    ),
    (
        Running,
        &[
            "vllm:num_requests_running",
            "sglang:num_running_reqs",
            "trtllm_num_requests_running",
            "llamacpp:requests_processing",
        ],
    ),
    (
        Waiting,
        &[
            "vllm:num_requests_waiting",
            "sglang:num_queue_reqs",
            "trtllm_num_requests_waiting",
            "llamacpp:requests_deferred",
        ],
    ),
];

impl Metric {
    /// The rest are gauges.
    pub fn is_counter(self) -> bool {
        self < KvUsage
    }
}

/// The pages to scrape.
#[derive(Clone)]
pub struct Scraper {
    pages: PageClient,
    pub sources: Vec<Address>,
}

impl Scraper {
    /// With no `given` pages, the server's own is used if it has one. Also fills in what the first
    /// page says of the cache.
    pub fn find(
        pages: PageClient,
        given: Option<Vec<Address>>,
        server: &mut ServerInfo,
    ) -> Result<Self> {
        let path = if server.engine.as_deref() == Some("tensorrt_llm") {
            "/prometheus/metrics"
        } else {
            "/metrics"
        };
        let is_given = given.is_some();
        let mut sources = Vec::new();
        for source in
            given.unwrap_or_else(|| vec![Address::from_url(pages.access.address.page(path))])
        {
            let text =
                pages.get(source.url().clone()).and_then(|text| match readings(&text).is_empty() {
                    true => Err("it has no metric of vLLM, SGLang, TensorRT-LLM, LMCache or \
                                 llama.cpp"
                        .into()),
                    false => Ok(text),
                });
            match text {
                Ok(text) => {
                    fill_stated(&mut server.cache, &text);
                    sources.push(source);
                }
                Err(cause) if is_given => {
                    return Err(Error::server(format!(
                        "--metrics-url {}: {cause}",
                        source.masked()
                    ))
                    .hint(
                        "name the Prometheus page in full; SGLang needs --enable-metrics, and \
                         llama.cpp --metrics",
                    ));
                }
                Err(_) => {}
            }
        }
        Ok(Self { pages, sources })
    }

    /// For counters that must hold the latest request. A server may count one just after it has answered.
    pub fn scrape_settled(&self, source: usize) -> Option<Readings> {
        std::thread::sleep(std::time::Duration::from_millis(50));
        self.scrape(source)
    }

    pub fn scrape(&self, source: usize) -> Option<Readings> {
        let text = self.pages.get(self.sources[source].url().clone()).ok()?;
        Some(readings(&text)).filter(|readings| !readings.is_empty())
    }
}

struct Sample<'a> {
    name: &'a str,
    labels: &'a str,
    value: f64,
}

impl Sample<'_> {
    fn label(&self, name: &str) -> Option<&str> {
        let mut pairs = self.labels.split("\",");
        pairs
            .find_map(|pair| pair.trim().strip_prefix(name)?.strip_prefix("=\""))
            .map(|value| value.trim_end_matches('"'))
    }
}

fn samples(page: &str) -> impl Iterator<Item = Sample<'_>> {
    page.lines().filter(|line| !line.starts_with('#')).filter_map(|line| {
        let (name, rest) = line.split_at(line.find(['{', ' ', '\t'])?);
        let (labels, rest) =
            rest.strip_prefix('{').map_or(Some(("", rest)), |rest| rest.rsplit_once('}'))?;
        let value =
            rest.split_whitespace().next()?.parse().ok().filter(|value: &f64| value.is_finite())?;
        Some(Sample { name: name.strip_suffix("_total").unwrap_or(name), labels, value })
    })
}

/// Summed over labels, except that of several engines' KV usage the fullest counts.
fn readings(page: &str) -> Readings {
    let samples: Vec<Sample> =
        samples(page).filter(|sample| !sample.name.ends_with("_bucket")).collect();
    let named = |name: &'static str| samples.iter().filter(move |sample| sample.name == name);
    let mut readings = Readings::new();
    for (metric, names) in NAMES {
        let merge = if metric == KvUsage { f64::max } else { |a, b| a + b };
        // A server that is between two names for a metric has both.
        let value =
            names.iter().find_map(|name| named(name).map(|sample| sample.value).reduce(merge));
        readings.extend(value.map(|value| (metric, value)));
    }
    // vLLM counts its connectors' hits apart, and SGLang tells its tiers by a label.
    if let Some(&external) = readings.get(&OffloadHitTokens) {
        *readings.entry(HitTokens).or_default() += external;
    }
    for sample in named("sglang:cached_tokens") {
        let is_offload = |tier: &str| tier.starts_with("host") || tier.starts_with("storage");
        if sample.label("cache_source").is_some_and(is_offload) {
            *readings.entry(OffloadHitTokens).or_default() += sample.value;
        }
    }
    readings
}

fn fill_stated(cache: &mut StatedCache, page: &str) {
    let Some(info) = samples(page).find(|sample| sample.name == "vllm:cache_config_info") else {
        return;
    };
    let number =
        |name| info.label(name)?.parse::<u32>().ok().filter(|&number| number > 0).map(u64::from);
    let in_blocks = || Some(number("num_gpu_blocks")? * number("block_size")?);
    let step = number("cache_hit_alignment_tokens").or(number("block_size"));
    cache.block_size = cache.block_size.or(step.map(|step| step as u32));
    cache.capacity_tokens =
        cache.capacity_tokens.or(number("kv_cache_size_tokens")).or_else(in_blocks);
    cache.value_type = cache.value_type.take().or(info.label("cache_dtype").map(str::to_owned));
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;

    #[test]
    fn each_engine_is_read_under_its_own_names() {
        let cases: [(&str, &[(Metric, f64)]); 5] = [
            (
                "# HELP vllm:prefix_cache_hits_total 9\nvllm:prefix_cache_hits_total{engine=\"0\",m=\"a} b\"} 1e2\r\n\
                 vllm:prefix_cache_hits_total{engine=\"1\"} 50 1700000000\nvllm:gpu_prefix_cache_hits_total 150\n\
                 vllm:prefix_cache_hits_created 1.7e9\nvllm:external_prefix_cache_hits_total 7\n\
                 vllm:kv_cache_usage_perc{e=\"0\"} 0.25\nvllm:kv_cache_usage_perc{e=\"1\"} 0.5\nvllm:num_requests_waiting NaN",
                &[(HitTokens, 157.0), (OffloadHitTokens, 7.0), (KvUsage, 0.5)],
            ),
            (
                "sglang:cached_tokens_total{cache_source=\"device\",m=\"x\"} 10\nsglang:cached_tokens_total{m=\"x\",cache_source=\"host\"} 5\n\
                 sglang:cached_tokens_total{cache_source=\"storage_file\"} 1\nsglang:prompt_tokens_total 40\nsglang:cache_hit_rate 0.9",
                &[(PromptTokens, 40.0), (HitTokens, 16.0), (OffloadHitTokens, 6.0)],
            ),
            (
                "trtllm_prompt_cached_tokens_total 3\ntrtllm_kv_cache_onboard_bytes_total 9",
                &[(HitTokens, 3.0), (OnboardBytes, 9.0)],
            ),
            (
                "lmcache:num_hit_tokens{worker_id=\"0\"} 4\nlmcache:num_requested_tokens_total 8",
                &[(LmcacheRequestedTokens, 8.0), (LmcacheHitTokens, 4.0)],
            ),
            (
                "llamacpp:prompt_tokens_total 30\nllamacpp:requests_deferred 2",
                &[(ComputedTokens, 30.0), (Waiting, 2.0)],
            ),
        ];
        for (page, expected) in cases {
            assert_eq!(readings(page), expected.iter().copied().collect(), "{page}");
        }
    }

    #[test]
    fn vllm_states_its_blocks() {
        let mut cache = StatedCache::default();
        fill_stated(
            &mut cache,
            r#"vllm:cache_config_info{mamba_block_size="8",block_size="16",cache_dtype="fp8",cache_hit_alignment_tokens="64",num_gpu_blocks="100"} 1"#,
        );
        assert_eq!(
            (cache.block_size, cache.capacity_tokens, cache.value_type.as_deref()),
            (Some(64), Some(1600), Some("fp8"))
        );
    }

    #[test]
    fn any_page_gives_finite_readings() {
        proptest!(property_config(), |(page in r#"(vllm:prefix_cache_hits|vllm:cache_config_info|block_size=|[{}", é\n#]|1|inf){0,30}"#)| {
            fill_stated(&mut StatedCache::default(), &page);
            prop_assert!(readings(&page).values().all(|value| value.is_finite()));
        });
    }
}
