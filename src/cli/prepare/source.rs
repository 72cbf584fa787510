//! From the input file to the workload.

use std::cell::OnceCell;

use super::load;
use crate::analysis::Stats;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::error::{Error, Result};
use crate::cli::flags::RunFlags;
use crate::input::{self, Input};
use crate::records::InputInfo;
use crate::report::{WorkBar, console, statistics_table};
use crate::tokenizer::Tokenizer;
use crate::workload::{LengthRule, Limit, Workload};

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

pub fn read(flags: &RunFlags, built_in: Option<Input>) -> Result<Input> {
    let input = match (built_in, &flags.input.input_file) {
        (Some(input), _) => input,
        (None, Some(path)) => input::read(path, load::conversations_wanted(&flags.load))?,
        (None, None) => {
            return Err(Error::usage("-i (--input-file) is needed")
                .hint("name a file of conversations or a generator config; `convbench demo` needs neither"));
        }
    };
    let (available, has_answers) = match &input {
        Input::Dataset(dataset) => {
            let mut turns =
                dataset.conversations.iter().flat_map(|conversation| &conversation.turns);
            (dataset.conversations.len(), turns.any(|turn| turn.answer.is_some()))
        }
        Input::Generator(generator) => (generator.num_conversations, false),
    };
    load::check_enough_conversations(&flags.load, available)?;
    if flags.output.verify_output && !has_answers {
        return Err(Error::usage("--verify-output needs recorded answers, and the input has none")
            .hint("save a run with -o, and pass that file as -i"));
    }
    Ok(input)
}

pub fn workload(
    flags: &RunFlags,
    input: Input,
    lengths: LengthRule,
    tokenizer: Option<&Tokenizer>,
) -> Result<(Workload, InputInfo)> {
    let (mut dataset, generator) = match input {
        Input::Dataset(dataset) => (dataset, None),
        Input::Generator(generator) => {
            let stand_in = OnceCell::new();
            let tokenizer = tokenizer.unwrap_or_else(|| stand_in.get_or_init(Tokenizer::builtin));
            let generated = generator.generate(
                tokenizer,
                flags.input.seed,
                load::conversations_wanted(&flags.load),
            );
            let path = flags.input.input_file.clone().unwrap_or_default();
            (generated.map_err(|error| error.at(path.display()))?, Some(generator))
        }
    };
    if generator.as_ref().is_some_and(|generator| generator.print_stats) {
        console::note(&size_table(&dataset.conversations));
    }
    if let Some(requests) = flags.load.max_num_requests.filter(|_| flags.load.warmup_step) {
        dataset.conversations.truncate(requests);
    }
    let mut workload =
        Workload::new(dataset.conversations, flags.input.max_turns, lengths, flags.request.history);
    let mut bar = WorkBar::new("measuring answers", flags.output.quiet);
    workload.measure_answers(tokenizer, |done, total| bar.show(done, total))?;
    let info = InputInfo {
        format: dataset.format.into(),
        conversations: workload.conversations.len(),
        requests: workload.num_turns(),
        notes: dataset.notes.lines(),
        generator: generator.map(|generator| generator.config),
    };
    Ok((workload, info))
}

/// For generated conversations, whose messages know their sizes.
fn size_table(conversations: &[Conversation]) -> String {
    let size = |message: &Message| f64::from(message.tokens.unwrap_or(0));
    let sizes_of = |role| {
        let messages = conversations.iter().flat_map(Conversation::messages);
        Stats::of(messages.filter(|message| message.role == role).map(size).collect())
    };
    let per_conversation = |measure: &dyn Fn(&Conversation) -> f64| {
        Stats::of(conversations.iter().map(measure).collect())
    };
    let rows = [
        (
            "conversation_messages",
            &per_conversation(&|conversation| conversation.messages().count() as f64),
        ),
        (
            "conversation_tokens",
            &per_conversation(&|conversation| conversation.messages().map(size).sum()),
        ),
        ("question_tokens", &sizes_of(Role::User)),
        ("answer_tokens", &sizes_of(Role::Assistant)),
    ];
    format!("Generated sizes\n{}", statistics_table(&rows, false))
}
