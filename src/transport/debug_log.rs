//! A transcript of one exchange, for `--debug`.

use http::Request;

use super::http1::Head;
use super::{MASK, Secrets, Target};
use crate::base::clock::Time;
use crate::dialect::Body;

/// Of the response. The request is shown whole.
const MOST_BYTES: usize = 1 << 20;

#[derive(Debug, Default)]
pub struct DebugLog {
    lines: Vec<String>,
    /// Lines are shown only when whole, so that a key split over two reads is still masked.
    partial_line: Vec<u8>,
    received: usize,
}

impl DebugLog {
    pub(super) fn request(&mut self, request: &Request<Body>, target: &Target) {
        let query =
            if request.uri().query().is_some() { format!("?{MASK}") } else { String::new() };
        self.lines.push(format!("> {} {}{query}", request.method(), request.uri().path()));
        for (name, value) in request.headers() {
            let is_public =
                Secrets::is_public_header(name.as_str()) || target.id_headers.contains(name);
            self.lines.push(format!(
                "> {name}: {}",
                value.to_str().ok().filter(|_| is_public).unwrap_or(MASK)
            ));
        }
        self.lines.push(format!("> {}", request.body().to_text()));
    }

    pub(super) fn head(&mut self, head: &Head) {
        self.lines.push(format!("< {}", head.status));
        let shown = head.headers.iter().filter(|(name, _)| *name != http::header::SET_COOKIE);
        self.lines.extend(shown.map(|(name, value)| {
            format!("< {name}: {}", String::from_utf8_lossy(value.as_bytes()))
        }));
    }

    pub(super) fn body(&mut self, bytes: &[u8], arrived: Time, written: Option<Time>) {
        self.received += bytes.len();
        if self.received > MOST_BYTES {
            return self.partial_line.clear();
        }
        for piece in bytes.split_inclusive(|&byte| matches!(byte, b'\n' | b'\r')) {
            self.partial_line.extend_from_slice(piece);
            if matches!(piece.last(), Some(b'\n' | b'\r')) {
                self.end_line(&format!("{:.3} ms: ", arrived.ms_since(written.unwrap_or(arrived))));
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
        if self.received > MOST_BYTES {
            self.lines.push(format!("< ... and more, {} bytes in all", self.received));
        }
        secrets.scrub(&self.lines.join("\n"))
    }
}
