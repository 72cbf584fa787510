//! HTTP/1.1 as bytes: a request's head, and a response that is cut at any point.
//!
//! A general client hands each chunk through a channel and a buffer of its own, which for one token
//! costs several times what the decoding does.

use http::header::{CONNECTION, CONTENT_LENGTH, TRANSFER_ENCODING};
use http::{HeaderMap, HeaderName, HeaderValue, Method, Request, StatusCode};
use httparse::Status;

const MOST_HEAD_BYTES: usize = 256 << 10;
const MOST_HEADERS: usize = 256;
/// A chunk's size with its extensions, or a trailer.
const MOST_LINE_BYTES: usize = 16 << 10;

pub fn request_head<B>(request: &Request<B>, body_len: usize) -> Vec<u8> {
    let mut head = format!("{} {} HTTP/1.1\r\n", request.method(), request.uri()).into_bytes();
    for (name, value) in request.headers() {
        // Names have no case, but some servers know only the usual one.
        let mut starts_word = true;
        for &letter in name.as_str().as_bytes() {
            let is_capital = std::mem::replace(&mut starts_word, letter == b'-');
            head.push(if is_capital { letter.to_ascii_uppercase() } else { letter });
        }
        [b": ", value.as_bytes(), b"\r\n"].iter().for_each(|part| head.extend_from_slice(part));
    }
    if request.method() != Method::GET {
        head.extend_from_slice(format!("Content-Length: {body_len}\r\n").as_bytes());
    }
    head.extend_from_slice(b"\r\n");
    head
}

#[derive(Debug, PartialEq)]
pub struct Head {
    pub status: StatusCode,
    pub headers: HeaderMap,
}

/// Reads one response. Its errors say what is wrong with the bytes.
#[derive(Default)]
pub struct Reader {
    state: State,
    /// The head or the line so far.
    partial: Vec<u8>,
    is_last: bool,
}

#[derive(Clone, Copy, Default, PartialEq)]
enum State {
    #[default]
    Head,
    /// With this many bytes to go.
    Sized(u64),
    UntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailers,
    Done,
}

impl Reader {
    /// Once the head is whole, returns it with the bytes that follow.
    pub fn feed_head(&mut self, bytes: &[u8]) -> Result<Option<(Head, Vec<u8>)>, String> {
        const EARLY_BYTES: usize = 16;
        // Only a line's end can complete it, but what is not HTTP at all shows at once.
        let may_tell = bytes.contains(&b'\n') || self.partial.len() < EARLY_BYTES;
        self.partial.extend_from_slice(bytes);
        while may_tell && let Some((head, is_old_version, length)) = parse_head(&self.partial)? {
            self.partial.drain(..length);
            if !head.status.is_informational() {
                self.begin_body(&head, is_old_version)?;
                return Ok(Some((head, std::mem::take(&mut self.partial))));
            }
        }
        match self.partial.len() > MOST_HEAD_BYTES {
            true => Err(format!("its head is over the limit of {} KiB", MOST_HEAD_BYTES >> 10)),
            false => Ok(None),
        }
    }

    fn begin_body(
        &mut self,
        Head { status, headers }: &Head,
        is_old_version: bool,
    ) -> Result<(), String> {
        let items = |name| {
            let values = headers.get_all(name).into_iter();
            values
                .flat_map(|value| value.as_bytes().split(|&byte| byte == b','))
                .map(<[u8]>::trim_ascii)
        };
        let asks = |wish: &[u8]| items(CONNECTION).any(|item| item.eq_ignore_ascii_case(wish));
        let mut lengths =
            items(CONTENT_LENGTH).map(|digits| str::from_utf8(digits).ok()?.parse::<u64>().ok());
        self.state = match (items(TRANSFER_ENCODING).next_back(), lengths.next()) {
            _ if matches!(status.as_u16(), 204 | 304) => State::Done,
            (Some(coding), _) if coding.eq_ignore_ascii_case(b"chunked") => State::ChunkSize,
            (Some(_), _) | (None, None) => State::UntilClose,
            (None, Some(Some(length))) if lengths.all(|other| other == Some(length)) => {
                if length > 0 { State::Sized(length) } else { State::Done }
            }
            (None, Some(_)) => return Err("its Content-Length is not one number".into()),
        };
        self.is_last = asks(b"close") || is_old_version && !asks(b"keep-alive");
        Ok(())
    }

    /// Gives `take` the body's own bytes.
    pub fn feed_body(
        &mut self,
        mut bytes: &[u8],
        take: &mut impl FnMut(&[u8]),
    ) -> Result<(), String> {
        while !bytes.is_empty() {
            let mut take_up_to = |most: u64| {
                let own;
                (own, bytes) = bytes.split_at(most.min(bytes.len() as u64) as usize);
                take(own);
                most - own.len() as u64
            };
            self.state = match self.state {
                State::Sized(left) => Some(take_up_to(left))
                    .filter(|&left| left > 0)
                    .map_or(State::Done, State::Sized),
                State::Chunk(left) => Some(take_up_to(left))
                    .filter(|&left| left > 0)
                    .map_or(State::ChunkEnd, State::Chunk),
                State::UntilClose => {
                    take_up_to(u64::MAX);
                    State::UntilClose
                }
                State::ChunkSize | State::ChunkEnd | State::Trailers => {
                    self.feed_line(&mut bytes)?
                }
                // They answer no request, so the connection can't be trusted with another.
                State::Head | State::Done => {
                    (self.is_last, bytes) = (true, &[]);
                    State::Done
                }
            };
        }
        Ok(())
    }

    fn feed_line(&mut self, bytes: &mut &[u8]) -> Result<State, String> {
        let end = bytes.iter().position(|&byte| byte == b'\n');
        let mut line;
        (line, *bytes) = bytes.split_at(end.map_or(bytes.len(), |end| end + 1));
        if self.partial.len() + line.len() > MOST_LINE_BYTES {
            return Err("a line between its chunks has no end".into());
        }
        if end.is_none() || !self.partial.is_empty() {
            self.partial.extend_from_slice(line);
            line = &self.partial;
        }
        let next = match self.state {
            state if end.is_none() => return Ok(state),
            State::ChunkSize
                if line[0].is_ascii_hexdigit()
                    && let Ok(Status::Complete((_, size))) = httparse::parse_chunk_size(line) =>
            {
                if size > 0 {
                    State::Chunk(size)
                } else {
                    State::Trailers
                }
            }
            State::ChunkEnd if line == b"\r\n" => State::ChunkSize,
            State::Trailers if line == b"\r\n" => State::Done,
            State::Trailers => State::Trailers,
            _ => return Err("its chunks are not of the sizes that they give".into()),
        };
        self.partial.clear();
        Ok(next)
    }

    /// The server has closed the connection.
    pub fn close(&mut self) -> Result<(), String> {
        self.is_last = true;
        match std::mem::replace(&mut self.state, State::Done) {
            State::UntilClose | State::Done => Ok(()),
            _ => Err("the connection closed before the body's end".into()),
        }
    }

    pub fn is_done(&self) -> bool {
        self.state == State::Done
    }

    /// Whether another request may follow on the connection.
    pub fn leaves_it_open(&self) -> bool {
        self.is_done() && !self.is_last
    }
}

/// Also whether it is of HTTP/1.0, and its length.
fn parse_head(bytes: &[u8]) -> Result<Option<(Head, bool, usize)>, String> {
    let mut room = [const { std::mem::MaybeUninit::uninit() }; MOST_HEADERS];
    let mut response = httparse::Response::new(&mut []);
    let parsed = httparse::ParserConfig::default().parse_response_with_uninit_headers(
        &mut response,
        bytes,
        &mut room,
    );
    let Status::Complete(length) = parsed.map_err(|error| error.to_string())? else {
        return Ok(None);
    };
    let header = |header: &httparse::Header| {
        HeaderName::try_from(header.name).ok().zip(HeaderValue::from_bytes(header.value).ok())
    };
    let headers = response.headers.iter().filter_map(header).collect();
    let status =
        StatusCode::from_u16(response.code.unwrap_or(0)).map_err(|error| error.to_string())?;
    Ok(Some((Head { status, headers }, response.version == Some(0), length)))
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::base::seed::property_config;

    /// The status, the body, and whether the connection stays open. The server closes if it has to.
    fn read(response: &[u8], read_len: usize) -> Result<(u16, String, bool), String> {
        let (mut reader, mut body, mut reads) =
            (Reader::default(), Vec::new(), response.chunks(read_len));
        let found = reads.by_ref().find_map(|read| reader.feed_head(read).transpose());
        let (head, rest) = found.ok_or("no head")??;
        [&rest[..]]
            .into_iter()
            .chain(reads)
            .try_for_each(|read| reader.feed_body(read, &mut |own| body.extend(own)))?;
        if !reader.is_done() {
            reader.close()?;
        }
        Ok((head.status.as_u16(), String::from_utf8_lossy(&body).into(), reader.leaves_it_open()))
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
            (format!("{CHUNKED}1;{}", "x".repeat(MOST_LINE_BYTES)), Err("no end")),
            (format!("HTTP/1.1 200 OK\r\nX: {}", "x".repeat(MOST_HEAD_BYTES)), Err("limit")),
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
