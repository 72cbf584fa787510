//! A request's body with a marker for its history. From weakest to strongest it is made of the
//! defaults, the conversation's own fields, the query template, the flags and the extra arguments.

use serde_json::{Map, Value, json};

use super::placeholders::{fill_object, mentions};
use super::{Adaptation, Dialect, Fields, Lengths, RequestOptions, TurnRequest};

pub const HISTORY: &str = "\0convbench history\0";
pub const HISTORY_JSON: &[u8] = br#""\u0000convbench history\u0000""#;

const MAX_TOKENS: &str = "max_tokens";
const MAX_COMPLETION_TOKENS: &str = "max_completion_tokens";
/// Without these a request is no longer the same kind of request.
const ESSENTIAL: [&str; 9] = [
    "model",
    "messages",
    "prompt",
    "input",
    "parameters",
    "system",
    "stream",
    "result_format",
    "incremental_output",
];

pub struct Envelope(pub Map<String, Value>);

impl Envelope {
    pub(super) fn new(dialect: &dyn Dialect, options: &RequestOptions, ask: &TurnRequest) -> Self {
        let mut envelope = Self(fill_object(&options.query_template, options, ask));
        if is_whole_body(&options.query_template, dialect) {
            envelope.settings().extend(options.sampling.clone());
        } else {
            let (defaults, given) = fields(options, ask.lengths);
            let mut template = envelope;
            template.settings().retain(|name, _| !given.contains_key(name));
            let mut fields: Fields =
                defaults.into_iter().chain(ask.own_fields()).chain(given).collect();
            fields.retain(|name, value| !value.is_null() && dialect.takes(name));
            envelope = Self(dialect.arrange(fields));
            let marker = dialect
                .history_place()
                .iter()
                .rev()
                .fold(json!(HISTORY), |inner, key| json!({*key: inner}));

            for layer in [&template.0, marker.as_object().expect("a place has a key")] {
                merge(&mut envelope.0, layer);
            }
        }
        if options.send_conversation_id {
            envelope.0.insert("conversation_id".into(), ask.conversation_id.into());
        }
        envelope.adapt(&options.adaptations);
        merge(&mut envelope.0, &options.extra_args);
        envelope.reconcile();
        envelope
    }

    /// Where the sampling fields are: DashScope nests them.
    fn settings(&mut self) -> &mut Map<String, Value> {
        match self.0.get("parameters").is_some_and(Value::is_object) {
            true => self.0["parameters"].as_object_mut().expect("it is an object"),
            false => &mut self.0,
        }
    }

    fn adapt(&mut self, adaptations: &[Adaptation]) {
        for adaptation in adaptations {
            let removed = self
                .settings()
                .shift_remove(adaptation.field())
                .or_else(|| self.0.shift_remove(adaptation.field()));
            if let (Adaptation::UseMaxCompletionTokens, Some(limit)) = (adaptation, removed) {
                self.settings().insert(MAX_COMPLETION_TOKENS.into(), limit);
            }
        }
    }

    /// Servers refuse some pairs of fields, which the layers above could have brought together.
    fn reconcile(&mut self) {
        if self.0.get("stream") != Some(&Value::Bool(true)) {
            self.0.shift_remove("stream_options");
        }
        if self.0.contains_key(MAX_COMPLETION_TOKENS) {
            self.0.shift_remove(MAX_TOKENS);
        }
        if let Lengths { min: Some(min), max: Some(max) } = self.lengths()
            && min > max
        {
            self.settings().insert("min_tokens".into(), max.into());
        }
    }

    /// The lengths that are asked for in the end.
    pub fn lengths(&mut self) -> Lengths {
        let settings = self.settings();
        let length = |name: &str| settings.get(name)?.as_u64()?.try_into().ok();
        Lengths {
            min: length("min_tokens"),
            max: length(MAX_COMPLETION_TOKENS).or(length(MAX_TOKENS)),
        }
    }

    /// The changes that are left to try on a server that refuses this body.
    pub fn possible_adaptations(mut self, options: &RequestOptions) -> Vec<Adaptation> {
        let mut names: Vec<String> = self.settings().keys().cloned().collect();
        names.extend(self.0.keys().cloned());
        names.sort();
        names.dedup();
        let is_users_own = |name: &String| {
            options.extra_args.contains_key(name) || options.query_template.contains_key(name)
        };
        let adaptation = |name: String| {
            if name == MAX_TOKENS {
                Adaptation::UseMaxCompletionTokens
            } else {
                Adaptation::Omit(name)
            }
        };
        let optional = names
            .into_iter()
            .filter(|name| !ESSENTIAL.contains(&name.as_str()) && !is_users_own(name));
        optional
            .map(adaptation)
            .filter(|adaptation| !options.adaptations.contains(adaptation))
            .collect()
    }
}

/// The defaults, and what flags have set.
fn fields(options: &RequestOptions, lengths: Lengths) -> (Fields, Fields) {
    let named = |(name, value): (&str, Value)| (name.to_owned(), value);
    let mut defaults = Fields::from_iter(
        [
            ("model", json!(options.model)),
            ("temperature", json!(0)),
            ("seed", json!(0)),
            ("stream", json!(options.stream)),
            ("stream_options", json!({"include_usage": true})),
        ]
        .map(named),
    );
    let mut given = options.sampling.clone();
    if !options.stream {
        given.insert("stream".into(), json!(false));
    }
    let lengths = [("min_tokens", json!(lengths.min)), (MAX_TOKENS, json!(lengths.max))].map(named);
    if options.lengths_are_given { &mut given } else { &mut defaults }.extend(lengths);
    (defaults, given)
}

/// JSON merge patch: objects merge, null removes, and anything else replaces.
fn merge(target: &mut Map<String, Value>, patch: &Map<String, Value>) {
    for (key, value) in patch {
        match (target.get_mut(key), value) {
            (_, Value::Null) => drop(target.shift_remove(key)),
            (Some(Value::Object(inner)), Value::Object(patch)) => merge(inner, patch),
            _ => drop(target.insert(key.clone(), value.clone())),
        }
    }
}

/// A template that puts the prompt in a place of its own is for a server with its own body.
pub(super) fn is_whole_body(template: &Map<String, Value>, dialect: &dyn Dialect) -> bool {
    let (first, rest) = dialect.history_place().split_first().expect("a place has a key");
    let usual_place = rest.iter().fold(template.get(*first), |value, key| value?.get(key));
    usual_place.is_none()
        && ["p", "messages"].iter().any(|name| template.values().any(|value| mentions(value, name)))
}
