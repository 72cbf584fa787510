//! Single prompts: a record for each, or a line of text for each.

use serde_json::{Value, json};

use super::{Document, Format, FormatName, Notes, Record, from_record, id_in, message};
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};

const KEYS: [&str; 3] = ["question", "instruction", "prompt"];
const LINES_LOOKED_AT: usize = 5;

pub struct Prompts;

impl Format for Prompts {
    fn name(&self) -> &'static str {
        "prompts"
    }

    fn recognises(&self, record: &Record) -> bool {
        KEYS.iter().any(|key| {
            record.get(*key).is_some_and(|prompt| prompt.is_string() || prompt[0].is_object())
        })
    }

    fn read(
        &self,
        document: &Document,
        records: &[usize],
        _: &mut Notes,
    ) -> Result<Option<Conversation>> {
        from_record(document, records[0], |mut record| {
            let prompt =
                KEYS.iter().find_map(|key| record.remove(*key).filter(|prompt| !prompt.is_null()));
            let messages = match prompt {
                Some(Value::Array(items)) => message::messages(items)?,
                Some(Value::String(text)) if text.trim().is_empty() => Vec::new(),
                Some(Value::String(text)) => {
                    // Alpaca keeps what the instruction is about in `input`.
                    let subject = record
                        .get("input")
                        .and_then(Value::as_str)
                        .filter(|input| !input.trim().is_empty());
                    let question = subject
                        .map_or_else(|| text.clone(), |subject| format!("{text}\n\n{subject}"));
                    let system = ["system", "system_prompt"]
                        .iter()
                        .find_map(|key| message::system_in(&record, key));
                    system.into_iter().chain([Message::new(Role::User, question)]).collect()
                }
                _ => {
                    return Err(Error::input(
                        "none of `question`, `instruction` and `prompt` is text",
                    ));
                }
            };
            let points = super::usual_request_points(&messages, true);
            let conversation =
                Conversation::cut(id_in(&record, &["id", "question_id"]), messages, &points);
            Ok(Some(Conversation { fields: message::request_fields(&mut record)?, ..conversation }))
        })
    }
}

/// If the text is a prompt on each line, the same as JSON Lines, with every line in its place.
pub fn lines_as_records(text: &str, format: Option<FormatName>) -> Result<Option<String>> {
    if format != Some(FormatName::Lines) {
        if format.is_some_and(|format| format != FormatName::Prompts)
            || text.trim_start().starts_with(['[', '{'])
        {
            return Ok(None);
        }
        check_not_mistaken(text)?;
    }
    let record = |line: &str| {
        if line.trim().is_empty() {
            "\n".into()
        } else {
            format!("{}\n", json!({"prompt": line.trim()}))
        }
    };
    let ending = if text.contains('\n') { '\n' } else { '\r' };
    Ok(Some(text.split(ending).map(record).collect()))
}

/// Any text can be read as prompts, so a damaged or wrong download would otherwise run.
fn check_not_mistaken(text: &str) -> Result<()> {
    let lines = text.lines().map(str::trim).zip(1..).filter(|(line, _)| !line.is_empty());
    for (line, number) in lines.take(LINES_LOOKED_AT) {
        let opening: String =
            line.chars().filter(|c| !c.is_whitespace()).take(32).collect::<String>().to_lowercase();
        let starts = |marks: &[&str]| marks.iter().any(|mark| opening.starts_with(mark));
        let problem = match line {
            _ if opening.find("{\"").is_some_and(|at| at < 8) || ["[", "{"].contains(&line) => {
                format!("JSON starts at line {number}, after other text")
            }
            _ if starts(&["<!doctypehtml", "<html"]) => {
                "it is a web page, and not the dataset".into()
            }
            _ if starts(&["versionhttps://git-lfs"]) => {
                "it is a Git LFS pointer, and not the dataset".into()
            }
            _ => continue,
        };
        return Err(Error::input(problem)
            .hint("mend it or download it again; for a prompt on each line, pass --format lines"));
    }
    Ok(())
}
