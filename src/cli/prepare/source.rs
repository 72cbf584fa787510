//! From the input to the workload.

use super::load;
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::cli::flags::RunFlags;
use crate::cli::reading::{Reading, text_or_file};
use crate::input::{Dataset, Input};
use crate::records::InputInfo;

use crate::model::Tokenizer;
use crate::workload::{Isolation, LengthRule, Limit, Synthesizer, Workload};

pub fn length_rule(flags: &RunFlags) -> Result<LengthRule> {
    let (min, max) = (flags.request.limit_min_tokens.into(), flags.request.limit_max_tokens.into());
    if let (Limit::Fixed(min), Limit::Fixed(max)) = (min, max)
        && min > max
    {
        return Err(Error::usage(format!(
            "--limit-min-tokens {min} is above --limit-max-tokens {max}"
        )));
    }
    Ok(LengthRule { min, max, reproduce: flags.output.verify_output })
}

fn reading<'a>(flags: &'a RunFlags, tokenizer: Option<&'a Tokenizer>) -> Result<Reading<'a>> {
    flags.input.reading.begin(tokenizer, load::conversations_wanted(flags))
}

pub fn read(flags: &RunFlags, tokenizer: Option<&Tokenizer>) -> Result<Input> {
    let reader = reading(flags, tokenizer)?.reader();
    let input = match (&flags.input.input_file, &flags.input.prompt) {
        (Some(path), _) => reader.read(path)?,
        (None, Some(prompt)) => Input::Dataset(
            text_or_file(prompt)
                .and_then(|text| reader.one_prompt(text))
                .map_err(|error| error.at("--prompt"))?,
        ),
        (None, None) => {
            return Err(Error::usage("-i (--input-file) is needed").hint(
                "name a dataset, or a built-in workload such as `-i chat`; --prompt sends a \
                 single prompt",
            ));
        }
    };
    let has_answers = match &input {
        Input::Dataset(dataset) => {
            check_enough(flags, dataset)?;
            dataset
                .conversations
                .iter()
                .flat_map(|conversation| &conversation.turns)
                .any(|turn| turn.answer.is_some())
        }
        Input::Generator(_) => false,
    };
    if flags.output.verify_output && !has_answers {
        return Err(Error::usage("--verify-output needs recorded answers, and the input has none")
            .hint("save a run with -o, and pass that file as -i"));
    }
    Ok(input)
}

/// A trace is sent as it is, by as many of the clients as it can keep busy. In an open loop
/// they are only limits.
fn check_enough(flags: &RunFlags, dataset: &Dataset) -> Result<()> {
    match flags.input.repeat
        || flags.load.arrival_rate.is_some()
        || dataset.conversations.iter().any(Conversation::is_traced)
    {
        true => Ok(()),
        false => load::check_enough_conversations(&flags.load, dataset.conversations.len()),
    }
}

pub fn workload(
    flags: &RunFlags,
    input: Input,
    lengths: LengthRule,
    isolation: Isolation,
    tokenizer: Option<&Tokenizer>,
) -> Result<(Workload, InputInfo)> {
    let (mut dataset, generator) = match input {
        Input::Dataset(dataset) => (dataset, None),
        Input::Generator(generator) => {
            let path = flags.input.input_file.clone().unwrap_or_default();
            let dataset = reading(flags, tokenizer)?.generate(&generator, &path, true)?;
            (dataset, Some(generator.config))
        }
    };
    check_enough(flags, &dataset)?;
    if let Some(requests) = flags.load.max_num_requests.filter(|_| flags.load.warmup_step) {
        dataset.conversations.truncate(requests);
    }
    if load::goes_by_trace(&flags.load, &dataset.conversations) {
        dataset.conversations.sort_by_key(Conversation::start);
    }
    let synthesizer = Synthesizer::if_needed(
        &dataset.conversations,
        tokenizer,
        flags.input.reading.seed,
        isolation,
    )?;
    let workload =
        Workload::new(dataset.conversations, synthesizer, lengths, flags.request.history);
    let info = InputInfo {
        format: dataset.format.into(),
        conversations: workload.conversations.len(),
        requests: workload.num_turns(),
        notes: dataset.notes.lines(),
        generator,
    };
    Ok((workload, info))
}
