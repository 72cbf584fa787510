//! The Python process that holds the user's client. Nothing that it does can hold up the run.

use std::io::{BufRead, BufReader, Write};
use std::os::unix::process::CommandExt;
use std::process::{Child, Command, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};

use crate::base::text::excerpt;

const SOURCE: &str = include_str!("bridge.py");
/// A client that is further behind loses live figures.
const MOST_WAITING: usize = 4096;
const POLL_INTERVAL: Duration = Duration::from_millis(100);

pub struct Bridge {
    child: Child,
    messages: Option<Sender<String>>,
    replies: Receiver<String>,
    /// The last line of the process's standard error that is not blank.
    last_stderr_line: Arc<Mutex<String>>,
    /// This disconnects when the process's standard error closes.
    stderr_closed: Receiver<()>,
}

impl Bridge {
    pub fn start(python: &str, client: &str) -> std::io::Result<Self> {
        let mut command = Command::new(python);
        // In a group of its own, it outlasts a Ctrl-C and gets the summary.
        command.args(["-u", "-c", SOURCE, client]).process_group(0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let mut input = child.stdin.take().expect("it was piped");
        let output = child.stdout.take().expect("it was piped");
        let errors = child.stderr.take().expect("it was piped");

        let (messages, waiting) = crossbeam_channel::bounded::<String>(MOST_WAITING);
        thread::spawn(move || {
            while let Ok(line) = waiting.recv()
                && writeln!(input, "{line}").is_ok()
            {}
        });
        let (replied, replies) = crossbeam_channel::unbounded();
        thread::spawn(move || {
            for line in BufReader::new(output).lines().map_while(Result::ok) {
                let _ = replied.send(line);
            }
        });
        let last_stderr_line = Arc::<Mutex<String>>::default();
        let thread_line = last_stderr_line.clone();
        let (stderr_open, stderr_closed) = crossbeam_channel::bounded(0);
        thread::spawn(move || {
            for line in BufReader::new(errors).split(b'\n').map_while(Result::ok) {
                if !line.trim_ascii().is_empty() {
                    *thread_line.lock().expect("no holder panics") =
                        excerpt(&String::from_utf8_lossy(&line), 300);
                }
            }
            drop(stderr_open);
        });
        Ok(Self { child, messages: Some(messages), replies, last_stderr_line, stderr_closed })
    }

    pub fn send(&self, message: serde_json::Value) {
        if let Some(messages) = &self.messages {
            let _ = messages.try_send(message.to_string());
        }
    }

    /// Tells the process that nothing more will come.
    pub fn close(&mut self) {
        self.messages = None;
    }

    /// Waits for this reply for as long as `go_on`. The error says what happened in its place.
    pub fn expect(
        &self,
        reply: &str,
        patience: Duration,
        go_on: impl Fn() -> bool,
    ) -> Result<(), String> {
        let began = Instant::now();
        while began.elapsed() < patience && go_on() {
            match self.replies.recv_timeout(POLL_INTERVAL) {
                Ok(line) if line == reply => return Ok(()),
                Err(RecvTimeoutError::Disconnected) => {
                    let _ = self.stderr_closed.recv_timeout(5 * POLL_INTERVAL);
                    let line = self.last_stderr_line.lock().expect("no holder panics").clone();
                    return Err(if line.is_empty() {
                        "it ended without a word".into()
                    } else {
                        line
                    });
                }
                _ => {}
            }
        }
        Err(format!("it had not answered after {} s", began.elapsed().as_secs()))
    }
}

impl Drop for Bridge {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}
