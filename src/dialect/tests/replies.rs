use std::time::Duration;

use proptest::prelude::*;
use serde_json::json;

use crate::base::clock::Time;
use crate::base::failure::{Failure, Outcome};
use crate::base::seed::property_config;
use crate::base::sse::MAX_EVENT_BYTES;
use crate::dialect::decoder::{MAX_STREAM_BYTES, MAX_TEXT_BYTES, MAX_WHOLE_BYTES};
use crate::dialect::{Api, Codec, Reply, RequestOptions};

/// The same answer in each dialect, streamed and whole, with every quirk that the dialect has.
const SAMPLES: [(Api, &str); 10] = [
    (Api::Chat, include_str!("../../../tests/replies/chat.sse")),
    (Api::Chat, include_str!("../../../tests/replies/chat.json")),
    (Api::Completions, include_str!("../../../tests/replies/completions.sse")),
    (Api::Completions, include_str!("../../../tests/replies/completions.json")),
    (Api::Dashscope, include_str!("../../../tests/replies/dashscope.sse")),
    (Api::Dashscope, include_str!("../../../tests/replies/dashscope.json")),
    (Api::Anthropic, include_str!("../../../tests/replies/anthropic.sse")),
    (Api::Anthropic, include_str!("../../../tests/replies/anthropic.json")),
    (Api::Responses, include_str!("../../../tests/replies/responses.sse")),
    (Api::Responses, include_str!("../../../tests/replies/responses.json")),
];

const STOP: &str = "data: {\"choices\":[{\"finish_reason\":\"length\"}]}\n\n";
const DONE: &str = "data: [DONE]\n\n";

fn at(ms: u64) -> Time {
    Time::default() + Duration::from_millis(ms)
}

fn delta(json: &str) -> String {
    format!("data: {{\"choices\":[{{\"delta\":{json}}}]}}\n\n")
}

fn token(text: &str) -> String {
    delta(&format!("{{\"content\":\"{text}\"}}"))
}

/// Each read with its time in milliseconds.
fn decode(
    api: Api,
    reads: impl IntoIterator<Item = (u64, impl AsRef<[u8]>)>,
) -> Result<Reply, Failure> {
    let codec = Codec::new(RequestOptions { api, ..RequestOptions::default() }).unwrap();
    let (mut decoder, mut last) = (codec.decoder(), 0);
    for (ms, bytes) in reads {
        decoder.feed(bytes.as_ref(), at(ms))?;
        last = ms;
    }
    decoder.finish(at(last), None).map(|()| decoder.reply)
}

fn chat(stream: impl AsRef<[u8]>) -> Result<Reply, Failure> {
    decode(Api::Chat, [(0, stream)])
}

#[test]
fn every_dialect_gives_the_same_answer_and_usage() {
    let expected = [
        ("otherf{}", 5, "tool_calls"),
        ("f{}other", 1, "tool_calls"),
        ("other", 3, "length"),
        ("other", 1, "length"),
        ("f{}", 4, "tool_calls"),
        ("f{}", 1, "tool_calls"),
        ("f{\"a\":1}", 5, "tool_use"),
        ("f{\"a\":1}", 1, "tool_use"),
        ("f{}", 5, "completed"),
        ("f{}", 1, "completed"),
    ];
    for ((api, sample), (other, chunks, finish_reason)) in SAMPLES.into_iter().zip(expected) {
        let mut reply = decode(api, [(0, sample)]).unwrap();
        let (answer, usage, reasons) = (reply.take_answer(), reply.usage, api != Api::Completions);
        assert_eq!(
            [answer.content, answer.reasoning, answer.other],
            ["Café 😀\n", if reasons { "Hm." } else { "" }, other],
            "{sample}"
        );
        assert_eq!(
            [usage.input, usage.output, usage.cached, usage.reasoning],
            [Some(30), Some(9), Some(16), reasons.then_some(2)],
            "{sample}"
        );
        assert_eq!(
            (reply.chunks, reply.whole, reply.finish_reason.unwrap().as_str()),
            (chunks, chunks == 1, finish_reason),
            "{sample}"
        );
    }
}

#[test]
fn line_endings_and_any_one_split_make_no_difference() {
    for (api, sample) in SAMPLES {
        let expected = decode(api, [(0, sample)]);
        for saved in [
            sample.replace('\n', "\r\n"),
            sample.replace('\n', "\r"),
            format!("\u{feff}{}", sample.trim_end()),
        ] {
            for split in 0..saved.len() {
                let (before, after) = saved.as_bytes().split_at(split);
                assert_eq!(
                    decode(api, [(0, before), (0, after)]),
                    expected,
                    "at {split} of {saved:?}"
                );
            }
        }
    }
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn any_split_of_any_damaged_stream_decodes_alike(
        (api, sample) in prop::sample::select(&SAMPLES[..]),
        damage in prop::collection::vec((any::<prop::sample::Index>(), prop::sample::select(&b"\r\n:\"{}\\ \xff"[..])), 0..3),
        lengths in prop::collection::vec(1..40usize, 1..20),
    ) {
        let mut bytes = sample.as_bytes().to_vec();
        damage.into_iter().for_each(|(place, byte)| *place.get_mut(&mut bytes) = byte);
        let mut rest = &bytes[..];
        let reads = lengths.into_iter().cycle().map_while(|length| {
            let read = rest.split_off(..length.min(rest.len()))?;
            (!read.is_empty()).then_some((0, read))
        });
        prop_assert_eq!(decode(api, reads), decode(api, [(0, &bytes)]));
    }
}

#[test]
fn roles_and_comments_are_never_timed() {
    let reads = [
        (0, delta(r#"{"role":"assistant","content":""}"#)),
        (50, ": keep-alive\n\n".into()),
        (200, token("a")),
        (260, ":\n\n".into()),
        (300, STOP.into()),
    ];
    let reply = decode(Api::Chat, reads).unwrap();
    assert_eq!(
        (reply.first_event, reply.first_output, reply.last_output, reply.chunks),
        (Some(at(0)), Some(at(200)), Some(at(200)), 1)
    );
}

#[test]
fn events_in_one_read_are_chunks_with_no_gap() {
    let reply = decode(Api::Chat, [(10, token("a").repeat(5)), (17, token("b") + DONE)]).unwrap();
    assert_eq!(
        (reply.chunks, reply.chunks_with_first, reply.gaps),
        (6, 5, vec![0, 0, 0, 0, 7_000_000])
    );
}

#[test]
fn halves_of_a_character_in_two_events_are_joined() {
    let mut reply = chat(token("a \\ud83d") + &token("\\ude00 ") + &token("b") + DONE).unwrap();
    assert_eq!(reply.take_answer().content, "a 😀 b");
}

#[test]
fn a_finish_reason_or_an_end_marker_completes_a_stream() {
    let other_choice = "data: {\"choices\":[{\"index\":1,\"delta\":{\"content\":\"b\"}}]}\n\n";
    let outcome =
        |stream: String| chat(stream).map_or_else(|failure| failure.outcome, |_| Outcome::Ok);
    assert_eq!(outcome(token("a") + STOP), Outcome::Ok);
    assert_eq!(outcome(token("a") + DONE + "data: junk\n\n"), Outcome::Ok);
    assert_eq!(outcome(token("a")), Outcome::Truncated);
    assert_eq!(outcome(token("a") + &STOP[..20]), Outcome::Truncated);
    assert_eq!(outcome(token("a") + other_choice + STOP), Outcome::Truncated);
    assert_eq!(outcome(String::new()), Outcome::Truncated);
    assert_eq!(outcome("{\"choices\": [".into()), Outcome::Truncated);
    for not_a_reply in [
        DONE,
        "{}",
        "{\"choices\":[{}]}",
        "<html>Sign in</html>",
        "data: {oops}\n\n",
        "data: 5\n\n",
    ] {
        assert_eq!(outcome(not_a_reply.into()), Outcome::BadResponse, "{not_a_reply}");
    }
}

#[test]
fn a_cut_stream_of_any_dialect_is_a_failure() {
    for (api, sample) in SAMPLES {
        let cut = &sample[..sample.find('😀').unwrap()];
        assert_eq!(decode(api, [(0, cut)]).unwrap_err().outcome, Outcome::Truncated, "{cut}");
    }
}

#[test]
fn an_error_inside_a_success_keeps_its_message() {
    let errors = [
        (
            Api::Chat,
            token("a") + "data: {\"error\":{\"message\":\"boom\",\"code\":500}}\n\n" + DONE,
        ),
        (Api::Chat, "data: {\"error\":\"boom\",\"error_type\":\"overloaded\"}\n\n".into()),
        (Api::Chat, "data: {\"object\":\"error\",\"message\":\"boom\"}".into()),
        (Api::Chat, "error: {\"message\":\"boom\"}\n\n".into()),
        (Api::Chat, token("a") + "data: {\"code\":500,\"message\":\"boom\"}\n\n" + DONE),
        (
            Api::Chat,
            r#"{"choices":[{"message":{"content":""},"error":{"message":"boom"}}]}"#.into(),
        ),
        (Api::Completions, "{\"error\":{\"message\":\"boom\"}}".into()),
        (
            Api::Dashscope,
            "id:1\nevent:error\n:HTTP_STATUS/400\ndata:{\"code\":\"Bad\",\"message\":\"boom\"}\n\n"
                .into(),
        ),
        (Api::Dashscope, "{\"code\":\"Bad\",\"message\":\"boom\"}".into()),
        (
            Api::Anthropic,
            "event: error\ndata: {\"type\":\"error\",\"error\":{\"message\":\"boom\"}}\n\n".into(),
        ),
        (Api::Anthropic, "{\"type\":\"error\",\"error\":{\"message\":\"boom\"}}".into()),
    ];
    for (api, stream) in errors {
        assert_eq!(
            decode(api, [(0, &stream)]),
            Err(Outcome::StreamError.because("boom")),
            "{stream}"
        );
    }
    assert_eq!(
        chat(token("a") + &STOP.replace("length", "abort") + DONE).unwrap_err().outcome,
        Outcome::StreamError
    );
}

#[test]
fn an_endless_reply_stops_at_a_limit() {
    let megabyte = "x".repeat(1 << 20);
    let endless = [
        ("data: ", megabyte.clone(), "an event", MAX_EVENT_BYTES),
        ("", format!("data: {megabyte}\n"), "an event", MAX_EVENT_BYTES),
        ("", token(&megabyte), "the answer", MAX_TEXT_BYTES),
        ("{\"a\":\"", megabyte.clone(), "the response", MAX_WHOLE_BYTES),
        ("", format!(":{megabyte}\n"), "the response", MAX_STREAM_BYTES),
    ];
    for (opening, again, what, limit) in endless {
        let reads = [opening]
            .into_iter()
            .chain(std::iter::repeat_n(again.as_str(), (limit >> 20) + 1))
            .map(|read| (0, read));
        let expected = format!("{what} is over the limit of {} MiB", limit >> 20);
        assert_eq!(decode(Api::Chat, reads).err(), Some(Outcome::BadResponse.because(expected)));
    }
}

#[test]
fn a_usage_of_zeros_is_no_usage() {
    let usage = |tokens| {
        format!(
            "data: {{\"usage\":{{\"prompt_tokens\":{tokens},\"completion_tokens\":{tokens}}}}}\n\n"
        )
    };
    let output = |usages: String| chat(token("a") + &usages + DONE).unwrap().usage.output;
    assert_eq!((output(usage(0)), output(usage(5) + &usage(0))), (None, Some(5)));
}

#[test]
fn a_zero_in_anthropics_last_usage_never_shortens_the_input() {
    let first = json!({"input_tokens": 100, "cache_read_input_tokens": 80, "output_tokens": 1});
    // Each case is the last usage, and then the input, the cached tokens and the output.
    let cases = [
        (json!({"input_tokens": 0, "output_tokens": 0}), [180, 80, 1]),
        (json!({"input_tokens": 0, "output_tokens": 50}), [180, 80, 50]),
        (json!({"input_tokens": 0, "cache_read_input_tokens": 0}), [180, 80, 1]),
        (json!({"input_tokens": 0, "cache_read_input_tokens": 80}), [180, 80, 1]),
        (json!({"input_tokens": 0, "cache_read_input_tokens": 180}), [180, 180, 1]),
        (json!({"input_tokens": 180, "cache_read_input_tokens": 0}), [180, 0, 1]),
    ];
    for (last, expected) in cases {
        let events = [
            json!({"type": "message_start", "message": {"usage": first}}),
            json!({"type": "content_block_delta", "delta": {"text": "a"}}),
            json!({"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": last}),
            json!({"type": "message_stop"}),
        ];
        let reads = events.map(|event| (0, format!("data: {event}\n\n")));
        let usage = decode(Api::Anthropic, reads).unwrap().usage;
        assert_eq!([usage.input, usage.cached, usage.output], expected.map(Some), "{last}");
    }
}

#[test]
fn a_connection_that_breaks_before_every_choice_has_appeared_is_a_failure() {
    let openai_fields = [("n".to_owned(), 2.into())].into_iter().collect();
    let codec = Codec::new(RequestOptions { openai_fields, ..RequestOptions::default() }).unwrap();
    let mut decoder = codec.decoder();
    decoder.feed((token("a") + STOP).as_bytes(), at(0)).unwrap();
    assert_eq!(
        decoder.finish(at(0), Some("reset".into())).unwrap_err().outcome,
        Outcome::Truncated
    );
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn an_event_like_the_one_before_decodes_as_it_would_alone(
        (api, shapes) in prop::sample::select(vec![
            (Api::Chat, [r#"{"choices":[{"delta":{"content":"@"}}]}"#, r#"{"choices":[{"index":1,"delta":{"reasoning_content":"@","reasoning":"a"}}],"usage":{"completion_tokens":2}}"#]),
            (Api::Chat, [r#"{"choices":[{"delta":{"content":"@","reasoning":"b"}}]}"#, r#"{"choices":[{"delta":{"content":"@","tool_calls":[{"id":"c"}]}}]}"#]),
            (Api::Completions, [r#"{"choices":[{"text":"@"}]}"#, r#"{"choices":[{"text":"a","finish_reason":"@"}]}"#]),
            (Api::Anthropic, [r#"{"delta":{"text":"@"}}"#, r#"{"delta":{"thinking":"@","signature":"s"}}"#]),
        ]),
        events in prop::collection::vec((prop::bool::weighted(0.3), r#"(a|é| |\\n|\\"|","other":"){0,3}"#), 1..9),
    ) {
        // Each event gets a field of its own, or none does.
        let [alike, unlike] = [false, true].map(|is_numbered| {
            let reads = events.iter().zip(0..).map(|((is_second, text), number)| {
                let opening = if is_numbered { format!("{{\"number\":{number},") } else { "{".into() };
                let json = shapes[usize::from(*is_second)].replace('@', text).replacen('{', &opening, 1);
                (number, format!("data: {json}\n\n"))
            });
            decode(api, reads.chain([(9, DONE.into())])).map_err(|failure| failure.outcome)
        });
        prop_assert_eq!(alike, unlike);
    }
}
