//! The manual: its links lead somewhere, and the commands of the README and the guides run.

use std::fs;
use std::net::TcpListener;
use std::path::{Path, PathBuf};

use crate::agents::agent_trace;
use crate::support::*;

/// The ports on which the guides expect a server.
const SERVER_PORTS: [u16; 2] = [8000, 8002];

/// What the pages' commands find under the name `convbench`.
const STAND_IN: &str = r#"#!/bin/bash
case $1 in
  sim) exec "$CONVBENCH" "$@" ;;
  record)
    # A replay plays the part of the user's application, and a signal that of Ctrl-C.
    "$CONVBENCH" "$@" &
    "$CONVBENCH" -i chat -m model -u localhost:8001 -p 4 -n 60 -q --out-dir application || exit
    kill -TERM $! && wait $!
    ;;
  # Whether a target is met is up to the simulator and the machine, and exit code 3 says only that.
  *) "$CONVBENCH" "$@" || [ $? = 3 ] ;;
esac
"#;

/// `.ci/run` runs the README's `cargo` lines. The others need the network or a real engine.
const PREAMBLE: &str = r#"
set -euxo pipefail
PATH=$PWD/bin:$PATH GITHUB_STEP_SUMMARY=$PWD/step-summary.md
chmod +x bin/convbench
trap 'kill $(jobs -p) 2>/dev/null || true' EXIT
cargo() { :; }; git() { :; }; vllm() { :; }; lmcache() { :; }
"#;

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR"))
}

fn pages_in(folder: &str) -> Vec<PathBuf> {
    let paths = fs::read_dir(root().join(folder)).unwrap().map(|entry| entry.unwrap().path());
    let mut pages: Vec<PathBuf> =
        paths.filter(|path| path.extension() == Some("md".as_ref())).collect();
    assert!(!pages.is_empty(), "{folder} has no pages");
    pages.sort();
    pages
}

/// A page's text without its code blocks, and its `sh` blocks as one script.
fn prose_and_script(page: &Path) -> (String, String) {
    let (mut prose, mut script) = (String::new(), String::new());
    for (index, part) in fs::read_to_string(page).unwrap().split("```").enumerate() {
        if index % 2 == 0 {
            prose += part;
        } else if let Some(commands) = part.strip_prefix("sh\n") {
            script += commands;
        }
    }
    (prose, script)
}

/// The anchors that GitHub gives a page's headings.
fn anchors(page: &Path) -> Vec<String> {
    let (prose, _) = prose_and_script(page);
    let anchor = |heading: &str| {
        let title = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        title.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "")
    };
    prose.lines().filter(|line| line.starts_with('#')).map(anchor).collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut broken = Vec::new();
    for page in [pages_in(""), pages_in("docs"), pages_in("docs/guides")].concat() {
        let (prose, _) = prose_and_script(&page);
        for rest in prose.split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_found = target.exists()
                && (anchor.is_empty() || anchors(&target).iter().any(|own| own == anchor));
            if !is_found && !link.starts_with("https://") {
                broken.push(format!("{}: {link}", page.display()));
            }
        }
    }
    assert!(broken.is_empty(), "{}", broken.join("\n"));
}

/// Gives every `--duration` two seconds.
fn shortened(script: &str) -> String {
    let mut parts = script.split("--duration ");
    let mut short = parts.next().unwrap().to_owned();
    for part in parts {
        let (time, rest) = part.split_at(part.find(char::is_whitespace).unwrap());
        assert!(
            time.ends_with(['s', 'm']) && time[..time.len() - 1].parse::<u32>().is_ok(),
            "{time}"
        );
        short += &format!("--duration 2s{rest}");
    }
    short
}

/// There are more of them than the README's command keeps open.
fn sharegpt_chats() -> Value {
    let chat = |number: usize| {
        let exchange = [("human", "one more question"), ("gpt", "an answer")];
        let messages = exchange.map(|(from, text)| json!({"from": from, "value": text}));
        json!({"id": format!("chat{number}"), "conversations": ([messages.clone(), messages].concat())})
    };
    (0..80).map(chat).collect()
}

fn run_commands_of(page: &Path) {
    let (_, script) = prose_and_script(page);
    assert_has(&script, "convbench ");
    let bench = Bench::new();
    bench.write("bin/convbench", STAND_IN);
    bench.write("traces/agents.json", json!(["a", "b", "c"].map(agent_trace)));
    bench.write("sharegpt.json", sharegpt_chats());
    bench.write("page.sh", format!("{PREAMBLE}{}", shortened(&script)));

    let mut simulators = Vec::new();
    for port in SERVER_PORTS {
        // No request may go to a server that this test has not started.
        drop(TcpListener::bind(("127.0.0.1", port)).expect("the guides' ports are free"));
        if !script.contains(&format!("convbench sim --port {port}")) {
            simulators
                .push(bench.simulator(&format!("{INSTANT} --cache-tokens 20k --port {port}")));
        }
    }
    eprintln!("{}", page.display());
    Running::start(bench.shell("bash page.sh")).wait().expect_code(0);
}

#[test]
#[ignore = "needs the ports that the pages name, which takes a network namespace"]
fn real_commands_of_the_readme_and_the_guides_run() {
    let others = ["README.md", "docs/cache-model.md"].map(|name| root().join(name));
    for page in pages_in("docs/guides").iter().chain(&others) {
        run_commands_of(page);
    }
}
