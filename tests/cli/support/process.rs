//! A child process that is always ended, with its output kept.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};

use nix::sys::signal::{SigHandler, Signal, kill};
use nix::unistd::Pid;
use tempfile::NamedTempFile;

use super::wait_until;

pub struct Running {
    child: Child,
    stdout: NamedTempFile,
    stderr: NamedTempFile,
}

pub struct Ended {
    /// None if a signal killed it.
    pub code: Option<i32>,
    pub stdout: String,
    pub stderr: String,
}

impl Running {
    pub fn start(mut command: Command) -> Self {
        let [stdout, stderr] = [(); 2].map(|()| NamedTempFile::new().unwrap());
        // Or tests that were started under nohup would pass that on.
        // SAFETY: setting a default action is safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                nix::sys::signal::signal(Signal::SIGHUP, SigHandler::SigDfl)?;
                Ok(())
            })
        };
        let child = command
            .stdout(stdout.reopen().unwrap())
            .stderr(stderr.reopen().unwrap())
            .spawn()
            .unwrap();
        Self { child, stdout, stderr }
    }

    pub fn stdout(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stdout).unwrap()).into_owned()
    }

    pub fn stderr(&self) -> String {
        String::from_utf8_lossy(&fs::read(&self.stderr).unwrap()).into_owned()
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// The processes that it has started.
    pub fn children(&self) -> Vec<u32> {
        let listed = Command::new("pgrep").args(["-P", &self.id().to_string()]).output().unwrap();
        String::from_utf8_lossy(&listed.stdout).lines().map(|id| id.parse().unwrap()).collect()
    }

    pub fn wait(mut self) -> Ended {
        wait_until("the process to end", || self.child.try_wait().unwrap().is_some());
        Ended {
            code: self.child.wait().unwrap().code(),
            stdout: self.stdout(),
            stderr: self.stderr(),
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        let _ = self.child.kill().and_then(|()| self.child.wait());
    }
}

impl Ended {
    #[track_caller]
    pub fn expect_code(self, code: i32) -> Self {
        assert_eq!(self.code, Some(code), "stdout:\n{}\nstderr:\n{}", self.stdout, self.stderr);
        assert!(!self.stderr.contains("panicked"), "{}", self.stderr);
        self
    }
}

pub fn signal(process: u32, signal: Signal) {
    kill(Pid::from_raw(process as i32), signal).unwrap();
}

/// A process that has ended but is not yet reaped does not count.
pub fn is_running(process: u32) -> bool {
    let listed =
        Command::new("ps").args(["-o", "stat=", "-p", &process.to_string()]).output().unwrap();
    listed.status.success() && !listed.stdout.trim_ascii().starts_with(b"Z")
}
