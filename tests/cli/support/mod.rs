mod application;
mod engine;
mod mock;
mod process;
mod terminal;

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

pub use application::*;
pub use engine::*;
pub use mock::*;
pub use process::*;
pub use serde_json::{Value, json};

/// For a simulator that takes no time.
pub const INSTANT: &str =
    "-m model --base-ttft-ms 0 --prefill-us-per-token 0 --reload-us-per-token 0 --token-gap-ms 0";

/// A working directory with a model in it, whose tokenizer makes one token of each word.
pub struct Bench(tempfile::TempDir);

impl Bench {
    pub fn new() -> Self {
        let bench = Self(tempfile::tempdir().unwrap());
        bench.write("model/tokenizer.json", word_tokenizer());
        bench
    }

    /// With `in.json` holding a conversation for each entry, of that many requests.
    pub fn with_turns(turns: &[usize]) -> Self {
        let conversation = |(index, &count): (usize, &usize)| {
            let turn = |number| {
                [
                    json!({"role": "user", "content": question(index, number)}),
                    json!({"role": "assistant", "content": "the recorded answer"}),
                ]
            };
            json!({"id": format!("c{index}"), "messages": (1..=count).flat_map(turn).collect::<Vec<_>>()})
        };
        let bench = Self::new();
        bench.write("in.json", turns.iter().enumerate().map(conversation).collect::<Value>());
        bench
    }

    /// With `in.json` generating conversations of four turns, which open with 32 shared tokens and
    /// then about `size` of their own.
    pub fn with_chats(conversations: usize, size: usize) -> Self {
        let around =
            |mean: usize| json!({"distribution": "uniform", "min": mean / 2, "max": mean * 3 / 2});
        let bench = Self::new();
        bench.write("in.json", json!({
            "filetype": "generate_conversations", "num_conversations": conversations,
            "prompt_input": {"num_turns": 8, "common_prefix_num_tokens": 32, "prefix_num_tokens": around(size), "num_tokens": around(size / 5)},
            "prompt_output": {"num_tokens": 6},
        }));
        bench
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.0.path().join(name)
    }

    pub fn write(&self, name: &str, content: impl ToString) {
        fs::create_dir_all(self.path(name).parent().unwrap()).unwrap();
        fs::write(self.path(name), content.to_string()).unwrap();
    }

    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_else(|error| panic!("{name}: {error}"))
    }

    pub fn json(&self, name: &str) -> Value {
        serde_json::from_str(&self.read(name)).unwrap()
    }

    /// Runs the line in a shell, so that it can be written as a user would type it.
    pub fn shell(&self, line: &str) -> Command {
        let mut command = Command::new("sh");
        command.args(["-c", line]).current_dir(self.0.path()).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.0.path());
        command.env("CONVBENCH", env!("CARGO_BIN_EXE_convbench")).env("HF_HUB_OFFLINE", "1");
        command
    }

    pub fn command(&self, arguments: &str) -> Command {
        self.shell(&format!("exec \"$CONVBENCH\" {arguments}"))
    }

    pub fn convbench(&self, arguments: &str) -> Ended {
        Running::start(self.command(arguments)).wait()
    }

    /// Starts replaying `in.json` into `run/`, in place of any earlier run.
    pub fn start(&self, url: &str, flags: &str) -> Running {
        let _ = fs::remove_dir_all(self.path("run"));
        Running::start(
            self.command(&format!("-i in.json -m ./model -u {url} --out-dir run {flags}")),
        )
    }

    /// A replay that must end with exit code 0.
    pub fn replay(&self, url: &str, flags: &str) -> Ended {
        self.start(url, flags).wait().expect_code(0)
    }

    /// The simulator and its URL. It takes a free port, unless the flags name one.
    pub fn simulator(&self, flags: &str) -> (Running, String) {
        let port = if flags.contains("--port") { "" } else { "--port 0" };
        let simulator = Running::start(self.command(&format!("sim {port} {flags}")));
        wait_until("the simulator's URL", || simulator.stdout().contains('\n'));
        let url = simulator.stdout().lines().next().unwrap().to_owned();
        (simulator, url)
    }

    pub fn summary(&self) -> Value {
        self.json("run/summary.json")
    }

    pub fn records(&self) -> Vec<Value> {
        self.read("run/requests.jsonl")
            .lines()
            .map(|line| serde_json::from_str(line).unwrap())
            .collect()
    }

    /// One field of every record.
    pub fn column(&self, field: &str) -> Vec<Value> {
        self.records().iter().map(|record| record[field].clone()).collect()
    }

    /// The message of the summary's warning with this code.
    pub fn warning(&self, code: &str) -> Option<String> {
        let summary = self.summary();
        let found =
            summary["warnings"].as_array().unwrap().iter().find(|warning| warning["code"] == code);
        found.map(|warning| warning["message"].as_str().unwrap().to_owned())
    }
}

pub fn question(conversation: usize, turn: usize) -> String {
    format!("question c{conversation} t{turn}")
}

pub fn word_tokenizer() -> Value {
    let letters = || 'a'..='z';
    let words = ["?".to_owned()]
        .into_iter()
        .chain(letters().flat_map(|a| letters().map(move |b| format!("w{a}{b}"))));
    let vocab: serde_json::Map<String, Value> = words.zip((0..).map(Value::from)).collect();
    json!({
        // A count that obeyed this would be wrong for nearly every text.
        "truncation": {"max_length": 2, "stride": 0, "strategy": "LongestFirst", "direction": "Right"},
        "added_tokens": [],
        "pre_tokenizer": {"type": "WhitespaceSplit"},
        "model": {"type": "WordLevel", "vocab": vocab, "unk_token": "?"},
    })
}

pub fn number(value: &Value) -> f64 {
    value.as_f64().unwrap_or_else(|| panic!("{value} is not a number"))
}

pub fn sleep_ms(milliseconds: u64) {
    std::thread::sleep(Duration::from_millis(milliseconds));
}

pub fn wait_until(what: &str, mut holds: impl FnMut() -> bool) {
    let began = Instant::now();
    while !holds() {
        assert!(began.elapsed() < Duration::from_secs(300), "gave up waiting for {what}");
        sleep_ms(5);
    }
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

#[track_caller]
pub fn assert_near(found: &Value, truth: f64, share: f64) {
    assert!(
        (number(found) - truth).abs() <= share * truth,
        "{found} is not within {share} of {truth}"
    );
}

pub fn free_port() -> u16 {
    std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap().port()
}
