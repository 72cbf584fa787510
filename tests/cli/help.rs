//! Help, completions, and how output behaves on a terminal and in a pipe.

use crate::support::*;

#[test]
fn short_help_fits_a_screen_and_long_help_has_groups_and_examples() {
    let bench = Bench::new();
    for command in ["", "run", "sweep", "determinism"] {
        let short = bench.convbench(&format!("{command} -h")).expect_code(0).stdout;
        assert!(
            short.lines().count() <= 24
                && short.lines().all(|line| line.len() <= 80)
                && short.contains("--input-file"),
            "{short}"
        );
        let long = bench.convbench(&format!("{command} --help")).expect_code(0).stdout;
        ["\nServer:", "--ca-file", "\nExamples:"].iter().for_each(|part| assert_has(&long, part));
    }
    let long = bench.convbench("--help").expect_code(0).stdout;
    assert_has(&long, "\nStart here");
    assert!(long.split("\n\n").all(|section| section.lines().count() <= 24), "{long}");
    for shell in ["bash", "zsh", "fish"] {
        assert_has(
            &bench.convbench(&format!("completions {shell}")).expect_code(0).stdout,
            "arrival-rate",
        );
    }
}

#[test]
fn a_terminal_gets_what_fits_it_and_colour_unless_that_is_declined() {
    let bench = Bench::with_turns(&[3; 2]);
    bench.replay(&Mock::healthy().url, "");
    assert_has(
        &bench.on_terminal(50, 24, "\"$CONVBENCH\" report run").expect_code(0).stdout,
        "\x1b[1m",
    );
    let plain =
        bench.on_terminal(50, 24, "NO_COLOR=1 \"$CONVBENCH\" report run -v").expect_code(0).stdout;
    assert!(
        !plain.contains('\x1b') && plain.lines().all(|line| line.trim_end().chars().count() <= 50),
        "{plain}"
    );
    ["p50", "p90", "max", "could hit"].iter().for_each(|part| assert_has(&plain, part));
}

#[test]
fn a_reader_that_has_left_is_no_error() {
    let bench = Bench::with_turns(&[3; 2]);
    bench.replay(&Mock::healthy().url, "");
    for arguments in
        ["--help", "completions zsh", "report run", "compare run run", "inspect -i in.json"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let ended = bench.command(arguments).stdout(writer).output().unwrap();
        assert!(ended.status.success(), "{arguments}: {}", String::from_utf8_lossy(&ended.stderr));
    }
}
