//! The workers: starting them, hearing from them, and seeing that none is left behind.

use std::fs::File;
use std::io::{self, BufReader, Read, Write};
use std::net::Shutdown;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::process::{Child, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use crossbeam_channel::{Receiver, Sender};
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use nix::sys::signal::{SigSet, Signal};

use super::job::{Job, WorkerKind};
use super::worker::{self, Batch, SharedState, StartPhase, WorkerMessage, WorkerSetup};
use crate::base::error::{Error, Result};
use crate::base::process::own_binary;
use crate::transport::Secrets;

/// The hidden subcommand that makes this binary a worker.
pub const WORKER_COMMAND: &str = "worker";
/// If the disk is slow, a worker holds on to its attempts once this many of its batches are waiting.
const WAITING_BATCHES: usize = 4;
const START_TIME: Duration = Duration::from_secs(60);
/// A frozen worker takes no frames, and must not freeze the coordinator too.
const WRITE_TIMEOUT: Duration = Duration::from_secs(10);
/// This asks glibc 2.35 or later for a heap of huge pages. A worker touches the state of every stream
/// for each token, and with small pages it takes page faults in the middle of a burst.
const HUGE_PAGES: &str = "glibc.malloc.hugetlb=1";

pub enum WorkerEvent {
    Idle,
    Batch(Box<Batch>),
    /// It holds a message that says how.
    Died(String),
}

pub struct Pool {
    pub shared: SharedState,
    /// Each event comes with its worker's number.
    pub events: Receiver<(usize, WorkerEvent)>,
    workers: Vec<WorkerHandle>,
}

struct WorkerHandle {
    /// A thread has no process to end. It ends when its socket closes.
    process: Option<Arc<Mutex<Child>>>,
    socket: UnixStream,
}

/// What tells how a worker has ended.
enum WorkerLifetime {
    Process { child: Arc<Mutex<Child>>, stderr: JoinHandle<String> },
    Thread(JoinHandle<io::Result<()>>),
}

impl Pool {
    /// Returns once every worker is ready, so that their start-up is no part of the run.
    pub fn start(job: &Job) -> Result<Self> {
        let cannot_start = |error: &dyn std::fmt::Display| {
            Error::system(format!("cannot start the workers: {error}")).hint("try fewer --workers")
        };
        let (sender, events) = crossbeam_channel::bounded(WAITING_BATCHES * job.num_workers);
        let shared = SharedState::create().map_err(|error| cannot_start(&error))?;
        let mut workers = Vec::new();
        for index in 0..job.num_workers {
            let worker = WorkerHandle::spawn(index, job, &shared, sender.clone());
            workers.push(worker.map_err(|error| cannot_start(&error))?);
        }
        for _ in 0..job.num_workers {
            let (_, event) =
                events.recv_timeout(START_TIME).map_err(|error| cannot_start(&error))?;
            if let WorkerEvent::Died(last_words) = event {
                return Err(Error::system(last_words));
            }
        }
        Ok(Self { shared, events, workers })
    }

    pub fn start_phase(&self, phase: &StartPhase) {
        self.shared.counters().begin(&phase.plan);
        let frame = phase.encode();
        for worker in &self.workers {
            // A worker that has died or frozen is reported as that, which says more than this error.
            let _ = (&worker.socket).write_all(&frame);
        }
    }

    /// Names a worker for a message, as in `worker 1 (process 4711)`.
    pub fn describe(&self, index: usize) -> String {
        match &self.workers[index].process {
            Some(child) => {
                let id = child.lock().expect("no holder panics").id();
                format!("worker {index} (process {id})")
            }
            None => format!("worker {index}"),
        }
    }
}

impl WorkerHandle {
    fn spawn(
        index: usize,
        job: &Job,
        shared: &SharedState,
        events: Sender<(usize, WorkerEvent)>,
    ) -> io::Result<Self> {
        let (socket, workers_end) = UnixStream::pair()?;
        socket.set_write_timeout(Some(WRITE_TIMEOUT))?;
        let lifetime = match job.worker_kind {
            WorkerKind::Process => WorkerLifetime::process(workers_end, shared.share()?)?,
            WorkerKind::Thread => WorkerLifetime::thread(workers_end, shared.share()?, job)?,
        };
        let process = match &lifetime {
            WorkerLifetime::Process { child, .. } => Some(child.clone()),
            WorkerLifetime::Thread(_) => None,
        };
        let handle = Self { process, socket };
        let reports = handle.socket.try_clone()?;
        let secrets = job.secrets.clone();
        thread::Builder::new()
            .spawn(move || listen(index, reports, lifetime, &secrets, &events))?;

        let setup = WorkerSetup {
            index,
            num_workers: job.num_workers,
            http: job.http.clone(),
            route: job.route,
            options: job.codec.options().clone(),
            synthesizer: job.workload.synthesizer.clone(),
            pass_marks: job.workload.pass_marks,
            was_probed: job.was_probed,
        };
        let _ = (&handle.socket).write_all(&setup.encode());
        Ok(handle)
    }
}

impl Drop for WorkerHandle {
    fn drop(&mut self) {
        let _ = self.socket.shutdown(Shutdown::Both);
        if let Some(process) = &self.process
            && let Ok(mut child) = process.lock()
            && child.kill().is_ok()
        {
            let _ = child.wait();
        }
    }
}

/// Passes a worker's reports on until its socket closes.
fn listen(
    index: usize,
    socket: UnixStream,
    lifetime: WorkerLifetime,
    secrets: &Secrets,
    events: &Sender<(usize, WorkerEvent)>,
) {
    let mut socket = BufReader::new(socket);
    while let Ok(message) = WorkerMessage::read(&mut socket) {
        let event = match message {
            WorkerMessage::Idle => WorkerEvent::Idle,
            WorkerMessage::Batch(batch) => WorkerEvent::Batch(batch),
        };
        let _ = events.send((index, event));
    }
    let how = secrets.quote(&lifetime.wait(), 1000);
    let _ = events.send((index, WorkerEvent::Died(format!("worker {index} died {how}"))));
}

impl WorkerLifetime {
    /// A bare fork could inherit a lock that one of our threads holds, so the binary is run anew.
    fn process(socket: UnixStream, shared: File) -> io::Result<Self> {
        let mut child = own_binary(WORKER_COMMAND)?
            .env("GLIBC_TUNABLES", std::env::var_os("GLIBC_TUNABLES").unwrap_or(HUGE_PAGES.into()))
            .stdin(shared)
            .stdout(OwnedFd::from(socket))
            .stderr(Stdio::piped())
            .spawn()?;
        let mut pipe = child.stderr.take().expect("it was piped");
        let stderr = thread::Builder::new().spawn(move || {
            let mut bytes = Vec::new();
            let _ = pipe.read_to_end(&mut bytes);
            String::from_utf8_lossy(&bytes).into_owned()
        })?;
        Ok(Self::Process { child: Arc::new(Mutex::new(child)), stderr })
    }

    fn thread(socket: UnixStream, shared: File, job: &Job) -> io::Result<Self> {
        let shared = SharedState::open(shared)?;
        let own_dialect = job.codec.options().own_dialect.clone();
        Ok(Self::Thread(
            thread::Builder::new().spawn(|| worker::serve(socket, shared, own_dialect))?,
        ))
    }

    /// Waits for the worker to end, and says how it did.
    fn wait(self) -> String {
        match self {
            Self::Process { child, stderr } => {
                let last_words = stderr.join().unwrap_or_default();
                let status = match child.lock().expect("no holder panics").wait() {
                    Ok(status) => status.to_string(),
                    Err(error) => error.to_string(),
                };
                if last_words.trim().is_empty() {
                    format!("({status})")
                } else {
                    format!("({status}): {last_words}")
                }
            }
            Self::Thread(thread) => match thread.join() {
                Ok(Ok(())) => "(it ended)".into(),
                Ok(Err(error)) => format!("({error})"),
                Err(_) => "(it panicked)".into(),
            },
        }
    }
}

/// A worker process gets the shared state as its standard input, and the socket as its output.
pub fn serve_as_worker() -> io::Result<()> {
    // Terminals and schedulers signal the whole group, but the coordinator decides what follows.
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]).thread_block()?;
    // Elsewhere, or if the coordinator is gone already, the next report fails and ends the worker.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_pdeathsig(Signal::SIGKILL)?;
    let shared = SharedState::open(File::from(io::stdin().as_fd().try_clone_to_owned()?))?;
    worker::serve(io::stdout().as_fd().try_clone_to_owned()?.into(), shared, None)
}

/// Raises the limit as far as it goes, and returns it. Workers inherit it.
pub fn raise_open_file_limit() -> u64 {
    /// macOS refuses anything higher, whatever it gives as the hard limit.
    const PORTABLE_MOST: u64 = 10_240;
    let Ok((soft, hard)) = getrlimit(Resource::RLIMIT_NOFILE) else { return u64::MAX };
    for limit in [hard, hard.min(PORTABLE_MOST)] {
        if limit > soft && setrlimit(Resource::RLIMIT_NOFILE, limit, hard).is_ok() {
            return limit;
        }
    }
    soft
}
