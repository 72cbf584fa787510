//! An API's wire format together with the run's options. The rest of the program uses only this.

use bytes::Bytes;

use super::adaptation::Adaptation;
use super::body::Body;
use super::decoder::Decoder;
use super::envelope::{self, Envelope};
use super::options::RequestOptions;
use super::placeholders::{self, HISTORY_MARKER_JSON};
use super::turn_request::{Lengths, TurnRequest};
use super::wire_format::{Fields, WireFormat};
use crate::base::conversation::Message;
use crate::base::error::Result;

/// Encodes a run's requests and decodes its replies.
pub struct Codec {
    options: RequestOptions,
    format: Box<dyn WireFormat>,
}

impl Codec {
    pub fn new(options: RequestOptions) -> Result<Self> {
        let format: Box<dyn WireFormat> = match &options.own_dialect {
            Some(own) => Box::new(own.clone()),
            None => (options.api.definition().wire_format)(&options)?,
        };
        Ok(Self { options, format })
    }

    pub fn options(&self) -> &RequestOptions {
        &self.options
    }

    /// The endpoint's path on a server at its usual address.
    pub fn path(&self) -> &'static str {
        self.format.path()
    }

    pub fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        self.format.headers(api_key, self.options.stream)
    }

    /// The first sampling field that was given and that the API has no equivalent of.
    pub fn unsupported_field(&self) -> Option<&str> {
        self.options
            .openai_fields
            .keys()
            .map(String::as_str)
            .find(|field| !self.format.supports(field))
    }

    /// Whether the API has an equivalent of this field of OpenAI's chat API.
    pub fn supports(&self, field: &str) -> bool {
        self.format.supports(field)
    }

    /// Whether the query template is the whole body, for a server with a layout of its own.
    pub fn has_own_body(&self) -> bool {
        envelope::is_whole_body(&self.options.query_template, &*self.format)
    }

    /// The text for `TurnRequest::question`. It is empty unless the query template has a `%p`.
    pub fn question(&self, prompt: &[Message]) -> String {
        let is_needed = placeholders::is_used(&self.options.query_template, "p");
        match prompt.last() {
            Some(message) if is_needed => message.text().into_owned(),
            _ => String::new(),
        }
    }

    /// Prepares the messages that open a request. Those that the API wants as fields of the body
    /// move into `fields`, and the rest are returned.
    pub fn opening(&self, mut messages: Vec<Message>, fields: &mut Fields) -> Vec<Message> {
        self.format.mark_opening(&mut messages);
        let Some(field) = self.format.instructions_field() else { return messages };
        let count = messages.iter().take_while(|message| message.is_instruction()).count();
        if count > 0 {
            let texts: Vec<_> = messages[..count].iter().map(Message::text).collect();
            fields.insert(field.into(), texts.join("\n\n").into());
        }
        messages.split_off(count)
    }

    /// Encodes messages as a piece of history that can be sent any number of times.
    pub fn encode(&self, messages: &[Message]) -> Bytes {
        if self.options.adaptations.is_empty() {
            return self.format.encode(messages);
        }
        let mut messages = messages.to_vec();
        for message in &mut messages {
            for adaptation in &self.options.adaptations {
                adaptation.apply_to(message);
            }
        }
        self.format.encode(&messages)
    }

    /// A request's body, and the lengths that it asks for. Only a chat template can make this fail.
    pub fn body(&self, request: &TurnRequest) -> std::result::Result<(Body, Lengths), String> {
        let envelope = Envelope::new(&*self.format, &self.options, request);
        let json = envelope.to_json();

        // The history takes the place of each marker, and its bytes are shared and not copied.
        let mut slices = Vec::new();
        let mut rest_start = 0;
        for marker_start in memchr::memmem::find_iter(&json, HISTORY_MARKER_JSON) {
            slices.push(json.slice(rest_start..marker_start));
            slices.extend(self.format.history_json(request)?);
            rest_start = marker_start + HISTORY_MARKER_JSON.len();
        }
        let body = slices.into_iter().chain([json.slice(rest_start..)]).collect();
        Ok((self.format.finish_body(body)?, envelope.lengths()))
    }

    /// The limit on answers that the extra arguments or the query template put in every request.
    pub fn fixed_max_tokens(&self) -> Option<u32> {
        let lengths = Lengths { min: None, max: Some(u32::MAX) };
        let request = TurnRequest { lengths, ..TurnRequest::default() };
        let sent = Envelope::new(&*self.format, &self.options, &request).lengths();
        if sent.max == lengths.max { None } else { sent.max }
    }

    /// The adaptations that are left to try on a server that refuses a request with these
    /// conversation fields, messages and lengths. Those that keep the body's fields come first.
    pub fn possible_adaptations(
        &self,
        fields: &Fields,
        messages: &[Message],
        lengths: Lengths,
    ) -> Vec<Adaptation> {
        let mut possible = self.format.own_adaptations().to_vec();
        if fields.contains_key("tools") && !self.options.extra_args.contains_key("tool_choice") {
            possible.push(Adaptation::ChooseNoTool);
        }
        if messages.iter().any(|message| !message.tool_calls.is_empty()) {
            use Adaptation::{ReasonBeforeCalls, ShortenCallIds, SignCalls};
            possible.extend([ReasonBeforeCalls, SignCalls, ShortenCallIds]);
        }
        if messages.iter().any(|message| message.reasoning_content.is_some()) {
            possible.push(Adaptation::DropReasoning);
        }

        let json = serde_json::to_vec(fields).expect("JSON values serialise");
        let request = TurnRequest { fields: json.as_slice(), lengths, ..TurnRequest::default() };
        let envelope = Envelope::new(&*self.format, &self.options, &request);
        possible.extend(envelope.field_adaptations(&self.options));

        possible.retain(|adaptation| !self.options.adaptations.contains(adaptation));
        possible
    }

    /// A decoder for one reply.
    pub fn decoder(&self) -> Decoder<'_> {
        Decoder::new(&*self.format, self.options.choices().unwrap_or(1))
    }
}
