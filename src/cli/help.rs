//! `-h`, which fits a screen, the examples of `--help`, and shell completions.

use clap::{Arg, ArgMatches, Args, Command};
use clap_complete::Shell;

use super::arguments::own_flags;
use crate::base::error::{Exit, Result};
use crate::report::console;

/// Each command has its examples. The program itself shows those of `run`, which come first.
const EXAMPLES: [(&str, &str); 11] = [
    (
        "run",
        "\
  # 16 clients take turns over 64 open conversations
  convbench -i sharegpt.json -m ./model -p 16 -k 64

  # Find the cache's capacity, with no dataset at hand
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
    (
        "diagnose",
        "\
  convbench diagnose -i traffic.jsonl -m ./model --write-fixed fixed.jsonl

  # A gate in an application's CI
  convbench diagnose -i traffic.jsonl -m ./model --slo 'ideal_hit_rate>=80%'",
    ),
    (
        "forecast",
        "\
  # Which change to the server would help this run most?
  convbench forecast runs/before

  # Every combination of these, from the input alone
  convbench forecast -i trace.jsonl --cache-tokens 1M,4M --replicas 2,4 --route sticky,random",
    ),
    (
        "record",
        "\
  # Point the application at http://127.0.0.1:8001, and then replay what it sent
  convbench record --upstream http://localhost:8000 -o traffic.jsonl
  convbench -i traffic.jsonl -m ./model",
    ),
    (
        "convert",
        "\
  convbench convert sharegpt.json chats.json --min-turns 6 --max-items 500

  # The shape of your traffic, without its text
  convbench convert traffic.jsonl shape.jsonl --to trace -m ./model",
    ),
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
    ("input-file", "A dataset, or a workload such as chat"),
    ("model", "A model's folder or Hugging Face id"),
    ("url", "The server [default: localhost:8000]"),
    ("num-clients", "Requests in flight [default: 1]"),
    ("max-active-conversations", "Open conversations [default: -p]"),
    ("max-num-requests", "Requests to send [default: all]"),
    ("vary", "A flag's values, such as p=1,2,4"),
    ("search", "Find the highest that meets the SLOs"),
    ("slo", "A target, such as 'ttft_ms.p90<=500'"),
    ("repeats", "Runs for each point [default: 1]"),
    ("evict", "Test a second cache tier too"),
];

/// The other commands have few flags, and `-h` shows them all.
const WITH_MANY_FLAGS: [&str; 3] = ["run", "sweep", "determinism"];

pub fn with_examples(root: Command) -> Command {
    let section = |examples: &str| format!("Examples:\n  {}", examples.trim_start());
    let (_, of_run) = EXAMPLES[0];
    let demo = "# A whole run with no server or model\n  convbench demo";
    let mut root = root.after_long_help(section(&format!("{demo}\n\n  {}", of_run.trim_start())));
    for (name, examples) in EXAMPLES {
        root = root.mut_subcommand(name, |command| command.after_long_help(section(examples)));
    }
    root
}

/// This is only for showing `-h`, as it hides flags from clap's suggestions too.
pub fn brief(mut root: Command) -> Command {
    for name in WITH_MANY_FLAGS {
        let footer = "--help has every flag, with examples.";
        root = root.mut_subcommand(name, |command| shortened(command, footer));
    }
    for name in ["run", "sim", "report", "determinism", "completions"] {
        root = root.mut_subcommand(name, |command| command.hide(true));
    }
    shortened(root, "Try `convbench demo`. --help has every command and flag, with examples.")
        .disable_help_subcommand(true)
        .override_usage("convbench [COMMAND] [OPTIONS]")
}

fn shortened(command: Command, footer: &'static str) -> Command {
    let is_sweep = command.get_name() == "sweep";
    command
        .mut_args(|arg| brief_flag(arg, is_sweep))
        .after_help(footer)
        .disable_version_flag(true)
        .next_line_help(false)
        .term_width(0)
}

fn brief_flag(arg: Arg, is_sweep: bool) -> Arg {
    match ESSENTIALS.iter().find(|(name, _)| arg.get_id() == name) {
        // Only a search cannot do without a target.
        Some(("slo", _)) if !is_sweep => arg.hide(true),
        Some((_, help)) => {
            let has_default = !arg.get_default_values().is_empty();
            arg.help(help).help_heading(None).hide_default_value(has_default)
        }
        None => arg.hide(true),
    }
}

#[derive(Args)]
struct CompletionsFlags {
    shell: Shell,
}

pub fn completions_command() -> Command {
    CompletionsFlags::augment_args(Command::new("completions"))
        .about("Print the completions for a shell")
}

pub fn print_completions(matches: &ArgMatches, mut root: Command) -> Result<Exit> {
    let CompletionsFlags { shell } = own_flags(matches);
    let mut script = Vec::new();
    clap_complete::generate(shell, &mut root, "convbench", &mut script);
    console::result(String::from_utf8_lossy(&script).trim_end())?;
    Ok(Exit::Success)
}
