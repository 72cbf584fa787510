//! What is written and shown.

use super::flag::Flag;
use crate::cli::values;

pub(super) fn flags() -> Vec<Flag> {
    let mut flags = vec![
        out_dir(),
        Flag::path("config", "FILE", |o| &mut o.config)
            .help("Take flags from this TOML file; those on the command line win"),
        Flag::switch("dry-run", |o| &mut o.dry_run).help("Print the plan, and send nothing"),
        Flag::optional("name", "NAME", values::text, |o| &mut o.spec.output.name)
            .help("A label for the run and its folder"),
        Flag::path("output-file", "FILE", |o| &mut o.spec.output.output_file)
            .short('o')
            .not_in_reports()
            .help("Save the conversations with the server's answers, for use as --input-file"),
        Flag::switch("verify-output", |o| &mut o.spec.checks.verify_output)
            .help("Compare each answer with the dataset's; exit code 3 if any differs"),
        warmup_percentages(),
    ];
    flags.extend(result_flags());
    flags.extend([
        Flag::switch("save-payloads", |o| &mut o.spec.output.save_payloads)
            .help("Save every request, response and chunk time, in payloads.jsonl"),
        Flag::optional_choice("visualizer", "CLIENT", |o| &mut o.spec.output.visualizer).help(
            "Send live figures and the summary to this client, which must be installed for python3",
        ),
        verbose(),
        Flag::switch("print-content", |o| &mut o.spec.display.print_content)
            .not_in_reports()
            .help("Log prompts and answers, with their figures"),
        Flag::optional("log-every", "N", values::count, |o| &mut o.spec.display.log_every)
            .not_in_reports()
            .help("Log progress every N requests [default: every 5 s when not on a terminal]"),
        Flag::switch_off("quiet", |o| &mut o.spec.display.progress)
            .short('q')
            .not_in_reports()
            .help("Show no progress or notes; warnings and errors remain"),
    ]);
    flags
}

pub fn out_dir() -> Flag {
    Flag::path("out-dir", "DIR", |o| &mut o.spec.output.out_dir)
        .not_in_reports()
        .help("The run folder [default: convbench-runs/<time>[-name]]")
}

pub fn warmup_percentages() -> Flag {
    Flag::value("warmup-percentages", "LIST", values::percentages, |o| {
        &mut o.spec.output.warmup_percentages
    })
    .help("A table for each share of the earliest requests to leave out, such as 0%,20%,50%")
}

pub fn verbose() -> Flag {
    Flag::switch("verbose", |o| &mut o.spec.display.verbose).short('v').help(
        "Log each request, and show the whole summary on a terminal, with the time between turns",
    )
}

/// Every command that ends in a summary takes these.
pub fn result_flags() -> Vec<Flag> {
    vec![
        Flag::choices("export", "FORMATS", |o| &mut o.spec.output.export)
            .help("Also write these in the run folder"),
        Flag::list("percentiles", "LIST", values::percentile, |o| &mut o.spec.output.percentiles)
            .comma_separated()
            .help("Show these percentiles in the tables, such as 50,66,95"),
        Flag::switch("json", |o| &mut o.json)
            .help("Print the summary as JSON in place of the tables"),
        Flag::path("markdown", "FILE", |o| &mut o.spec.output.markdown).not_in_reports().help(
            "Write the verdict and main figures as Markdown, for a pull request or a CI summary",
        ),
        Flag::switch("excel-output", |o| &mut o.spec.output.excel_output)
            .short('e')
            .not_in_reports()
            .help("Write statistics_<clients>_clients__<time>.xlsx in the working directory"),
        Flag::path("stats-json-output", "FILE", |o| &mut o.spec.output.stats_json_output)
            .not_in_reports()
            .help("Write the successful measured requests as a JSON array"),
    ]
}
