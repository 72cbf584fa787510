use proptest::prelude::*;
use serde_json::{Map, json};

use super::*;
use crate::base::conversation::{Conversation, Message, Role};
use crate::base::seed::{self, property_config};
use crate::model::{ChatTemplate, Renderer};
use crate::model::{TokenCache, Tokenizer, Vocabulary};
use crate::workload::HistoryRule;

const PLAIN: &str =
    "{% for m in messages %}[{{ m.role }}]\n{{ m.content }}.\n{% endfor %}[assistant]{{ '\n' }}";
/// Puts its instructions before the latest question, wherever that is.
const REWRITING: &str =
    "{% for m in messages %}{% if loop.last %}Be brief. {% endif %}{{ m.content }}\n{% endfor %}";
const REASONING: &str = "{% for m in messages %}[{{ m.role }}]\n{% if m.reasoning_content %}({{ m.reasoning_content }})\n{% endif %}{{ m.content }}.\n{% endfor %}[assistant]{{ '\n' }}";

fn renderer(source: &str) -> Renderer {
    ChatTemplate::find(&json!({"chat_template": source}), |_| false).unwrap().compile().unwrap()
}

fn conversation(id: usize, texts: &[String]) -> Conversation {
    let roles = [Role::User, Role::Assistant].into_iter().cycle();
    Conversation::from_messages(
        id.to_string(),
        roles.zip(texts).map(|(role, text)| Message::new(role, text.as_str())).collect(),
    )
}

/// The server answers as recorded, and `change` has its say.
fn build(
    source: &str,
    pieces: &TokenCache,
    conversations: &[Conversation],
    change: impl Fn(&mut Generated) + Sync,
) -> Prefixes {
    let layout = Layout::Template {
        renderer: renderer(source).into(),
        variables: Map::new(),
        adds_start: false,
    };
    let renderer = PromptRenderer {
        layout,
        tokens: pieces,
        history_rule: HistoryRule::default(),
        synthesizer: None,
        image_patch_size: 28,
    };
    let mut builder = PrefixBuilder::default();
    for conversation in conversations {
        let answers = conversation.turns.iter().map(|turn| {
            let message = turn.answer.clone()?;
            let mut answer = Generated {
                content: message.text().into_owned().into(),
                reasoning: "",
                unseen_tokens: None,
                ended_by_itself: false,
                is_tool_call: false,
                is_recorded: false,
                has_substitute: false,
                message,
            };
            change(&mut answer);
            Some(answer)
        });
        let dialogue = Dialogue {
            id: &conversation.id,
            play: &Default::default(),
            conversation,
            answers: answers.collect(),
        };
        builder.add(&conversation.id, renderer.tokenize(&dialogue));
    }
    builder.finish(&renderer, true)
}

fn shared(prefixes: &Prefixes, one: u32, other: u32) -> u32 {
    let common =
        prefixes.ancestry(one).find(|node| prefixes.ancestry(other).any(|own| own == *node));
    prefixes.length(common.unwrap_or(ROOT))
}

#[test]
fn the_tree_has_the_common_prefixes_of_whole_prompts() {
    let tokenizer = Tokenizer::builtin();
    let pieces = TokenCache::new(&tokenizer);
    let text = "(the long shared opening of several of these messages ){0,3}(ab|abc| the| then|\n| é){0,12}";
    let texts = prop::collection::vec(prop::collection::vec(text, 1..6), 1..5);
    proptest!(ProptestConfig { cases: 40, ..property_config() }, |(texts in texts, source in prop::sample::select(&[PLAIN, REWRITING][..]))| {
        let conversations: Vec<_> = texts.iter().enumerate().map(|(id, texts)| conversation(id, texts)).collect();
        let (prefixes, renderer) = (build(source, &pieces, &conversations, |_| {}), renderer(source));
        prop_assert!(prefixes.is_sound());
        let mut prompts = Vec::new();
        for conversation in &conversations {
            let messages: Vec<_> = conversation.messages().map(|message| renderer.prepare(message)).collect();
            for turn in 0..conversation.turns.len() {
                let tokens = tokenizer.encode(&renderer.render(&messages[..=2 * turn], &Map::new()).unwrap()).unwrap();
                let path = prefixes.path(&conversation.id, turn as u32 + 1).unwrap();
                prop_assert_eq!(shared(&prefixes, path.prompt, path.answered) as usize, tokens.len());
                prompts.push((path.prompt, tokens));
            }
        }
        for ((one, own), (other, theirs)) in prompts.iter().flat_map(|one| prompts.iter().map(move |other| (one, other))) {
            prop_assert_eq!(shared(&prefixes, *one, *other) as usize, own.iter().zip(theirs).take_while(|(a, b)| a == b).count());
        }
    });
}

#[test]
fn a_long_history_has_the_tokens_of_whole_renderings_whatever_the_template_does_to_it() {
    let numbering = "{% for m in messages %}Round {{ loop.index }}: {{ m.content }}\n{% endfor %}";
    let forgetting = "{% for m in messages[-40:] %}{{ m.content }}\n{% endfor %}";
    // As Mistral's does, this puts the tools before every question that equals the last one.
    let repeating = "{% for m in messages %}{% if m == messages[-1] %}{{ 'a tool, ' * 20 }}{% endif %}{{ m.content }}\n{% endfor %}";
    let tokenizer = Tokenizer::builtin();
    let pieces = TokenCache::new(&tokenizer);
    let texts = prop::collection::vec("go on|(ab|abc| the|é|è){0,12}", 30..90);
    proptest!(ProptestConfig { cases: 4, ..property_config() }, |(texts in texts)| {
        let conversation = conversation(0, &texts);
        for source in [PLAIN, REWRITING, numbering, forgetting, repeating] {
            let prefixes = build(source, &pieces, std::slice::from_ref(&conversation), |_| {});
            let renderer = renderer(source);
            let messages = Vec::from_iter(conversation.messages().map(|own| renderer.prepare(own)));
            let mut previous = (ROOT, Vec::new());
            for (turn, path) in prefixes.conversations["0"].iter().enumerate() {
                let text = renderer.render(&messages[..=2 * turn], &Map::new()).unwrap();
                let tokens = tokenizer.encode(&text).unwrap();
                let in_common = tokens.iter().zip(&previous.1).take_while(|(a, b)| a == b).count();
                prop_assert_eq!(prefixes.length(path.prompt) as usize, tokens.len());
                prop_assert_eq!(shared(&prefixes, path.prompt, previous.0) as usize, in_common);
                previous = (path.prompt, tokens);
            }
            prop_assert_eq!(prefixes.conversations["0"].len(), conversation.turns.len());
        }
    });
}

#[test]
fn merged_trees_know_what_shards_share_to_within_a_block() {
    let tokenizer = Tokenizer::builtin();
    let pieces = TokenCache::new(&tokenizer);
    let text = "(the long shared opening of several of these messages ){0,5}( the| then){0,20}";
    let texts = prop::collection::vec(prop::collection::vec(text, 1..5), 1..9);
    proptest!(ProptestConfig { cases: 60, ..property_config() }, |(texts in texts, count in 1..4usize)| {
        let conversations: Vec<_> = texts.iter().enumerate().map(|(id, texts)| conversation(id, texts)).collect();
        let saved = |index| {
            let own = Vec::from_iter(conversations.iter().skip(index).step_by(count).cloned());
            serde_json::from_value::<Prefixes>(json!(build(PLAIN, &pieces, &own, |_| {}))).unwrap()
        };
        let whole = build(PLAIN, &pieces, &conversations, |_| {});
        let merged = Prefixes::merge((0..count).map(saved).collect()).unwrap();
        prop_assert!(merged.is_sound());
        let ends = |prefixes: &Prefixes, id: usize| Vec::from_iter(prefixes.conversations[&id.to_string()].iter().flat_map(|path| [path.prompt, path.answered]));
        let both = Vec::from_iter((0..texts.len()).flat_map(|id| ends(&whole, id).into_iter().zip(ends(&merged, id)).map(move |(old, new)| (id % count, old, new))));
        for (one, other) in both.iter().flat_map(|one| both.iter().map(move |other| (one, other))) {
            let (truth, found) = (shared(&whole, one.1, other.1), shared(&merged, one.2, other.2));
            let least = if one.0 == other.0 { truth } else { truth / 16 * 16 };
            prop_assert!((least..=truth).contains(&found), "{found} for {truth}");
        }
    });
}

#[test]
fn a_long_conversation_is_tokenized_once() {
    let tokenizer = Tokenizer::builtin();
    let (pieces, words, mut rng) = (
        TokenCache::new(&tokenizer),
        Vocabulary::new(&tokenizer).unwrap(),
        seed::rng(0, "test", &[]),
    );
    let texts = Vec::from_iter(
        (0..100).map(|_| Vec::from_iter((0..1000).map(|_| words.random(&mut rng))).join(" ")),
    );
    assert!(texts.iter().all(|text| pieces.count(text) == Some(1000)));
    let prefixes = build(PLAIN, &pieces, &[conversation(0, &texts)], |_| {});
    assert!(prefixes.length(prefixes.path("0", 50).unwrap().answered) > 100_000);
    // Counting and auditing together. Only the pieces at a message's ends come more than once.
    assert!(pieces.tokens_encoded() < 135_000, "{}", pieces.tokens_encoded());
}

#[test]
fn what_a_prompt_forfeits_has_its_cause() {
    let tokenizer = Tokenizer::builtin();
    let pieces = TokenCache::new(&tokenizer);
    let conversations =
        [conversation(0, &["what is the time", "the time has come", "why"].map(String::from))];
    let second_turn = |source, change: fn(&mut Generated)| {
        let prefixes = build(source, &pieces, &conversations, change);
        let [first, second] = [1, 2].map(|turn| prefixes.path("0", turn).unwrap());
        (
            shared(&prefixes, first.answered, second.prompt)
                .saturating_sub(prefixes.length(first.prompt)),
            second.forfeited,
        )
    };
    fn reason(answer: &mut Generated) {
        (answer.reasoning, answer.unseen_tokens) = ("think hard", Some(9));
    }
    assert_eq!(second_turn(PLAIN, |_| {}), (3, None));
    assert_eq!(second_turn(PLAIN, |answer| answer.ended_by_itself = true), (4, None));
    assert_eq!(second_turn(PLAIN, reason), (0, Some((Rewrite::DroppedReasoning, 8))));
    let kept = |answer: &mut Generated| {
        reason(answer);
        answer.message.reasoning_content = Some("think hard".into());
    };
    assert_eq!(second_turn(REASONING, kept), (8, None));
    assert_eq!(second_turn(PLAIN, kept).1, Some((Rewrite::DroppedReasoning, 8)));
    let replaced = |answer: &mut Generated| {
        (answer.content, answer.is_tool_call) = ("the day has come".into(), true)
    };
    assert_eq!(second_turn(PLAIN, replaced), (1, Some((Rewrite::RecordedAnswer, 2))));
    assert!(matches!(second_turn(REWRITING, |_| {}), (0, Some((Rewrite::Template, 10..)))));
}

#[test]
fn text_that_looks_like_a_stand_in_stays_text() {
    let tokenizer = Tokenizer::builtin();
    let pieces = TokenCache::new(&tokenizer);
    proptest!(property_config(), |(texts in prop::collection::vec("(\u{FDD0}|\u{FDD1}|\u{FDD0}1:0:4294967295\u{FDD1}|:|0|7|a){0,12}", 1..5))| {
        let prefixes = build(PLAIN, &pieces, &[conversation(0, &texts)], |_| ());
        prop_assert!(prefixes.is_sound() && prefixes.nodes.iter().all(|node| node.length < 2000));
    });
}
