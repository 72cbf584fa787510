//! Printing that survives a closed pipe, and never passes on an escape sequence.

use std::io::{self, Write};

use console::{Term, style};

use crate::base::error::{Error, Result};
use crate::base::text::printable;
use crate::base::warning::WarningCode;

/// Results, on standard output. A reader that has left, as `head` does, is no error.
pub fn result(text: &str) -> Result<()> {
    let mut out = io::stdout().lock();
    match writeln!(out, "{text}").and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(Error::system(format!("cannot write to standard output: {error}")))
        }
        _ => Ok(()),
    }
}

/// None unless standard output is a terminal.
pub(super) fn terminal_width() -> Option<usize> {
    Term::stdout().size_checked().map(|(_, columns)| columns.into())
}

pub fn note(text: &str) {
    to_stderr(&printable(text));
}

pub fn warning(code: WarningCode, message: &str) {
    let label = style(format!("warning ({code}):")).for_stderr().yellow().bold();
    to_stderr(&format!("{label}\n{}", indented(&printable(message))));
}

pub fn error(error: &Error) {
    to_stderr(&format!(
        "{} {}",
        style("error:").for_stderr().red().bold(),
        printable(&error.message)
    ));
    if let Some(hint) = &error.hint {
        to_stderr(&format!("{} {}", style(" hint:").for_stderr().cyan().bold(), printable(hint)));
    }
}

fn to_stderr(line: &str) {
    let _ = io::stderr().write_all(format!("{line}\n").as_bytes());
}

/// Wrapped on a terminal, and left on one line for `grep` elsewhere.
fn indented(text: &str) -> String {
    let width = Term::stderr()
        .size_checked()
        .map_or(usize::MAX, |(_, columns)| usize::from(columns).min(100));
    wrap(text.split(' '), " ", width)
}

/// Joins the items into indented lines, never breaking one.
pub(super) fn wrap(
    items: impl IntoIterator<Item = impl AsRef<str>>,
    separator: &str,
    width: usize,
) -> String {
    let mut lines: Vec<String> = Vec::new();
    for item in items {
        let item = item.as_ref();
        match lines.last_mut() {
            Some(line)
                if line.chars().count() + separator.len() + item.chars().count() <= width =>
            {
                line.extend([separator, item]);
            }
            _ => lines.push(format!("  {item}")),
        }
    }
    lines.join("\n")
}
