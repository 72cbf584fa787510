//! Inputs and flags that ask for more than any machine has.

use std::io::Write;
use std::sync::Arc;

use parquet::data_type::{ByteArray, ByteArrayType};
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;

use crate::support::*;

/// Runs under a cap of 6 GB.
fn capped(bench: &Bench, server: &Mock, flags: &str) -> Ended {
    let _ = std::fs::remove_dir_all(bench.path("run"));
    let arguments = format!("-i in.json -m ./model -u {} --out-dir run {flags}", server.url);
    Running::start(bench.shell(&format!("ulimit -v 6000000; exec \"$CONVBENCH\" {arguments}")))
        .wait()
}

#[track_caller]
fn assert_refused(bench: &Bench, flags: &str, cause: &str) {
    let server = Mock::healthy();
    assert_has(&capped(bench, &server, flags).expect_code(2).stderr, cause);
    assert_eq!(server.all_requests().len(), 0);
}

#[test]
fn a_parquet_row_that_names_one_text_many_times_is_refused() {
    let bench = Bench::new();
    let schema = "message rows { repeated binary turns (UTF8); }";
    let schema = parquet::schema::parser::parse_message_type(schema).unwrap();
    let properties = WriterProperties::builder().set_statistics_enabled(EnabledStatistics::None);
    let file = std::fs::File::create(bench.path("in.json")).unwrap();
    let mut writer =
        SerializedFileWriter::new(file, Arc::new(schema), Arc::new(properties.build())).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    // The writer hashes every copy, so a row of 20 GB would take it minutes. This one has 400 MB.
    let texts = vec![ByteArray::from(vec![b'a'; 100_000]); 4000];
    let mut repetitions = vec![1; texts.len()];
    repetitions[0] = 0;
    let typed = column.typed::<ByteArrayType>();
    typed.write_batch(&texts, Some(&vec![1; texts.len()]), Some(&repetitions)).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();

    // Making the row would take more memory than this leaves.
    let line = "ulimit -v 700000; RAYON_NUM_THREADS=1 exec \"$CONVBENCH\" inspect -i in.json";
    let ended = Running::start(bench.shell(line)).wait().expect_code(2);
    assert_has(&ended.stderr, "over the limit of 256 MiB");
}

#[test]
fn a_gzip_of_too_many_short_lines_is_refused() {
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all("a\n".repeat(1 << 19).as_bytes()).unwrap();
    let one_mebibyte = packer.finish().unwrap();
    let bench = Bench::new();
    std::fs::write(bench.path("in.json"), one_mebibyte.repeat(240)).unwrap();
    assert_refused(&bench, "", "125,829,120 records would take over");
}

#[test]
fn an_endless_answer_or_too_many_generated_conversations_are_refused() {
    let bench = Bench::new();
    bench.write("in.json", json!({"input_length": 9, "output_length": u32::MAX, "hash_ids": [1]}));
    assert_refused(&bench, "", "record 1 (line 1): an answer may have up to 16,000,000 tokens");

    let bench = Bench::with_chats(24_000_000, 10);
    assert_refused(&bench, "", "24,000,000 conversations would take over");
    capped(&bench, &Mock::healthy(), "-n 4").expect_code(0);
}

#[test]
fn a_repeated_input_cannot_be_opened_or_started_without_bound() {
    let bench = Bench::with_turns(&[2; 3]);
    assert_refused(
        &bench,
        "-k 1000000000 --repeat --duration 1",
        "-k (--max-active-conversations)",
    );
    for end in ["--duration 0.3", "-n 5"] {
        assert_refused(&bench, &format!("--arrival-rate 1e9 --repeat {end}"), "--arrival-rate");
    }
    for flags in ["-k 1000000000 --repeat -n 5", "--arrival-rate 1e9"] {
        capped(&bench, &Mock::healthy(), flags).expect_code(0);
    }
}

#[test]
fn a_huge_answer_without_a_space_is_not_tokenized() {
    let server = Mock::start(|_, wire| {
        wire.begin_stream();
        for _ in 0..30 {
            wire.send(token(&"x".repeat(1_000_000)));
        }
        wire.send(FINISH.to_owned() + DONE);
        wire.end_stream();
    });
    let bench = Bench::with_turns(&[1]);
    capped(&bench, &server, "").expect_code(0);
    assert_eq!(bench.column("output_num_tokens"), [json!(null)]);
}
