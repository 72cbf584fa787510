//! CSV and its kin as JSON Lines, so that every format reads a table as it reads any other records.

use std::collections::HashSet;

use csv::{ReaderBuilder, StringRecord};
use serde_json::Value;

use super::record::JsonObject;
use super::size_limit::check_records;
use super::unused::has_telling_name;
use crate::base::error::{Error, Result};

/// Spreadsheets use a semicolon where a comma is the decimal mark.
const DELIMITERS: [u8; 4] = [b',', b'\t', b';', b'|'];
const ROWS_CHECKED: usize = 20;
/// A column's name is a few words, and a prompt is more.
const MOST_WORDS_IN_NAME: usize = 4;

pub struct Table<'a> {
    text: &'a str,
    delimiter: u8,
    /// Whether a quote opens a cell. In a plain TSV it is a character like any other.
    has_quoting: bool,
    /// The lines that come before the header.
    lines_before: usize,
}

impl<'a> Table<'a> {
    /// Finds a table by its header. One whose file `is_named_table` needs no other sign.
    pub fn recognise(text: &'a str, is_named_table: bool) -> Option<Self> {
        // Excel understands a first line that names the delimiter.
        if let Some((first, rest)) = text.split_once('\n')
            && let Some(&[delimiter]) =
                first.trim_end_matches('\r').strip_prefix("sep=").map(str::as_bytes)
        {
            return Some(Self::new(rest, delimiter, 1));
        }
        let header = text.trim_start_matches(['\r', '\n']).split(['\r', '\n']).next()?;
        let count = |delimiter: &u8| header.bytes().filter(|byte| byte == delimiter).count();
        let widest = Self::new(text, DELIMITERS.into_iter().rev().max_by_key(count)?, 0);
        if is_named_table || widest.looks_like_table() { Some(widest) } else { None }
    }

    fn new(text: &'a str, delimiter: u8, lines_before: usize) -> Self {
        let has_quoting = delimiter != b'\t' || first_bad_quote(text, delimiter).is_none();
        Self { text, delimiter, has_quoting, lines_before }
    }

    fn rows(&self) -> impl Iterator<Item = csv::Result<StringRecord>> {
        let mut builder = ReaderBuilder::new();
        builder
            .delimiter(self.delimiter)
            .quoting(self.has_quoting)
            .has_headers(false)
            .flexible(true);
        builder.from_reader(self.text.as_bytes()).into_records()
    }

    fn looks_like_table(&self) -> bool {
        let rows: Vec<StringRecord> = self.rows().take(ROWS_CHECKED).flatten().collect();
        let [header, rest @ ..] = &rows[..] else { return false };
        let is_name = |cell: &str| {
            cell.split_whitespace().count() <= MOST_WORDS_IN_NAME && !cell.contains(['?', '!'])
        };
        if rest.is_empty() || !header.iter().all(is_name) {
            return false;
        }
        if header.len() == 1 {
            return ["prompt", "question", "instruction", "query", "text"]
                .contains(&&*header[0].trim().to_lowercase());
        }
        let signs = [
            header.iter().any(|cell| !cell.trim().contains(' ') && has_telling_name(cell)),
            // A comma in a sentence has a space after it.
            header.iter().all(|cell| !cell.starts_with(' ')),
            rest.iter().all(|row| row.len() == header.len()),
        ];
        signs.into_iter().filter(|&sign| sign).count() >= 2
    }

    /// Each row stays on its line, so that an error's line number is that of the file. The columns'
    /// names are put in lower case, and an empty cell is null.
    pub fn to_json_lines(&self) -> Result<String> {
        check_records(memchr::memchr_iter(b'\n', self.text.as_bytes()).count())?;
        if self.has_quoting
            && let Some(position) = first_bad_quote(self.text, self.delimiter)
        {
            let line = self.lines_before + self.text[..position].matches('\n').count() + 1;
            return Err(Error::input(format!(
                "line {line}: a cell's quote is not closed at its end"
            ))
            .hint("a quote inside a quoted cell is written twice; or was the file cut short?"));
        }
        let mut names: Vec<String> = Vec::new();
        let mut is_padded = false;
        let mut json = String::new();
        let mut line = 1;
        for row in self.rows() {
            let row = row.map_err(|error| Error::input(format!("not a valid table: {error}")))?;
            // A spreadsheet saves the empty rows that were once used.
            if row.iter().all(|cell| cell.trim().is_empty()) {
                continue;
            }
            let position = row.position().expect("a row that was read has one");
            if names.is_empty() {
                names = column_names(&row)?;
                is_padded = row.iter().skip(1).all(|name| name.starts_with(' '));
                continue;
            }
            // The position of a row that follows CRLF is that of the LF.
            let breaks = self.text[position.byte() as usize..]
                .bytes()
                .take_while(|byte| b"\r\n".contains(byte));
            let own_line = self.lines_before
                + position.line() as usize
                + breaks.filter(|&byte| byte == b'\n').count();
            let row = if is_padded { without_padding(&row) } else { Ok(row) };
            let record = row
                .and_then(|row| to_record(&names, &row))
                .map_err(|error| error.at(format!("line {own_line}")))?;
            json += &"\n".repeat(own_line.saturating_sub(line));
            line = line.max(own_line);
            json += &Value::from(record).to_string();
        }
        if json.is_empty() {
            return Err(Error::input("the table has a header and no rows"));
        }
        Ok(json)
    }
}

/// Finds a cell that opens with a quote and does not end with one. The parser says nothing of such a
/// cell, and takes the rows up to the next quote into it.
fn first_bad_quote(text: &str, delimiter: u8) -> Option<usize> {
    let bytes = text.as_bytes();
    let is_edge =
        |byte: Option<&u8>| byte.is_none_or(|byte| [delimiter, b'\r', b'\n'].contains(byte));
    let mut quotes = memchr::memchr_iter(b'"', bytes).peekable();
    while let Some(opening) = quotes.next() {
        if !is_edge(bytes[..opening].last()) {
            continue;
        }
        let closing = loop {
            let Some(quote) = quotes.next() else { return Some(opening) };
            if quotes.next_if_eq(&(quote + 1)).is_none() {
                break quote;
            }
        };
        if !is_edge(bytes.get(closing + 1)) {
            return Some(opening);
        }
    }
    None
}

fn column_names(header: &StringRecord) -> Result<Vec<String>> {
    let mut names = Vec::new();
    let mut seen = HashSet::new();
    for (index, cell) in header.iter().enumerate() {
        let name = match cell.trim() {
            "" => format!("column {}", index + 1),
            name => name.to_lowercase(),
        };
        if !seen.insert(name.clone()) {
            return Err(Error::input(format!("the table has two columns named {name:?}"))
                .hint("its first line must give each column a name of its own"));
        }
        names.push(name);
    }
    Ok(names)
}

/// Takes out the space that a table typed by hand has after each delimiter.
fn without_padding(row: &StringRecord) -> Result<StringRecord> {
    let later = row.iter().skip(1);
    // The parser takes such a quote for text, and splits the cell at any delimiter inside it.
    if later.clone().any(|cell| cell.starts_with(" \"")) {
        return Err(Error::input("a space comes before a cell's opening quote")
            .hint("remove the space after each delimiter"));
    }
    let bare = later.map(|cell| cell.strip_prefix(' ').unwrap_or(cell));
    Ok(row.iter().take(1).chain(bare).collect())
}

fn to_record(names: &[String], row: &StringRecord) -> Result<JsonObject> {
    if row.iter().skip(names.len()).any(|cell| !cell.trim().is_empty()) {
        let problem = format!("the row has {} cells, and the header {}", row.len(), names.len());
        return Err(
            Error::input(problem).hint("put quotes around a cell that has the delimiter in it")
        );
    }
    let mut record = JsonObject::new();
    for (index, name) in names.iter().enumerate() {
        let cell = row.get(index).filter(|cell| !cell.trim().is_empty());
        // Saving a file for Windows also changes the line breaks inside its cells.
        record.insert(name.clone(), cell.map(|text| text.replace("\r\n", "\n")).into());
    }
    Ok(record)
}
