//! The simulator's side of each API: reading a request's body and writing the response.

mod anthropic;
mod chat;
mod completions;
mod dashscope;
mod endpoint;
mod openai;
mod parse;
mod responses;

pub use anthropic::AnthropicEndpoint;
pub use chat::ChatEndpoint;
pub use completions::CompletionsEndpoint;
pub use dashscope::DashScopeEndpoint;
pub use endpoint::SimEndpoint;
pub use responses::ResponsesEndpoint;
