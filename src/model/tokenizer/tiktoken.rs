//! Turns a `tiktoken.model`, as Kimi's models have, into Hugging Face's `tokenizer.json`.
//!
//! The file lists each token's bytes in base64 with its rank, which is also its id. Two pieces are
//! merged in the order of the rank of the token that they make.

use std::collections::HashMap;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Map, Value, json};

/// The file does not say how text is cut into words first. These are Kimi's rules: Han characters,
/// words in either case with an English contraction, up to three digits, punctuation, and spaces.
fn word_pattern() -> String {
    let lead = r"[^\r\n\p{L}\p{N}]?";
    let upper = r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]";
    let lower = r"[\p{Ll}\p{Lm}\p{Lo}\p{M}&&[^\p{Han}]]";
    let contraction = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?";
    [
        r"\p{Han}+",
        &format!("{lead}{upper}*{lower}+{contraction}"),
        &format!("{lead}{upper}+{lower}*{contraction}"),
        r"\p{N}{1,3}",
        r" ?[^\s\p{L}\p{N}]+[\r\n]*",
        r"\s*[\r\n]+",
        r"\s+(?!\S)",
        r"\s+",
    ]
    .join("|")
}

/// `config` is the model's `tokenizer_config.json`, which has the special tokens.
pub fn to_json(ranks: &str, config: &Value) -> Result<Vec<u8>, String> {
    let ranks = read_ranks(ranks)?;
    let alphabet = byte_alphabet();
    let spell = |bytes: &[u8]| -> String {
        bytes.iter().map(|&byte| alphabet[usize::from(byte)]).collect()
    };

    let mut vocabulary = Map::new();
    let mut merges = Vec::new();
    for (token, &rank) in &ranks {
        vocabulary.insert(spell(token), rank.into());
        for cut in 1..token.len() {
            let (left, right) = token.split_at(cut);
            if let (Some(&left_rank), Some(&right_rank)) = (ranks.get(left), ranks.get(right)) {
                merges.push(([rank, left_rank, right_rank], [spell(left), spell(right)]));
            }
        }
    }
    merges.sort_unstable();
    let merges: Vec<[String; 2]> = merges.into_iter().map(|(_, pair)| pair).collect();

    let mut added_tokens = Vec::new();
    for (id, token) in config["added_tokens_decoder"].as_object().into_iter().flatten() {
        let (Ok(id), Some(content)) = (id.parse::<u32>(), token["content"].as_str()) else {
            continue;
        };
        vocabulary.insert(content.to_owned(), id.into());
        added_tokens.push(json!({
            "id": id, "content": content, "special": true,
            "single_word": false, "lstrip": false, "rstrip": false, "normalized": false,
        }));
    }

    let words = json!({"type": "Split", "pattern": {"Regex": word_pattern()}, "behavior": "Isolated", "invert": false});
    let bytes = json!({"type": "ByteLevel", "add_prefix_space": false, "trim_offsets": false, "use_regex": false});
    let tokenizer = json!({
        "added_tokens": added_tokens,
        "pre_tokenizer": {"type": "Sequence", "pretokenizers": [words, bytes]},
        "decoder": bytes,
        "model": {"type": "BPE", "vocab": vocabulary, "merges": merges, "ignore_merges": true},
    });
    Ok(tokenizer.to_string().into_bytes())
}

fn read_ranks(text: &str) -> Result<HashMap<Vec<u8>, u32>, String> {
    let mut ranks = HashMap::new();
    for (index, line) in text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
        let Some((token, rank)) = read_line(line) else {
            return Err(format!("line {} is not a token in base64 and its rank", index + 1));
        };
        ranks.insert(token, rank);
    }
    // A byte without a token would be left out of every count.
    match (0..=u8::MAX).find(|&byte| !ranks.contains_key(&[byte][..])) {
        Some(byte) => Err(format!("it has no token for the byte {byte}")),
        None => Ok(ranks),
    }
}

fn read_line(line: &str) -> Option<(Vec<u8>, u32)> {
    let (token, rank) = line.trim().split_once(' ')?;
    Some((STANDARD.decode(token).ok()?, rank.parse().ok()?))
}

/// The character for each byte in a byte-level vocabulary. Printable bytes stand for themselves, and
/// the others take the characters from U+0100 on.
fn byte_alphabet() -> Vec<char> {
    let mut spare = '\u{100}'..;
    let character = |byte: u8| match byte {
        b'!'..=b'~' | 0xA1..=0xAC | 0xAE..=0xFF => Some(char::from(byte)),
        _ => spare.next(),
    };
    (0..=u8::MAX).filter_map(character).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::model::Tokenizer;

    fn ranks(merged: &[&str]) -> String {
        let bytes = (0..=u8::MAX).map(|byte| vec![byte]);
        let tokens = bytes.chain(merged.iter().map(|token| token.as_bytes().to_vec()));
        tokens
            .enumerate()
            .map(|(rank, token)| format!("{} {rank}\r\n", STANDARD.encode(token)))
            .collect()
    }

    #[test]
    fn pieces_merge_by_rank_within_words() {
        let config = json!({"added_tokens_decoder": {"300": {"content": "<|end|>"}}});
        let json = to_json(&ranks(&["bc", "ab", " a", "34", "é"]), &config).unwrap();
        let tokenizer = Tokenizer::from_json(&json).unwrap();
        let encode = |text| tokenizer.encode(text).unwrap();
        assert_eq!(encode("abc ad<|end|>é"), [97, 256, 258, 100, 300, 260]);
        // Digits go in threes, so only the second number holds `34`.
        assert_eq!(encode("1234 345"), [49, 50, 51, 52, 32, 259, 53]);
    }

    #[test]
    fn a_damaged_file_is_refused_with_its_cause() {
        let error = |text: &str| to_json(text, &Value::Null).unwrap_err();
        assert_eq!(
            error("version https://git-lfs"),
            "line 1 is not a token in base64 and its rank"
        );
        assert_eq!(error("AA== 0"), "it has no token for the byte 1");
    }
}
