//! Refusing work that would not fit in memory, and giving memory back.

use nix::sys::resource::{Resource, getrlimit};

use super::error::{Error, Result};
use super::text::counted;

/// A conversation of one short question takes about this much until its run has ended.
pub const BYTES_PER_CONVERSATION: u64 = 1600;

/// Fails if so many things of this size cannot fit. `noun` names one of them.
pub fn check_room(count: usize, noun: &str, bytes_each: u64) -> Result<()> {
    let needed = (count as u64).saturating_mul(bytes_each);
    let limit = limit_bytes();
    if needed <= limit {
        return Ok(());
    }
    Err(Error::input(format!(
        "{} would take over {:.1} GB of memory, and there are {:.1} GB",
        counted(count, noun),
        needed as f64 / 1e9,
        limit as f64 / 1e9
    )))
}

/// glibc keeps small pieces that were freed, and takes new memory for large vectors all the same.
pub fn return_freed_memory() {
    #[cfg(all(target_os = "linux", target_env = "gnu"))]
    // SAFETY: it takes no pointer, and may be called at any time.
    unsafe {
        nix::libc::malloc_trim(0);
    }
}

/// The least of the machine's memory, the container's, and the process's own limits.
fn limit_bytes() -> u64 {
    let mut limits = Vec::new();
    for resource in [Resource::RLIMIT_AS, Resource::RLIMIT_DATA] {
        limits.extend(getrlimit(resource).ok().map(|(soft, _)| soft));
    }
    #[cfg(target_os = "linux")]
    {
        limits.extend(nix::sys::sysinfo::sysinfo().ok().map(|machine| machine.ram_total()));
        let of_container = std::fs::read_to_string("/sys/fs/cgroup/memory.max");
        limits.extend(of_container.unwrap_or_default().trim().parse::<u64>().ok());
    }
    limits.into_iter().min().unwrap_or(u64::MAX)
}
