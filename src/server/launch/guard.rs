//! A small process between the coordinator and a launched server. It stops the server when its
//! standard input closes, which happens however the coordinator ends, `kill -9` included.

use std::collections::HashSet;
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
/// From SIGTERM to SIGKILL, and from that to giving up.
const GRACE: Duration = Duration::from_secs(10);
const POLL: Duration = Duration::from_millis(50);

pub fn serve_as_guard() -> io::Result<()> {
    let mut command = Vec::new();
    io::stdin().lock().read_until(0, &mut command)?;
    if command.pop() != Some(0) {
        return Ok(());
    }
    // Processes that leave their parent or their group then come to us, and can be stopped too.
    #[cfg(target_os = "linux")]
    nix::sys::prctl::set_child_subreaper(true)?;
    let mut shell = Command::new("sh");
    shell.arg("-c").arg(&*String::from_utf8_lossy(&command)).stdin(Stdio::null()).process_group(0);
    let group = Pid::from_raw(shell.spawn()?.id() as i32);
    SigSet::from_iter([Signal::SIGINT, Signal::SIGTERM, Signal::SIGHUP]).thread_block()?;

    let coordinator = thread::spawn(|| io::copy(&mut io::stdin(), &mut io::sink()));
    while !coordinator.is_finished() && any_left(group) {
        thread::sleep(POLL);
    }
    for signal in [Signal::SIGTERM, Signal::SIGKILL] {
        let (began, mut told) = (Instant::now(), HashSet::new());
        while any_left(group) && began.elapsed() < GRACE {
            // Once each: a second SIGTERM makes some servers skip their clean-up.
            if told.insert(group) {
                let _ = killpg(group, signal);
            }
            for stray in own_children()
                .filter(|&child| getpgid(Some(child)) != Ok(group) && told.insert(child))
            {
                let _ = kill(stray, signal);
            }
            thread::sleep(POLL);
        }
    }
    Ok(())
}

/// Reaps what has ended, and logs how the command itself did.
fn any_left(group: Pid) -> bool {
    loop {
        let how = match waitpid(None, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::StillAlive) => return true,
            Ok(WaitStatus::Exited(child, code)) if child == group => format!("exit code {code}"),
            Ok(WaitStatus::Signaled(child, signal, _)) if child == group => signal.to_string(),
            Ok(_) => continue,
            Err(_) => return killpg(group, None).is_ok(),
        };
        let _ = writeln!(io::stdout(), "[the command ended with {how}]");
    }
}

/// Empty where there is no `/proc`.
fn own_children() -> impl Iterator<Item = Pid> {
    let is_ours = |process: &Pid| {
        let stat = std::fs::read_to_string(format!("/proc/{process}/stat")).unwrap_or_default();
        let parent =
            stat.rsplit(") ").next().and_then(|fields| fields.split(' ').nth(1)?.parse().ok());
        parent == Some(std::process::id())
    };
    let entries = std::fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok().map(Pid::from_raw))
        .filter(is_ours)
}
