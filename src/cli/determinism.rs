//! `convbench determinism`

use std::ffi::OsStr;

use clap::parser::ValueSource;
use clap::{ArgMatches, Command};
use strum::VariantArray;

use super::arguments::{read_options, with_flags};
use super::flags::{Flag, FlagGroup, Options};
use super::signals::with_session;
use super::values;
use crate::base::error::{Error, Exit, Result};
use crate::base::files;
use crate::base::warning::WarningCode;
use crate::determinism::{Conclusion, Eviction};
use crate::records::DETERMINISM_FILE;
use crate::report::{console, determinism_text, print_json};
use crate::run::{DEFAULT_PROMPTS, check_determinism};

/// All of a run's flags are parsed, so that its command line can be used as it is. Those that have
/// no effect here are hidden, as is `--replica-url`, which is refused.
fn flags() -> Vec<Flag> {
    let evict = Flag::custom("evict", "TOKENS", set_eviction, |_| Vec::new())
        .with(|arg| arg.num_args(0..=1))
        .help(
            "Send the prompts once more, after pushing them out of the first tier with this many \
             other tokens [default: a fifth more than the server says that it holds]",
        );
    let fail_on_inconclusive =
        Flag::switch("fail-on-inconclusive", |o| &mut o.fail_on_inconclusive)
            .help("Exit with code 3 unless the answers were shown to stay the same");
    let mut flags = vec![evict, fail_on_inconclusive];
    for &group in FlagGroup::VARIANTS {
        for flag in group.flags() {
            flags.push(if flag.name() == "max-num-requests" {
                flag.help(format!("The input's requests to try [default: {DEFAULT_PROMPTS}]"))
            } else if has_effect(group, flag.name()) {
                flag
            } else {
                flag.with(|arg| arg.hide(true))
            });
        }
    }
    flags
}

/// The other flags are accepted, so that a run's config file serves here too.
fn has_effect(group: FlagGroup, name: &str) -> bool {
    match group {
        FlagGroup::Input | FlagGroup::Server | FlagGroup::Request | FlagGroup::Sampling => ![
            "repeat",
            "replica-url",
            "route",
            "history",
            "chain-responses",
            "max-retries",
            "max-error-rate",
            "image-patch-size",
        ]
        .contains(&name),
        FlagGroup::Output => ["out-dir", "name", "json", "quiet", "config"].contains(&name),
        FlagGroup::Load => name == "max-num-requests",
        FlagGroup::Cache | FlagGroup::Checks | FlagGroup::Machines => false,
    }
}

fn set_eviction(options: &mut Options, values: &[&OsStr]) -> Result<()> {
    options.eviction = Some(match values.first() {
        Some(value) => Eviction::Tokens(values::tokens(&value.to_string_lossy())?),
        None => Eviction::Automatic,
    });
    Ok(())
}

pub fn command() -> Command {
    let about = "Find out whether the server's cache changes its answers";
    with_flags(Command::new("determinism").about(about), &flags())
}

pub fn execute(matches: &ArgMatches) -> Result<Exit> {
    let options = read_options(&flags(), matches)?;
    if !options.spec.server.replica_urls.is_empty() {
        return Err(Error::usage("--replica-url: determinism tests the cache of one server")
            .hint("leave it out, and test one replica at a time with --url"));
    }
    let mut ignored = Vec::new();
    for &group in FlagGroup::VARIANTS {
        for flag in group.flags() {
            let name = flag.name();
            let is_from_environment = matches.value_source(name) == Some(ValueSource::EnvVariable);
            if options.is_given(name) && !is_from_environment && !has_effect(group, name) {
                ignored.push(format!("--{name}"));
            }
        }
    }
    if !ignored.is_empty() {
        let message = format!("These have no effect on this command: {}", ignored.join(", "));
        console::warning(WarningCode::FlagsIgnored, &message);
    }
    if options.dry_run {
        return Err(Error::usage("--dry-run: determinism has no plan to print"));
    }

    let quiet = !options.spec.display.progress;
    with_session(|session| {
        let results = check_determinism(options.spec, options.eviction, session)?;
        let finding = &results.finding;
        if options.json {
            print_json(finding)?;
        } else {
            console::result(&determinism_text(finding, results.is_simulated))?;
        }
        let path = results.folder.join(DETERMINISM_FILE);
        files::replace_with_json(&path, finding)?;
        if !quiet {
            console::note(&format!("Wrote {}", path.display()));
        }
        let has_failed = match finding.conclusion {
            Conclusion::Deterministic => false,
            Conclusion::CacheChangesAnswers => true,
            Conclusion::Noisy | Conclusion::Inconclusive => options.fail_on_inconclusive,
        };
        Ok(if has_failed { Exit::CheckFailed } else { Exit::Success })
    })
}
