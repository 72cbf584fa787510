//! The names that `--format` takes.

/// The format of an input file.
#[derive(
    Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, strum::VariantArray, strum::IntoStaticStr,
)]
#[strum(serialize_all = "kebab-case")]
#[serde(rename_all = "kebab-case")]
#[non_exhaustive]
pub enum FormatName {
    /// A record for each conversation, with `messages` in the OpenAI chat format.
    Conversations,
    /// Records of `messages` that are each a whole request, so that one without a final answer is
    /// sent once, as it stands. This format is never detected.
    Requests,
    /// ShareGPT, whose records have `conversations`: a list of `from` and `value`.
    Sharegpt,
    /// WildChat and LMSYS-Chat, whose records have `conversation`: a list of `role` and `content`.
    Wildchat,
    /// Mooncake's traces, which have a record of sizes and prefix hashes for each request.
    Mooncake,
    /// WEKA's kv-cache-tester traces, which have a record of `requests` for each conversation.
    Weka,
    /// A record for each message, tied together by `conversation_id` and ordered by `turn`.
    AgentLog,
    /// Questions without answers, in `turns` or `user_questions`, as in MT-Bench.
    Questions,
    /// UltraChat, whose records have `data`: a question, an answer, a question, and so on.
    Ultrachat,
    /// A record for each single prompt, in `question`, `instruction` or `prompt`.
    Prompts,
    /// Plain text with a prompt on each line.
    Lines,
    /// A config for synthetic conversations, in the format of vLLM's multi-turn benchmark.
    Generator,
    /// Whole requests with their times and answers: bare or wrapped bodies, a batch, LiteLLM's logs,
    /// OpenTelemetry's spans or an HTTP archive.
    RequestLog,
    /// A session of Claude Code, with its sub-agents.
    ClaudeCode,
    /// A rollout of Codex.
    Codex,
    /// A trajectory in the Agent Trajectory Interchange Format.
    Atif,
    /// Qwen Bailian's traces, whose requests name their parents.
    Bailian,
    /// A table with the tokens of each request and no hashes, as Azure's and BurstGPT's traces are.
    Sizes,
    /// What `convbench convert --to trace` writes.
    Trace,
}
