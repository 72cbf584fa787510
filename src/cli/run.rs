//! `convbench run`, which is also what no command means.

use clap::{ArgMatches, Command};

use super::arguments::{read_options, with_flags};
use super::flags::{Options, run_flags};
use super::print;
use super::signals::with_session;
use crate::base::error::{Error, Exit, Result};
use crate::records::Status;
use crate::report::{console, dry_run_text, print_json};
use crate::run;

pub fn command() -> Command {
    let command = Command::new("run").about("Replay conversations against a server (the default)");
    with_flags(command, &run_flags())
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let options = read_options(&run_flags(), matches)?;
    if !options.dry_run {
        return run_and_print(options);
    }
    let plan = run::dry_run(options.spec)?;
    if options.json {
        print_json(&plan)?;
    } else {
        console::result(&dry_run_text(&plan))?;
    }
    Ok(Exit::Success)
}

pub fn run_and_print(options: Options) -> Result<Exit> {
    let style = print::Style::of(&options);
    with_session(|session| {
        let mut finished = run::execute(options.spec, session, None)?;
        print::run(&finished.summary, &finished.folder, &mut finished.published, style);
        finished.upload(&session.cancel);
        if finished.summary.status == Status::Failed && !style.shows_errors_on_screen() {
            console::error(&Error::server(&finished.summary.ending.message));
        }
        Ok(finished.exit(&session.cancel))
    })
}
