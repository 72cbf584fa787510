//! The simulator's tokenizer: common English words, pairs of letters, and bytes for the rest.

use serde_json::{Map, json};
use tokenizers::pre_tokenizers::byte_level::ByteLevel;

const WORDS: &str = "\
about above after again air all almost also always and animal answer any apple are area around ask \
away back bank because been before begin below best between big bird black blue boat body book both \
box bread bridge bring build busy but call came can car care carry change child city class clear \
close cloud cold come could country cover cross dark day deep did does dog door down draw dream \
drive each early earth east easy eat end enough even every face fact fall family far farm fast few \
field find fire first fish floor follow food for forest form found four free friend from front full \
game garden gave give glass gold good great green ground group grow had half hand hard has have head \
hear heavy help her here high hill his hold home horse hour house how idea into iron island its just \
keep kind king know lake land large last late learn leave left less letter life light like line list \
little live long look made make man many map may mean might mile mind money moon more morning most \
mother mountain move much music must name near need never new next night north not note now number \
ocean off often old once one only open order other our out over own page paper part people picture \
piece place plan plant play point power question quick quiet rain read ready real red rest right \
river road rock room round run said same sand saw say school sea season second see seem set she ship \
short should show side simple size sky sleep slow small snow some song soon sound south space spring \
stand star start state step still stone stop story street strong study summer sun table take talk \
tell than that the their them then there these they thing think this those three through time today \
together too took town travel tree true try turn two under until use very voice wait walk wall want \
warm was watch water wave way week well went were west what wheel when where which while white who \
why will wind window winter with wood word work world would write year yellow you young your";

/// The character that stands for a space in a byte-level tokenizer's vocabulary.
const SPACE: char = 'Ġ';

/// The text of this tokenizer's `tokenizer.json`.
pub fn json() -> String {
    let merges = merges();
    let mut vocab = Map::new();
    for (id, token) in tokens(&merges).into_iter().enumerate() {
        vocab.insert(token, id.into());
    }
    let byte_level = json!({
        "type": "ByteLevel",
        "add_prefix_space": false,
        "trim_offsets": false,
        "use_regex": true,
    });
    json!({
        "pre_tokenizer": byte_level,
        "decoder": byte_level,
        "model": {"type": "BPE", "ignore_merges": true, "vocab": vocab, "merges": merges},
    })
    .to_string()
}

/// Every pair of a space or a letter with a letter after it.
fn merges() -> Vec<[char; 2]> {
    let mut merges = Vec::new();
    for first in [SPACE].into_iter().chain('a'..='z') {
        for second in 'a'..='z' {
            merges.push([first, second]);
        }
    }
    merges
}

/// The tokens in the order of their ids: bytes, merged pairs, and words with and without a space.
fn tokens(merges: &[[char; 2]]) -> Vec<String> {
    let mut bytes: Vec<char> = ByteLevel::alphabet().into_iter().collect();
    bytes.sort_unstable();

    let mut tokens: Vec<String> = bytes.iter().map(char::to_string).collect();
    for [first, second] in merges {
        tokens.push(format!("{first}{second}"));
    }
    for word in WORDS.split(' ') {
        tokens.push(word.to_owned());
        tokens.push(format!("{SPACE}{word}"));
    }
    tokens
}
