//! Plain text with a prompt on each line, which is turned into records of the `prompts` format.

use serde_json::json;

use super::name::FormatName;
use crate::base::error::{Error, Result};
use crate::input::size_limit::check_records;

/// The lines, not counting blank ones, that are checked for signs of a wrong download.
const MAX_LINES_CHECKED: usize = 5;
/// The characters of a line, not counting spaces, that are checked.
const MAX_CHARS_CHECKED: usize = 32;
/// A line is taken for JSON if an object opens within this many bytes of its start.
const MAX_JUNK_BEFORE_JSON: usize = 8;

/// Converts a prompt on each line to JSON Lines. It returns None if the text is to be read as JSON.
pub fn lines_to_json(text: &str, named_format: Option<FormatName>) -> Result<Option<String>> {
    match named_format {
        Some(FormatName::Lines) => {}
        None | Some(FormatName::Prompts) => {
            if text.trim_start().starts_with(['[', '{']) {
                return Ok(None);
            }
            refuse_wrong_download(text)?;
        }
        Some(_) => return Ok(None),
    }

    let line_ending = if text.contains('\n') { '\n' } else { '\r' };
    check_records(memchr::memchr_iter(line_ending as u8, text.as_bytes()).count())?;
    let mut json_lines = String::new();
    for line in text.split(line_ending) {
        let prompt = line.trim();
        if !prompt.is_empty() {
            json_lines += &json!({"prompt": prompt}).to_string();
        }
        // Blank lines are kept, so that an error's line number is that of the file.
        json_lines.push('\n');
    }
    Ok(Some(json_lines))
}

/// Any text can be read as prompts, so a damaged or wrong download would otherwise run.
fn refuse_wrong_download(text: &str) -> Result<()> {
    let lines = text.lines().map(str::trim).enumerate().filter(|(_, line)| !line.is_empty());
    for (index, line) in lines.take(MAX_LINES_CHECKED) {
        if let Some(problem) = problem_with_line(line, index + 1) {
            return Err(Error::input(problem).hint(
                "mend it or download it again; for a prompt on each line, pass --format lines",
            ));
        }
    }
    Ok(())
}

fn problem_with_line(line: &str, line_number: usize) -> Option<String> {
    let start: String =
        line.chars().filter(|c| !c.is_whitespace()).take(MAX_CHARS_CHECKED).collect();
    let start = start.to_lowercase();
    let opens_object = start.find("{\"").is_some_and(|offset| offset < MAX_JUNK_BEFORE_JSON);
    if opens_object || line == "[" || line == "{" {
        Some(format!("JSON starts at line {line_number}, after other text"))
    } else if start.starts_with("<!doctypehtml") || start.starts_with("<html") {
        Some("it is a web page, and not the dataset".into())
    } else if start.starts_with("versionhttps://git-lfs") {
        Some("it is a Git LFS pointer, and not the dataset".into())
    } else {
        None
    }
}
