use proptest::prelude::*;

use super::*;
use crate::base::seed::property_config;
use crate::server::metric::Metric::*;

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
        assert_eq!(read_metrics(page).total, expected.iter().copied().collect(), "{page}");
    }
}

#[test]
fn figures_that_workers_repeat_count_once() {
    let cases: [(&str, &[(Metric, f64)]); 4] = [
        (
            "sglang:num_queue_reqs{priority=\"\",tp_rank=\"0\"} 5\nsglang:num_queue_reqs{priority=\"\",tp_rank=\"1\"} 5\n\
             sglang:num_queue_reqs{priority=\"1\",tp_rank=\"0\"} 3\nsglang:num_queue_reqs{priority=\"2\",tp_rank=\"0\"} 2",
            &[(Waiting, 5.0)],
        ),
        (
            "lmcache:num_hit_tokens{worker_id=\"0\"} 4\nlmcache:num_hit_tokens{worker_id=\"1\"} 4",
            &[(LmcacheHitTokens, 4.0)],
        ),
        (
            "sglang:prompt_tokens_total{engine_type=\"decode\"} 40\nsglang:cached_tokens_total{engine_type=\"decode\"} 39",
            &[(TransferredTokens, 40.0)],
        ),
        (
            "vllm:prefix_cache_hits_total 2\nvllm:external_prefix_cache_hits_total 90\n\
             vllm:prompt_tokens_cached_by_source_total{source=\"p2p\"} 90",
            &[(HitTokens, 2.0), (OffloadHitTokens, 0.0), (TransferredTokens, 90.0)],
        ),
    ];
    for (page, expected) in cases {
        assert_eq!(read_metrics(page).total, expected.iter().copied().collect(), "{page}");
    }
}

#[test]
fn each_data_parallel_rank_is_read_apart() {
    let page = "vllm:prefix_cache_hits_total{engine=\"0\"} 1\nvllm:prefix_cache_hits_total{engine=\"1\"} 2";
    let ranks = read_metrics(page).ranks;
    assert_eq!([ranks["0"][&HitTokens], ranks["1"][&HitTokens]], [1.0, 2.0]);
    assert!(read_metrics("vllm:prefix_cache_hits_total{engine=\"0\"} 1").ranks.is_empty());
}

#[test]
fn replicas_that_start_together_are_told_apart() {
    let start = |rest: &str| {
        read_metrics(&format!("process_start_time_seconds 100.06\n{rest}")).process_start
    };
    assert_eq!(start(""), Some(100.06));
    assert_eq!(start("later_created 190.5\nfirst_created 130.25"), Some(130.25));
}

#[test]
fn vllm_states_its_blocks() {
    let cache = cache_stated_in_metrics(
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
        cache_stated_in_metrics(&page);
        prop_assert!(read_metrics(&page).total.values().all(|value| value.is_finite()));
    });
}

#[test]
fn no_engine_hides_another_in_the_list() {
    for engine in ENGINES {
        assert_eq!(with_name(engine.name).unwrap().owned_by, engine.owned_by);
        assert_eq!(with_owner(engine.owned_by).unwrap().name, engine.name);
    }
}

#[test]
fn a_version_page_is_read_under_the_names_of_every_engine() {
    let page = read_version_page(&serde_json::json!({
        "version": "1.2",
        "build_info": "b7",
        "page_size": 64,
        "total_slots": 4,
        "default_generation_settings": {"n_ctx": 2048},
    }));
    assert_eq!(page.version.as_deref(), Some("1.2"));
    assert_eq!(page.context_length, Some(2048));
    assert_eq!((page.cache.block_size, page.cache.slots), (Some(64), Some(4)));
}
