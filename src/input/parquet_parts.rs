//! Reading a Parquet file a part at a time, since a run may need only its first conversations.
//!
//! Some formats join rows into conversations by an id. That column is read whole and first, so the
//! conversations are those that reading the whole file would give.

use std::fs::File;
use std::path::Path;
use std::sync::Arc;

use super::document::{Document, Offset, Origin};
use super::formats::{Filler, Format, FormatName, MAX_RECORDS_CHECKED, RecordGroup};
use super::parquet::{ParquetFile, Rows};
use super::source_file::{OpenedFile, ReadingRule, Records, SourceText};
use crate::base::error::Result;

/// A part has at least this many rows. With chats, that is a few megabytes of text.
const ROWS_PER_PART: usize = 256;

/// Calls `add` with each part's records, for as long as it returns true.
///
/// Returns None if the file is to be read whole: it is no Parquet file, it is small, or its format
/// needs every row at once. Any fault in its start is left for the reader of whole files to name.
pub fn read(
    path: &Path,
    rule: &ReadingRule,
    filler: &Filler,
    add: impl FnMut(Records) -> Result<bool>,
) -> Option<Result<()>> {
    if !path.is_file() {
        return None;
    }
    let file = ParquetFile::open(File::open(path).ok()?).ok()?;
    let start = file.rows(None).ok()?.next_lines(MAX_RECORDS_CHECKED).ok()?;
    let start = SourceText::new(start, Origin::Parquet, false, rule.format).ok()?;
    let OpenedFile::Records(first) = start.open(path, rule, filler).ok()? else { return None };
    if first.document.len() < MAX_RECORDS_CHECKED {
        return None;
    }
    let columns = joining_columns(first.name)?;
    let ids = file.rows(Some(columns)).ok()?.next_lines(usize::MAX).ok()?;
    let groups = first.format.groups(&Document::parse(&ids, Origin::Parquet).ok()?).ok()?;
    let rows = file.rows(None).ok()?;
    Some(read_groups(rows, groups, first.name, &first.format, add))
}

/// The columns by which the format's `groups` joins rows, or None if it needs all of every row.
fn joining_columns(name: FormatName) -> Option<&'static [&'static str]> {
    match name {
        FormatName::Sharegpt => Some(&["id"]),
        FormatName::AgentLog => Some(&["conversation_id", "turn"]),
        FormatName::Conversations
        | FormatName::Requests
        | FormatName::Wildchat
        | FormatName::Questions
        | FormatName::Ultrachat
        | FormatName::Prompts => Some(&[]),
        _ => None,
    }
}

fn read_groups(
    mut rows: Rows,
    groups: Vec<RecordGroup>,
    name: FormatName,
    format: &Arc<dyn Format + '_>,
    mut add: impl FnMut(Records) -> Result<bool>,
) -> Result<()> {
    let mut remaining = groups.into_iter().peekable();
    let mut first_row = 0;
    while remaining.peek().is_some() {
        let (groups, num_rows) = next_part(&mut remaining, first_row);
        let text = rows.next_lines(num_rows)?;
        let offset = Offset { records: first_row, ..Offset::default() };
        let document = Document::parse_part(&text, Origin::Parquet, offset)?;
        if !add(Records { document, name, format: format.clone(), groups, read_ahead: None })? {
            break;
        }
        first_row += num_rows;
    }
    Ok(())
}

/// Takes groups until they fill a run of rows without a gap, so that no later group needs one of
/// those rows. Returns the groups, with indices that count from `first_row`, and the number of rows.
fn next_part(
    remaining: &mut impl Iterator<Item = RecordGroup>,
    first_row: usize,
) -> (Vec<RecordGroup>, usize) {
    let mut groups = Vec::new();
    let mut rows_taken = 0;
    let mut rows_spanned = 0;
    for mut group in remaining {
        for index in &mut group.indices {
            *index -= first_row;
            rows_spanned = rows_spanned.max(*index + 1);
        }
        rows_taken += group.indices.len();
        groups.push(group);
        if rows_taken >= ROWS_PER_PART && rows_taken == rows_spanned {
            break;
        }
    }
    (groups, rows_spanned)
}

#[cfg(test)]
mod tests {
    use parquet::data_type::{ByteArray, ByteArrayType};
    use parquet::file::writer::SerializedFileWriter;
    use rand::seq::SliceRandom;
    use serde_json::json;

    use super::*;
    use crate::base::conversation::Conversation;
    use crate::base::seed;
    use crate::input::{Filter, Input, Reader};

    const ROWS_PER_GROUP: usize = 100;

    /// A ShareGPT file in which each row has this id, and asks and answers with it.
    fn parquet_of(ids: &[String]) -> Vec<u8> {
        let schema = "message rows { required binary id (UTF8); repeated group conversations { \
                      required binary from (UTF8); required binary value (UTF8); } }";
        let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
        let mut writer =
            SerializedFileWriter::new(Vec::new(), Arc::new(schema), Arc::default()).unwrap();
        for ids in ids.chunks(ROWS_PER_GROUP) {
            let speakers = ["human", "gpt"].repeat(ids.len()).into_iter().map(String::from);
            let texts = ids.iter().flat_map(|id| [format!("ask {id}"), format!("say {id}")]);
            let mut group = writer.next_row_group().unwrap();
            for values in [ids.to_vec(), speakers.collect(), texts.collect()] {
                let values = Vec::from_iter(values.iter().map(|own| ByteArray::from(own.as_str())));
                let definitions = vec![1; values.len()];
                let repetitions = [0, 1].repeat(values.len() / 2);
                let mut column = group.next_column().unwrap().unwrap();
                let typed = column.typed::<ByteArrayType>();
                typed.write_batch(&values, Some(&definitions), Some(&repetitions)).unwrap();
                column.close().unwrap();
            }
            group.close().unwrap();
        }
        writer.into_inner().unwrap()
    }

    fn json_of(ids: &[String]) -> Vec<u8> {
        let record = |id: &String| {
            let question = json!({"from": "human", "value": format!("ask {id}")});
            let answer = json!({"from": "gpt", "value": format!("say {id}")});
            json!({"id": id, "conversations": [question, answer]})
        };
        serde_json::to_vec(&Vec::from_iter(ids.iter().map(record))).unwrap()
    }

    /// Each conversation's id, and then its texts.
    fn texts_in(bytes: &[u8], wanted: usize) -> Result<Vec<Vec<String>>> {
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, bytes).unwrap();
        let reader = Reader::new(ReadingRule::default(), Filter::default(), wanted);
        let Input::Dataset(dataset) = reader.read(file.path())? else { panic!("not a dataset") };
        let texts = |conversation: &Conversation| {
            let texts = conversation.messages().map(|message| message.text().into_owned());
            std::iter::once(conversation.id.clone()).chain(texts).collect()
        };
        Ok(dataset.conversations.iter().map(texts).collect())
    }

    #[test]
    fn parts_give_what_the_same_records_give_in_json() {
        for scattered_rows in [1, 7, 300, 900] {
            let mut ids =
                Vec::from_iter((0..900).map(|row| format!("c{}_{}", row / 3, row % 3 * 2)));
            let mut rng = seed::rng(0, "test", &[]);
            for rows in ids.chunks_mut(scattered_rows) {
                rows.shuffle(&mut rng);
            }
            for wanted in [5, 200, usize::MAX] {
                let read = texts_in(&parquet_of(&ids), wanted).unwrap();
                assert_eq!((read.len(), read[0].len()), (wanted.min(300), 7));
                assert_eq!(read, texts_in(&json_of(&ids), wanted).unwrap());
            }
        }
    }

    #[test]
    fn row_groups_beyond_the_wanted_conversations_are_not_unpacked() {
        let mut bytes = parquet_of(&Vec::from_iter((0..900).map(|row| format!("c{row}"))));
        // This makes the length before one of the last texts absurd.
        let text = memchr::memmem::find(&bytes, b"say c850").unwrap();
        bytes[text - 4..text].fill(0x7f);
        assert_eq!(texts_in(&bytes, 10).unwrap()[9], ["c9", "ask c9", "say c9"]);
        let error = texts_in(&bytes, usize::MAX).unwrap_err();
        assert!(error.message.contains("unreadable Parquet"), "{}", error.message);
    }
}
