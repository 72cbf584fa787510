//! The workers: starting them, hearing from them, and seeing that none is left behind.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};

use super::Job;
use crate::base::error::{Error, Result};
use crate::base::process::own_binary;
use crate::base::text::excerpt;
use crate::load::worker::{self, Report, Setup, SharedState, StartPhase};
use crate::transport::Secrets;

/// The hidden subcommand that makes this binary a worker.
pub const WORKER_COMMAND: &str = "worker";
const START_TIME: Duration = Duration::from_secs(60);

pub enum Event {
    Report(Report),
    Died(String),
}

pub struct Pool {
    pub board: SharedState,
    /// Each with its worker's number.
    pub events: Receiver<(usize, Event)>,
    workers: Vec<Member>,
}

struct Member {
    /// None for a thread, which ends when its socket closes.
    child: Option<Arc<Mutex<Child>>>,
    socket: UnixStream,
}

impl Pool {
    /// Returns once every worker is ready, so that their start-up is no part of the run.
    pub fn start(job: &Job) -> Result<Self> {
        let cannot_start = |error: &dyn std::fmt::Display| {
            Error::system(format!("cannot start the workers: {error}")).hint("try fewer --workers")
        };
        let (sender, events) = crossbeam_channel::unbounded();
        let board = SharedState::create().map_err(|error| cannot_start(&error))?;
        let spawn = |index| Member::spawn(index, job, &board, sender.clone());
        let workers = (0..job.num_workers)
            .map(spawn)
            .collect::<io::Result<_>>()
            .map_err(|error| cannot_start(&error))?;
        for _ in 0..job.num_workers {
            if let (_, Event::Died(last_words)) =
                events.recv_timeout(START_TIME).map_err(|error| cannot_start(&error))?
            {
                return Err(Error::system(last_words));
            }
        }
        Ok(Self { board, events, workers })
    }

    pub fn begin(&self, orders: &StartPhase) {
        self.board.counters().begin(&orders.plan);
        let frame = orders.encode();
        for worker in &self.workers {
            // If it has died, its listener says so, and with more than "broken pipe".
            let _ = (&worker.socket).write_all(&frame);
        }
    }
}

/// Waits for a worker to end, and says how it did.
type Inquest = Box<dyn FnOnce() -> String + Send>;

/// By exec and not a bare fork, which could inherit a lock that one of our threads holds.
fn start_process(
    socket: UnixStream,
    board: File,
) -> io::Result<(Option<Arc<Mutex<Child>>>, Inquest)> {
    let mut child = own_binary(WORKER_COMMAND)?
        .stdin(board)
        .stdout(OwnedFd::from(socket))
        .stderr(Stdio::piped())
        .spawn()?;
    let stderr = child.stderr.take().expect("it was piped");
    let (last_words, child) =
        (thread::Builder::new().spawn(|| read_all(stderr)), Arc::new(Mutex::new(child)));
    let watched = child.clone();
    let inquest = move || {
        let said = last_words.ok().and_then(|reader| reader.join().ok()).unwrap_or_default();
        let status = watched.lock().expect("no holder panics").wait();
        let how = status.map_or_else(|error| error.to_string(), |status| status.to_string());
        if said.trim().is_empty() { format!("({how})") } else { format!("({how}): {said}") }
    };
    Ok((Some(child), Box::new(inquest)))
}

fn start_thread(
    socket: UnixStream,
    board: File,
    job: &Job,
) -> io::Result<(Option<Arc<Mutex<Child>>>, Inquest)> {
    let (board, own_dialect) = (SharedState::open(board)?, job.codec.options().own_dialect.clone());
    let thread = thread::Builder::new().spawn(|| worker::serve(socket, board, own_dialect))?;
    let inquest = move || match thread.join() {
        Ok(result) => {
            format!("({})", result.err().map_or("it ended".into(), |error| error.to_string()))
        }
        Err(_) => "(it panicked)".into(),
    };
    Ok((None, Box::new(inquest)))
}

impl Member {
    fn spawn(
        index: usize,
        job: &Job,
        board: &SharedState,
        events: Sender<(usize, Event)>,
    ) -> io::Result<Self> {
        let (socket, theirs) = UnixStream::pair()?;
        let (child, inquest) = match job.on_threads {
            true => start_thread(theirs, board.share()?, job)?,
            false => start_process(theirs, board.share()?)?,
        };
        let member = Self { child, socket };
        let (reports, secrets) = (member.socket.try_clone()?, Secrets::of(&job.access));
        thread::Builder::new().spawn(move || {
            let mut reports = BufReader::new(reports);
            while let Ok(report) =
                worker::read_frame(&mut reports).and_then(|frame| Report::decode(&frame))
            {
                let _ = events.send((index, Event::Report(report)));
            }
            let how = excerpt(&secrets.scrub(&inquest()), 1000);
            let _ = events.send((index, Event::Died(format!("worker {index} died {how}"))));
        })?;

        let (options, synthesizer) =
            (job.codec.options().clone(), job.workload.synthesizer.clone());
        let setup = Setup {
            index,
            num_workers: job.num_workers,
            access: job.access.clone(),
            options,
            synthesizer,
        };
        let _ = (&member.socket).write_all(&setup.encode());
        Ok(member)
    }
}

impl Drop for Member {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        if let Some(Ok(mut child)) = self.child.as_ref().map(|child| child.lock()) {
            let _ = child.kill().and_then(|()| child.wait());
        }
    }
}

fn read_all(mut pipe: impl Read) -> String {
    let mut bytes = Vec::new();
    let _ = pipe.read_to_end(&mut bytes);
    String::from_utf8_lossy(&bytes).into_owned()
}

/// The other end of `start_process`: the board is standard input, and the socket standard output.
pub fn serve_as_worker() -> io::Result<()> {
    // Terminals and schedulers signal the whole group. It is the coordinator that decides what follows.
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]).thread_block()?;
    // Elsewhere, or if the coordinator is gone already, the next report fails and ends the worker.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    let board = SharedState::open(File::from(io::stdin().as_fd().try_clone_to_owned()?))?;
    worker::serve(io::stdout().as_fd().try_clone_to_owned()?.into(), board, None)
}

/// Raises the limit as far as it goes, and returns it. Workers inherit it.
pub fn raise_open_file_limit() -> u64 {
    /// macOS refuses anything higher, whatever it gives as the hard limit.
    const PORTABLE_MOST: u64 = 10_240;
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return u64::MAX };
    let raised =
        |&limit: &u64| limit > soft && setrlimit(Resource::RLIMIT_NOFILE, limit, hard).is_ok();
    [hard, hard.min(PORTABLE_MOST)].into_iter().find(raised).unwrap_or(soft)
}
