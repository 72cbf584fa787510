//! OpenAI's chat completions, which nearly every server offers.

use super::options::RequestOptions;
use super::reply::Reply;
use super::wire_format::{ApiDefinition, Fields, WireFormat};
use super::{cache_marks, openai_reply};
use crate::base::conversation::Message;
use crate::base::failure::Failure;

pub const DEFINITION: ApiDefinition = ApiDefinition {
    endpoint_suffix: "/chat/completions",
    key_variable: None,
    vendors_domain: None,
    renders_prompt: false,
    is_openai: true,
    natural_end: "stop",
    essential_fields: &["model", "messages", "stream"],
    wire_format: |options| Ok(Box::new(Chat::new(options))),
};

struct Chat {
    marks_cache: bool,
}

impl Chat {
    fn new(options: &RequestOptions) -> Self {
        // OpenRouter and LiteLLM name Anthropic's models so, and pass their breakpoints on.
        Self { marks_cache: options.model.starts_with("anthropic/") && options.may_mark_cache() }
    }
}

impl WireFormat for Chat {
    fn path(&self) -> &'static str {
        "/v1/chat/completions"
    }

    fn translate_fields(&self, mut fields: Fields) -> Fields {
        if self.marks_cache {
            cache_marks::mark_fields(&mut fields);
        }
        fields
    }

    fn mark_opening(&self, messages: &mut [Message]) {
        let instructions = messages.iter_mut().take_while(|message| message.is_instruction());
        if self.marks_cache
            && let Some(last) = instructions.last()
        {
            cache_marks::mark_last(&mut last.content);
        }
    }

    fn decode(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        openai_reply::decode(json, reply)
    }
}
