//! A small process between the coordinator and a launched server. It stops the server when its
//! standard input closes, which happens however the coordinator ends, `kill -9` included.

use std::collections::HashSet;
use std::fs::{self, DirEntry};
use std::io::{self, BufRead, Write};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use nix::sys::signal::{SigSet, Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgid};

/// The hidden subcommand that makes this binary a guard.
pub const GUARD_COMMAND: &str = "guard";
/// How long the guard waits from SIGTERM to SIGKILL, and from SIGKILL to giving up.
const GRACE_PERIOD: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(50);

/// Runs the shell command that comes on standard input, until either it or the coordinator ends.
pub fn serve_as_guard() -> io::Result<()> {
    let Some(command) = read_command()? else {
        return Ok(());
    };
    // As a subreaper, the guard adopts processes whose parent ends, so it can stop them even if
    // they have left the command's group.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let group = spawn_in_own_group(&command)?;
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]).thread_block()?;

    let input_reader = thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
    while !input_reader.is_finished() && reap_and_check_alive(group) {
        thread::sleep(POLL_INTERVAL);
    }
    stop_all(group, Signal::SIGTERM);
    stop_all(group, Signal::SIGKILL);
    Ok(())
}

/// Reads the command, which ends in a zero byte. Returns None if the input closes before that.
fn read_command() -> io::Result<Option<String>> {
    let mut command = Vec::new();
    io::stdin().lock().read_until(0, &mut command)?;
    if command.pop() != Some(0) {
        return Ok(None);
    }
    Ok(Some(String::from_utf8_lossy(&command).into_owned()))
}

/// Starts a shell, and returns its id, which is also that of its process group.
fn spawn_in_own_group(command: &str) -> io::Result<Pid> {
    let shell =
        Command::new("sh").arg("-c").arg(command).stdin(Stdio::null()).process_group(0).spawn()?;
    Ok(Pid::from_raw(shell.id() as i32))
}

/// Signals every process that the command started, until all have ended or the grace period has.
fn stop_all(group: Pid, signal: Signal) {
    let began = Instant::now();
    // Each is signalled once, since a second SIGTERM makes some servers skip their clean-up.
    let mut signalled = HashSet::new();
    while reap_and_check_alive(group) && began.elapsed() < GRACE_PERIOD {
        if signalled.insert(group) {
            let _ = killpg(group, signal);
        }
        signal_strays(group, signal, &mut signalled);
        thread::sleep(POLL_INTERVAL);
    }
}

/// Signals the guard's children that have left the group, except those in `signalled`. Where there
/// is no `/proc`, they can't be found.
fn signal_strays(group: Pid, signal: Signal, signalled: &mut HashSet<Pid>) {
    let Ok(entries) = fs::read_dir("/proc") else {
        return;
    };
    for entry in entries.flatten() {
        let Some(process) = process_of(&entry) else {
            continue;
        };
        let is_stray =
            parent_of(process) == Some(Pid::this()) && getpgid(Some(process)) != Ok(group);
        if is_stray && signalled.insert(process) {
            let _ = kill(process, signal);
        }
    }
}

/// The process that an entry of `/proc` is named for.
fn process_of(entry: &DirEntry) -> Option<Pid> {
    let id = entry.file_name().to_str()?.parse().ok()?;
    Some(Pid::from_raw(id))
}

fn parent_of(process: Pid) -> Option<Pid> {
    // The file reads `id (name) state parent ...`, and the name may hold any character.
    let stat = fs::read_to_string(format!("/proc/{process}/stat")).ok()?;
    let after_name = stat.rsplit(") ").next()?;
    let id = after_name.split(' ').nth(1)?.parse().ok()?;
    Some(Pid::from_raw(id))
}

/// Reaps the children that have ended, and returns whether any process of the command is left. If
/// the command itself has ended, this logs how.
fn reap_and_check_alive(group: Pid) -> bool {
    loop {
        match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(WaitStatus::Exited(child, code)) if child == group => {
                log_end(&format!("exit code {code}"));
            }
            Ok(WaitStatus::Signaled(child, signal, _)) if child == group => {
                log_end(signal.as_str());
            }
            Ok(_) => {}
            // The guard has no children, but the group may have members that it did not adopt.
            Err(_) => return killpg(group, None).is_ok(),
        }
    }
}

fn log_end(how: &str) {
    let _ = writeln!(io::stdout(), "[the command ended with {how}]");
}
