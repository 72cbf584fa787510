//! A model's chat template, rendered as Python's transformers renders it.

use std::io;

use minijinja::syntax::SyntaxConfig;
use minijinja::value::{Kwargs, Serde};
use minijinja::{AutoEscape, Environment, ErrorKind};
use serde::{Deserialize, Serialize};
use serde_json::ser::{Formatter, PrettyFormatter};
use serde_json::{Map, Value};

const NAME: &str = "chat template";
/// Thousands of times what a long history takes, and an end to a template that loops forever.
const MOST_STEPS: u64 = 200_000_000;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ChatTemplate {
    source: String,
    /// `bos_token` and its kin, which templates use by name.
    special_tokens: Map<String, Value>,
    /// The server's tokenizer puts this before any prompt, so the rendered text must not.
    added_by_server: Option<String>,
}

pub struct Renderer {
    environment: Environment<'static>,
    added_by_server: Option<String>,
}

impl ChatTemplate {
    /// From `tokenizer_config.json`, and `chat_template.jinja`, which wins where there is one.
    pub fn find(
        config: &Value,
        jinja_file: Option<String>,
        is_added: impl Fn(&str) -> bool,
    ) -> Option<Self> {
        let in_config = || {
            let entry = &config["chat_template"];
            let named = || {
                entry.as_array()?.iter().find(|named| named["name"] == "default")?["template"]
                    .as_str()
            };
            entry.as_str().or_else(named).map(str::to_owned)
        };
        let token = |(key, value): (&String, &Value)| {
            let text =
                value.as_str().or(value["content"].as_str()).filter(|_| key.ends_with("_token"))?;
            Some((key.clone(), text.into()))
        };
        let special_tokens: Map<_, _> =
            config.as_object().into_iter().flatten().filter_map(token).collect();
        let opening = special_tokens.get("bos_token").and_then(Value::as_str);
        let added_by_server = opening.filter(|token| is_added(token)).map(str::to_owned);
        Some(Self { source: jinja_file.or_else(in_config)?, special_tokens, added_by_server })
    }

    pub fn compile(&self) -> Result<Renderer, String> {
        let mut environment = Environment::new();
        let syntax = SyntaxConfig::builder().trim_blocks(true).lstrip_blocks(true).build();
        environment.set_syntax(syntax.map_err(|error| error.to_string())?);
        environment.set_fuel(Some(MOST_STEPS));
        environment.set_auto_escape_callback(|_| AutoEscape::None);
        environment
            .set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
        environment.add_filter("tojson", to_json);
        environment
            .add_function("raise_exception", |message: String| Err::<(), _>(invalid(message)));
        // Fixed, or a run that passes midnight would change every prompt's opening.
        let now = jiff::ZonedDateTime::now();
        environment
            .add_function("strftime_now", move |format: String| now.strftime(&format).to_string());
        for (name, token) in &self.special_tokens {
            environment.add_global(name.clone(), Serde(token));
        }
        environment
            .add_template_owned(NAME, without_generation_tags(&self.source))
            .map_err(|error| error.to_string())?;
        Ok(Renderer { environment, added_by_server: self.added_by_server.clone() })
    }
}

impl Renderer {
    /// The messages, up to where the assistant is to speak.
    pub fn render(&self, messages: &Value, tools: Option<&Value>) -> Result<String, String> {
        let context = serde_json::json!({"messages": messages, "add_generation_prompt": true, "tools": tools});
        let rendered = self
            .environment
            .get_template(NAME)
            .and_then(|template| template.render(Serde(context)));
        let text = rendered.map_err(|error| error.to_string())?;
        let doubled =
            self.added_by_server.as_deref().and_then(|opening| text.strip_prefix(opening));
        Ok(doubled.map(str::to_owned).unwrap_or(text))
    }
}

fn invalid(message: impl ToString) -> minijinja::Error {
    minijinja::Error::new(ErrorKind::InvalidOperation, message.to_string())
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

/// Python's `json.dumps`: keys in order, spaces after separators, and nothing escaped for HTML.
fn to_json(value: minijinja::Value, options: Kwargs) -> Result<String, minijinja::Error> {
    let mut value = serde_json::to_value(&value).map_err(invalid)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        value.sort_all_objects();
    }
    let mut json = Vec::new();
    let written = match (
        options.get::<Option<usize>>("indent")?,
        options.get::<Option<Vec<String>>>("separators")?.as_deref(),
    ) {
        (Some(indent), _) => {
            write_json(&value, &mut json, PrettyFormatter::with_indent(&vec![b' '; indent.min(64)]))
        }
        (None, Some([item, key])) => write_json(&value, &mut json, Separators { item, key }),
        (None, _) => write_json(&value, &mut json, Separators { item: ", ", key: ": " }),
    };
    written.map_err(invalid)?;
    let json = String::from_utf8(json).map_err(invalid)?;
    if options.get::<Option<bool>>("ensure_ascii")? != Some(true) {
        return Ok(json);
    }
    let ascii = |unit: u16| {
        u8::try_from(unit)
            .ok()
            .filter(u8::is_ascii)
            .map_or(format!("\\u{unit:04x}"), |byte| char::from(byte).into())
    };
    Ok(json.encode_utf16().map(ascii).collect())
}

fn write_json(
    value: &Value,
    out: &mut Vec<u8>,
    formatter: impl Formatter,
) -> serde_json::Result<()> {
    value.serialize(&mut serde_json::Serializer::with_formatter(out, formatter))
}

struct Separators<'a> {
    item: &'a str,
    key: &'a str,
}

impl Formatter for Separators<'_> {
    fn begin_array_value<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        out.write_all(if first { b"" } else { self.item.as_bytes() })
    }

    fn begin_object_key<W: ?Sized + io::Write>(
        &mut self,
        out: &mut W,
        first: bool,
    ) -> io::Result<()> {
        self.begin_array_value(out, first)
    }

    fn begin_object_value<W: ?Sized + io::Write>(&mut self, out: &mut W) -> io::Result<()> {
        out.write_all(self.key.as_bytes())
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn render(source: &str, server_adds_bos: bool) -> Result<String, String> {
        let config = json!({"bos_token": {"content": "<s>"}, "eos_token": "</s>", "chat_template": [{"name": "default", "template": source}]});
        let messages =
            json!([{"role": "user", "content": " a<é> "}, {"role": "assistant", "content": "b"}]);
        ChatTemplate::find(&config, None, |_| server_adds_bos)
            .unwrap()
            .compile()?
            .render(&messages, None)
    }

    #[test]
    fn templates_render_as_in_transformers() {
        let cases = [
            (
                "{% for m in messages %}\n  {% if loop.index > 1 %}{% break %}{% endif %}\n[{{ m.content.strip() }}]\n{% endfor %}",
                "[a<é>]\n",
            ),
            ("{{ messages[0] | tojson }}", r#"{"role": "user", "content": " a<é> "}"#),
            (
                "{{ messages[0] | tojson(ensure_ascii=true, sort_keys=true, separators=[',', ':']) }}",
                r#"{"content":" a<\u00e9> ","role":"user"}"#,
            ),
            ("{{ [1] | tojson(indent=2) }}", "[\n  1\n]"),
            ("x {%- generation -%} {{ eos_token }}{% endgeneration %}\ny", "x</s>y"),
            (
                "{{ bos_token }}{% if add_generation_prompt and tools is none %}go{% endif %}",
                "<s>go",
            ),
            ("{{ strftime_now('%Y') | length }}", "4"),
        ];
        for (source, expected) in cases {
            assert_eq!(render(source, false).unwrap(), expected);
        }
    }

    #[test]
    fn the_opening_token_is_not_doubled() {
        assert_eq!(render("{{ bos_token }}go", true).unwrap(), "go");
    }

    #[test]
    fn a_template_can_refuse() {
        assert!(
            render("{{ raise_exception('roles must alternate') }}", false)
                .unwrap_err()
                .contains("roles must alternate")
        );
    }
}
