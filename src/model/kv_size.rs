//! The room that one token takes in a model's KV cache.

use serde_json::Value;

/// A config with any of these keys describes a model that has layers without full attention.
const MIXED_LAYER_KEYS: [&str; 6] = [
    "attention_chunk_size",
    "layers_block_type",
    "full_attention_interval",
    "hybrid_override_pattern",
    "attn_layer_period",
    "linear_attn_config",
];
/// A size in a config is believed only if it is below this.
const SIZE_LIMIT: u64 = 1 << 16;

/// DeepSeek's `fp8_ds_mla` keeps 512 values in 8 bits, four 32-bit scales, and 64 values in 16 bits.
const FP8_DS_MLA_BYTES: u64 = 656;
/// Sparse attention's indexer keeps its values in 8 bits, with a 32-bit scale for this many.
const INDEXER_GROUP: u64 = 128;

/// The bytes that one copy of a token takes, going by the model's `config.json`. `cache_type` is
/// the data type of the server's cache, if the server names one.
///
/// Returns `None` for a model whose layers don't all keep every token, because a token has no
/// single size there.
pub fn bytes_per_token(config: &Value, cache_type: Option<&str>) -> Option<u64> {
    // A multimodal model nests the config of its language model.
    let text_config = config.get("text_config").unwrap_or(config);
    if !all_layers_keep_every_token(text_config) {
        return None;
    }
    let value_type = match cache_type {
        Some(name) if name != "auto" => name,
        _ => weight_type(text_config).or(weight_type(config))?,
    };
    let layers = size(text_config, &["num_hidden_layers", "n_layer"])?;
    let attention_bytes = match value_type {
        "fp8_ds_mla" => FP8_DS_MLA_BYTES,
        _ => values_per_layer(text_config)? * bytes_per_value(value_type)?,
    };
    Some(layers * (attention_bytes + indexer_bytes(text_config)))
}

fn indexer_bytes(config: &Value) -> u64 {
    let values = size(config, &["index_head_dim"]).unwrap_or(0);
    values + 4 * values.div_ceil(INDEXER_GROUP)
}

fn all_layers_keep_every_token(config: &Value) -> bool {
    if let Some(layer_types) = config["layer_types"].as_array() {
        return layer_types.iter().all(|layer_type| layer_type == "full_attention");
    }
    let is_windowed = config["sliding_window"].is_u64() && config["use_sliding_window"] != false;
    !is_windowed && MIXED_LAYER_KEYS.iter().all(|key| config[key].is_null())
}

/// How many numbers one layer keeps for one token.
fn values_per_layer(config: &Value) -> Option<u64> {
    // Multi-head latent attention keeps one compressed vector in place of keys and values.
    if let Some(rank) = size(config, &["kv_lora_rank"]) {
        return Some(rank + size(config, &["qk_rope_head_dim"])?);
    }
    let heads = size(config, &["num_attention_heads", "n_head"])?;
    let head_size = match size(config, &["head_dim"]) {
        Some(head_size) => head_size,
        None => size(config, &["hidden_size", "n_embd"])? / heads,
    };
    // Falcon's newer layout sets `multi_query` too, and has several heads all the same.
    let kv_heads = if config["multi_query"] == true && config["new_decoder_architecture"] != true {
        1
    } else {
        size(config, &["num_key_value_heads", "num_kv_heads"]).unwrap_or(heads)
    };
    // Each key-value head keeps a key and a value.
    Some(2 * kv_heads * head_size)
}

fn weight_type(config: &Value) -> Option<&str> {
    config["dtype"].as_str().or(config["torch_dtype"].as_str())
}

fn bytes_per_value(value_type: &str) -> Option<u64> {
    match value_type {
        "bfloat16" | "float16" | "bf16" => Some(2),
        "float32" => Some(4),
        name if name.starts_with("fp8") => Some(1),
        _ => None,
    }
}

/// The first believable size under any of these keys.
fn size(config: &Value, keys: &[&str]) -> Option<u64> {
    keys.iter().filter_map(|key| config[key].as_u64()).find(|size| (1..SIZE_LIMIT).contains(size))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_token_has_the_size_that_its_attention_gives_it() {
        let grouped = json!({"num_hidden_layers": 32, "num_attention_heads": 32, "num_key_value_heads": 8, "hidden_size": 4096, "torch_dtype": "bfloat16"});
        assert_eq!(bytes_per_token(&grouped, Some("auto")), Some(131_072));
        assert_eq!(
            bytes_per_token(&json!({"text_config": grouped}), Some("fp8_e4m3")),
            Some(65_536)
        );
        let latent = json!({"num_hidden_layers": 61, "kv_lora_rank": 512, "qk_rope_head_dim": 64, "dtype": "bfloat16"});
        assert_eq!(bytes_per_token(&latent, None), Some(70_272));
        let mut windowed = grouped.clone();
        windowed["sliding_window"] = json!(4096);
        assert_eq!(
            [windowed, json!({}), json!(3)].map(|config| bytes_per_token(&config, None)),
            [None; 3]
        );
    }

    #[test]
    fn one_shared_head_an_indexer_and_mixed_layers_are_told_apart() {
        let multi_query = json!({"n_layer": 40, "n_head": 48, "n_embd": 6144, "multi_query": true, "dtype": "float16"});
        assert_eq!(bytes_per_token(&multi_query, None), Some(40 * 2 * 128 * 2));
        let sparse = json!({"num_hidden_layers": 61, "kv_lora_rank": 512, "qk_rope_head_dim": 64, "index_head_dim": 128, "dtype": "bfloat16"});
        assert_eq!(bytes_per_token(&sparse, None), Some(61 * (1152 + 132)));
        assert_eq!(bytes_per_token(&sparse, Some("fp8_ds_mla")), Some(61 * (656 + 132)));
        for (key, value) in
            [("attention_chunk_size", json!(8192)), ("layers_block_type", json!(["mamba"]))]
        {
            let mut mixed = multi_query.clone();
            mixed[key] = value;
            assert_eq!(bytes_per_token(&mixed, None), None, "{key}");
        }
    }
}
