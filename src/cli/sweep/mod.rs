//! `convbench sweep`

mod grid;
mod list;

use std::time::Duration;

use clap::{ArgMatches, Command};
use serde_json::json;

use super::arguments::{read_options, with_flags};
use super::flags::{Flag, Options, arguments_for, run_flags};
use super::signals::with_session;
use super::{print, values};
use crate::base::error::{Error, Exit, Result};
use crate::base::text::{counted, printable};
use crate::records::Status;
use crate::report::{console, dry_run_text, print_json, span};
use crate::run::masked_spec;
use crate::run::sweep::{self, SweepEnd, SweepPoint, SweepSpec};

fn flags() -> Vec<Flag> {
    let mut flags = vec![
        Flag::list("vary", "NAME=VALUES", values::text, |o| &mut o.sweep.vary).help(
            "A flag and its values, such as num-clients=1,2,4 or k=16..64:16. Several go in step. A \
             name may also fill a {placeholder} in --launch",
        ),
        Flag::list("cross", "NAME=VALUES", values::text, |o| &mut o.sweep.cross)
            .help("Like --vary, but each value is combined with all the other points; repeatable"),
        Flag::switch("search", |o| &mut o.sweep.search).help(
            "Find the highest value that meets every --slo, by bisection. Two values stand for all \
             between them",
        ),
        Flag::value("repeats", "N", values::count, |o| &mut o.sweep.repeats)
            .help("Runs for each point"),
        Flag::value("pause", "TIME", values::time, |o| &mut o.sweep.pause)
            .help("Wait this long between runs"),
    ];
    flags.extend(run_flags());
    flags
}

pub fn command() -> Command {
    let command = Command::new("sweep")
        .about("Vary a flag, or search for the most load that meets an SLO")
        // A config file may give --vary, so clap cannot be told that it is required.
        .override_usage("convbench sweep [OPTIONS] --vary <NAME=VALUES>");
    with_flags(command, &flags())
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let options = read_options(&flags(), matches)?;
    if options.sweep.vary.is_empty() {
        return Err(Error::usage("--vary is needed")
            .hint("name a flag and its values, as in --vary num-clients=1,2,4"));
    }
    if options.sweep.search && options.spec.checks.slos.is_empty() {
        return Err(Error::usage("--search needs --slo")
            .hint("name the target to meet, as in --slo 'ttft_ms.p90<=500'"));
    }
    let spec = SweepSpec {
        base: options.spec.clone(),
        series: grid::series(&options)?,
        is_search: options.sweep.search,
        repeats: options.sweep.repeats,
        pause: options.sweep.pause,
    };
    let largest = spec.check_points()?;
    if options.dry_run {
        print_plan(&spec, largest, options.json)?;
        return Ok(Exit::Success);
    }
    largest.check_input()?;

    let command = repeating_arguments(&options)?;
    with_session(|session| {
        let SweepEnd { table, result } = sweep::execute(&spec, command, session)?;
        let mut exit = Exit::Success;
        if let Some(mut table) = table {
            exit = print::sweep(&mut table, print::Style::of(&options));
            if table.summary.status == Status::Failed {
                exit = Exit::Failure;
            }
        }
        result?;
        Ok(exit)
    })
}

/// The arguments that would repeat the sweep, for its report to show.
fn repeating_arguments(options: &Options) -> Result<Vec<String>> {
    let sweep = &options.sweep;
    let mut arguments = vec!["sweep".to_owned()];
    for (flag, lists) in [("--vary", &sweep.vary), ("--cross", &sweep.cross)] {
        for list in lists {
            arguments.extend([flag.to_owned(), list.clone()]);
        }
    }
    if sweep.search {
        arguments.push("--search".into());
    }
    if sweep.repeats > 1 {
        arguments.push(format!("--repeats={}", sweep.repeats));
    }
    if sweep.pause > Duration::ZERO {
        arguments.push(format!("--pause={}", sweep.pause.as_secs_f64()));
    }
    arguments.extend(arguments_for(&masked_spec(&options.spec)?));
    Ok(arguments)
}

fn print_plan(spec: &SweepSpec, largest: &SweepPoint, json: bool) -> Result<()> {
    let plan = largest.dry_run()?;
    let labels: Vec<String> = spec.points().map(SweepPoint::label).collect();
    let num_runs = spec.most_runs(largest);
    if json {
        let label = largest.label();
        return print_json(
            &json!({"runs": num_runs, "points": labels, "plan_of": label, "plan": plan}),
        );
    }
    let runs = counted(num_runs, "run");
    let mut listed = if spec.is_search {
        format!("A search of at most {runs}, from {} to {}.", labels[0], labels[labels.len() - 1])
    } else {
        format!("{runs}:\n  {}", labels.join("\n  "))
    };
    if spec.is_search
        && let Some(duration) = largest.spec.load.duration
    {
        let seconds = duration.as_secs_f64() * num_runs as f64;
        listed += &format!(" That is up to {}, without the warm-ups.", span(seconds));
    }
    let plan = dry_run_text(&plan);
    console::result(&format!("{}\n\nThe plan for {}. {plan}", printable(&listed), largest.label()))
}
