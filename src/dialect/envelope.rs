//! A request's body, with a marker where its history goes.
//!
//! The body is made of layers. From weakest to strongest, they are the defaults, the conversation's
//! own fields, the query template, the flags and the extra arguments.

use bytes::Bytes;
use serde_json::{Map, Value, json};

use super::adaptation::Adaptation;
use super::api::Api;
use super::options::RequestOptions;
use super::placeholders::{self, HISTORY_MARKER};
use super::responses::{MAX_OUTPUT_TOKENS, PREVIOUS_RESPONSE_ID};
use super::turn_request::{Lengths, TurnRequest};
use super::wire_format::{Fields, WireFormat};

const MIN_TOKENS: &str = "min_tokens";
const MAX_TOKENS: &str = "max_tokens";
const MAX_COMPLETION_TOKENS: &str = "max_completion_tokens";
/// The key under which a body may nest its sampling fields. DashScope's does, and so can a query
/// template for any API.
const NESTED_SETTINGS: &str = "parameters";

pub struct Envelope {
    fields: Map<String, Value>,
}

impl Envelope {
    pub fn new(format: &dyn WireFormat, options: &RequestOptions, request: &TurnRequest) -> Self {
        let mut template =
            Self { fields: placeholders::fill_object(&options.query_template, options, request) };
        let mut envelope = if is_whole_body(&options.query_template, format) {
            template.settings_mut().extend(options.openai_fields.clone());
            template
        } else {
            Self::in_api_layout(template, format, options, request)
        };
        if options.send_conversation_id {
            envelope.fields.insert("conversation_id".into(), request.conversation_id.into());
        }
        if let Some(id) = request.previous_response_id {
            envelope.fields.insert(PREVIOUS_RESPONSE_ID.into(), id.into());
        }
        for adaptation in &options.adaptations {
            envelope.adapt(adaptation);
        }
        merge(&mut envelope.fields, &options.extra_args);
        envelope.resolve_conflicts();
        envelope
    }

    /// Makes the API's usual body from every layer but the extra arguments.
    fn in_api_layout(
        mut template: Self,
        format: &dyn WireFormat,
        options: &RequestOptions,
        request: &TurnRequest,
    ) -> Self {
        let from_flags = flag_fields(options, request.lengths);
        // The template is merged after the flags, so it must first lose whatever they set.
        template.settings_mut().retain(|name, _| !from_flags.contains_key(name));

        let mut fields = default_fields(options, request.lengths);
        fields.extend(request.conversation_fields());
        fields.extend(from_flags);
        if options.has_adaptation(Adaptation::ChooseNoTool) && fields.contains_key("tools") {
            fields.insert("tool_choice".into(), "none".into());
        }
        fields.retain(|name, value| !value.is_null() && format.supports(name));

        let mut fields = format.translate_fields(fields);
        merge(&mut fields, &template.fields);
        merge(&mut fields, &history_marker_at(format.history_keys()));
        Self { fields }
    }

    /// The object that holds the sampling fields: the nested one if there is one, or else the body.
    fn settings(&self) -> &Map<String, Value> {
        match self.fields.get(NESTED_SETTINGS) {
            Some(Value::Object(nested)) => nested,
            _ => &self.fields,
        }
    }

    fn settings_mut(&mut self) -> &mut Map<String, Value> {
        if self.fields.get(NESTED_SETTINGS).is_some_and(Value::is_object) {
            self.fields[NESTED_SETTINGS].as_object_mut().expect("it is an object")
        } else {
            &mut self.fields
        }
    }

    fn adapt(&mut self, adaptation: &Adaptation) {
        let Some(field) = adaptation.field() else { return };
        let removed =
            self.settings_mut().shift_remove(field).or_else(|| self.fields.shift_remove(field));
        if *adaptation == Adaptation::UseMaxCompletionTokens
            && let Some(limit) = removed
        {
            self.settings_mut().insert(MAX_COMPLETION_TOKENS.into(), limit);
        }
    }

    /// Servers refuse some pairs of fields, which different layers could have brought together.
    fn resolve_conflicts(&mut self) {
        if self.fields.get("stream") != Some(&Value::Bool(true)) {
            self.fields.shift_remove("stream_options");
        }
        if self.fields.contains_key(MAX_COMPLETION_TOKENS) {
            self.fields.shift_remove(MAX_TOKENS);
        }
        if let Lengths { min: Some(min), max: Some(max) } = self.lengths()
            && min > max
        {
            self.settings_mut().insert(MIN_TOKENS.into(), max.into());
        }
    }

    pub fn to_json(&self) -> Bytes {
        serde_json::to_vec(&self.fields).expect("JSON values serialise").into()
    }

    /// The lengths that the body asks for once all the layers are in it.
    pub fn lengths(&self) -> Lengths {
        let settings = self.settings();
        let length = |name: &str| settings.get(name)?.as_u64()?.try_into().ok();
        Lengths {
            min: length(MIN_TOKENS),
            max: length(MAX_COMPLETION_TOKENS).or(length(MAX_TOKENS)).or(length(MAX_OUTPUT_TOKENS)),
        }
    }

    /// An adaptation for each field of this body that a request could do without.
    pub fn field_adaptations(&self, options: &RequestOptions) -> Vec<Adaptation> {
        let mut names: Vec<&String> = self.settings().keys().chain(self.fields.keys()).collect();
        names.sort();
        names.dedup();

        let mut adaptations = Vec::new();
        for name in names {
            let is_from_user =
                options.extra_args.contains_key(name) || options.query_template.contains_key(name);
            // A query template can give a body the layout of any API, so every API's needs count.
            if is_from_user || Api::any_requires(name) || name == "tools" {
                continue;
            }
            if name == MAX_TOKENS {
                adaptations.push(Adaptation::UseMaxCompletionTokens);
            } else {
                adaptations.push(Adaptation::Omit(name.clone()));
            }
        }
        adaptations
    }
}

/// The fields that are sent unless a stronger layer sets them.
fn default_fields(options: &RequestOptions, lengths: Lengths) -> Fields {
    let mut fields = Fields::new();
    fields.insert("model".into(), json!(options.model));
    fields.insert("temperature".into(), json!(0));
    if !options.omits_default_seed {
        fields.insert("seed".into(), json!(0));
    }
    fields.insert("stream".into(), json!(options.stream));
    fields.insert("stream_options".into(), json!({"include_usage": true}));
    if !options.lengths_are_given {
        insert_lengths(&mut fields, lengths);
    }
    fields
}

/// The fields that flags have set.
fn flag_fields(options: &RequestOptions, lengths: Lengths) -> Fields {
    let mut fields = options.openai_fields.clone();
    if !options.stream {
        fields.insert("stream".into(), json!(false));
    }
    if options.lengths_are_given {
        insert_lengths(&mut fields, lengths);
    }
    fields
}

/// An absent bound is inserted as null, so that it also removes a weaker layer's bound.
fn insert_lengths(fields: &mut Fields, lengths: Lengths) {
    fields.insert(MIN_TOKENS.into(), json!(lengths.min));
    fields.insert(MAX_TOKENS.into(), json!(lengths.max));
}

/// Nests the history's marker under these keys, as in `{"input": {"messages": MARKER}}`.
fn history_marker_at(keys: &[&str]) -> Map<String, Value> {
    let (first, rest) = keys.split_first().expect("the history has a key");
    let value =
        if rest.is_empty() { HISTORY_MARKER.into() } else { history_marker_at(rest).into() };
    let mut object = Map::new();
    object.insert(first.to_string(), value);
    object
}

/// Applies a JSON merge patch: objects merge, null removes, and anything else replaces.
fn merge(target: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        if value.is_null() {
            target.shift_remove(key);
        } else if let Value::Object(inner_patch) = value
            && let Some(Value::Object(inner_target)) = target.get_mut(key)
        {
            merge(inner_target, inner_patch);
        } else {
            target.insert(key.clone(), value.clone());
        }
    }
}

/// Whether a query template is the whole body. It is if it puts the prompt somewhere other than
/// where the API does, because it is then meant for a server with a layout of its own.
pub fn is_whole_body(template: &Map<String, Value>, format: &dyn WireFormat) -> bool {
    value_at(template, format.history_keys()).is_none()
        && (placeholders::is_used(template, "p") || placeholders::is_used(template, "messages"))
}

/// Follows the keys through nested objects.
fn value_at<'a>(object: &'a Map<String, Value>, keys: &[&str]) -> Option<&'a Value> {
    let (first, rest) = keys.split_first().expect("the history has a key");
    let mut value = object.get(*first)?;
    for key in rest {
        value = value.get(key)?;
    }
    Some(value)
}
