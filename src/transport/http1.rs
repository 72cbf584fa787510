//! HTTP/1.1 as bytes: writing a request's head, and reading a response that is cut at any point.
//!
//! A general client hands each chunk through a channel and a buffer of its own, which for one token
//! costs several times what the decoding does. This file does no I/O and needs nothing else of the
//! crate, so that a fuzz target can feed it bytes.

use std::mem::MaybeUninit;

use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use httparse::{ParserConfig, Status};

const MAX_HEAD_BYTES: usize = 256 << 10;
const MAX_HEADERS: usize = 256;
/// The limit on a line that holds a chunk's size with its extensions, or a trailer.
const MAX_LINE_BYTES: usize = 16 << 10;

pub fn request_head<B>(request: &Request<B>, body_len: usize) -> Vec<u8> {
    let mut head = format!("{} {} HTTP/1.1\r\n", request.method(), request.uri()).into_bytes();
    for (name, value) in request.headers() {
        push_capitalized(&mut head, name);
        head.extend_from_slice(b": ");
        head.extend_from_slice(value.as_bytes());
        head.extend_from_slice(b"\r\n");
    }
    if request.method() != Method::GET {
        head.extend_from_slice(format!("Content-Length: {body_len}\r\n").as_bytes());
    }
    head.extend_from_slice(b"\r\n");
    head
}

/// Writes `x-api-key` as `X-Api-Key`. Header names have no case, but some servers know only the
/// usual spelling.
fn push_capitalized(head: &mut Vec<u8>, name: &HeaderName) {
    let mut starts_word = true;
    for &letter in name.as_str().as_bytes() {
        head.push(if starts_word { letter.to_ascii_uppercase() } else { letter });
        starts_word = letter == b'-';
    }
}

#[derive(Debug, PartialEq)]
pub struct ResponseHead {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

/// Reads one response. Call `feed_head` until it returns the head, and `feed_body` with all that
/// follows. The errors say what is wrong with the bytes.
#[derive(Default)]
pub struct ResponseReader {
    /// The part of the response that the next byte belongs to.
    part: ResponsePart,
    /// The start of a head or a line whose end has not arrived.
    partial: Vec<u8>,
    /// Whether no request may follow this response on its connection.
    ends_connection: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum ResponsePart {
    #[default]
    Head,
    /// A body with a `Content-Length`.
    SizedBody {
        bytes_left: u64,
    },
    /// A body that ends when the connection closes.
    BodyUntilClose,
    /// The line that gives a chunk's size.
    ChunkSize,
    Chunk {
        bytes_left: u64,
    },
    /// The line break after a chunk.
    ChunkEnd,
    Trailers,
    Done,
}

impl ResponseReader {
    /// Once the head is whole, returns it with the bytes that follow it.
    pub fn feed_head(&mut self, bytes: &[u8]) -> Result<Option<(ResponseHead, Vec<u8>)>, String> {
        const EARLY_BYTES: usize = 16;
        // Only a line's end can complete the head. The first bytes are parsed in any case, so that
        // a reply which is not HTTP at all shows at once.
        let is_worth_parsing = bytes.contains(&b'\n') || self.partial.len() < EARLY_BYTES;
        self.partial.extend_from_slice(bytes);
        if is_worth_parsing {
            while let Some(parsed) = parse_head(&self.partial)? {
                self.partial.drain(..parsed.byte_len);
                // The real head comes after any such as `100 Continue`.
                if !parsed.head.status.is_informational() {
                    self.part = first_body_part(&parsed.head)?;
                    self.ends_connection = parsed.ends_connection();
                    return Ok(Some((parsed.head, std::mem::take(&mut self.partial))));
                }
            }
        }
        if self.partial.len() > MAX_HEAD_BYTES {
            return Err(format!("its head is over the limit of {} KiB", MAX_HEAD_BYTES >> 10));
        }
        Ok(None)
    }

    /// Calls `on_data` with the body's own bytes, without the framing of its chunks.
    pub fn feed_body(
        &mut self,
        mut bytes: &[u8],
        on_data: &mut impl FnMut(&[u8]),
    ) -> Result<(), String> {
        while !bytes.is_empty() {
            let used = self.feed_part(bytes, on_data)?;
            bytes = &bytes[used..];
        }
        Ok(())
    }

    /// Reads as many of the bytes as belong to the current part, and returns their count.
    fn feed_part(
        &mut self,
        bytes: &[u8],
        on_data: &mut impl FnMut(&[u8]),
    ) -> Result<usize, String> {
        match self.part {
            ResponsePart::SizedBody { bytes_left } => {
                let data = at_most(bytes, bytes_left);
                on_data(data);
                self.part = match bytes_left - data.len() as u64 {
                    0 => ResponsePart::Done,
                    bytes_left => ResponsePart::SizedBody { bytes_left },
                };
                Ok(data.len())
            }
            ResponsePart::Chunk { bytes_left } => {
                let data = at_most(bytes, bytes_left);
                on_data(data);
                self.part = match bytes_left - data.len() as u64 {
                    0 => ResponsePart::ChunkEnd,
                    bytes_left => ResponsePart::Chunk { bytes_left },
                };
                Ok(data.len())
            }
            ResponsePart::BodyUntilClose => {
                on_data(bytes);
                Ok(bytes.len())
            }
            ResponsePart::ChunkSize | ResponsePart::ChunkEnd | ResponsePart::Trailers => {
                self.feed_line(bytes)
            }
            // These bytes answer no request, so the connection can't be trusted with another.
            ResponsePart::Head | ResponsePart::Done => {
                self.ends_connection = true;
                self.part = ResponsePart::Done;
                Ok(bytes.len())
            }
        }
    }

    /// Reads up to the end of a line of chunked framing, and returns the count of bytes read.
    fn feed_line(&mut self, bytes: &[u8]) -> Result<usize, String> {
        let line_end = bytes.iter().position(|&byte| byte == b'\n');
        let piece = match line_end {
            Some(end) => &bytes[..=end],
            None => bytes,
        };
        if self.partial.len() + piece.len() > MAX_LINE_BYTES {
            return Err("a line between its chunks has no end".into());
        }
        if line_end.is_none() {
            self.partial.extend_from_slice(piece);
        } else if self.partial.is_empty() {
            // A line that came whole needs no copy.
            self.part = part_after_line(self.part, piece)?;
        } else {
            self.partial.extend_from_slice(piece);
            self.part = part_after_line(self.part, &self.partial)?;
            self.partial.clear();
        }
        Ok(piece.len())
    }

    /// Notes that the server has closed the connection, which is an error inside a framed body.
    pub fn close(&mut self) -> Result<(), String> {
        let is_complete = matches!(self.part, ResponsePart::BodyUntilClose | ResponsePart::Done);
        self.ends_connection = true;
        self.part = ResponsePart::Done;
        if !is_complete {
            return Err("the connection closed before the body's end".into());
        }
        Ok(())
    }

    pub fn is_done(&self) -> bool {
        self.part == ResponsePart::Done
    }

    /// Whether another request may follow on the connection.
    pub fn allows_reuse(&self) -> bool {
        self.is_done() && !self.ends_connection
    }
}

fn at_most(bytes: &[u8], limit: u64) -> &[u8] {
    let count = limit.min(bytes.len() as u64);
    &bytes[..count as usize]
}

/// Works out from a response's head how its body is framed.
fn first_body_part(head: &ResponseHead) -> Result<ResponsePart, String> {
    if matches!(head.status, StatusCode::NO_CONTENT | StatusCode::NOT_MODIFIED) {
        return Ok(ResponsePart::Done);
    }
    if let Some(last_coding) = header_items(&head.headers, TRANSFER_ENCODING).next_back() {
        if last_coding.eq_ignore_ascii_case(b"chunked") {
            return Ok(ResponsePart::ChunkSize);
        }
        return Ok(ResponsePart::BodyUntilClose);
    }
    match content_length(&head.headers)? {
        None => Ok(ResponsePart::BodyUntilClose),
        Some(0) => Ok(ResponsePart::Done),
        Some(length) => Ok(ResponsePart::SizedBody { bytes_left: length }),
    }
}

/// The stated length of the body. A server may state it several times, if it is always the same.
fn content_length(headers: &HeaderMap) -> Result<Option<u64>, String> {
    let mut lengths = header_items(headers, CONTENT_LENGTH).map(parse_decimal);
    let Some(first) = lengths.next() else {
        return Ok(None);
    };
    if first.is_none() || lengths.any(|other| other != first) {
        return Err("its Content-Length is not one number".into());
    }
    Ok(first)
}

fn parse_decimal(digits: &[u8]) -> Option<u64> {
    str::from_utf8(digits).ok()?.parse().ok()
}

/// The comma-separated items of all the headers with this name.
fn header_items(headers: &HeaderMap, name: HeaderName) -> impl DoubleEndedIterator<Item = &[u8]> {
    headers
        .get_all(name)
        .into_iter()
        .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
        .map(<[u8]>::trim_ascii)
}

/// The part that follows a whole line of chunked framing.
fn part_after_line(part: ResponsePart, line: &[u8]) -> Result<ResponsePart, String> {
    let is_blank = line == b"\r\n";
    match part {
        ResponsePart::ChunkSize if let Some(size) = parse_chunk_size(line) => match size {
            0 => Ok(ResponsePart::Trailers),
            _ => Ok(ResponsePart::Chunk { bytes_left: size }),
        },
        ResponsePart::ChunkEnd if is_blank => Ok(ResponsePart::ChunkSize),
        ResponsePart::Trailers if is_blank => Ok(ResponsePart::Done),
        ResponsePart::Trailers => Ok(ResponsePart::Trailers),
        _ => Err("its chunks are not of the sizes that they give".into()),
    }
}

fn parse_chunk_size(line: &[u8]) -> Option<u64> {
    if !line[0].is_ascii_hexdigit() {
        return None;
    }
    match httparse::parse_chunk_size(line) {
        Ok(Status::Complete((_, size))) => Some(size),
        _ => None,
    }
}

struct ParsedHead {
    head: ResponseHead,
    is_http_1_0: bool,
    byte_len: usize,
}

impl ParsedHead {
    /// Whether the server will close the connection. In HTTP/1.0 it does unless it says otherwise.
    fn ends_connection(&self) -> bool {
        self.has_connection_option(b"close")
            || (self.is_http_1_0 && !self.has_connection_option(b"keep-alive"))
    }

    fn has_connection_option(&self, option: &[u8]) -> bool {
        header_items(&self.head.headers, CONNECTION).any(|item| item.eq_ignore_ascii_case(option))
    }
}

/// Parses the head at the start of the bytes. Returns None if its end has not arrived.
fn parse_head(bytes: &[u8]) -> Result<Option<ParsedHead>, String> {
    let mut header_slots = [const { MaybeUninit::uninit() }; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut []);
    let parsed = ParserConfig::default()
        .parse_response_with_uninit_headers(&mut response, bytes, &mut header_slots)
        .map_err(|error| error.to_string())?;
    let Status::Complete(byte_len) = parsed else {
        return Ok(None);
    };
    let headers = response.headers.iter().filter_map(typed_header).collect();
    let status =
        StatusCode::from_u16(response.code.unwrap_or(0)).map_err(|error| error.to_string())?;
    let head = ResponseHead { status, headers };
    Ok(Some(ParsedHead { head, is_http_1_0: response.version == Some(0), byte_len }))
}

fn typed_header(header: &httparse::Header) -> Option<(HeaderName, HeaderValue)> {
    let name = HeaderName::try_from(header.name).ok()?;
    let value = HeaderValue::from_bytes(header.value).ok()?;
    Some((name, value))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;

    /// Returns the status, the body, and whether the connection stays open. The server closes the
    /// connection if the response has not ended by itself.
    fn read(response: &[u8], read_len: usize) -> Result<(u16, String, bool), String> {
        let mut reader = ResponseReader::default();
        let mut reads = response.chunks(read_len);
        let (head, rest) = loop {
            let read = reads.next().ok_or("no head")?;
            if let Some(found) = reader.feed_head(read)? {
                break found;
            }
        };
        let mut body = Vec::new();
        reader.feed_body(&rest, &mut |data| body.extend(data))?;
        for read in reads {
            reader.feed_body(read, &mut |data| body.extend(data))?;
        }
        if !reader.is_done() {
            reader.close()?;
        }
        Ok((head.status.as_u16(), String::from_utf8_lossy(&body).into(), reader.allows_reuse()))
    }

    const CHUNKED: &str =
        "HTTP/1.1 200 OK\r\nTransfer-Encoding: gzip, Chunked\r\nContent-Length: 1\r\n\r\n";

    #[test]
    fn every_framing_is_read_wherever_it_is_cut() {
        let cases = [
            (
                format!("{CHUNKED}2;x=y\r\na\n\r\n0A\r\n0123456789\r\n0\r\nT: v\r\n\r\n"),
                Ok((200, "a\n0123456789", true)),
            ),
            (
                "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 429\r\ncontent-length: 2, 2\r\n\r\nno"
                    .into(),
                Ok((429, "no", true)),
            ),
            ("HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nokay".into(), Ok((200, "ok", false))),
            (
                "HTTP/1.1 200 OK\r\nConnection: x, Close\r\nContent-Length: 0\r\n\r\n".into(),
                Ok((200, "", false)),
            ),
            ("HTTP/1.0 200 OK\r\nContent-Length: 1\r\n\r\na".into(), Ok((200, "a", false))),
            (
                "HTTP/1.0 200 OK\r\nConnection: keep-alive\r\nContent-Length: 1\r\n\r\na".into(),
                Ok((200, "a", true)),
            ),
            ("HTTP/1.1 200 OK\n\nto the end".into(), Ok((200, "to the end", false))),
            ("HTTP/1.1 204 No Content\r\n\r\n".into(), Ok((204, "", true))),
            ("HTTP/1.1 200 OK\r\nContent-Length: 3\r\n\r\nab".into(), Err("closed before")),
            (
                "HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\n".into(),
                Err("one number"),
            ),
            (format!("{CHUNKED}1\r\na\r\n"), Err("closed before")),
            (format!("{CHUNKED}1\r\nab\r\n"), Err("sizes")),
            (format!("{CHUNKED}\r\n\r\n"), Err("sizes")),
            (format!("{CHUNKED}10000000000000000\r\n"), Err("sizes")),
            (format!("{CHUNKED}1;{}", "x".repeat(MAX_LINE_BYTES)), Err("no end")),
            (format!("HTTP/1.1 200 OK\r\nX: {}", "x".repeat(MAX_HEAD_BYTES)), Err("limit")),
            ("SSH-2.0".into(), Err("version")),
        ];
        for (response, expected) in cases {
            for read_len in [1, 2, 3, 7, 64, usize::MAX] {
                match (read(response.as_bytes(), read_len), expected) {
                    (Ok((status, body, is_open)), Ok(expected)) => {
                        assert_eq!((status, body.as_str(), is_open), expected)
                    }
                    (Err(why), Err(part)) if why.contains(part) => {}
                    (found, _) => panic!("{found:?} from {response:.200?}"),
                }
            }
        }
    }

    #[test]
    fn a_request_has_its_length_and_the_usual_capitals() {
        let request = Request::post("/v1?a=b").header("x-api-key", "k").body(()).unwrap();
        assert_eq!(
            request_head(&request, 12),
            b"POST /v1?a=b HTTP/1.1\r\nX-Api-Key: k\r\nContent-Length: 12\r\n\r\n"
        );
    }

    proptest! {
        #![proptest_config(property_config())]

        #[test]
        fn any_body_reads_the_same_however_it_is_cut(body in "(1\r\na\r\n|0\r\n|\r\n|[0-9a-f;\r\n]){0,12}", read_len in 1..9usize) {
            let response = [CHUNKED, &body].concat().into_bytes();
            prop_assert_eq!(read(&response, read_len), read(&response, usize::MAX));
        }
    }
}
