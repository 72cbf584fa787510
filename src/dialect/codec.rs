//! A dialect together with the run's options: all that the rest of the program needs of either.

use bytes::Bytes;

use super::envelope::{self, Envelope, HISTORY_JSON};
use super::{
    Adaptation, Answer, Api, Body, Decoder, Dialect, Lengths, RequestOptions, TurnRequest,
};
use super::{anthropic, chat, completions, dashscope, placeholders};
use crate::base::conversation::{Message, Role};
use crate::base::error::{Error, Result};

pub struct Codec {
    options: RequestOptions,
    dialect: Box<dyn Dialect>,
}

impl Codec {
    pub fn new(options: RequestOptions) -> Result<Self> {
        let dialect: Box<dyn Dialect> = match options.api {
            _ if let Some(own) = &options.own_dialect => Box::new(own.clone()),
            Api::Chat => Box::new(chat::Chat),
            Api::Dashscope => Box::new(dashscope::DashScope),
            Api::Anthropic => Box::new(anthropic::Anthropic),
            Api::Completions => {
                let renderer =
                    options.chat_template.as_ref().map(|template| template.compile()).transpose();
                let renderer = renderer.map_err(|why| {
                    Error::usage(format!("the model's chat template cannot be used: {why}"))
                        .hint("use --api chat, or --no-chat-template")
                })?;
                Box::new(completions::Completions(renderer, options.template_variables()))
            }
        };
        Ok(Self { options, dialect })
    }

    pub fn options(&self) -> &RequestOptions {
        &self.options
    }

    pub fn path(&self) -> &'static str {
        self.dialect.path()
    }

    pub fn headers(&self, api_key: Option<&str>) -> Vec<(&'static str, String)> {
        self.dialect.headers(api_key, self.options.stream)
    }

    /// A sampling field that was given and that the API has no place for.
    pub fn unsupported_field(&self) -> Option<&str> {
        self.options.sampling.keys().map(String::as_str).find(|field| !self.dialect.takes(field))
    }

    /// Whether the query template is the whole body, for a server of its own kind.
    pub fn has_own_body(&self) -> bool {
        envelope::is_whole_body(&self.options.query_template, &*self.dialect)
    }

    /// For `TurnRequest::question`.
    pub fn question(&self, prompt: &[Message]) -> String {
        let is_needed =
            self.options.query_template.values().any(|value| placeholders::mentions(value, "p"));
        prompt
            .last()
            .filter(|_| is_needed)
            .map_or(String::new(), |message| message.text().into_owned())
    }

    /// Fields of the body that this API wants in place of opening messages, and the messages left.
    pub fn lift_out<'m>(&self, first_prompt: &'m [Message]) -> (super::Fields, &'m [Message]) {
        self.dialect.lift_out(first_prompt)
    }

    /// A piece of history, ready to be sent any number of times.
    pub fn encode(&self, messages: &[Message]) -> Bytes {
        self.dialect.encode(messages)
    }

    /// A dataset's answer as it goes into the history.
    pub fn recorded_message(&self, answer: &Message) -> Message {
        let reasoning_content =
            answer.reasoning_content.clone().filter(|_| self.options.keep_reasoning);
        Message { reasoning_content, ..answer.clone() }
    }

    /// The server's answer as it goes into the history.
    pub fn answer_message(&self, answer: &Answer) -> Message {
        let mut message = Message::new(Role::Assistant, answer.content.as_str());
        if self.options.keep_reasoning && !answer.reasoning.is_empty() {
            message.reasoning_content = Some(answer.reasoning.clone());
            message.reasoning_signature = Some(answer.signature.clone());
        }
        message
    }

    pub fn encode_answer(&self, answer: &Answer) -> Bytes {
        self.encode(&[self.answer_message(answer)])
    }

    /// The body, and the lengths that it asks for. Only a chat template can make this fail.
    pub fn body(&self, ask: &TurnRequest) -> std::result::Result<(Body, Lengths), String> {
        let mut envelope = Envelope::new(&*self.dialect, &self.options, ask);
        let json = Bytes::from(serde_json::to_vec(&envelope.0).expect("JSON values serialise"));
        let (mut slices, mut sent) = (Vec::new(), 0);
        for at in memchr::memmem::find_iter(&json, HISTORY_JSON) {
            slices.push(json.slice(sent..at));
            slices.extend(self.dialect.history(ask)?);
            sent = at + HISTORY_JSON.len();
        }
        let body = slices.into_iter().chain([json.slice(sent..)]).collect();
        Ok((self.dialect.finish_body(body)?, envelope.lengths()))
    }

    pub fn possible_adaptations(&self, ask: &TurnRequest) -> Vec<Adaptation> {
        Envelope::new(&*self.dialect, &self.options, ask).possible_adaptations(&self.options)
    }

    pub fn decoder(&self) -> Decoder<'_> {
        Decoder::new(&*self.dialect, self.options.choices().unwrap_or(1))
    }
}
