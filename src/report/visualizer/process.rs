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
    last_words: Arc<Mutex<String>>,
    /// Disconnects when its standard error closes.
    silenced: Receiver<()>,
}

impl Bridge {
    pub fn start(python: &str, client: &str) -> std::io::Result<Self> {
        let mut command = Command::new(python);
        // In a group of its own, it outlasts a Ctrl-C and gets the summary.
        command.args(["-u", "-c", SOURCE, client]).process_group(0);
        let mut child =
            command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn()?;
        let pipes = child.stdin.take().zip(child.stdout.take()).zip(child.stderr.take());
        let ((mut input, output), errors) = pipes.expect("they were piped");

        let ((messages, waiting), (replied, replies)) =
            (crossbeam_channel::bounded::<String>(MOST_WAITING), crossbeam_channel::unbounded());
        let (last_words, (speaking, silenced)) =
            (Arc::<Mutex<String>>::default(), crossbeam_channel::bounded(0));
        let heard = last_words.clone();
        thread::spawn(move || waiting.iter().try_for_each(|line| writeln!(input, "{line}")));
        thread::spawn(move || {
            BufReader::new(output)
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| replied.send(line))
        });
        thread::spawn(move || {
            for line in BufReader::new(errors)
                .split(b'\n')
                .map_while(Result::ok)
                .filter(|line| !line.trim_ascii().is_empty())
            {
                *heard.lock().expect("no holder panics") =
                    excerpt(&String::from_utf8_lossy(&line), 300);
            }
            drop(speaking);
        });
        Ok(Self { child, messages: Some(messages), replies, last_words, silenced })
    }

    pub fn send(&self, message: serde_json::Value) {
        self.messages.iter().for_each(|messages| drop(messages.try_send(message.to_string())));
    }

    /// Tells it that nothing more will come.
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
                    let _ = self.silenced.recv_timeout(5 * POLL_INTERVAL);
                    let said = self.last_words.lock().expect("no holder panics").clone();
                    return Err(if said.is_empty() {
                        "it ended without a word".into()
                    } else {
                        said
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
