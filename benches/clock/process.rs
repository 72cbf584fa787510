//! Giving a client a core of its own, and reading its CPU time. Only Linux has the calls for that.

#[cfg(target_os = "linux")]
pub use linux::{cpu_time, move_to_core};
#[cfg(not(target_os = "linux"))]
pub use other::{cpu_time, move_to_core};

#[cfg(target_os = "linux")]
mod linux {
    use std::fs;
    use std::time::Duration;

    use nix::sched::{CpuSet, sched_setaffinity};
    use nix::time::ClockId;
    use nix::unistd::Pid;

    /// Moves the calling thread. The threads and processes that it then starts begin there too.
    pub fn move_to_core(core: usize) -> nix::Result<()> {
        let mut cores = CpuSet::new();
        cores.set(core)?;
        sched_setaffinity(Pid::from_raw(0), &cores)
    }

    /// The time of the process and its living descendants, or None if one has just ended.
    pub fn cpu_time(id: u32) -> Option<Duration> {
        let clock = ClockId::pid_cpu_clock_id(Pid::from_raw(id as i32)).ok()?;
        let mut total = Duration::from(clock.now().ok()?);
        for thread in fs::read_dir(format!("/proc/{id}/task")).ok()? {
            let children = fs::read_to_string(thread.ok()?.path().join("children")).ok()?;
            for child in children.split_whitespace() {
                total += cpu_time(child.parse().ok()?)?;
            }
        }
        Some(total)
    }
}

#[cfg(not(target_os = "linux"))]
mod other {
    pub fn move_to_core(_: usize) -> nix::Result<()> {
        Ok(())
    }

    pub fn cpu_time(_: u32) -> Option<std::time::Duration> {
        None
    }
}
