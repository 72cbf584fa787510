//! Gathers a chat template from the files in which models keep theirs.

use serde_json::{Map, Value, json};

use super::hub::FetchError;
use super::locate::ModelFiles;
use super::template::ChatTemplate;
use super::tokenizer::{TOKENIZER_CONFIG_FILE, Tokenizer};

const TEMPLATE_FILE: &str = "chat_template.jinja";
const TOOL_TEMPLATE_FILE: &str = "additional_chat_templates/tool_use.jinja";
/// Multimodal models may keep their template here.
const PROCESSOR_TEMPLATE_FILE: &str = "chat_template.json";
const SPECIAL_TOKENS_FILE: &str = "special_tokens_map.json";

/// Adds a line to `faults` for each file that may exist but could not be had.
pub fn find_template(
    files: &ModelFiles,
    tokenizer: &Tokenizer,
    faults: &mut Vec<String>,
) -> Result<Option<ChatTemplate>, String> {
    let mut config = read_json(files, TOKENIZER_CONFIG_FILE, faults)?;
    if let Some(source) = read_optional(files, TEMPLATE_FILE, faults) {
        let mut named = vec![json!({"name": "default", "template": source})];
        if let Some(source) = read_optional(files, TOOL_TEMPLATE_FILE, faults) {
            named.push(json!({"name": "tool_use", "template": source}));
        }
        config.insert("chat_template".into(), named.into());
    }
    if config.get("chat_template").is_none_or(Value::is_null) {
        config.extend(read_json(files, PROCESSOR_TEMPLATE_FILE, faults)?);
    }
    let lacks_tokens = ["bos_token", "eos_token"].iter().any(|&name| !config.contains_key(name));
    if config.contains_key("chat_template") && lacks_tokens {
        for (name, token) in read_json(files, SPECIAL_TOKENS_FILE, faults)? {
            config.entry(name).or_insert(token);
        }
    }
    Ok(ChatTemplate::find(&config.into(), |token| tokenizer.opens_with(token)))
}

/// A file that is not there has no entries.
fn read_json(
    files: &ModelFiles,
    name: &str,
    faults: &mut Vec<String>,
) -> Result<Map<String, Value>, String> {
    let Some(text) = read_optional(files, name, faults) else { return Ok(Map::new()) };
    serde_json::from_str(&text)
        .map_err(|error| format!("the model's {name} is not valid JSON: {error}"))
}

pub fn read_optional(files: &ModelFiles, name: &str, faults: &mut Vec<String>) -> Option<String> {
    match files.read(name) {
        Ok(text) => Some(text),
        Err(FetchError::Absent(_)) => None,
        Err(FetchError::Fault(cause)) => {
            faults.push(format!("{name}: {cause}"));
            None
        }
    }
}
