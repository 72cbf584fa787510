//! Starting this program again, in one of its hidden roles.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// This very binary, even if its file has been replaced since it started.
pub fn own_binary(role: &str) -> io::Result<Command> {
    let path = std::env::current_exe()?;
    let mut command = Command::new(if path.exists() { path } else { "/proc/self/exe".into() });
    command.arg0("convbench").arg(role);
    Ok(command)
}
