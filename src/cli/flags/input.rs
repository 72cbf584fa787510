//! What is sent.

use std::ffi::OsStr;

use clap::ArgAction;
use clap::builder::ValueParser;

use super::flag::{self, Flag};
use super::options::Options;
use super::spelling::Spell;
use crate::base::error::Result;
use crate::cli::values;
use crate::spec::Source;

/// Each of these two flags names the whole input.
pub const SOURCE_FLAGS: [&str; 2] = ["input-file", "prompt"];

pub(super) fn flags() -> Vec<Flag> {
    let mut flags = vec![
        Flag::custom("input-file", "FILE", set_input_file, spell_input_file)
            .short('i')
            .with(|arg| arg.value_parser(ValueParser::path_buf()))
            .help(
                "A dataset, log, trace or generator config, a folder of them, - for stdin, or a built-in workload: \
                 chat, small-chat, long-document, coding-agent, shared-prefix, prefill-ladder",
            ),
        Flag::custom("prompt", "TEXT|@FILE", set_prompt, spell_prompt)
            .secret()
            .with(|arg| arg.conflicts_with("input-file"))
            .help("Send this one prompt in place of a file, once for each client or -n times"),
        Flag::optional("model", "MODEL", values::text, |o| &mut o.spec.input.model).short('m').help(
            "The model's folder, tokenizer.json or Hugging Face id [default: the server's only model]",
        ),
        Flag::optional("tokenizer", "MODEL", values::text, |o| &mut o.spec.input.tokenizer).help(
            "A folder, tokenizer.json or Hugging Face id to count tokens with [default: --model]",
        ),
    ];
    flags.extend(reading_flags());
    flags.extend([
        Flag::switch("repeat", |o| &mut o.spec.input.repeat)
            .help("Start over when the input runs out, until -n or --duration is met"),
        Flag::optional_choice("fit-context", "MODE", |o| &mut o.spec.input.fit_context).help(
            "What to do with a conversation that outgrows the context [default: warn, and send it]",
        ),
        image_patch_size(),
        Flag::custom("trust-remote-code", "", |_, _| Ok(()), |_| Vec::new())
            .with(|arg| arg.action(ArgAction::SetTrue).value_name(None))
            .help("Accepted for vLLM's script; no code is ever run"),
    ]);
    flags
}

/// Every command that reads an input takes these.
pub fn reading_flags() -> Vec<Flag> {
    vec![
        Flag::optional_choice("format", "NAME", |o| &mut o.spec.input.reading.format)
            .help("The input's format [default: detected]"),
        Flag::optional("prompt-template", "TEXT", values::text, |o| &mut o.spec.input.reading.prompt_template)
            .secret()
            .help("Build each prompt from a record's fields, as in '{context}\\n\\n{question}'"),
        Flag::switch("strict", |o| &mut o.spec.input.reading.strict)
            .help("Refuse an irregular record or an unused key, in place of noting it"),
        Flag::optional("system-prompt", "TEXT|@FILE", values::text_or_file, |o| {
            &mut o.spec.input.reading.system_prompt
        })
        .secret()
        .help("Open every conversation with this, in place of its own"),
        Flag::optional("max-turns", "N", values::count, |o| &mut o.spec.input.reading.max_turns)
            .help("Use at most N messages of a conversation, questions and answers together"),
        Flag::optional("min-prompt-length", "N", values::integer, |o| {
            &mut o.spec.input.reading.min_prompt_length
        })
        .help("Skip conversations whose first prompt has fewer tokens"),
        Flag::optional("max-prompt-length", "N", values::count, |o| {
            &mut o.spec.input.reading.max_prompt_length
        })
        .help("Skip conversations whose first prompt has more tokens, and cut those that grow past it"),
        Flag::optional("trace-scale", "X", values::above_zero, |o| &mut o.spec.input.reading.trace_scale)
            .help("Multiply a trace's token counts by this, such as 0.1, keeping what its requests share"),
        Flag::value("seed", "N", values::integer, |o| &mut o.spec.input.reading.seed)
            .help("Fixes generated text, sampling and pauses"),
    ]
}

pub fn image_patch_size() -> Flag {
    Flag::value("image-patch-size", "N", values::count, |o| &mut o.spec.input.image_patch_size).help(
        "Where the server gives no count, an image is a token for each square of this many pixels a side",
    )
}

fn set_input_file(options: &mut Options, values: &[&OsStr]) -> Result<()> {
    options.spec.input.source = Some(Source::File(flag::path(values[0])?));
    Ok(())
}

fn spell_input_file(options: &mut Options) -> Vec<Option<String>> {
    match options.spec.input.path() {
        Some(path) => vec![Some(path.display().to_string())],
        None => Vec::new(),
    }
}

fn set_prompt(options: &mut Options, values: &[&OsStr]) -> Result<()> {
    options.spec.input.source = Some(Source::Prompt(values::text_or_file(flag::text(values[0])?)?));
    Ok(())
}

fn spell_prompt(options: &mut Options) -> Vec<Option<String>> {
    match options.spec.input.prompt() {
        Some(prompt) => vec![Some(prompt.spell())],
        None => Vec::new(),
    }
}
