//! Printing the results of a run or a sweep.

use std::path::Path;

use crate::analysis::Summary;
use crate::base::error::{Error, Exit};
use crate::base::warning::Warning;
use crate::report::{console, print_json, print_tables, sweep_text};
use crate::run::Published;
use crate::run::sweep::PublishedSweep;

/// A failure to print joins the failures to write in `published`.
pub fn run(summary: &Summary, folder: &Path, published: &mut Published, json: bool, quiet: bool) {
    let printed = if json { print_json(summary) } else { print_tables(summary) };
    if let Err(error) = printed {
        published.errors.push(error);
    }
    warnings(&summary.warnings);
    if !quiet {
        console::note(&format!("Run folder: {}", folder.display()));
        for path in &published.written {
            console::note(&format!("Wrote {}", path.display()));
        }
    }
    errors(&published.errors);
}

/// Returns the exit code as far as it depends on the writing and on the points' checks.
pub fn sweep(sweep: &mut PublishedSweep, json: bool) -> Exit {
    let summary = &sweep.summary;
    let printed = if json { print_json(summary) } else { console::result(&sweep_text(summary)) };
    if let Err(error) = printed {
        sweep.errors.push(error);
    }
    warnings(&summary.warnings);
    errors(&sweep.errors);
    sweep.exit()
}

pub fn warnings(warnings: &[Warning]) {
    for warning in warnings {
        console::warning(warning.code, &warning.message);
    }
}

fn errors(errors: &[Error]) {
    for error in errors {
        console::error(error);
    }
}
