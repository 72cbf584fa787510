//! A model's chat template, rendered as Python's transformers renders it.

use std::collections::BTreeMap;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::Serde;
use minijinja::{AutoEscape, Environment};
use serde::{Deserialize, Serialize};

use serde_json::{Map, Value};

use super::python;
use crate::base::conversation::Message;

const NAME: &str = "chat template";
const NAME_WITH_TOOLS: &str = "chat template for tools";
/// Thousands of times what a long history takes, and an end to a template that loops forever.
const MOST_STEPS: u64 = 200_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChatTemplate {
    source: String,
    /// Some models keep a second template for requests with tools.
    source_with_tools: Option<String>,
    /// `bos_token` and its kin, which templates use by name.
    special_tokens: Map<String, Value>,
    /// The server's tokenizer puts this before any prompt, so the rendered text must not.
    added_by_server: Option<String>,
}

pub struct Renderer {
    environment: Environment<'static>,
    added_by_server: Option<String>,
}

/// A message as a template sees it. It is made once, however many requests hold it.
#[derive(Clone)]
pub struct TemplateMessage(minijinja::Value);

impl ChatTemplate {
    /// From `tokenizer_config.json`, and `chat_template.jinja`, which wins where there is one.
    pub fn find(
        config: &Value,
        jinja_file: Option<String>,
        is_added: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let entry = &config["chat_template"];
        let named = |name: &str| {
            let found = entry.as_array()?.iter().find(|named| named["name"] == name)?;
            found["template"].as_str().map(str::to_owned)
        };
        let source_with_tools = named("tool_use").filter(|_| jinja_file.is_none());
        let source = jinja_file.or(entry.as_str().map(str::to_owned)).or(named("default"))?;
        let token = |(key, value): (&String, &Value)| {
            let text =
                value.as_str().or(value["content"].as_str()).filter(|_| key.ends_with("_token"))?;
            Some((key.clone(), text.into()))
        };
        let special_tokens: Map<_, _> =
            config.as_object().into_iter().flatten().filter_map(token).collect();
        let opening = special_tokens.get("bos_token").and_then(Value::as_str);
        let added_by_server = opening.filter(|token| is_added(token)).map(str::to_owned);
        Some(Self { source, source_with_tools, special_tokens, added_by_server })
    }

    pub fn compile(&self) -> Result<Renderer, String> {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.map_err(|error| error.to_string())?);
        environment.set_fuel(Some(MOST_STEPS));
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        python::imitate(&mut environment);
        environment.add_function("raise_exception", |message: String| {
            Err::<(), _>(python::invalid(message))
        });
        // Fixed, or a run that passes midnight would change every prompt's opening.
        let now = jiff::ZonedDateTime::now();
        environment
            .add_function("strftime_now", move |format: String| now.strftime(&format).to_string());
        for (name, token) in &self.special_tokens {
            environment.add_global(name.clone(), Serde(token));
        }
        let with_tools = self.source_with_tools.as_ref().unwrap_or(&self.source);
        for (name, source) in [(NAME, &self.source), (NAME_WITH_TOOLS, with_tools)] {
            environment
                .add_template_owned(name, without_generation_tags(&source.replace("\r\n", "\n")))
                .map_err(|error| error.to_string())?;
        }
        Ok(Renderer { environment, added_by_server: self.added_by_server.clone() })
    }
}

impl From<&Message> for TemplateMessage {
    /// As servers prepare it: content is text, and a tool call's arguments are an object.
    fn from(message: &Message) -> Self {
        let mut fields = serde_json::json!(message);
        fields["content"] = message.text().into();
        if let Some(reasoning) = &message.reasoning_content {
            // Templates know it by any of three names.
            ["thinking", "reasoning"]
                .into_iter()
                .for_each(|name| fields[name] = reasoning.as_str().into());
        }
        let calls = fields.get_mut("tool_calls").and_then(Value::as_array_mut);
        for call in calls.into_iter().flatten() {
            if let Some(arguments) = call.pointer_mut("/function/arguments")
                && let Some(Ok(parsed)) = arguments.as_str().map(serde_json::from_str)
            {
                *arguments = parsed;
            }
        }
        Self(Serde(fields).into())
    }
}

impl Renderer {
    /// The messages, up to where the assistant is to speak. `variables` are `tools` and any others
    /// that the request gives the template.
    pub fn render(
        &self,
        messages: &[TemplateMessage],
        variables: &Map<String, Value>,
    ) -> Result<String, String> {
        let none = minijinja::Value::from(());
        let usual =
            [("add_generation_prompt", true.into()), ("tools", none.clone()), ("documents", none)];
        let given = variables.iter().map(|(name, value)| (name.as_str(), Serde(value).into()));
        let messages = ("messages", messages.iter().map(|message| message.0.clone()).collect());
        let context: BTreeMap<&str, minijinja::Value> =
            usual.into_iter().chain(given).chain([messages]).collect();
        let name = if variables.contains_key("tools") { NAME_WITH_TOOLS } else { NAME };
        let rendered =
            self.environment.get_template(name).and_then(|template| template.render(context));
        rendered.map_err(|error| error.to_string())
    }

    /// The token that the server's tokenizer puts before a text completion's prompt.
    pub fn added_by_server(&self) -> &str {
        self.added_by_server.as_deref().unwrap_or("")
    }
}

/// They mark text for training. A block that is always taken keeps their effect on whitespace.
fn without_generation_tags(source: &str) -> String {
    let mut pieces = source.split("{%");
    let mut plain = pieces.next().unwrap_or("").to_owned();
    for piece in pieces {
        let tag = piece.split("%}").next().unwrap_or("").trim_matches(['-', '+', ' ']);
        plain += "{%";
        plain += &match tag {
            "generation" => piece.replacen(tag, "if true", 1),
            "endgeneration" => piece.replacen(tag, "endif", 1),
            _ => piece.to_owned(),
        };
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
