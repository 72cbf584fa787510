//! Makes minijinja behave as Jinja does under Python, in the ways that matter to chat templates.

use minijinja::value::{Kwargs, ValueKind};
use minijinja::{Environment, Error, ErrorKind};
use serde_json::Value;

/// The most spaces by which `tojson` indents one level.
const MAX_INDENT: usize = 64;

pub fn imitate(environment: &mut Environment) {
    minijinja_contrib::add_to_environment(environment);
    environment.set_unknown_method_callback(minijinja_contrib::pycompat::unknown_method_callback);
    environment.add_filter("tojson", to_json);
    environment.add_filter("string", to_text);
    environment.set_formatter(|out, _, value| {
        match value.as_str() {
            Some(text) => out.write_str(text)?,
            None => out.write_str(&to_text(value))?,
        }
        Ok(())
    });
    environment.add_test("iterable", is_iterable);
}

pub fn invalid_operation(message: impl ToString) -> Error {
    Error::new(ErrorKind::InvalidOperation, message.to_string())
}

/// Python cannot iterate over `None`, though minijinja can.
fn is_iterable(value: &minijinja::Value) -> bool {
    !value.is_none() && value.try_iter().is_ok()
}

/// Writes a value as Python's `str` does.
fn to_text(value: &minijinja::Value) -> String {
    let is_float = value.kind() == ValueKind::Number && !value.is_integer();
    if is_float && let Ok(number) = f64::try_from(value.clone()) {
        return format_float(number);
    }
    let items = || value.try_iter().into_iter().flatten();
    match value.kind() {
        ValueKind::Seq => {
            let items: Vec<String> = items().map(|item| to_repr(&item)).collect();
            format!("[{}]", items.join(", "))
        }
        ValueKind::Map => {
            let entry = |key| {
                format!("{}: {}", to_repr(&key), to_repr(&value.get_item(&key).unwrap_or_default()))
            };
            let entries: Vec<String> = items().map(entry).collect();
            format!("{{{}}}", entries.join(", "))
        }
        _ => value.to_string(),
    }
}

/// Writes a value as Python's `repr` does, which is how `str` writes the items of a list.
fn to_repr(value: &minijinja::Value) -> String {
    match value.kind() {
        ValueKind::String => format!("{value:?}"),
        _ => to_text(value),
    }
}

/// Writes a float as Python does. Rust switches to an exponent at the same sizes, but writes the
/// exponent without a plus sign or padding.
fn format_float(number: f64) -> String {
    let text = format!("{number:?}");
    if let Some((digits, exponent)) = text.split_once('e')
        && let Ok(exponent) = exponent.parse::<i32>()
    {
        return format!("{digits}e{exponent:+03}");
    }
    text
}

/// Writes JSON as Python's `json.dumps` does. Keys keep their order, separators are followed by a
/// space, and nothing is escaped for HTML.
fn to_json(value: minijinja::Value, options: Kwargs) -> Result<String, Error> {
    let mut value = serde_json::to_value(&value).map_err(invalid_operation)?;
    if options.get::<Option<bool>>("sort_keys")? == Some(true) {
        value.sort_all_objects();
    }
    let indent_width = options.get::<Option<usize>>("indent")?;
    let indent = indent_width.map(|width| " ".repeat(width.min(MAX_INDENT)));
    let separators = options.get::<Option<Vec<String>>>("separators")?;
    let style = match separators.as_deref() {
        Some([item_separator, key_separator]) => {
            JsonStyle { indent, item_separator, key_separator }
        }
        _ => {
            let item_separator = if indent.is_some() { "," } else { ", " };
            JsonStyle { indent, item_separator, key_separator: ": " }
        }
    };
    let json = style.dump(&value, 0);
    if options.get::<Option<bool>>("ensure_ascii")? == Some(true) {
        return Ok(escape_non_ascii(&json));
    }
    Ok(json)
}

/// Writes each UTF-16 code unit that is not ASCII as a `\u` escape.
fn escape_non_ascii(json: &str) -> String {
    let mut escaped = String::new();
    for unit in json.encode_utf16() {
        match u8::try_from(unit) {
            Ok(byte) if byte.is_ascii() => escaped.push(char::from(byte)),
            _ => escaped += &format!("\\u{unit:04x}"),
        }
    }
    escaped
}

/// The options of `json.dumps` that decide its layout.
struct JsonStyle<'a> {
    /// The spaces for one level of nesting. Without them, everything is on one line.
    indent: Option<String>,
    item_separator: &'a str,
    key_separator: &'a str,
}

impl JsonStyle<'_> {
    fn dump(&self, value: &Value, depth: usize) -> String {
        match value {
            Value::Array(items) if !items.is_empty() => {
                let items: Vec<String> =
                    items.iter().map(|item| self.dump(item, depth + 1)).collect();
                self.enclose('[', &items, ']', depth)
            }
            Value::Object(fields) if !fields.is_empty() => {
                let items: Vec<String> = fields
                    .iter()
                    .map(|(key, value)| self.dump_field(key, value, depth + 1))
                    .collect();
                self.enclose('{', &items, '}', depth)
            }
            Value::Number(number) if number.is_f64() => {
                format_float(number.as_f64().unwrap_or_default())
            }
            other => other.to_string(),
        }
    }

    fn dump_field(&self, key: &str, value: &Value, depth: usize) -> String {
        let quoted_key = Value::from(key);
        format!("{quoted_key}{}{}", self.key_separator, self.dump(value, depth))
    }

    /// Joins the items of a list or an object, and puts them between its brackets.
    fn enclose(&self, open: char, items: &[String], close: char, depth: usize) -> String {
        let before_item = self.line_break(depth + 1);
        let before_close = self.line_break(depth);
        let items = items.join(&format!("{}{before_item}", self.item_separator));
        format!("{open}{before_item}{items}{before_close}{close}")
    }

    fn line_break(&self, depth: usize) -> String {
        match &self.indent {
            Some(indent) => format!("\n{}", indent.repeat(depth)),
            None => String::new(),
        }
    }
}
