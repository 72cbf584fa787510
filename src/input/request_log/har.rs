//! HTTP archives, as browsers, proxies and test recorders save them.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::Value;

use super::OnExchange;
use super::entry::{Exchange, is_text_endpoint};
use crate::base::error::Result;
use crate::input::api::whole_reply;
use crate::input::file::unpack;
use crate::input::notes;
use crate::input::record::{JsonObject, Record};
use crate::input::values::{SECOND, milliseconds, moment, normalize_numbers};

pub fn read(record: &mut Record, on_exchange: OnExchange) -> Result<()> {
    let log = record.take("log");
    for (index, entry) in log["entries"].as_array().into_iter().flatten().enumerate() {
        read_entry(entry)
            .and_then(|exchange| on_exchange(exchange, record))
            .map_err(|error| error.at(format!("entry {}", index + 1)))?;
    }
    Ok(())
}

fn read_entry(entry: &Value) -> Result<Exchange> {
    let request = &entry["request"];
    let response = &entry["response"];
    let url = request["url"].as_str().unwrap_or("");
    let body: Option<JsonObject> =
        request["postData"]["text"].as_str().and_then(|text| serde_json::from_str(text).ok());
    let content = &response["content"];
    let reply = bytes_of(content).and_then(|bytes| whole_reply(&bytes));
    // A page sends much else, and a browser gives the status 0 where no reply came.
    let names_model = body.as_ref().is_some_and(|body| body.contains_key("model"));
    let status = normalize_numbers(response["status"].clone());
    let skipped = if request["method"] == "GET"
        || request["method"] == "OPTIONS"
        || !(names_model || is_text_endpoint(url))
    {
        Some(notes::NOT_GENERATION)
    } else if status == 0 || status.as_u64() >= Some(400) {
        Some(notes::FAILED_REQUEST)
    } else {
        None
    };
    Ok(Exchange {
        url: url.to_owned(),
        body: body.unwrap_or_default(),
        has_reply: content["text"].as_str().is_some_and(|text| !text.is_empty()),
        reply: reply.unwrap_or_default(),
        skipped,
        start: moment(&entry["startedDateTime"], "startedDateTime", SECOND)?,
        latency: milliseconds(&entry["time"], "time")?,
        ..Exchange::default()
    })
}

fn bytes_of(content: &Value) -> Option<Vec<u8>> {
    let text = content["text"].as_str()?;
    if content["encoding"] != "base64" {
        return Some(text.into());
    }
    // Polly.JS saves a list of the chunks, still packed as they came.
    let chunks: Vec<String> = serde_json::from_str(text).unwrap_or_else(|_| vec![text.into()]);
    let chunks: Option<Vec<Vec<u8>>> =
        chunks.iter().map(|chunk| STANDARD.decode(chunk).ok()).collect();
    unpack(chunks?.concat()).ok()
}
