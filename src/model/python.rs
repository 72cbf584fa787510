//! Where Jinja under Python differs from minijinja, in ways that chat templates meet.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind};
use serde_json::Value;

const DEEPEST_INDENT: usize = 64;

pub fn imitate(environment: &mut Environment) {
    minijinja_contrib::add_to_environment(environment);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", to_json);
    environment.add_filter("string", to_text);
    environment.set_formatter(|out, _, value| {
        Ok(out.write_str(
            &value.as_str().map_or_else(|| to_text(value).into(), std::borrow::Cow::from),
        )?)
    });
    environment.add_test("iterable", |value: &minijinja::Value| {
        !value.is_none() && value.try_iter().is_ok()
    });
}

pub fn invalid(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

fn to_text(value: &minijinja::Value) -> String {
    match f64::try_from(value.clone()) {
        Ok(number) if value.kind() == ValueKind::Number && !value.is_integer() => float(number),
        _ => value.to_string(),
    }
}

/// Rust switches to an exponent where Python does, and writes it without a sign or padding.
fn float(number: f64) -> String {
    let text = format!("{number:?}");
    let parts = text
        .split_once('e')
        .and_then(|(digits, exponent)| Some((digits, exponent.parse::<i32>().ok()?)));
    parts.map_or(text.clone(), |(digits, exponent)| format!("{digits}e{exponent:+03}"))
}

/// `json.dumps`: keys in order, spaces after separators, and nothing escaped for HTML.
fn to_json(value: minijinja::Value, options: Kwargs) -> Result<String, Error> {
    let mut value = serde_json::to_value(&value).map_err(invalid)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        value.sort_all_objects();
    }
    let indent =
        options.get::<Option<usize>>("indent")?.map(|width| " ".repeat(width.min(DEEPEST_INDENT)));
    let separators = options.get::<Option<Vec<String>>>("separators")?;
    let (item, key) = match separators.as_deref() {
        Some([item, key]) => (item.as_str(), key.as_str()),
        _ => (if indent.is_some() { "," } else { ", " }, ": "),
    };
    let json = Style { indent, item, key }.dump(&value, 0);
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

struct Style<'a> {
    indent: Option<String>,
    item: &'a str,
    key: &'a str,
}

impl Style<'_> {
    fn dump(&self, value: &Value, depth: usize) -> String {
        let inner = |value| self.dump(value, depth + 1);
        let field = |(name, value): (&String, _)| {
            format!("{}{}{}", Value::from(name.as_str()), self.key, inner(value))
        };
        let (open, items, close): (_, Vec<String>, _) = match value {
            Value::Array(items) if !items.is_empty() => {
                ('[', items.iter().map(inner).collect(), ']')
            }
            Value::Object(fields) if !fields.is_empty() => {
                ('{', fields.iter().map(field).collect(), '}')
            }
            Value::Number(number) if number.is_f64() => {
                return float(number.as_f64().unwrap_or_default());
            }
            other => return other.to_string(),
        };
        let [outer, inner] = [depth, depth + 1].map(|depth| {
            self.indent
                .as_ref()
                .map_or(String::new(), |indent| format!("\n{}", indent.repeat(depth)))
        });
        format!("{open}{inner}{}{outer}{close}", items.join(&format!("{}{inner}", self.item)))
    }
}
