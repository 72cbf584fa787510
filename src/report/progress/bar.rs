//! Progress bars on standard error.

use std::time::{Duration, Instant};

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

use crate::report::console;

/// Off a terminal, progress is a plain line this often.
pub(super) const LINE_INTERVAL: Duration = Duration::from_secs(5);

pub(super) fn new_bar(quiet: bool, template: &str) -> ProgressBar {
    let bar = if quiet { ProgressBar::hidden() } else { ProgressBar::new(1) };
    bar.with_style(ProgressStyle::with_template(template).expect("the templates are fixed"))
        .with_finish(ProgressFinish::AndClear)
}

/// It shows the progress of work before or after the load. Work that ends soon shows nothing.
pub struct WorkBar {
    task: &'static str,
    quiet: bool,
    bar: ProgressBar,
    last_line: Instant,
}

impl WorkBar {
    pub fn new(task: &'static str, quiet: bool) -> Self {
        let bar = new_bar(quiet, &format!("{task} {{wide_bar}} {{percent}}%, {{eta}} left"));
        Self { task, quiet, bar, last_line: Instant::now() }
    }

    pub fn show(&mut self, done: u64, total: u64) {
        if !self.bar.is_hidden() && self.last_line.elapsed() > Duration::from_millis(300) {
            self.bar.set_length(total);
            self.bar.set_position(done);
        } else if !self.quiet && self.last_line.elapsed() >= LINE_INTERVAL {
            self.last_line = Instant::now();
            console::note(&format!("{}: {}%", self.task, 100 * done / total.max(1)));
        }
    }
}
