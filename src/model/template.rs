//! A model's chat template, rendered as Python's transformers renders it.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value};

use super::python;
use super::template_message::{self, TemplateMessage, TemplateNeeds};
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
    needs: TemplateNeeds,
    added_by_server: Option<String>,
}

impl ChatTemplate {
    /// Finds the template in `config`, which has the entries of the model's `tokenizer_config.json`.
    /// `is_added` tells whether the server's tokenizer puts a given token before every prompt.
    pub fn find(config: &Value, is_added: impl Fn(&str) -> bool) -> Option<Self> {
        let entry = &config["chat_template"];
        let mut source_with_tools = None;
        let source = if let Some(source) = entry.as_str() {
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
        let needs = TemplateNeeds::of(&self.source);
        Ok(Renderer { environment, needs, added_by_server: self.added_by_server.clone() })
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

impl Renderer {
    pub fn prepare(&self, message: &Message) -> TemplateMessage {
        TemplateMessage::new(message, self.needs)
    }

    /// Renders the messages, up to where the assistant's next answer starts. `variables` are
    /// `tools` and any others that the request gives the template.
    pub fn render(
        &self,
        messages: &[TemplateMessage],
        variables: &Map<String, Value>,
    ) -> Result<String, String> {
        // Some templates take a call's arguments only as a string, or refuse reasoning beside text.
        self.render_list(template_message::as_prepared(messages), variables).or_else(|error| {
            self.render_list(template_message::as_sent(messages), variables).map_err(|_| error)
        })
    }

    fn render_list(
        &self,
        messages: minijinja::Value,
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
        if let Some(tools) = variables.get("tools") {
            context.insert("tools", Serde(template_message::in_standard_order(tools)).into());
        }
        context.insert("messages", messages);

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
        ChatTemplate::find(&config, |_| false).unwrap().compile()
    }

    fn render(source: &str) -> Result<String, String> {
        let messages = [Message::new(Role::User, " a<é> "), Message::new(Role::Assistant, "b")];
        let renderer = compile(source)?;
        renderer.render(&messages.each_ref().map(|message| renderer.prepare(message)), &Map::new())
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

    fn render_json(source: &str, messages: Value, variables: Value) -> String {
        let renderer = compile(source).unwrap();
        let messages: Vec<Message> = serde_json::from_value(messages).unwrap();
        let messages: Vec<_> = messages.iter().map(|message| renderer.prepare(message)).collect();
        renderer.render(&messages, variables.as_object().unwrap()).unwrap()
    }

    #[test]
    fn a_developer_speaks_as_the_system_where_the_template_lacks_that_role() {
        let messages = json!([{"role": "system", "content": "a"}, {"role": "user", "content": "b"}, {"role": "developer", "content": "c"}]);
        let plain = "{% for m in messages %}[{{ m.role }}]{{ m.content }}{% endfor %}";
        assert_eq!(render_json(plain, messages.clone(), json!({})), "[system]a\n\nc[user]b");
        let knowing = format!("{{% set role = 'developer' %}}{plain}");
        assert_eq!(render_json(&knowing, messages, json!({})), "[system]a[user]b[developer]c");
    }

    #[test]
    fn text_parts_are_joined_unless_the_template_loops_over_them() {
        let messages = json!([{"role": "user", "content": [{"type": "text", "text": "a"}, {"type": "text", "text": "b"}]}]);
        let cases = [
            ("{{ messages[0].content }}", "a\nb"),
            (
                "{% for line in messages[0].content.split('\\n') %}<{{ line }}>{% endfor %}",
                "<a><b>",
            ),
            ("{%- for part in messages[0]['content'] -%}({{ part.text }}){% endfor %}", "(a)(b)"),
        ];
        for (source, expected) in cases {
            assert_eq!(render_json(source, messages.clone(), json!({})), expected);
        }
    }

    #[test]
    fn calls_and_tools_take_the_form_that_the_template_needs() {
        let calling = |arguments: &str| json!([{"role": "assistant", "content": "a", "reasoning_content": "r", "tool_calls": [{"function": {"arguments": arguments}}]}]);
        let print = "{{ messages[0].tool_calls[0].function.arguments }}";
        let concatenate = "{{ '(' + messages[0].tool_calls[0].function.arguments + ')' }}";
        let refuse_both = "{% if messages[0].thinking %}{{ raise_exception('no') }}{% endif %}ok";
        let cases = [
            (
                print,
                r#"{"a": [1e-7, null, true], "b": "it's"}"#,
                r#"{'a': [1e-07, None, True], 'b': "it's"}"#,
            ),
            (print, "", "{}"),
            (print, "{broken", "{}"),
            (concatenate, r#"{"a":1}"#, r#"({"a":1})"#),
            (refuse_both, "{}", "ok"),
        ];
        for (source, arguments, expected) in cases {
            assert_eq!(render_json(source, calling(arguments), json!({})), expected);
        }

        let tools = json!({"tools": [{"function": {"parameters": {}, "description": "d", "name": "n"}, "type": "function"}]});
        assert_eq!(
            render_json("{{ tools | tojson }}", json!([]), tools),
            r#"[{"type": "function", "function": {"name": "n", "description": "d", "parameters": {}}}]"#
        );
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
