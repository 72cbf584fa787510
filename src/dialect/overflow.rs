//! How servers say that a request is too long for their context.

/// vLLM lowers `max_tokens` to the room that the prompt leaves, and then refuses in these words.
const NO_ROOM_FOR_MINIMUM: &str = "min_tokens must be less than or equal to max_tokens=";

/// These are from vLLM, SGLang, llama.cpp, TGI, TensorRT-LLM, OpenAI and Anthropic.
const OVERFLOW_PHRASES: [&str; 8] = [
    "context length",
    "context size",
    "context window",
    "maximum model length",
    "prompt is too long",
    "`inputs` tokens + `max_new_tokens`",
    "`inputs` must have less than",
    "should not exceed max_",
];

pub fn is_context_overflow(error: &str) -> bool {
    let words = error.to_lowercase();
    room_for_answer(error).is_some() || OVERFLOW_PHRASES.iter().any(|phrase| words.contains(phrase))
}

/// The tokens that the context has left for the answer, if the error says that the prompt fits and
/// `min_tokens` does not.
pub fn room_for_answer(error: &str) -> Option<u32> {
    let (_, rest) = error.split_once(NO_ROOM_FOR_MINIMUM)?;
    rest.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok()
}
