//! Small helpers for text that people read.

/// `1234567` as `1,234,567`.
pub fn grouped(number: u64) -> String {
    let digits = number.to_string();
    let mut text = String::new();
    for (index, digit) in digits.chars().enumerate() {
        if index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// `1 request`, `1,200 requests`.
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    format!("{} {noun}{}", grouped(number), if number == 1 { "" } else { "s" })
}

/// At most `limit` characters of the text, on one line.
pub fn excerpt(text: &str, limit: usize) -> String {
    let words = text.split_whitespace().flat_map(|word| " ".chars().chain(word.chars()));
    let mut rest = words.skip(1);
    let start: String = rest.by_ref().take(limit).collect();
    if rest.next().is_some() { start + "…" } else { start }
}

/// An enum's variant as the files spell it.
pub fn name_of(variant: &impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

/// For a name that is not among the known ones.
pub fn suggestion(given: &str, known: &[&str]) -> String {
    const MOST_LISTED: usize = 40;
    let nearest = known
        .iter()
        .min_by_key(|name| (!name.starts_with(given), strsim::damerau_levenshtein(given, name)));
    let choices = if known.len() <= MOST_LISTED {
        format!(" The choices are {}", known.join(", "))
    } else {
        String::new()
    };
    format!("did you mean `{}`?{choices}", nearest.unwrap_or(&""))
}

/// Escapes control characters, so that a dataset or server can't steer the terminal.
pub fn printable(text: &str) -> String {
    let mut safe = String::with_capacity(text.len());
    for character in text.chars() {
        if character.is_control() && !matches!(character, '\n' | '\t') {
            safe.extend(character.escape_default());
        } else {
            safe.push(character);
        }
    }
    safe
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_read_as_people_write_them() {
        assert_eq!([0, 999, 1000, 1234567].map(grouped), ["0", "999", "1,000", "1,234,567"]);
        assert_eq!(counted(1, "turn"), "1 turn");
        assert_eq!(counted(1200, "turn"), "1,200 turns");
    }

    #[test]
    fn an_excerpt_is_one_line_cut_between_characters() {
        assert_eq!(excerpt(" né\n\n à  Paris", 4), "né à…");
        assert_eq!(excerpt("short", 5), "short");
    }

    #[test]
    fn escape_sequences_are_shown_and_not_obeyed() {
        assert_eq!(printable("a\x1b[2J\r\nb"), "a\\u{1b}[2J\\r\nb");
    }
}
