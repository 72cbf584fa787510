//! No bytes may make a decoder panic, or decode differently for being cut into other reads.
#![no_main]

libfuzzer_sys::fuzz_target!(|bytes: &[u8]| convbench::fuzzing::check_response(bytes));
