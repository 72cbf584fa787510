//! What particular vendors and gateways demand of a request, as their sources and guides describe.

use crate::support::*;

#[test]
fn a_compressed_reply_is_not_asked_for_and_is_named() {
    let server = Mock::start(|request, wire| match request.number {
        0 => wire.reply("200 OK\r\ncontent-encoding: gzip", "\x1f\x08"),
        1 => wire.reply("500 Oops\r\ncontent-encoding: br", "\x1b\x03"),
        _ => wire.answer(request),
    });
    let bench = Bench::with_turns(&[1; 3]);
    bench.replay(&server.url, "");
    assert_eq!(server.requests()[0].headers["accept-encoding"], "identity");
    let errors = bench.column("error");
    assert_has(errors[0].as_str().unwrap(), "compressed with gzip");
    assert_has(errors[1].as_str().unwrap(), "compressed with br");
}
