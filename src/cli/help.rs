//! `-h`, which fits a screen, the sections and examples of `--help`, and shell completions.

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

  # The most users, from 8 to 512, that meet a target
  convbench sweep -i chat -m ./model --vary users=8..512 --think-time exp:10s \\
    --duration 1m --search --slo 'ttft_ms.p90<=500'",
    ),
    (
        "compare",
        "\
  # Each of two runs against the first
  convbench compare runs/no-offload runs/lmcache runs/larger-cache

  # A gate in CI
  convbench compare runs/before runs/after --fail-on-regression 10% --markdown summary.md",
    ),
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

/// `--help` takes these flags out of their groups, so that a newcomer can stop after the first
/// section and nobody meets a list longer than a screen.
const SECTIONS: [(&str, &[&str]); 7] = [
    (
        "Start here (enough for most runs)",
        &[
            "input-file",
            "model",
            "url",
            "num-clients",
            "max-active-conversations",
            "max-num-requests",
            "users",
            "think-time",
            "duration",
            "slo",
            "out-dir",
        ],
    ),
    (
        "Input lengths",
        &[
            "max-turns",
            "min-prompt-length",
            "max-prompt-length",
            "trace-scale",
            "fit-context",
            "image-patch-size",
        ],
    ),
    ("Keys, TLS and proxies", &["api-key", "header", "ca-file", "insecure", "proxy"]),
    (
        "Waiting and retrying",
        &[
            "ready-timeout",
            "no-test-connection",
            "connect-timeout",
            "read-timeout",
            "request-timeout-sec",
            "max-retries",
            "max-error-rate",
        ],
    ),
    (
        "Arrivals and pauses",
        &["arrival-rate", "burstiness", "ramp-up", "trace-speed", "idle-cap", "request-rate"],
    ),
    (
        "Exports",
        &[
            "output-file",
            "export",
            "markdown",
            "excel-output",
            "stats-json-output",
            "save-payloads",
            "visualizer",
        ],
    ),
    ("Logging", &["verbose", "print-content", "log-every", "quiet"]),
];

/// The other commands have few flags, and `-h` shows them all.
const WITH_MANY_FLAGS: [&str; 3] = ["run", "sweep", "determinism"];

/// Sets up `--help`, which has each flag on a line or two, and ends with examples.
pub fn full(root: Command) -> Command {
    let section = |examples: &str| format!("Examples:\n  {}", examples.trim_start());
    let (_, of_run) = EXAMPLES[0];
    let demo = "# A whole run with no server or model\n  convbench demo";
    let examples = section(&format!("{demo}\n\n  {}", of_run.trim_start()));
    let mut root = root
        .after_help(format!(
            "{examples}\n\n-h shows only the main commands and flags, on one screen."
        ))
        .mut_args(in_section);
    for name in WITH_MANY_FLAGS {
        root = root.mut_subcommand(name, |command| command.mut_args(in_section));
    }
    for (name, examples) in EXAMPLES {
        root = root.mut_subcommand(name, |command| command.after_help(section(examples)));
    }
    root.mut_args(with_choices_inline)
        .mut_subcommands(|command| command.mut_args(with_choices_inline))
}

fn in_section(arg: Arg) -> Arg {
    match SECTIONS.iter().find(|(_, names)| names.contains(&arg.get_id().as_str())) {
        Some((heading, _)) => arg.help_heading(*heading),
        None => arg,
    }
}

/// If any choice has a description of its own, clap gives every flag of the command four lines.
fn with_choices_inline(arg: Arg) -> Arg {
    let choices = arg.get_possible_values();
    if choices.iter().all(|choice| choice.get_help().is_none()) {
        return arg;
    }
    let mut help = arg.get_help().map(ToString::to_string).unwrap_or_default();
    for choice in choices.iter().filter(|choice| !choice.is_hide_set()) {
        let meaning = choice.get_help().map(ToString::to_string).unwrap_or_default();
        help += &format!("\n- {}: {meaning}", choice.get_name());
    }
    arg.help(help).hide_possible_values(true)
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
    let name = command.get_name().to_owned();
    command
        .mut_args(|arg| brief_flag(arg, &name))
        .after_help(footer)
        .disable_version_flag(true)
        .next_line_help(false)
        .term_width(0)
}

fn brief_flag(arg: Arg, command: &str) -> Arg {
    match ESSENTIALS.iter().find(|(name, _)| arg.get_id() == name) {
        // Only a search cannot do without a target.
        Some(("slo", _)) if command != "sweep" => arg.hide(true),
        // There the flag counts prompts, and has a default of its own.
        Some(("max-num-requests", _)) if command == "determinism" => arg.help_heading(None),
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
