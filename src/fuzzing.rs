//! The entry of the fuzz target in `fuzz/`. It is no part of the library's interface.

use strum::VariantArray;

use crate::base::clock::Time;
use crate::base::failure::Failure;
use crate::dialect::{Answer, Api, Codec, Reply, RequestOptions, error_message};
use crate::transport::ResponseReader;

const CHUNKED_HEAD: &str = "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n";

/// Panics if these bytes make the HTTP reader or a decoder panic, or are read differently for being
/// cut into other pieces.
pub fn check_response(bytes: &[u8]) {
    error_message(bytes);
    let read_len = bytes.len() % 23 + 1;
    for head in ["", CHUNKED_HEAD] {
        let response = [head.as_bytes(), bytes].concat();
        assert_eq!(body_of(&response, read_len), body_of(&response, usize::MAX));
    }
    for &api in Api::VARIANTS {
        let codec = Codec::new(RequestOptions { api, ..RequestOptions::default() });
        let codec = codec.expect("only a chat template can be unusable");
        assert_eq!(decode(&codec, bytes, read_len), decode(&codec, bytes, usize::MAX));
    }
}

/// Returns None if the response is broken.
fn body_of(response: &[u8], read_len: usize) -> Option<Vec<u8>> {
    let mut reader = ResponseReader::default();
    let mut reads = response.chunks(read_len);
    let after_head = loop {
        if let Some((_, rest)) = reader.feed_head(reads.next()?).ok()? {
            break rest;
        }
    };
    let mut body = Vec::new();
    for read in [&after_head[..]].into_iter().chain(reads) {
        reader.feed_body(read, &mut |bytes| body.extend(bytes)).ok()?;
    }
    Some(body)
}

fn decode(codec: &Codec, bytes: &[u8], read_len: usize) -> Result<(Answer, Reply), Failure> {
    let mut decoder = codec.decoder();
    for read in bytes.chunks(read_len) {
        decoder.feed(read, Time::default())?;
    }
    decoder.finish(Time::default(), None)?;
    Ok((decoder.reply.take_answer(), decoder.reply))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_seed_corpus_passes() {
        let corpus = std::fs::read_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/tests/replies"));
        let files: Vec<_> = corpus.unwrap().map(|entry| entry.unwrap().path()).collect();
        assert!(!files.is_empty());
        for file in files {
            super::check_response(&std::fs::read(file).unwrap());
        }
    }
}
