//! Times are the server's, whatever the client was doing. No test here asks for speed.
#![cfg(target_os = "linux")]

use std::io::{self, IoSliceMut, Read, Write};
use std::net::TcpStream;
use std::ops::Range;
use std::os::fd::AsRawFd;
use std::sync::mpsc::channel;
use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, SystemTime};

use nix::sys::signal::Signal;
use nix::sys::socket::{ControlMessageOwned, MsgFlags, recvmsg, setsockopt, sockopt};
use nix::sys::time::TimeSpec;

use crate::support::*;

/// The server's socket, which notes when the kernel received the latest bytes. The time at which a
/// thread gets to read them would depend on how busy this machine is.
struct StampedSocket {
    socket: TcpStream,
    latest_arrival: Arc<Mutex<SystemTime>>,
}

impl Read for StampedSocket {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let mut control = nix::cmsg_space!(TimeSpec);
        let mut slices = [IoSliceMut::new(buffer)];
        let socket = self.socket.as_raw_fd();
        let message = recvmsg::<()>(socket, &mut slices, Some(&mut control), MsgFlags::empty())?;
        if let Some(ControlMessageOwned::ScmTimestampns(stamp)) = message.cmsgs()?.next() {
            *self.latest_arrival.lock().unwrap() = SystemTime::UNIX_EPOCH + Duration::from(stamp);
        }
        Ok(message.bytes)
    }
}

impl Write for StampedSocket {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.socket.write(bytes)
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

/// Freezes the worker for a second, during which the server sends `while_frozen`, 50 ms apart.
/// Returns the server's own record of each: the milliseconds from the request's arrival to the start
/// and to the end of its write.
fn frozen_run(bench: &Bench, while_frozen: Vec<String>) -> Vec<Range<f64>> {
    let (gate, (times_out, times)) = (Arc::new(Barrier::new(2)), channel());
    let server_gate = gate.clone();
    let arrival = Arc::new(Mutex::new(SystemTime::UNIX_EPOCH));
    let latest_arrival = arrival.clone();
    let stamped = move |socket: TcpStream| -> Box<dyn Stream> {
        setsockopt(&socket, sockopt::ReceiveTimestampns, &true).unwrap();
        Box::new(StampedSocket { socket, latest_arrival: latest_arrival.clone() })
    };
    let server = Mock::listen(0, stamped, move |request, wire| {
        if request.is_probe() {
            return wire.answer(request);
        }
        if request.is_aside() {
            return wire.reply("404 Not Found", "{}");
        }
        let arrived = *arrival.lock().unwrap();
        let elapsed_ms = || arrived.elapsed().unwrap().as_secs_f64() * 1e3;
        let pause_for_signal = || [server_gate.wait(), server_gate.wait()];
        wire.begin_stream();
        pause_for_signal();
        for event in &while_frozen {
            sleep_ms(50);
            let before = elapsed_ms();
            wire.send(event);
            times_out.send(before..elapsed_ms()).unwrap();
        }
        sleep_ms(1000);
        pause_for_signal();
        sleep_ms(300);
        wire.send(ending(3));
        wire.end_stream();
    });
    let run = bench.start(&server.url, "");
    for change in [Signal::SIGSTOP, Signal::SIGCONT] {
        gate.wait();
        signal(run.children()[0], change);
        gate.wait();
    }
    run.wait().expect_code(0);
    times.try_iter().collect()
}

#[test]
fn a_late_read_does_not_lengthen_ttft() {
    let bench = Bench::with_turns(&[1]);
    let truth = frozen_run(&bench, vec![token("a")]).remove(0);
    let record = &bench.records()[0];
    assert!(
        (truth.start - 5.0..truth.end + 5.0).contains(&number(&record["ttft_ms"])),
        "{truth:?} against {record}"
    );
    assert!(number(&record["read_lag_ms"]) >= 1000.0);
    assert_eq!(bench.summary()["client"]["clock"], "kernel");
}

#[test]
fn a_worker_that_falls_behind_says_so() {
    let bench = Bench::with_turns(&[1]);
    frozen_run(&bench, ["a", " b", " c"].map(token).into());
    assert_has(&bench.warning("client_saturated").unwrap(), "--workers");
    assert!(number(&bench.summary()["client"]["loop_lag_ms"][0]["max"]) >= 1000.0);
}

#[test]
fn a_record_holds_the_times_of_its_request() {
    let server = Mock::start(|_, wire| {
        wire.begin_stream();
        wire.send(delta(json!({"role": "assistant", "content": ""})) + ": keep-alive\n\n");
        for (wait, event) in [
            (200, delta(json!({"reasoning": "a b c d"}))),
            (100, token("e f g h")),
            (100, token(" i j k l")),
            (100, ending(12)),
        ] {
            sleep_ms(wait);
            wire.send(event);
        }
        wire.end_stream();
    });
    let bench = Bench::with_turns(&[1]);
    bench.replay(&server.url, "");
    let record = &bench.records()[0];
    let field = |name: &str| number(&record[name]);
    for (name, least) in [
        ("ttft_ms", 200.0),
        ("first_answer_ms", 300.0),
        ("last_token_ms", 400.0),
        ("latency_ms", 500.0),
    ] {
        assert!(field(name) >= least, "{name} in {record}");
    }
    assert_eq!((field("output_num_chunks"), field("output_num_first_chunk_tokens")), (3.0, 4.0));
    let tpot = (field("last_token_ms") - field("ttft_ms")) / 8.0;
    let formulas = [
        ("tpot_ms", tpot),
        ("ttft_adjusted_ms", field("ttft_ms") - 3.0 * tpot),
        ("decode_tokens_per_sec", 12e3 / (field("latency_ms") - field("ttft_ms"))),
        ("end_time_ms", field("start_time_ms") + field("latency_ms")),
    ];
    formulas.into_iter().for_each(|(name, expected)| {
        assert!((field(name) - expected).abs() < 1e-6, "{name} in {record}")
    });
    let itl = &bench.summary()["windows"][0]["metrics"]["itl_ms"];
    assert!(
        itl["count"] == 2 && (number(&itl["mean"]) / (4.0 * tpot) - 1.0).abs() < 0.001,
        "{itl}"
    );
}
