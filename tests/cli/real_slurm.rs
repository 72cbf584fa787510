//! The sbatch script of `configs/`, under a Slurm of this test's own on loopback.

use std::path::Path;

use nix::sys::signal::Signal;

use crate::support::*;

/// It has no authentication, and so must never listen beyond loopback.
fn configure(bench: &Bench) {
    let said = |line: &str| {
        Running::start(bench.shell(line)).wait().expect_code(0).stdout.trim().to_owned()
    };
    let (host, user, folder) = (said("hostname -s"), said("id -un"), said("pwd"));
    let [controller_port, node_port] = [free_port(), free_port()];
    let settings = [
        "ClusterName=test".into(),
        format!("SlurmctldHost={host}(127.0.0.1)"),
        format!("SlurmctldPort={controller_port}"),
        format!("SlurmdPort={node_port}"),
        "CommunicationParameters=NoInAddrAny,NoCtldInAddrAny".into(),
        "AuthType=auth/none".into(),
        "CredType=cred/none".into(),
        format!("SlurmUser={user}"),
        format!("SlurmdUser={user}"),
        "MpiDefault=none".into(),
        "ProctrackType=proctrack/linuxproc".into(),
        "TaskPlugin=task/none".into(),
        format!("StateSaveLocation={folder}/state"),
        format!("SlurmdSpoolDir={folder}/spool"),
        format!("SlurmctldPidFile={folder}/controller.pid"),
        format!("SlurmdPidFile={folder}/node.pid"),
        format!("NodeName={host} NodeAddr=127.0.0.1 CPUs=1 State=UNKNOWN"),
        "PartitionName=main Nodes=ALL Default=YES State=UP".into(),
    ];
    bench.write("slurm.conf", settings.join("\n") + "\n");
    ["state/keep", "spool/keep"].iter().for_each(|name| bench.write(name, ""));
}

#[test]
#[ignore = "needs Slurm"]
fn three_ranks_replay_one_workload() {
    let (bench, server) = (Bench::with_turns(&[3; 10]), Mock::healthy());
    configure(&bench);
    bench.write("job.sbatch", include_str!("../../configs/convbench.sbatch"));
    let binaries = Path::new(env!("CARGO_BIN_EXE_convbench")).parent().unwrap().display();
    let start = |line: &str| {
        Running::start(bench.shell(&format!(
            "export SLURM_CONF=$PWD/slurm.conf PATH='{binaries}':$PATH:/usr/sbin; exec {line}"
        )))
    };
    let daemons = ["slurmctld -D", "slurmd -D"].map(start);
    wait_until("an idle node", || {
        start("sinfo --noheader --format %t").wait().stdout.trim() == "idle"
    });

    let flags =
        format!("-i in.json -m ./model -u {} -p 4 -k 6 --no-early-stop --workers 1", server.url);
    let job = start(&format!("sbatch --wait --nodes 1 --ntasks 3 --ntasks-per-node 3 --cpus-per-task 1 --overcommit --output log job.sbatch {flags}")).wait();
    // Killed outright, they would leave their helpers behind.
    for daemon in daemons {
        signal(daemon.id(), Signal::SIGTERM);
        daemon.wait();
    }
    assert_eq!(job.code, Some(0), "{}\n{}", job.stderr, bench.read("log"));
    let mut questions = server.questions();
    questions.sort();
    assert_eq!(questions, Vec::from_iter((0..30).map(|at| question(at / 3, at % 3 + 1))));
    let summary = bench.json("convbench-runs/slurm-1/summary.json");
    let sent = [0, 1, 2].map(|shard| &summary["shards"][shard]["requests"]["ok"]);
    assert_eq!(sent, [12, 9, 9]);
}
