//! A transcript of one exchange, for `--debug`.

use http::Request;
use http::header::SET_COOKIE;

use super::address::MASK;
use super::http1::ResponseHead;
use super::secrets::Secrets;
use super::target::Target;
use crate::base::clock::Time;
use crate::dialect::Body;

/// How much of the response's body is shown. The request is shown whole.
const MAX_RESPONSE_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct DebugLog {
    lines: Vec<String>,
    /// Lines are shown only when whole, so that a key split over two reads is still masked.
    partial_line: Vec<u8>,
    response_bytes: usize,
}

impl DebugLog {
    pub(super) fn add_request(&mut self, request: &Request<Body>, target: &Target) {
        let query =
            if request.uri().query().is_some() { format!("?{MASK}") } else { String::new() };
        self.lines.push(format!("> {} {}{query}", request.method(), request.uri().path()));
        for (name, value) in request.headers() {
            let is_public =
                Secrets::is_public_header(name.as_str()) || target.id_headers.contains(name);
            let shown = if is_public { value.to_str().unwrap_or(MASK) } else { MASK };
            self.lines.push(format!("> {name}: {shown}"));
        }
        self.lines.push(format!("> {}", request.body().to_text()));
    }

    pub(super) fn add_head(&mut self, head: &ResponseHead) {
        self.lines.push(format!("< {}", head.status));
        for (name, value) in &head.headers {
            if name != SET_COOKIE {
                self.lines.push(format!("< {name}: {}", String::from_utf8_lossy(value.as_bytes())));
            }
        }
    }

    /// Adds a piece of the response's body. Each line is labelled with the time from when the
    /// request was `written` to when the line's end `arrived`.
    pub(super) fn add_body(&mut self, bytes: &[u8], arrived: Time, written: Option<Time>) {
        self.response_bytes += bytes.len();
        if self.response_bytes > MAX_RESPONSE_BYTES {
            self.partial_line.clear();
            return;
        }
        let elapsed_ms = arrived.ms_since(written.unwrap_or(arrived));
        for piece in bytes.split_inclusive(is_line_end) {
            self.partial_line.extend_from_slice(piece);
            if piece.last().is_some_and(is_line_end) {
                self.end_line(&format!("{elapsed_ms:.3} ms: "));
            }
        }
    }

    fn end_line(&mut self, label: &str) {
        let line = std::mem::take(&mut self.partial_line);
        if !line.trim_ascii().is_empty() {
            self.lines.push(format!("< {label}{}", String::from_utf8_lossy(line.trim_ascii_end())));
        }
    }

    pub fn into_text(mut self, secrets: &Secrets) -> String {
        self.end_line("");
        if self.response_bytes > MAX_RESPONSE_BYTES {
            self.lines.push(format!("< ... and more, {} bytes in all", self.response_bytes));
        }
        secrets.scrub(&self.lines.join("\n"))
    }
}

fn is_line_end(byte: &u8) -> bool {
    matches!(byte, b'\n' | b'\r')
}
