//! Servers whose replies would give a wrong figure if they were taken at face value.

use crate::support::*;

#[test]
fn a_stream_with_only_a_role_is_a_failure() {
    let role = delta(json!({"role": "assistant", "content": ""}));
    let server = Mock::start(move |request, wire| match request.number {
        0 => wire.stream(role.clone() + DONE),
        _ => wire.stream(role.clone() + FINISH + DONE),
    });
    let bench = Bench::with_turns(&[1, 1]);
    bench.replay(&server.url, "");
    assert_eq!(bench.column("outcome"), ["bad_response", "ok"]);
    assert_eq!(bench.column("ttft_ms")[0], json!(null));
}
