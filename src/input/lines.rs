//! Plain text with a prompt on each line, which is turned into records of the `prompts` format.

use std::collections::HashSet;

use serde_json::json;

use super::size_limit::check_records;
use crate::base::error::{Error, Result};
use crate::base::text::excerpt;

/// The lines, not counting blank ones, that are checked for signs of a wrong download.
const MAX_LINES_CHECKED: usize = 5;
/// The characters of a line, not counting spaces, that are checked.
const MAX_CHARS_CHECKED: usize = 32;
/// A line is taken for JSON if an object opens within this many bytes of its start.
const MAX_JUNK_BEFORE_JSON: usize = 8;
/// This many lines are checked for the layout of YAML.
const MAX_LINES_OF_YAML: usize = 40;
/// GitHub, Hugging Face and proxies give a line that starts so in place of a file.
const DOWNLOAD_ERRORS: [&str; 9] = [
    "not found",
    "entry not found",
    "repository not found",
    "invalid username or password",
    "invalid credentials",
    "access to dataset",
    "access denied",
    "found. redirecting",
    "temporary redirect",
];

pub fn to_json_lines(text: &str) -> Result<String> {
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
    Ok(json_lines)
}

/// Any text can be read as prompts, so a damaged or wrong download would otherwise run.
pub fn refuse_other_text(text: &str) -> Result<()> {
    let lines = text.lines().enumerate().filter(|(_, line)| !line.trim().is_empty());
    let lines: Vec<(usize, &str)> = lines.take(MAX_LINES_OF_YAML).collect();
    let mut first_lines = lines.iter().take(MAX_LINES_CHECKED);
    let mut problem =
        first_lines.find_map(|(index, line)| problem_with_line(line.trim(), index + 1));
    if let [(_, only)] = lines[..]
        && is_download_error(only)
    {
        problem =
            Some(format!("it is a server's error, and not the dataset: {}", excerpt(only, 200)));
    }
    if let Some(problem) = problem {
        return Err(Error::input(problem)
            .hint("mend it or download it again; for a prompt on each line, pass --format lines"));
    }
    if is_yaml(&Vec::from_iter(lines.iter().map(|(_, line)| *line))) {
        return Err(Error::input("it is YAML, which is not read")
            .hint("convert it to JSON; for a prompt on each line, pass --format lines"));
    }
    Ok(())
}

fn problem_with_line(line: &str, line_number: usize) -> Option<String> {
    let start: String =
        line.chars().filter(|c| !c.is_whitespace()).take(MAX_CHARS_CHECKED).collect();
    let start = start.to_lowercase();
    // A table's cell may hold JSON, in which case its quotes are doubled.
    let is_in_cell = start.contains("{\"\"");
    let opens_object = start.find("{\"").is_some_and(|offset| offset < MAX_JUNK_BEFORE_JSON);
    if (opens_object && !is_in_cell) || line == "[" || line == "{" {
        Some(format!("JSON starts at line {line_number}, after other text"))
    } else if start.starts_with("<!doctypehtml") || start.starts_with("<html") {
        Some("it is a web page, and not the dataset".into())
    } else if line_number == 1 && (start.starts_with("<?xml") || start.starts_with("<error>")) {
        Some("it is XML, as the error of a failed download is".into())
    } else if start.starts_with("versionhttps://git-lfs") {
        Some("it is a Git LFS pointer, and not the dataset".into())
    } else if line_number == 1 && start.starts_with("/annex/objects") {
        Some("it is a git-annex pointer, and not the dataset".into())
    } else {
        None
    }
}

fn is_download_error(line: &str) -> bool {
    let line = line.trim().to_lowercase();
    let status = line.split([':', ' ']).next().and_then(|word| word.parse::<u16>().ok());
    let is_status =
        status.is_some_and(|code| (400..600).contains(&code)) && line.split(' ').count() <= 4;
    is_status || DOWNLOAD_ERRORS.iter().any(|start| line.starts_with(start))
}

/// Prompts may each start with a word and a colon, so YAML is known by its mark, its distinct keys or
/// its nesting.
fn is_yaml(lines: &[&str]) -> bool {
    let is_key = |line: &str| {
        let (key, rest) = line.split_once(':').unwrap_or_default();
        let is_name =
            !key.is_empty() && key.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c));
        is_name && (rest.is_empty() || rest.starts_with(' '))
    };
    let is_nested = |line: &str| line.starts_with(' ') || line.starts_with("- ");
    let lines: Vec<&str> = lines.iter().copied().filter(|line| !line.starts_with('#')).collect();
    let is_lower_case = |line: &&str| is_key(line) && line.starts_with(char::is_lowercase);
    let keys: HashSet<_> = lines.iter().map(|line| line.split(':').next()).collect();
    lines.first() == Some(&"---")
        || (lines.len() > 1 && keys.len() == lines.len() && lines.iter().all(is_lower_case))
        || (lines.iter().all(|line| is_key(line) || is_nested(line))
            && lines.iter().any(|line| is_nested(line))
            && lines.iter().any(|line| is_key(line.trim_start_matches(['-', ' ']))))
}
