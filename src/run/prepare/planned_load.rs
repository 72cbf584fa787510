//! The model, the input and the plan, made in the order that finds a mistake soonest.

use super::context::Context;
use super::model::NamedModel;
use super::server::ServerSetup;
use super::source::{self, length_rule};
use super::{plan, shard};
use crate::base::error::{Error, Result};
use crate::dialect::{Codec, TurnRequest};
use crate::input::{FitAll, Input};
use crate::model::Model;
use crate::plan::Plan;
use crate::records::{Fingerprint, InputInfo};
use crate::report::{WorkBar, console};
use crate::run::session::Session;
use crate::server::ServerInfo;
use crate::spec::RunSpec;
use crate::workload::{Workload, sample_of_roles};

/// What is to be sent, as far as it can be known without probing the server.
pub struct PlannedLoad {
    pub model: Model,
    /// It describes the whole run's input, of which a shard sends a part.
    pub input: InputInfo,
    pub whole_plan: Plan,
    /// The workload and the plan are this shard's own.
    pub workload: Workload,
    pub plan: Plan,
    /// It must be the same in all shards.
    pub shard_fingerprint: Fingerprint,
    pub early_stop_waived: bool,
    pub num_workers: usize,
}

/// Whether the server may be asked for a model or a context that the spec does not give.
pub enum ServerAccess<'a> {
    Allowed(&'a Session),
    Offline,
}

pub fn plan_load(
    spec: &RunSpec,
    setup: &mut ServerSetup,
    access: ServerAccess,
) -> Result<PlannedLoad> {
    let (model, early_input) = model_and_input(spec, setup, &access)?;
    let tokenizer = model.tokenizer();
    let (mut workload, input) = read_workload(spec, setup, &access, &model, early_input)?;
    let whole_plan = plan::whole_plan(spec, &workload)?;
    let mut shard_fingerprint = Fingerprint::default();
    if let Some(own_shard) = spec.load.shard {
        shard::check_plan(&whole_plan, own_shard)?;
        shard_fingerprint = shard::fingerprint_of_run(spec, &setup.options, tokenizer, &workload);
    }

    workload.keep_share(spec.load.own_shard(), spec.input.repeat);
    let mut bar = WorkBar::new("measuring answers", !spec.display.progress);
    let on_progress = |done, total| bar.show(done, total);
    length_rule(spec).measure_answers(&mut workload.conversations, tokenizer, on_progress)?;
    let mut plan = whole_plan.share(spec.load.own_shard());
    let early_stop_waived = plan.early_stop && plan::can_meet_count(&plan, &spec.load, &workload);
    if early_stop_waived {
        plan.early_stop = false;
    }
    plan::enter_users(spec, &plan, &mut workload);
    let num_workers = plan::num_workers(&spec.load, &plan)?;
    if spec.server.chosen_api().renders_prompt() {
        let codec = Codec::new(setup.options.clone())?;
        if let Some(sample) = sample_of_roles(&workload.conversations) {
            let history = [codec.encode(&sample.messages)];
            if codec.body(&TurnRequest { history: &history, ..TurnRequest::default() }).is_err() {
                setup.alternate_traced_roles(&mut workload);
            }
        }
        workload.check_renders(&codec)?;
    }
    setup.cancel.check()?;
    Ok(PlannedLoad {
        model,
        input,
        whole_plan,
        workload,
        plan,
        shard_fingerprint,
        early_stop_waived,
        num_workers,
    })
}

/// Loads the model, and reads the input too if that needs nothing of the server.
fn model_and_input(
    spec: &RunSpec,
    setup: &mut ServerSetup,
    access: &ServerAccess,
) -> Result<(Model, Option<Input>)> {
    let named = NamedModel::from_spec(spec)?;
    // A mistake in the input should not have to wait for a server that is starting. Only a filter on
    // length makes the reading wait, for the server's context or the tokenizer of its model.
    let mut early_input = None;
    let has_what_filters_need = named.is_some() || !spec.input.reading.needs_tokenizer();
    if has_what_filters_need && spec.input.fit_context.is_none() {
        let tokenizer = named.as_ref().and_then(|named| named.model.tokenizer());
        early_input = Some(source::read(spec, tokenizer, None)?);
    }
    let named = match (named, access) {
        (Some(named), _) => named,
        (None, ServerAccess::Allowed(session)) => {
            setup.start(session)?;
            NamedModel::from_server(spec, &setup.ask_for_models()?)?
        }
        (None, ServerAccess::Offline) => NamedModel::unnamed(spec)?,
    };
    setup.cancel.check()?;
    setup.options.model.clone_from(&named.name);
    setup.options.chat_template = named.template_for_requests(spec)?;
    setup.warnings.extend(named.warnings());
    Ok((named.model, early_input))
}

fn read_workload(
    spec: &RunSpec,
    setup: &mut ServerSetup,
    access: &ServerAccess,
    model: &Model,
    early_input: Option<Input>,
) -> Result<(Workload, InputInfo)> {
    let tokenizer = model.tokenizer();
    let Some(mode) = spec.input.fit_context else {
        let input = match early_input {
            Some(input) => input,
            None => source::read(spec, tokenizer, None)?,
        };
        return source::workload(spec, input, tokenizer, None);
    };
    let context = Context::new(spec, context_to_fit(spec, setup, access)?, model, &setup.options)?;
    let fit: &FitAll = &|conversations, notes| context.fit_all(conversations, mode, notes);
    source::workload(spec, source::read(spec, tokenizer, Some(fit))?, tokenizer, Some(fit))
}

fn context_to_fit(spec: &RunSpec, setup: &mut ServerSetup, access: &ServerAccess) -> Result<u64> {
    if let Some(tokens) = spec.server.context_length {
        return Ok(tokens);
    }
    let unknown = |why: &str| {
        Error::usage(format!("--fit-context needs the length of the context, and {why}"))
            .hint("give it with --context-length")
    };
    let ServerAccess::Allowed(session) = access else {
        return Err(unknown("a dry run does not ask the server"));
    };
    setup.start(session)?;
    let server = setup.ask_for_models()?;
    server.context_of(&setup.options.model).ok_or_else(|| unknown("the server states none"))
}

pub fn warn_of_context(
    spec: &RunSpec,
    setup: &mut ServerSetup,
    server: &ServerInfo,
    load: &PlannedLoad,
) -> Result<()> {
    let stated = server.context_of(&setup.options.model);
    let Some(tokens) = spec.server.context_length.into_iter().chain(stated).min() else {
        return Ok(());
    };
    let context = Context::new(spec, tokens, &load.model, &setup.options)?;
    let warning = match spec.input.fit_context {
        Some(_) => context.warning_after_fitting(),
        None => context.warning(load.workload.first_pass(), &load.plan, server.shortens_answers()),
    };
    if let Some(warning) = warning {
        if spec.display.progress {
            console::warning(warning.code, &warning.message);
        }
        setup.warnings.push(warning);
    }
    Ok(())
}
