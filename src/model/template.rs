//! A model's chat template, rendered as Python's transformers renders it.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::python;
use crate::base::conversation::Message;

// The templates are registered under these names, which appear in their error messages.
const NAME: &str = "chat template";
const NAME_WITH_TOOLS: &str = "chat template for tools";
/// The limit that ends a template that loops forever. It is thousands of times the steps that a
/// long history takes.
const MAX_STEPS: u64 = 200_000_000;

/// A template's source, in a form that can be sent to a worker.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChatTemplate {
    source: String,
    /// The second template that some models keep for requests with tools.
    source_with_tools: Option<String>,
    /// The tokens that templates use by name, such as `bos_token`.
    special_tokens: Map<String, Value>,
    /// The token that the server's tokenizer puts before any prompt, so that the prompt's text must
    /// not start with it too.
    added_by_server: Option<String>,
}

/// A compiled chat template.
pub struct Renderer {
    environment: Environment<'static>,
    added_by_server: Option<String>,
}

/// A message as a template sees it. It is made once, however many requests hold it.
#[derive(Clone)]
pub struct TemplateMessage(minijinja::Value);

impl ChatTemplate {
    /// Finds the template in `config`, which is the model's `tokenizer_config.json`. The text of
    /// `chat_template.jinja` wins if the model has that file. `is_added` tells whether the server's
    /// tokenizer puts a given token before every prompt.
    pub fn find(
        config: &Value,
        jinja_file: Option<String>,
        is_added: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let entry = &config["chat_template"];
        let mut source_with_tools = None;
        let source = if let Some(source) = jinja_file {
            source
        } else if let Some(source) = entry.as_str() {
            source.to_owned()
        } else {
            source_with_tools = named_template(entry, "tool_use");
            named_template(entry, "default")?
        };

        let special_tokens = special_tokens(config);
        let added_by_server = match special_tokens.get("bos_token") {
            Some(Value::String(token)) if is_added(token) => Some(token.clone()),
            _ => None,
        };
        Some(Self { source, source_with_tools, special_tokens, added_by_server })
    }

    pub fn compile(&self) -> Result<Renderer, String> {
        let mut environment = transformers_environment().map_err(|error| error.to_string())?;
        for (name, token) in &self.special_tokens {
            environment.add_global(name.clone(), Serde(token));
        }
        let with_tools = self.source_with_tools.as_ref().unwrap_or(&self.source);
        for (name, source) in [(NAME, &self.source), (NAME_WITH_TOOLS, with_tools)] {
            let source = without_generation_tags(&source.replace("\r\n", "\n"));
            environment.add_template_owned(name, source).map_err(|error| error.to_string())?;
        }
        Ok(Renderer { environment, added_by_server: self.added_by_server.clone() })
    }
}

/// Looks a template up in a config that lists several, each with a name.
fn named_template(templates: &Value, name: &str) -> Option<String> {
    let entry = templates.as_array()?.iter().find(|entry| entry["name"] == name)?;
    entry["template"].as_str().map(str::to_owned)
}

/// The texts of a config's `*_token` entries. Each is a string, or an object with a `content`.
fn special_tokens(config: &Value) -> Map<String, Value> {
    let mut tokens = Map::new();
    let Some(entries) = config.as_object() else { return tokens };
    for (key, value) in entries {
        if key.ends_with("_token")
            && let Some(text) = value.as_str().or(value["content"].as_str())
        {
            tokens.insert(key.clone(), text.into());
        }
    }
    tokens
}

/// An environment with the settings and functions that transformers gives a chat template.
fn transformers_environment() -> Result<Environment<'static>, minijinja::Error> {
    let mut environment = Environment::new();
    environment.set_syntax(SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build()?);
    environment.set_fuel(Some(MAX_STEPS));
    environment.set_auto_escape_callback(|_| AutoEscape::None);
    python::imitate(&mut environment);
    environment.add_function("raise_exception", raise_exception);
    // The time is fixed, or a run that passes midnight would change every prompt's opening.
    let now = jiff::ZonedDateTime::now();
    environment
        .add_function("strftime_now", move |format: String| now.strftime(&format).to_string());
    Ok(environment)
}

fn raise_exception(message: String) -> Result<(), minijinja::Error> {
    Err(python::invalid_operation(message))
}

impl From<&Message> for TemplateMessage {
    /// Prepares a message as servers do: its content is text, and a tool call's arguments are an
    /// object.
    fn from(message: &Message) -> Self {
        let mut fields = serde_json::json!(message);
        fields["content"] = message.text().into();
        if let Some(reasoning) = &message.reasoning_content {
            // Templates know the reasoning by any of three names, one being `reasoning_content`.
            fields["thinking"] = reasoning.as_str().into();
            fields["reasoning"] = reasoning.as_str().into();
        }
        if let Some(Value::Array(calls)) = fields.get_mut("tool_calls") {
            for call in calls {
                parse_arguments(call);
            }
        }
        Self(Serde(fields).into())
    }
}

/// Replaces a tool call's arguments with their parsed form, if they are a string of valid JSON.
fn parse_arguments(call: &mut Value) {
    if let Some(arguments) = call.pointer_mut("/function/arguments")
        && let Some(text) = arguments.as_str()
        && let Ok(parsed) = serde_json::from_str(text)
    {
        *arguments = parsed;
    }
}

impl Renderer {
    /// Renders the messages, up to where the assistant's next answer starts. `variables` are
    /// `tools` and any others that the request gives the template.
    pub fn render(
        &self,
        messages: &[TemplateMessage],
        variables: &Map<String, Value>,
    ) -> Result<String, String> {
        let none = minijinja::Value::from(());
        let mut context: BTreeMap<&str, minijinja::Value> = BTreeMap::new();
        context.insert("add_generation_prompt", true.into());
        context.insert("tools", none.clone());
        context.insert("documents", none);
        for (name, value) in variables {
            context.insert(name, Serde(value).into());
        }
        context.insert("messages", messages.iter().map(|message| message.0.clone()).collect());

        let name = if variables.contains_key("tools") { NAME_WITH_TOOLS } else { NAME };
        let template = self.environment.get_template(name).map_err(|error| error.to_string())?;
        template.render(context).map_err(|error| error.to_string())
    }

    /// The token that the server's tokenizer puts before a text completion's prompt. It is empty if
    /// there is no such token.
    pub fn added_by_server(&self) -> &str {
        self.added_by_server.as_deref().unwrap_or("")
    }
}

/// Replaces the `{% generation %}` tags, which mark text for training, with an `if true` block.
/// That keeps their effect on whitespace.
fn without_generation_tags(source: &str) -> String {
    let mut pieces = source.split("{%");
    let mut plain = pieces.next().unwrap_or("").to_owned();
    for piece in pieces {
        let tag = piece.split("%}").next().unwrap_or("").trim_matches(['-', '+', ' ']);
        plain += "{%";
        match tag {
            "generation" => plain += &piece.replacen(tag, "if true", 1),
            "endgeneration" => plain += &piece.replacen(tag, "endif", 1),
            _ => plain += piece,
        }
    }
    plain
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::base::conversation::Role;

    fn compile(source: &str) -> Result<Renderer, String> {
        let config = json!({"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": [{"name": "default", "template": source}]});
        ChatTemplate::find(&config, None, |_| false).unwrap().compile()
    }

    fn render(source: &str) -> Result<String, String> {
        let messages = [Message::new(Role::User, " a<é> "), Message::new(Role::Assistant, "b")];
        compile(source)?.render(&messages.each_ref().map(Into::into), &Map::new())
    }

    #[test]
    fn templates_render_as_in_transformers() {
        let cases = [
            (
                "{% for m in messages %}\n  {% if loop.index > 1 %}{% break %}{% endif %}\n[{{ \
                 m.content.strip() }}]\n{% endfor %}",
                "[a<é>]\n",
            ),
            ("{{ messages[0] | tojson }}", r#"{"role": "user", "content": " a<é> "}"#),
            (
                "{{ messages[0] | tojson(ensure_ascii=true, sort_keys=true, separators=[',', \
                 ':']) }}",
                r#"{"content":" a<\u00e9> ","role":"user"}"#,
            ),
            ("{{ [1] | tojson(indent=2) }}", "[\n  1\n]"),
            ("x {%- generation -%} {{ eos_token }}{% endgeneration %}\ny", "x</s>y"),
            (
                "{{ bos_token }}{% if add_generation_prompt and tools is none %}go{% endif %}",
                "<s>go",
            ),
            ("{{ strftime_now('%Y') | length }}", "4"),
            (
                "{{ tools is iterable }}\r\n{{ 0.00001 }} {{ [1e16, 0.5] | tojson }}",
                "False\n1e-05 [1e+16, 0.5]",
            ),
        ];
        for (source, expected) in cases {
            assert_eq!(render(source).unwrap(), expected);
        }
    }

    #[test]
    fn a_template_can_refuse() {
        assert!(
            render("{{ raise_exception('roles must alternate') }}")
                .unwrap_err()
                .contains("roles must alternate")
        );
    }
}
