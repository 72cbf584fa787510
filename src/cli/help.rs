//! `-h`, which fits a screen, the examples of `--help`, and shell completions.

use clap::{Arg, Command};
use clap_complete::Shell;

use crate::base::error::{Exit, Result};
use crate::report::console;

/// By command; the first are for the program itself, and for `run`.
const EXAMPLES: [(&str, &str); 8] = [
    (
        "run",
        "\
  # 16 clients take turns over 64 open conversations
  convbench -i sharegpt.json -m ./model -p 16 -k 64

  # Find the cache's capacity, with no dataset at share
  convbench -i chat -m ./model -p 8 -k 128 --conversation-sampling random

  # Two new users a second, against a target
  convbench -i chat -m ./model --arrival-rate 2 --think-time exp:5s \\
    --duration 2m --slo 'ttft_ms.p90<=500'",
    ),
    (
        "sweep",
        "\
  # One run for each number of clients
  convbench sweep -i chat -m ./model --vary num-clients=1,2,4,8 -n 200

  # The most clients, from 1 to 256, that meet a target
  convbench sweep -i chat -m ./model --vary p=1..256 --duration 1m \\
    --search --slo 'ttft_ms.p90<=500'",
    ),
    ("compare", "  convbench compare runs/before runs/after --fail-on-regression 10%"),
    ("determinism", "  convbench determinism -i sharegpt.json -m ./model --evict"),
    ("inspect", "  convbench inspect -i sharegpt.json -m ./model -k 64"),
    ("convert", "  convbench convert sharegpt.json chats.json --min-turns 6 --max-items 500"),
    ("report", "  convbench report runs/before --export csv,xlsx --slo 'ttft_ms.p90<=500'"),
    (
        "completions",
        "\
  convbench completions bash > ~/.local/share/bash-completion/completions/convbench
  convbench completions fish > ~/.config/fish/completions/convbench.fish",
    ),
];

/// The flags that `-h` shows, each in a line that fits 80 columns.
const ESSENTIALS: [(&str, &str); 11] = [
    ("input_file", "A dataset, or a workload such as chat"),
    ("model", "A model's folder or Hugging Face id"),
    ("url", "The server [default: localhost:8000]"),
    ("num_clients", "Requests in flight [default: 1]"),
    ("max_active_conversations", "Open conversations [default: -p]"),
    ("max_num_requests", "Requests to send [default: all]"),
    ("vary", "A flag's values, such as p=1,2,4"),
    ("search", "Find the highest that meets the SLOs"),
    ("slo", "A target, such as 'ttft_ms.p90<=500'"),
    ("repeats", "Runs for each point [default: 1]"),
    ("evict", "Test a second cache tier too"),
];

/// Others have few flags, and show them all.
const WITH_MANY_FLAGS: [&str; 3] = ["run", "sweep", "determinism"];

pub fn with_examples(root: Command) -> Command {
    let text = |examples: &str| format!("Examples:\n  {}", examples.trim_start());
    let root = root.after_long_help(text(&format!(
        "# A whole run with no server or model\n  convbench demo\n\n  {}",
        EXAMPLES[0].1.trim_start()
    )));
    EXAMPLES.into_iter().fold(root, |root, (name, examples)| {
        root.mut_subcommand(name, |command| command.after_long_help(text(examples)))
    })
}

/// For showing `-h` alone, as it hides flags from suggestions too.
pub fn brief(root: Command) -> Command {
    let shortened = |command: Command, footer: &'static str| {
        let is_sweep = command.get_name() == "sweep";
        let flag = move |flag: Arg| match ESSENTIALS
            .iter()
            .find(|(id, _)| flag.get_id() == id && (*id != "slo" || is_sweep))
        {
            Some((_, help)) => {
                let has_default = !flag.get_default_values().is_empty();
                flag.help(help).help_heading(None).hide_default_value(has_default)
            }
            None => flag.hide(true),
        };
        command
            .mut_args(flag)
            .after_help(footer)
            .disable_version_flag(true)
            .next_line_help(false)
            .term_width(0)
    };
    let root = WITH_MANY_FLAGS.into_iter().fold(root, |root, name| {
        root.mut_subcommand(name, |command| {
            shortened(command, "--help has every flag, with examples.")
        })
    });
    let root = ["run", "completions"]
        .into_iter()
        .fold(root, |root, name| root.mut_subcommand(name, |command| command.hide(true)));
    shortened(root, "Try `convbench demo`. --help has every flag, with examples.")
        .disable_help_subcommand(true)
        .override_usage("convbench [COMMAND] [OPTIONS]")
}

#[derive(clap::Args)]
pub struct CompletionsFlags {
    shell: Shell,
}

pub fn print_completions(flags: CompletionsFlags, mut root: Command) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(flags.shell, &mut root, "convbench", &mut script);
    console::result(String::from_utf8_lossy(&script).trim_end()).map(|()| Exit::Success)
}
