//! Starting this program again, in one of its hidden roles.

use std::io;
use std::os::unix::process::CommandExt;
use std::process::Command;

/// Makes a command that runs this very binary, even if its file has been replaced since it started.
pub fn own_binary(role: &str) -> io::Result<Command> {
    let mut path = std::env::current_exe()?;
    if !path.exists() {
        path = "/proc/self/exe".into();
    }
    let mut command = Command::new(path);
    command.arg0("convbench").arg(role);
    Ok(command)
}
