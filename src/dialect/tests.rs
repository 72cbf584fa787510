use bytes::Buf;
use serde_json::json;

use super::*;
use crate::base::conversation::Role;

#[test]
fn a_body_shares_its_history_and_reads_the_same_in_any_steps() {
    let speaker = Speaker::new(RequestOptions::default());
    let history = ["a \"quoted\"\n", "é", "\0history"]
        .map(|text| speaker.encode(&[Message::new(Role::User, text)]));
    let body = speaker
        .body(&Ask { conversation_id: "c", history: &history, lengths: Lengths::default() })
        .unwrap();

    let mut slices = [std::io::IoSlice::new(&[]); 16];
    body.chunks_vectored(&mut slices);
    assert!(slices.iter().any(|slice| slice.as_ptr() == history[1].as_ptr()));

    for step in 1..40 {
        let (mut rest, mut read) = (body.clone(), Vec::new());
        while rest.has_remaining() {
            read.extend(rest.copy_to_bytes(step.min(rest.remaining())));
        }
        let contents = serde_json::from_slice::<Value>(&read).unwrap()["messages"].take();
        assert_eq!(
            contents,
            json!(
                ["a \"quoted\"\n", "é", "\0history"]
                    .map(|text| json!({"role": "user", "content": text}))
            )
        );
    }
}
