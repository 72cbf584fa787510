//! Reading what the APIs' requests and replies hold, whichever file they are found in.
//!
//! Chat, Messages and Responses, and the datasets that borrow from them, use different names for
//! different things. So one reader takes them all, and gives the form of OpenAI's chat API.

mod fields;
mod messages;
mod parts;
mod reply;
mod stream;

pub use fields::{default_request_points, take_request_fields, take_tools_field};
pub use messages::{MessageList, instructions, parse_role, read_messages, role_of, tool_call};
pub use reply::{RecordedReply, RecordedUsage, is_error};
pub use stream::whole_reply;
