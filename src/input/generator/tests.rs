use proptest::prelude::*;
use serde_json::json;

use super::*;
use crate::base::seed::property_config;

fn config(changes: Value) -> Result<Generator> {
    let mut config = json!({
        "filetype": "generate_conversations",
        "num_conversations": 40,
        "prompt_input": {"num_turns": 3, "common_prefix_num_tokens": 20, "prefix_num_tokens": 30, "num_tokens": 7},
        "prompt_output": {"num_tokens": 5},
    });
    for (place, value) in changes.as_object().unwrap() {
        *place.split('.').fold(&mut config, |at, key| &mut at[key]) = value.clone();
    }
    Generator::new(config.as_object().unwrap().clone(), Path::new("."))
}

fn with_text(source: &str) -> Generator {
    Generator { source_text: source.into(), ..config(json!({})).unwrap() }
}

fn draws(distribution: Value) -> Vec<u32> {
    let generator = config(json!({"prompt_input.num_tokens": distribution})).unwrap();
    let mut rng = seed::rng(0, "test", &[]);
    let mut draws: Vec<u32> =
        (0..20_000).map(|_| generator.distributions.question.sample(&mut rng, 0)).collect();
    draws.sort_unstable();
    draws
}

fn assert_near(value: f64, expected: f64) {
    assert!((value / expected - 1.0).abs() < 0.02, "{value} is not near {expected}");
}

fn mean(draws: &[u32]) -> f64 {
    draws.iter().copied().map(f64::from).sum::<f64>() / draws.len() as f64
}

#[test]
fn distributions_have_their_stated_shapes() {
    let constant = draws(json!({"distribution": "constant", "value": 9}));
    assert_eq!((constant[0], constant[19_999]), (9, 9));

    let uniform = draws(json!({"distribution": "uniform", "min": 3, "max": 6}));
    assert_eq!((uniform[0], uniform[19_999]), (3, 6));
    assert_near(mean(&uniform), 4.5);

    let zipf = draws(json!({"distribution": "zipf", "alpha": 2, "max": 50}));
    assert_near(
        zipf.partition_point(|&k| k == 1) as f64 / 20_000.0,
        6.0 / std::f64::consts::PI.powi(2),
    );
    assert_eq!((zipf[0], zipf[19_999]), (1, 50));

    assert_near(mean(&draws(json!({"distribution": "poisson", "alpha": 12}))), 12.0);

    let lognormal = draws(json!({"distribution": "lognormal", "average": 1000}));
    assert_near(mean(&lognormal), 1000.0);
    assert_near(lognormal[10_000].into(), 850.0);
    let direct = draws(json!({"distribution": "lognormal", "mean": 5, "sigma": 0.5}));
    assert_near(direct[10_000].into(), 5f64.exp());
}

#[test]
fn sizes_are_exact_with_any_source_text() {
    let tokenizer = Tokenizer::builtin();
    for source in [
        "",
        "one",
        "It's 3 o'clock, naïve\n\n  world!  日本語の文章には空白がありません。それでも長さは正確です。",
    ] {
        for conversation in with_text(source).generate(&tokenizer, 0, usize::MAX).unwrap() {
            let sizes: Vec<u32> =
                conversation.messages().map(|m| tokenizer.count(&m.text()).unwrap()).collect();
            assert_eq!(sizes, [57, 5, 7, 5], "from {source:?}");
        }
    }
}

#[test]
fn conversations_share_the_common_prefix_and_no_more() {
    let tokenizer = Tokenizer::builtin();
    let conversations = with_text("one").generate(&tokenizer, 0, usize::MAX).unwrap();
    let prompts: Vec<_> = conversations
        .iter()
        .map(|c| tokenizer.encode(&c.turns[0].prompt[0].text()).unwrap())
        .collect();
    for (index, a) in prompts.iter().enumerate() {
        for b in &prompts[..index] {
            assert_eq!(a.iter().zip(b).take_while(|(a, b)| a == b).count(), 20);
        }
    }
}

#[test]
fn the_seed_alone_decides_a_conversation() {
    let tokenizer = Tokenizer::builtin();
    let generate = |seed, wanted| with_text("").generate(&tokenizer, seed, wanted).unwrap();
    assert_eq!(generate(1, 3), generate(1, 40)[..3]);
    assert_ne!(generate(1, 1), generate(2, 1));
    assert_eq!(generate(1, 3)[2].id, "CONV_ID_2");
}

#[test]
fn mistakes_are_named_with_their_path() {
    let size = |distribution: Value| json!({"prompt_input.num_tokens": distribution});
    let cases = [
        (
            json!({"prompt_input.num_token": 5}),
            "unknown key `prompt_input.num_token` did you mean `num_tokens`?",
        ),
        (size(json!({"distribution": "unifrom"})), "did you mean `uniform`?"),
        (
            size(json!({"distribution": "uniform", "min": 5, "max": 4})),
            "`prompt_input.num_tokens.max` must be a whole number from 5",
        ),
        (size(json!({"distribution": "zipf", "alpha": 1})), "alpha` must be a number above 1"),
        (
            size(json!({"distribution": "zipf", "alpha": 2, "min": 1})),
            "unknown key `prompt_input.num_tokens.min`",
        ),
        (
            size(json!({"distribution": "lognormal", "average": 9, "sigma": 1})),
            "cannot be combined",
        ),
        (size(json!(-1)), "must be a whole number"),
        (json!({"num_conversations": 0}), "`num_conversations` must be"),
        (json!({"text_files": ["absent.txt"]}), "absent.txt is neither"),
    ];
    for (changes, expected) in cases {
        let error = config(changes).unwrap_err();
        let message = format!("{} {}", error.message, error.hint.unwrap_or_default());
        assert!(message.contains(expected), "{message}");
    }
}

#[test]
fn an_absurd_size_is_refused_before_any_text_is_made() {
    for key in ["prompt_input.num_turns", "prompt_input.num_tokens"] {
        let generator = config(json!({key: 900_000_000})).unwrap();
        let error = generator.generate(&Tokenizer::builtin(), 0, usize::MAX).unwrap_err();
        assert!(error.message.contains("asks for more than"), "{error}");
    }
}

#[test]
fn a_sequence_gives_conversations_its_values_in_turn() {
    let ladder =
        config(json!({"prompt_output.num_tokens": {"distribution": "sequence", "values": [3, 9]}}))
            .unwrap();
    let conversations = ladder.generate(&Tokenizer::builtin(), 0, 3).unwrap();
    assert_eq!(
        conversations.iter().map(|c| c.turns[1].answer_tokens.unwrap()).collect::<Vec<_>>(),
        [3, 9, 3]
    );
}

#[test]
fn documents_are_shared_whole_and_by_popularity() {
    let changes = json!({"num_conversations": 3000, "prompt_input.shared_documents": {"count": 3, "num_tokens": 10}});
    let mut readers = std::collections::HashMap::<String, f64>::new();
    for conversation in
        config(changes).unwrap().generate(&Tokenizer::builtin(), 0, usize::MAX).unwrap()
    {
        let text = conversation.turns[0].prompt[0].text();
        let words: Vec<&str> = text.split(' ').collect();
        assert_eq!(words.len(), 20 + 10 + 30 + 7);
        *readers.entry(words[..30].join(" ")).or_default() += 1.0 / 3000.0;
    }
    let mut shares: Vec<f64> = readers.into_values().collect();
    shares.sort_by(|a, b| b.total_cmp(a));
    assert_eq!(shares.len(), 3);
    for (share, expected) in shares.into_iter().zip([6.0 / 11.0, 3.0 / 11.0, 2.0 / 11.0]) {
        assert!((share - expected).abs() < 0.025, "{share} against {expected}");
    }
}

proptest! {
    #![proptest_config(property_config())]

    #[test]
    fn a_draw_keeps_within_its_bounds(min in 0..50u32, span in 1..50u32, shape in 1.01..40.0f64, kind in 0..4usize, seed: u64) {
        let max = min + span;
        let (least, distribution) = [
            (min, json!({"distribution": "uniform", "min": min, "max": max})),
            (1, json!({"distribution": "zipf", "alpha": shape, "max": max})),
            (0, json!({"distribution": "poisson", "alpha": shape, "max": max})),
            (0, json!({"distribution": "lognormal", "mean": shape, "sigma": shape, "max": max})),
        ][kind].clone();
        let generator = config(json!({"prompt_input.num_tokens": distribution})).unwrap();
        let draw = || generator.distributions.question.sample(&mut seed::rng(seed, "test", &[]), 0);
        prop_assert!((least..=max).contains(&draw()) && draw() == draw());
    }
}
