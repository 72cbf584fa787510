//! Small helpers for text that people read.

/// Writes `1234567` as `1,234,567`.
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

/// Writes a number with its noun, as `1 request` or `1,200 requests`.
pub fn counted(number: impl TryInto<u64>, noun: &str) -> String {
    let number = number.try_into().unwrap_or(u64::MAX);
    let plural = if number == 1 { "" } else { "s" };
    format!("{} {noun}{plural}", grouped(number))
}

/// Puts the text on one line, and cuts it short with an ellipsis after `limit` characters.
pub fn excerpt(text: &str, limit: usize) -> String {
    let mut line = String::new();
    let mut num_chars = 0;
    for word in text.split_whitespace() {
        let separator = if line.is_empty() { "" } else { " " };
        for character in separator.chars().chain(word.chars()) {
            if num_chars == limit {
                return line + "…";
            }
            line.push(character);
            num_chars += 1;
        }
    }
    line
}

/// Names an enum's variant as the files spell it.
pub fn name_of(variant: &impl serde::Serialize) -> String {
    match serde_json::to_value(variant) {
        Ok(serde_json::Value::String(name)) => name,
        _ => String::new(),
    }
}

/// Makes a hint for a name that is not among the known ones. It suggests a name that starts with
/// the given one if there is any, and beyond that the nearest by Damerau-Levenshtein distance.
pub fn suggestion(given: &str, known: &[&str]) -> String {
    const MOST_LISTED: usize = 40;
    let nearest = known
        .iter()
        .min_by_key(|name| (!name.starts_with(given), strsim::damerau_levenshtein(given, name)));
    let mut hint = format!("did you mean `{}`?", nearest.unwrap_or(&""));
    if known.len() <= MOST_LISTED {
        hint += &format!(" The choices are {}", known.join(", "));
    }
    hint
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

/// The length of the texts' common start, rounded down to a step that is quick to compare.
pub fn shared_bytes(one: &str, other: &str) -> usize {
    const STEP: usize = 32;
    let steps = one.as_bytes().chunks_exact(STEP).zip(other.as_bytes().chunks_exact(STEP));
    STEP * steps.take_while(|(one, other)| one == other).count()
}

/// Gives back the percentage that a share was read from. Rounding to six decimals hides the error
/// of having divided it by 100.
pub fn as_percent(share: f64) -> f64 {
    (share * 1e8).round() / 1e6
}

/// Cuts `startTime` and `start_time` alike into `start` and `time`.
pub fn words_of(key: &str) -> Vec<String> {
    let mut spaced = String::new();
    let mut follows_lower_case = false;
    for character in key.chars() {
        if character.is_uppercase() && follows_lower_case {
            spaced.push(' ');
        }
        follows_lower_case = character.is_lowercase();
        spaced.push(if character.is_alphabetic() { character.to_ascii_lowercase() } else { ' ' });
    }
    spaced.split_whitespace().map(str::to_owned).collect()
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
