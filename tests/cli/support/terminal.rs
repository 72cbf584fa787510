//! Running a command on a pseudo-terminal.

use std::fs::File;
use std::io::Read;

use nix::pty::{Winsize, openpty};

use super::{Bench, Ended};

impl Bench {
    /// Both of the shell line's streams go to the terminal, and end up in `stdout`.
    pub fn on_terminal(&self, columns: u16, rows: u16, line: &str) -> Ended {
        self.watch_terminal(columns, rows, line, |_| {})
    }

    /// `watch` is called with all that has been shown, whenever there is more.
    pub fn watch_terminal(
        &self,
        columns: u16,
        rows: u16,
        line: &str,
        watch: impl Fn(&str),
    ) -> Ended {
        let size = Winsize { ws_row: rows, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
        let terminal = openpty(&size, None).unwrap();
        let mut child = self
            .shell(&format!("export TERM=xterm; {line}"))
            .stderr(terminal.slave.try_clone().unwrap())
            .stdout(terminal.slave)
            .spawn()
            .unwrap();
        let mut screen = File::from(terminal.master);
        let mut shown = Vec::new();
        let mut buffer = [0; 4096];
        // A terminal whose other end has closed reads as an error.
        while let Ok(count @ 1..) = screen.read(&mut buffer) {
            shown.extend(&buffer[..count]);
            watch(&String::from_utf8_lossy(&shown));
        }
        let stdout = String::from_utf8(shown).unwrap().replace("\r\n", "\n");
        Ended { code: child.wait().unwrap().code(), stdout, stderr: String::new() }
    }
}
