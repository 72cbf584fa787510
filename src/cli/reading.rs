//! The flags for reading an input, which `run`, `convert` and `inspect` share.

use std::cell::OnceCell;
use std::path::Path;

use serde::Serialize;

use super::values;
use crate::analysis::Profile;
use crate::base::error::{Error, Result};
use crate::input::{Dataset, Filter, FormatName, Generator, Input, Reader, read_text};
use crate::model::{TokenCache, Tokenizer};
use crate::report::{WorkBar, console, profile_text};

#[derive(clap::Args, Serialize)]
pub struct ReadingFlags {
    /// The input's format [default: detected]
    #[arg(long, value_name = "NAME", ignore_case = true)]
    pub format: Option<FormatName>,

    /// Refuse an irregular record, in place of mending or skipping it
    #[arg(long)]
    pub strict: bool,

    /// Open every conversation with this, in place of its own
    #[arg(long, value_name = "TEXT|@FILE")]
    #[serde(skip)]
    pub system_prompt: Option<String>,

    /// Use at most N messages of a conversation, questions and answers together
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub max_turns: Option<usize>,

    /// Skip conversations whose first prompt has fewer tokens
    #[arg(long, value_name = "N")]
    pub min_prompt_length: Option<usize>,

    /// Skip conversations whose first prompt has more tokens, and cut those that grow past it
    #[arg(long, value_name = "N", value_parser = values::positive)]
    pub max_prompt_length: Option<usize>,

    /// Fixes generated text, sampling and pauses
    #[arg(long, value_name = "N", default_value_t = 0)]
    pub seed: u64,
}

/// One reading of an input.
pub struct Reading<'a> {
    flags: &'a ReadingFlags,
    pub filter: Filter<'a>,
    wanted: usize,
}

impl ReadingFlags {
    pub fn needs_tokenizer(&self) -> bool {
        self.min_prompt_length.or(self.max_prompt_length).is_some()
    }

    /// Of at most `wanted` conversations.
    pub fn begin<'a>(
        &'a self,
        tokenizer: Option<&'a Tokenizer>,
        wanted: usize,
    ) -> Result<Reading<'a>> {
        if let (Some(min), Some(max)) = (self.min_prompt_length, self.max_prompt_length)
            && min > max
        {
            return Err(Error::usage(format!(
                "--min-prompt-length {min} is above --max-prompt-length {max}"
            )));
        }
        let system_prompt = self.system_prompt.as_deref().map(text_or_file).transpose();
        let filter = Filter {
            system_prompt: system_prompt.map_err(|error| error.at("--system-prompt"))?,
            max_messages: self.max_turns,
            min_prompt_len: self.min_prompt_length,
            max_prompt_len: self.max_prompt_length,
            tokenizer,
            ..Filter::default()
        };
        Ok(Reading { flags: self, filter, wanted })
    }
}

impl<'a> Reading<'a> {
    pub fn reader(&self) -> Reader<'a> {
        Reader::new(self.flags.format, self.flags.strict, self.filter.clone(), self.wanted)
    }

    pub fn dataset(&self, path: &Path, honour_print_stats: bool) -> Result<Dataset> {
        match self.reader().read(path)? {
            Input::Dataset(dataset) => Ok(dataset),
            Input::Generator(generator) => self.generate(&generator, path, honour_print_stats),
        }
    }

    /// Without a tokenizer, sizes are those of the built-in one.
    pub fn generate(
        &self,
        generator: &Generator,
        path: &Path,
        honour_print_stats: bool,
    ) -> Result<Dataset> {
        let stand_in = OnceCell::new();
        let tokenizer =
            self.filter.tokenizer.unwrap_or_else(|| stand_in.get_or_init(Tokenizer::builtin));
        // There is no telling how many a filter will pass.
        let wanted = if self.flags.needs_tokenizer() { usize::MAX } else { self.wanted };
        let generated = generator.generate(tokenizer, self.flags.seed, wanted);
        let dataset = generated
            .and_then(|all| self.reader().take("generated", all))
            .map_err(|error| error.at(path.display()))?;
        if generator.print_stats && honour_print_stats {
            console::note(&profile_text(
                &profile(&dataset, Some(&TokenCache::new(tokenizer))),
                false,
            ));
        }
        Ok(dataset)
    }
}

pub fn profile(dataset: &Dataset, pieces: Option<&TokenCache>) -> Profile {
    let mut bar = WorkBar::new("counting tokens", false);
    Profile::of(dataset, pieces, |done, total| bar.show(done, total))
}

/// `@FILE` is the file's text without its last line ending.
pub fn text_or_file(given: &str) -> Result<String> {
    let Some(path) = given.strip_prefix('@') else { return Ok(given.to_owned()) };
    Ok(read_text(Path::new(path))?.replace("\r\n", "\n").trim_end_matches('\n').to_owned())
}
