//! Reading an input as a `ReadingSpec` says, for a run or for a command that needs no server.

use std::path::Path;

use crate::analysis::Profile;
use crate::base::error::Result;
use crate::input::{Dataset, Filter, Generator, Input, PromptTemplate, Reader, ReadingRule};
use crate::model::{TokenCache, Tokenizer};
use crate::report::{WorkBar, console, profile_text};
use crate::spec::ReadingSpec;

pub struct InputReader<'a> {
    spec: &'a ReadingSpec,
    rule: ReadingRule,
    pub filter: Filter<'a>,
    /// Reading stops after this many conversations.
    wanted: usize,
    /// A generator config may ask for its statistics to be printed.
    pub may_print_stats: bool,
}

impl<'a> InputReader<'a> {
    pub fn new(
        spec: &'a ReadingSpec,
        tokenizer: Option<&'a Tokenizer>,
        wanted: usize,
    ) -> Result<Self> {
        spec.check()?;
        let mut filter = Filter {
            trace_scale: spec.trace_scale,
            max_messages: spec.max_turns,
            min_prompt_len: spec.min_prompt_length,
            max_prompt_len: spec.max_prompt_length,
            tokenizer,
            ..Filter::default()
        };
        if let Some(source) = &spec.system_prompt {
            filter.system_prompt =
                Some(source.read().map_err(|error| error.at("--system-prompt"))?);
        }
        let template = spec.prompt_template.as_deref().map(PromptTemplate::parse).transpose()?;
        let rule = ReadingRule { format: spec.format, template, strict: spec.strict };
        Ok(Self { spec, rule, filter, wanted, may_print_stats: true })
    }

    pub(super) fn reader(&self) -> Reader<'a> {
        Reader::new(self.rule.clone(), self.filter.clone(), self.wanted)
    }

    pub fn dataset(&self, path: &Path) -> Result<Dataset> {
        match self.reader().read(path)? {
            Input::Dataset(dataset) => Ok(dataset),
            Input::Generator(generator) => self.generate(&generator, path),
        }
    }

    /// Without a tokenizer, sizes are those of the built-in one.
    pub(super) fn generate(&self, generator: &Generator, path: &Path) -> Result<Dataset> {
        let tokenizer = match self.filter.tokenizer {
            Some(tokenizer) => tokenizer,
            None => &Tokenizer::builtin(),
        };
        // There is no telling how many a filter will pass.
        let may_skip = self.spec.needs_tokenizer() || self.filter.fit.is_some();
        let wanted = if may_skip { usize::MAX } else { self.wanted };
        let dataset = generator
            .generate(tokenizer, self.spec.seed, wanted)
            .and_then(|generated| self.reader().take("generated", generated))
            .map_err(|error| error.at(path.display()))?;
        if generator.print_stats && self.may_print_stats {
            let profile = profile(&dataset, Some(&TokenCache::new(tokenizer)));
            console::note(&profile_text(&profile, false));
        }
        Ok(dataset)
    }
}

pub fn profile(dataset: &Dataset, tokens: Option<&TokenCache>) -> Profile {
    let mut bar = WorkBar::new("counting tokens", false);
    Profile::of(dataset, tokens, |done, total| bar.show(done, total))
}
