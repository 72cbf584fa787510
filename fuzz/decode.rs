//! No bytes may make a decoder panic, or decode differently for being cut into other reads.
//!
//! The modules are included by path, which keeps them private and spares building polars.
#![no_main]
#![allow(dead_code, unused_imports)]

#[path = "../src/base"]
mod base {
    pub mod clock;
    pub mod conversation;
    pub mod error;
    pub mod failure;
    pub mod recipe;
    pub mod text;
}
#[path = "../src/dialect/mod.rs"]
mod dialect;
#[path = "../src/server/wire.rs"]
mod wire;

use base::clock::Time;
use base::failure::Failure;
use dialect::{Answer, Api, Reply, RequestOptions, Speaker};

fn decode(speaker: &Speaker, bytes: &[u8], read_len: usize) -> Result<(Answer, Reply), Failure> {
    let mut decoder = speaker.decoder();
    bytes.chunks(read_len).try_for_each(|read| decoder.feed(read, Time::default()))?;
    decoder.finish(Time::default(), None)?;
    Ok((decoder.reply.take_answer(), decoder.reply))
}

/// The body, unless the response is broken.
fn unframe(response: &[u8], read_len: usize) -> Option<Vec<u8>> {
    let (mut reader, mut body) = (wire::Reader::default(), Vec::new());
    let mut reads = response.chunks(read_len);
    let (_, rest) = reads.by_ref().find_map(|read| reader.feed_head(read).transpose())?.ok()?;
    for read in [&rest[..]].into_iter().chain(reads) {
        reader.feed_body(read, &mut |own| body.extend(own)).ok()?;
    }
    Some(body)
}

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| {
    dialect::error_message(bytes);
    let read_len = bytes.len() % 23 + 1;
    for head in ["", "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n"] {
        let response = [head.as_bytes(), bytes].concat();
        assert_eq!(unframe(&response, read_len), unframe(&response, usize::MAX));
    }
    for api in [Api::Chat, Api::Completions, Api::Dashscope, Api::Anthropic] {
        let speaker = Speaker::new(RequestOptions { api, ..RequestOptions::default() }).unwrap();
        assert_eq!(decode(&speaker, bytes, read_len), decode(&speaker, bytes, usize::MAX));
    }
});
