//! A spec as a run saves and shows it.

use std::time::Duration;

use serde_json::{Map, Value, json};

use crate::base::text::{counted, name_of};
use crate::dialect::RequestOptions;
use crate::records::{Fingerprint, Settings};
use crate::spec::{JsonSource, RunSpec, Source, TextSource};
use crate::transport::{Address, HttpConfig, MASK, Secrets};

/// The spec without its secrets or prompts, which no run folder may hold.
pub fn masked(spec: &RunSpec, http: &HttpConfig, options: &RequestOptions) -> RunSpec {
    let secrets = Secrets::of(http);
    let mut spec = spec.clone();

    let server = &mut spec.server;
    server.url = http.address.masked();
    server.replica_urls = http.replicas.iter().map(|replica| replica.address.masked()).collect();
    server.api_key = http.api_key.as_ref().map(|_| MASK.to_owned());
    server.proxy = http.proxy.as_ref().map(|proxy| proxy.url.to_string());
    server.launch = server.launch.as_ref().map(|command| secrets.scrub(command));
    for (name, value) in &mut server.headers {
        if !Secrets::is_public_header(name) {
            *value = MASK.to_owned();
        }
    }
    if let Ok(Some(pages)) = spec.cache.metrics_pages() {
        spec.cache.metrics_urls = Some(pages.iter().map(Address::masked).collect());
    }

    if let Some(Source::Prompt(prompt)) = &mut spec.input.source {
        hide_text(prompt);
    }
    if let Some(prompt) = &mut spec.input.reading.system_prompt {
        hide_text(prompt);
    }
    if let Some(template) = &mut spec.input.reading.prompt_template {
        *template = length_of(template);
    }
    let scrubbed = |fields: &Map<String, Value>| {
        let mut value = Value::Object(fields.clone());
        secrets.scrub_json(&mut value);
        JsonSource::Value(value)
    };
    if let Some(extra_args) = &mut spec.request.extra_args {
        *extra_args = scrubbed(&options.extra_args);
    }
    if let Some(template) = &mut spec.request.query_template {
        *template = scrubbed(&options.query_template);
    }
    spec
}

fn hide_text(source: &mut TextSource) {
    if let TextSource::Text(text) = source {
        *text = length_of(text);
    }
}

/// This stands in for a prompt, as in `(16 characters)`.
fn length_of(prompt: &str) -> String {
    format!("({})", counted(prompt.chars().count(), "character"))
}

/// Nothing is masked here, so a spec that is to be saved goes through `masked` first.
pub fn settings(spec: &RunSpec) -> Settings {
    let RunSpec { input, server, load, request, cache, checks, output, display, .. } = spec;
    let reading = &input.reading;
    let sampling = &request.sampling;
    Settings {
        input_file: input.path().map(|path| path.display().to_string()),
        prompt: input.prompt().map(TextSource::to_string),
        model: input.model.clone(),
        tokenizer: input.tokenizer.clone(),
        format: reading.format.as_ref().map(name_of),
        strict: reading.strict,
        system_prompt: reading.system_prompt.as_ref().map(TextSource::to_string),
        max_turns: reading.max_turns,
        min_prompt_length: reading.min_prompt_length,
        max_prompt_length: reading.max_prompt_length,
        trace_scale: reading.trace_scale,
        prompt_template: reading.prompt_template.clone(),
        seed: reading.seed,
        repeat: input.repeat,
        fit_context: input.fit_context.as_ref().map(name_of),
        image_patch_size: input.image_patch_size,

        url: server.url.clone(),
        replica_url: server.replica_urls.clone(),
        route: server.route.as_ref().map(name_of),
        api: server.api.as_ref().map(name_of),
        served_model_name: server.served_model_name.clone().unwrap_or_default(),
        context_length: server.context_length,
        api_key: server.api_key.clone(),
        header: server.headers.iter().map(|(name, value)| format!("{name}: {value}")).collect(),
        affinity_header: server.affinity_header.clone(),
        ca_file: server.ca_file.as_ref().map(|path| path.display().to_string()),
        insecure: server.insecure,
        proxy: server.proxy.clone(),
        launch: server.launch.clone(),
        ready_timeout: server.ready_timeout.map(seconds),
        no_test_connection: !server.test_connection,
        connect_timeout: seconds(server.connect_timeout),
        read_timeout: server.read_timeout.map(seconds),
        request_timeout_sec: seconds(server.request_timeout),
        max_retries: server.max_retries,
        max_error_rate: server.max_error_rate,

        num_clients: load.num_clients,
        max_active_conversations: load.max_active_conversations,
        preset: load.preset.as_ref().map(name_of),
        users: load.users,
        start_at: load.start_at.as_ref().map(|range| range.value.to_string()),
        max_num_requests: load.max_num_requests.map(|requests| requests as u64),
        duration: load.duration.map(seconds),
        arrival_rate: load.arrival_rate,
        burstiness: load.burstiness.as_ref().map(|shape| shape.text.clone()),
        think_time: load.think_time.as_ref().map(|time| time.text.clone()),
        ramp_up: load.ramp_up.map(seconds),
        trace_speed: load.trace_speed,
        idle_cap: load.idle_cap.map(seconds),
        conversation_sampling: name_of(&load.conversation_sampling),
        request_rate: load.request_rate,
        warmup_step: load.warmup_step,
        warmup_max_tokens: load.warmup_max_tokens,
        no_early_stop: !load.early_stop,
        workers: load.workers,

        limit_min_tokens: request.min_tokens.number(),
        limit_max_tokens: request.max_tokens.number(),
        no_stream: !request.stream,
        send_conversation_id: request.send_conversation_id,
        chain_responses: request.chain_responses,
        history: name_of(&request.history),
        keep_reasoning: request.keep_reasoning,
        no_chat_template: !request.chat_template,
        extra_args: json_value(request.extra_args.as_ref()),
        query_template: json_value(request.query_template.as_ref()),
        temperature: sampling.temperature,
        top_p: sampling.top_p,
        top_k: sampling.top_k,
        frequency_penalty: sampling.frequency_penalty,
        presence_penalty: sampling.presence_penalty,
        repetition_penalty: sampling.repetition_penalty,
        logprobs: match sampling.top_logprobs {
            Some(alternatives) => json!(alternatives),
            None if sampling.logprobs => json!(true),
            None => Value::Null,
        },
        n_choices: sampling.n_choices.map(|choices| choices as u64),
        stop: sampling.stop.clone(),
        stop_token_ids: sampling.stop_token_ids.clone(),
        request_seed: sampling.request_seed,
        ignore_eos: sampling.ignore_eos,

        cache_block_size: cache.audit.cache_block_size,
        cache_sizes: cache.audit.cache_sizes.clone(),
        cache_isolation: cache.cache_isolation.as_ref().map(name_of),
        reset_cache: cache.reset_cache,
        reset_after_warmup: cache.reset_after_warmup,
        metrics_url: cache.metrics_urls.clone().unwrap_or_default(),
        replica_header: cache.replica_header.clone(),

        slo: checks.slo_texts(),
        goodput: checks.goodput.as_ref().map(|goodput| goodput.text.clone()),
        token_weights: checks.token_weights.as_ref().map(|weights| weights.text.clone()),
        gpus: checks.gpus,
        gpu_hour_cost: checks.gpu_hour_cost,
        verify_output: checks.verify_output,

        name: output.name.clone(),
        warmup_percentages: output.warmup_percentages.clone(),
        export: output.export.clone(),
        percentiles: output.percentiles.clone(),
        save_payloads: output.save_payloads,
        visualizer: output.visualizer.as_ref().map(name_of),
        verbose: display.verbose,
        debug: display.debug,
    }
}

/// One division gives the nearest float, so that `2.3s` is saved as 2.3.
fn seconds(time: Duration) -> f64 {
    time.as_nanos() as f64 / 1e9
}

fn json_value(source: Option<&JsonSource>) -> Value {
    match source {
        None => Value::Null,
        Some(JsonSource::Value(value)) => value.clone(),
        Some(JsonSource::Text(text)) => text.to_string().into(),
    }
}

/// The settings that bear on what is sent or on how it is judged. Sweep folders hold the result, so
/// it must stay the same for the same flags in every release.
pub fn fingerprinted_settings(spec: &RunSpec) -> Settings {
    Settings {
        // These change only what is shown.
        verbose: false,
        debug: false,
        name: None,
        export: Vec::new(),
        percentiles: Vec::new(),
        visualizer: None,
        // These may change between tries, and differ between machines.
        api_key: None,
        header: Vec::new(),
        ca_file: None,
        proxy: None,
        metrics_url: Vec::new(),
        ..settings(spec)
    }
}

pub fn fingerprint(settings: &Settings) -> Fingerprint {
    let mut fingerprint = Fingerprint::default();
    if let Value::Object(fields) = json!(settings) {
        for (name, value) in &fields {
            fingerprint.set(name, value);
        }
    }
    if settings.served_model_name.is_empty() {
        fingerprint.set("served_model_name", &Value::Null);
    }
    fingerprint
}
