//! The room that one token takes in a model's KV cache.

use serde_json::Value;

/// A config with any of these keys describes a model that has layers without full attention.
const MIXED_LAYER_KEYS: [&str; 4] = [
    "full_attention_interval",
    "hybrid_override_pattern",
    "attn_layer_period",
    "linear_attn_config",
];
/// A size in a config is believed only if it is below this.
const SIZE_LIMIT: u64 = 1 << 16;

/// The bytes that a token takes over all GPUs, going by the model's `config.json`. `cache_type` is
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
    Some(layers * values_per_layer(text_config)? * bytes_per_value(value_type)?)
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
    let kv_heads = size(config, &["num_key_value_heads"]).unwrap_or(heads);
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
}
