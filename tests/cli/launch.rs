//! `--launch`, and GPU memory.

use std::os::unix::fs::PermissionsExt;

use nix::sys::signal::Signal;

use crate::support::*;

/// Starts a run with the simulator behind a shell and a helper, whose ids are written to files.
fn launching(bench: &Bench, simulator_flags: &str) -> Running {
    let port = free_port();
    let command = format!(
        "sleep 600 & echo $! > helper.pid; \"$CONVBENCH\" sim --port {port} {simulator_flags} & echo $! > server.pid; wait"
    );
    bench.start(&format!("127.0.0.1:{port}"), &format!("--launch '{command}'"))
}

fn any_left(bench: &Bench) -> bool {
    ["helper.pid", "server.pid"]
        .iter()
        .any(|name| is_running(bench.read(name).trim().parse().unwrap()))
}

#[test]
fn the_server_is_started_logged_and_stopped() {
    let bench = Bench::with_turns(&[2]);
    launching(&bench, "").wait().expect_code(0);
    assert_eq!(bench.column("outcome"), ["ok"; 2]);
    assert_has(&bench.read("run/server.log"), "Serving a simulated model");
    assert!(!any_left(&bench));
}

#[test]
fn the_server_is_stopped_however_the_run_ends() {
    for sent in [Signal::SIGINT, Signal::SIGKILL] {
        let bench = Bench::with_turns(&[2]);
        let run = launching(&bench, "--base-ttft-ms 600000");
        wait_until("the server", || {
            std::fs::read_to_string(bench.path("run/server.log"))
                .is_ok_and(|log| log.contains("Serving"))
        });
        signal(run.id(), sent);
        if run.wait().code != Some(130) {
            assert_eq!(sent, Signal::SIGKILL);
            wait_until("the server to end", || !any_left(&bench));
        }
        assert!(!any_left(&bench));
    }
}

#[test]
fn a_server_that_fails_to_start_is_quoted() {
    let bench = Bench::with_turns(&[1]);
    let ended = bench
        .start(&format!("127.0.0.1:{}", free_port()), "--launch 'echo out of memory >&2; exit 7'")
        .wait()
        .expect_code(1);
    ["out of memory", "exit code 7", "run/server.log"]
        .into_iter()
        .for_each(|part| assert_has(&ended.stderr, part));
}

#[test]
fn peak_gpu_memory_comes_from_nvidia_smi() {
    let (bench, server) = (Bench::with_turns(&[1]), Mock::healthy());
    bench.write("bin/nvidia-smi", "#!/bin/sh\nif [ -e asked ]; then echo 100; echo 50; else touch asked; echo 900; echo 10; fi\n");
    std::fs::set_permissions(bench.path("bin/nvidia-smi"), PermissionsExt::from_mode(0o755))
        .unwrap();
    let line = format!(
        "PATH=bin:$PATH exec \"$CONVBENCH\" -i in.json -m ./model -u {} --out-dir run",
        server.url
    );
    assert_has(&Running::start(bench.shell(&line)).wait().expect_code(0).stdout, "910 MiB");
    assert_eq!(
        bench.summary()["gpu"],
        json!({"peak_memory_mib": 910, "peak_memory_mib_by_gpu": [900, 50]})
    );
}
