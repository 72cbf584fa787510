//! Sentences on how the audit was made, and how far it can be trusted.

use crate::analysis::Cache;
use crate::analysis::cache::ModelKind;
use crate::base::text::{counted, grouped};
use crate::prefix::TemplateSource;
use crate::report::format::{figure, percent};

pub fn method(cache: &Cache) -> Vec<String> {
    let Some(audit) = &cache.audit else {
        return vec![String::from(
            "There is no audit: it takes a tokenizer, every shard, and a run that was not stopped \
             at once.",
        )];
    };

    let template = match audit.template {
        TemplateSource::Model => "the model's chat template".to_owned(),
        TemplateSource::Assumed => match &audit.template_problem {
            Some(problem) => format!("ChatML for a chat template, as {problem}"),
            None => "ChatML for a chat template".into(),
        },
        TemplateSource::Server => {
            "the server's own tokens, as local ones were missing or differed".into()
        }
        TemplateSource::None => "no chat template".into(),
    };
    let mut opening =
        format!("The audit used blocks of {} and {template}.", counted(audit.block_size, "token"));
    if let Some(mean) = audit.mean_difference_tokens {
        opening += &format!(
            " It is approximate: in {} of {} the server counted other input tokens, {} {} on \
             average. Check that -m has the server's tokenizer and template.",
            grouped(audit.requests_differing as u64),
            counted(audit.requests_compared, "request"),
            figure(mean.abs()),
            if mean < 0.0 { "fewer" } else { "more" }
        );
    } else if audit.requests_compared > 0 && audit.template != TemplateSource::Server {
        opening += " Its token counts equal the server's.";
    }

    let mut sentences = vec![opening];
    sentences.extend(model(cache));
    if audit.requests_skipped > 0 {
        sentences.push(format!(
            "It leaves out {} that the template or tokenizer refused.",
            counted(audit.requests_skipped, "request")
        ));
    }
    if let Some(step) = audit.hit_step {
        sentences.push(format!(
            "Hits came in steps of {step} tokens. For an exact ideal, pass --cache-block-size \
             {step} to a run or to `convbench report`."
        ));
    }
    sentences
}

/// Names the model that explains the run, and says how well it does.
fn model(cache: &Cache) -> Option<String> {
    let model = cache.model.as_ref()?;
    let name = match model.kind {
        ModelKind::BlockPool => "a pool of blocks".to_owned(),
        ModelKind::RadixTree => "a radix tree".to_owned(),
        ModelKind::Checkpoints => "a pool with checkpoints".to_owned(),
        ModelKind::ChunkedTier => {
            format!("a pool above a tier with chunks of {} tokens", model.chunk_tokens?)
        }
        ModelKind::Slots => "a cache for each slot".to_owned(),
        ModelKind::Expiry => "a cache that expires".to_owned(),
    };
    Some(format!(
        "Its model, {name}, reproduces the cached tokens of {} of requests to within a block.",
        percent(cache.explained_share?)
    ))
}
