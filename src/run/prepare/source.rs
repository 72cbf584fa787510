//! From the input to the workload.

use std::path::Path;

use super::plan;
use crate::analysis::Preset;
use crate::base::conversation::Conversation;
use crate::base::error::{Error, Result};
use crate::base::seed::unique_number;
use crate::base::text::counted;
use crate::input::{Dataset, FitAll, Input};
use crate::model::Tokenizer;
use crate::records::InputInfo;
use crate::run::reading::InputReader;
use crate::spec::{ConversationBuilder, RunSpec, Source};
use crate::workload::{HistoryRule, Isolation, IsolationScope, LengthRule, Synthesizer, Workload};

pub fn length_rule(spec: &RunSpec) -> LengthRule {
    LengthRule {
        min: spec.request.min_tokens,
        max: spec.request.max_tokens,
        reproduce: spec.checks.verify_output,
    }
}

pub fn history_rule(spec: &RunSpec) -> HistoryRule {
    HistoryRule {
        history: spec.request.history,
        keep_reasoning: spec.request.keep_reasoning,
        drops_reasoning_of_calls: false,
        fixed_lengths: length_rule(spec).fixed(),
    }
}

fn isolation(spec: &RunSpec) -> Isolation {
    let scope = spec.cache.cache_isolation;
    let may_change_prompts = scope != Some(IsolationScope::None) && !spec.checks.verify_output;
    // AgentX lets a replay hit its system prompt, as every agent of one kind has the same.
    Isolation {
        scope: scope.unwrap_or_default(),
        salt: unique_number(),
        separates_passes: may_change_prompts
            && spec.load.users.is_some()
            && spec.input.repeat
            && spec.load.preset != Some(Preset::AgentX1),
        marks_plays: may_change_prompts && spec.load.preset.is_some(),
    }
}

fn input_reader<'a>(
    spec: &'a RunSpec,
    tokenizer: Option<&'a Tokenizer>,
    fit: Option<&'a FitAll<'a>>,
) -> Result<InputReader<'a>> {
    let mut reader =
        InputReader::new(&spec.input.reading, tokenizer, plan::conversations_wanted(spec))?;
    reader.filter.fit = fit;
    Ok(reader)
}

/// A generator config is only read here. It makes its conversations once the tokenizer is known.
pub fn read(spec: &RunSpec, tokenizer: Option<&Tokenizer>, fit: Option<&FitAll>) -> Result<Input> {
    let reader = input_reader(spec, tokenizer, fit)?.reader();
    let input = match &spec.input.source {
        Some(Source::File(path)) => reader.read(path)?,
        Some(Source::Builtin(name)) => reader.read_builtin(Path::new(name))?,
        Some(Source::Prompt(prompt)) => {
            let dataset = prompt.read().and_then(|text| reader.read_prompt(text));
            Input::Dataset(dataset.map_err(|error| error.at("--prompt"))?)
        }
        Some(Source::Conversations(own)) => {
            Input::Dataset(reader.take("library", own.iter().map(ConversationBuilder::build))?)
        }
        None => {
            return Err(Error::usage("-i (--input-file) is needed").hint(
                "name a dataset, or a built-in workload such as `-i chat`; --prompt sends a single \
                 prompt",
            ));
        }
    };
    let mut has_answers = false;
    if let Input::Dataset(dataset) = &input {
        check_enough_conversations(spec, dataset)?;
        let mut turns = dataset.conversations.iter().flat_map(Conversation::all_turns);
        has_answers = turns.any(|turn| turn.answer.is_some());
    }
    if spec.checks.verify_output && !has_answers {
        return Err(Error::usage("--verify-output needs recorded answers, and the input has none")
            .hint("save a run with -o, and pass that file as -i"));
    }
    Ok(input)
}

fn check_enough_conversations(spec: &RunSpec, dataset: &Dataset) -> Result<()> {
    // In an open loop the clients are only a limit, and a trace is sent by as many of them as it
    // can keep busy.
    let is_trace = dataset.conversations.iter().any(plan::is_recorded_traffic);
    let needs_none = spec.load.arrival_rate.is_some() || (is_trace && spec.load.users.is_none());
    if spec.input.repeat || needs_none {
        return Ok(());
    }
    let available = dataset.conversations.len();
    let demands = [
        (spec.load.clients_flag(), spec.load.clients()),
        ("-k (--max-active-conversations)", spec.load.open_conversations()),
    ];
    for (flag, needed) in demands {
        if needed > available {
            let available = counted(available, "conversation");
            let mut message = format!("{flag} is {needed}, but the input has only {available}");
            for note in dataset.notes.lines() {
                message += &format!("; {note}");
            }
            let hint = match spec.load.users {
                Some(_) => "add --duration, which plays them again and again, or lower it",
                None => "lower it, or use a larger input",
            };
            return Err(Error::usage(message).hint(hint));
        }
    }
    Ok(())
}

pub fn workload(
    spec: &RunSpec,
    input: Input,
    tokenizer: Option<&Tokenizer>,
    fit: Option<&FitAll>,
) -> Result<(Workload, InputInfo)> {
    let (dataset, generator) = match input {
        Input::Dataset(dataset) => (dataset, None),
        Input::Generator(generator) => {
            let path = spec.input.path().expect("only files and built-in workloads are generators");
            let dataset = input_reader(spec, tokenizer, fit)?.generate(&generator, path)?;
            check_enough_conversations(spec, &dataset)?;
            (dataset, Some(generator.config))
        }
    };
    let mut conversations = dataset.conversations;
    if spec.load.preset.is_some() && conversations.iter().any(Conversation::is_logged) {
        return Err(Error::usage(
            "--preset changes prompts, and this input's are sent as recorded",
        )
        .hint("make a trace of it with `convbench convert --to trace`, or use --users"));
    }
    // Warming up more conversations than there are requests to measure would be wasted.
    if let Some(requests) = spec.load.max_num_requests
        && spec.load.warmup_step
    {
        conversations.truncate(requests);
    }
    if plan::keeps_trace_times(&spec.load, &conversations) {
        conversations.sort_by_key(Conversation::start);
    }

    let isolation = isolation(spec);
    let synthesizer =
        Synthesizer::if_needed(&conversations, tokenizer, spec.input.reading.seed, isolation)?;
    let workload = Workload::new(conversations, synthesizer, length_rule(spec), history_rule(spec));
    let info = InputInfo {
        format: dataset.format.into(),
        conversations: workload.conversations.len(),
        subagents: workload.conversations.iter().map(|own| own.subagents.len()).sum(),
        requests: workload.num_turns(),
        has_own_text: spec.input.path().is_some()
            && generator.is_none()
            && !workload.conversations.iter().any(Conversation::is_traced),
        notes: dataset.notes.lines(),
        generator,
    };
    Ok((workload, info))
}
