//! OpenAI's chat completions, which nearly every server offers.

use super::openai_reply;
use super::reply::Reply;
use super::wire_format::{ApiDefinition, WireFormat};
use crate::base::failure::Failure;

pub const DEFINITION: ApiDefinition = ApiDefinition {
    endpoint_suffix: "/chat/completions",
    key_variable: None,
    vendors_domain: None,
    renders_prompt: false,
    is_openai: true,
    natural_end: "stop",
    essential_fields: &["model", "messages", "stream"],
    wire_format: |_| Ok(Box::new(Chat)),
};

struct Chat;

impl WireFormat for Chat {
    fn path(&self) -> &'static str {
        "/v1/chat/completions"
    }

    fn decode(&self, json: &[u8], reply: &mut Reply) -> Result<(), Failure> {
        openai_reply::decode(json, reply)
    }
}
