//! The room that one token takes in a model's KV cache.

use serde_json::Value;

/// From `config.json`, over all GPUs. `cache_type` is the server's, if it names one. None for a
/// model whose layers don't all keep every token, as there a token has no one size.
pub fn bytes_per_token(config: &Value, cache_type: Option<&str>) -> Option<u64> {
    let text = config.get("text_config").unwrap_or(config);
    let number = |names: &[&str]| {
        names.iter().find_map(|name| text[name].as_u64().filter(|size| (1..1 << 16).contains(size)))
    };
    let is_windowed = text["sliding_window"].is_u64() && text["use_sliding_window"] != false;
    let is_mixed = match text["layer_types"].as_array() {
        Some(kinds) => kinds.iter().any(|kind| kind != "full_attention"),
        None => is_windowed || MIXED_LAYER_KEYS.iter().any(|key| !text[key].is_null()),
    };
    if is_mixed {
        return None;
    }
    let values_per_layer = match number(&["kv_lora_rank"]) {
        // Latent attention keeps one compressed vector in place of keys and values.
        Some(rank) => rank + number(&["qk_rope_head_dim"])?,
        None => {
            let heads = number(&["num_attention_heads", "n_head"])?;
            let head_size = number(&["head_dim"])
                .or_else(|| Some(number(&["hidden_size", "n_embd"])? / heads))?;
            2 * number(&["num_key_value_heads"]).unwrap_or(heads) * head_size
        }
    };
    let own_type = [text, config]
        .into_iter()
        .find_map(|at| at["dtype"].as_str().or(at["torch_dtype"].as_str()));
    let value_bytes = match cache_type.filter(|&name| name != "auto").or(own_type)? {
        "bfloat16" | "float16" | "bf16" => 2,
        "float32" => 4,
        name if name.starts_with("fp8") => 1,
        _ => return None,
    };
    Some(number(&["num_hidden_layers", "n_layer"])? * values_per_layer * value_bytes)
}

const MIXED_LAYER_KEYS: [&str; 4] = [
    "full_attention_interval",
    "hybrid_override_pattern",
    "attn_layer_period",
    "linear_attn_config",
];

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
