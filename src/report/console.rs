//! Printing that survives a closed or stalled pipe. Notes, warnings and errors have their control
//! characters escaped here. Results are printed as they come, since they may be styled.

use std::io;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;

use console::{Term, style};
use nix::errno::Errno;
use nix::poll::{PollFd, PollFlags, poll};

use crate::base::error::{Error, Result};
use crate::base::text::printable;
use crate::base::warning::WarningCode;

/// A reader that takes nothing for this long is stalled.
const STALL_MS: u16 = 1000;
/// Longer lines of prose are hard to read, however wide the terminal is.
pub(super) const MOST_PARAGRAPH_COLUMNS: usize = 100;

static IS_STOPPING: AtomicBool = AtomicBool::new(false);
static IS_STDOUT_GIVEN_UP: AtomicBool = AtomicBool::new(false);
static IS_STDERR_GIVEN_UP: AtomicBool = AtomicBool::new(false);

/// From now on a stalled reader is given up, so that it can't keep a signal from ending the process.
pub fn stop_waiting_for_readers() {
    IS_STOPPING.store(true, SeqCst);
}

/// Prints results on standard output. A reader that has left, as `head` does, is no error.
pub fn result(text: &str) -> Result<()> {
    match write_line(io::stdout().lock().as_fd(), text, &IS_STDOUT_GIVEN_UP) {
        Ok(()) | Err(Errno::EPIPE) => Ok(()),
        Err(errno) => {
            let error = io::Error::from(errno);
            Err(Error::system(format!("cannot write to standard output: {error}")))
        }
    }
}

fn to_stderr(line: &str) {
    let _ = write_line(io::stderr().lock().as_fd(), line, &IS_STDERR_GIVEN_UP);
}

/// A plain write to a full pipe would wait for good. A pipe that polls as writable has room for
/// `PIPE_BUF` bytes, so writes of that size never wait.
fn write_line(stream: BorrowedFd, line: &str, is_given_up: &AtomicBool) -> nix::Result<()> {
    let text = format!("{line}\n");
    let mut rest = text.as_bytes();
    while !rest.is_empty() && !is_given_up.load(SeqCst) {
        match poll(&mut [PollFd::new(stream, PollFlags::POLLOUT)], STALL_MS) {
            Ok(0) => is_given_up.store(IS_STOPPING.load(SeqCst), SeqCst),
            Err(Errno::EINTR) => {}
            _ => match nix::unistd::write(stream, &rest[..rest.len().min(nix::libc::PIPE_BUF)]) {
                Ok(count) => rest = &rest[count..],
                Err(Errno::EINTR | Errno::EAGAIN) => {}
                Err(errno) => return Err(errno),
            },
        }
    }
    Ok(())
}

#[derive(Clone, Copy)]
pub struct TerminalSize {
    pub rows: usize,
    pub columns: usize,
}

/// There is no size unless standard output is a terminal.
pub fn terminal_size() -> Option<TerminalSize> {
    let (rows, columns) = Term::stdout().size_checked()?;
    Some(TerminalSize { rows: rows.into(), columns: columns.into() })
}

pub(super) fn terminal_width() -> Option<usize> {
    Some(terminal_size()?.columns)
}

/// There is no width unless standard error is a terminal.
fn stderr_width() -> Option<usize> {
    let (_, columns) = Term::stderr().size_checked()?;
    Some(columns.into())
}

pub fn is_stderr_terminal() -> bool {
    Term::stderr().is_term()
}

pub fn note(text: &str) {
    to_stderr(&printable(text));
}

/// On a terminal, the note breaks between words.
pub fn wrapped_note(text: &str) {
    match stderr_width() {
        Some(columns) => to_stderr(&textwrap::fill(&printable(text), columns)),
        None => note(text),
    }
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

/// The text is wrapped on a terminal, and left on one line for `grep` elsewhere.
fn indented(text: &str) -> String {
    let width = match stderr_width() {
        Some(columns) => columns.min(MOST_PARAGRAPH_COLUMNS),
        None => usize::MAX,
    };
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
