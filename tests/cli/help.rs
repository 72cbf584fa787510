//! Help, completions, and how output behaves on a terminal and in a pipe.

use std::io::Read;

use crate::support::*;

/// Standard output on a terminal of this width.
fn on_terminal(bench: &Bench, columns: u16, line: &str) -> String {
    let size = nix::pty::Winsize { ws_row: 24, ws_col: columns, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = nix::pty::openpty(&size, None).unwrap();
    let mut child = bench
        .shell(&format!("export TERM=xterm; {line} 2>/dev/null"))
        .stdout(terminal.slave)
        .spawn()
        .unwrap();
    let mut shown = Vec::new();
    // A terminal whose other end has closed reads as an error.
    let _ = std::fs::File::from(terminal.master).read_to_end(&mut shown);
    assert!(child.wait().unwrap().success());
    String::from_utf8(shown).unwrap()
}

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
    assert_has(&on_terminal(&bench, 50, "\"$CONVBENCH\" report run"), "\x1b[1m");
    let plain = on_terminal(&bench, 50, "NO_COLOR=1 \"$CONVBENCH\" report run");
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
