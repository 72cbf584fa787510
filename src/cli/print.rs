//! Printing the results of a run, a sweep or a comparison.

use std::path::{Path, PathBuf};

use serde::Serialize;

use super::flags::Options;
use crate::analysis::Summary;
use crate::base::error::{Error, Exit, Result};
use crate::base::warning::Warning;
use crate::report::console::{self, TerminalSize};
use crate::report::{
    LastScreen, Naming, Overview, Table, full_summary, overview_text, print_json, speed_lines,
    statistics_tables, sweep_tables, tables_text,
};
use crate::run::Published;
use crate::run::sweep::PublishedSweep;

/// How results are to be printed.
#[derive(Clone, Copy, Default)]
pub struct Style {
    pub json: bool,
    pub quiet: bool,
    pub verbose: bool,
}

impl Style {
    pub fn of(options: &Options) -> Self {
        let display = options.spec.display;
        Self { json: options.json, quiet: !display.progress, verbose: display.verbose }
    }

    /// The size of the terminal, if the results are to end with a last screen.
    fn screen(self) -> Option<TerminalSize> {
        if self.json { None } else { console::terminal_size() }
    }

    /// Whether a person sees the last screen and the errors together, and needs nothing twice.
    pub fn shows_errors_on_screen(self) -> bool {
        self.screen().is_some() && console::is_stderr_terminal()
    }
}

/// A failure to print joins the failures to write in `published`.
pub fn run(summary: &Summary, folder: &Path, published: &mut Published, style: Style) {
    let overview = Overview::of_run(summary);
    let Some(size) = style.screen() else {
        let printed = if style.json {
            print_json(summary)
        } else {
            console::result(&full_summary(summary, Some(&overview)))
        };
        published.errors.extend(printed.err());
        warnings(&summary.warnings);
        if !style.quiet {
            console::note(&format!("Run folder: {}", folder.display()));
            paths(&published.written);
        }
        return errors(&published.errors);
    };

    let above =
        if style.verbose { full_summary(summary, None) } else { statistics_tables(summary) };
    let screen = LastScreen {
        overview: &overview,
        figures: speed_lines(summary),
        written: &published.written,
        errors: &published.errors,
    };
    let printed = end_with(&above, &screen, size, style);
    published.errors.extend(printed.err());
}

/// Returns the exit code as far as it depends on the writing and on the points' checks.
pub fn sweep(sweep: &mut PublishedSweep, style: Style) -> Exit {
    let tables = |naming| sweep_tables(&sweep.summary, naming);
    tabulated(&sweep.summary, &sweep.overview, tables, &mut sweep.published, style);
    sweep.exit()
}

/// Prints a result that is a few tables and their overview. A failure to print joins the failures
/// to write in `published`.
pub fn tabulated(
    result: &impl Serialize,
    overview: &Overview,
    tables: impl Fn(Naming) -> Vec<Table>,
    published: &mut Published,
    style: Style,
) {
    let Some(size) = style.screen() else {
        let printed = if style.json {
            print_json(result)
        } else {
            console::result(&overview_text(overview, tables(Naming::Fields)))
        };
        published.errors.extend(printed.err());
        warnings(overview.warnings());
        if !style.quiet {
            paths(&published.written);
        }
        return errors(&published.errors);
    };
    let screen = LastScreen {
        overview,
        figures: Vec::new(),
        written: &published.written,
        errors: &published.errors,
    };
    let printed = end_with(&tables_text(tables(Naming::Fields)), &screen, size, style);
    published.errors.extend(printed.err());
}

/// Prints the detail, and then the last screen. Between them goes what that has no room for.
fn end_with(detail: &str, screen: &LastScreen, size: TerminalSize, style: Style) -> Result<()> {
    let fitted = screen.fit(size);
    if !detail.is_empty() {
        console::result(&format!("\n{}", detail.trim_end()))?;
    }
    if !fitted.is_whole || !style.shows_errors_on_screen() {
        warnings(screen.overview.warnings());
    }
    // An error's hint is never on the last screen.
    errors(screen.errors);
    console::result(&format!("\n{}", fitted.text)).inspect_err(console::error)
}

pub fn warnings(warnings: &[Warning]) {
    for warning in warnings {
        console::warning(warning.code, &warning.message);
    }
}

fn paths(written: &[PathBuf]) {
    for path in written {
        console::note(&format!("Wrote {}", path.display()));
    }
}

fn errors(errors: &[Error]) {
    for error in errors {
        console::error(error);
    }
}
