//! Real engines and routers, which `scripts/real-server-tests.sh` installs.

use std::fs;
use std::os::unix::process::CommandExt;
use std::process::Command;

use nix::sys::signal::{Signal, killpg};
use nix::unistd::Pid;

use super::{Bench, Running, Value, number, sleep_ms, wait_until};

/// The key that LiteLLM is started with.
pub const GATEWAY_KEY: &str = "sk-only-on-loopback";
/// vLLM states one block more than requests can use.
const VLLM_RESERVED_TOKENS: f64 = 32.0;
/// A healthy engine gives none of these warnings, however hard it is loaded.
const TROUBLES: [&str; 12] = [
    "answers_replaced",
    "answers_shortened",
    "context_exceeded",
    "conversations_abandoned",
    "hidden_reasoning",
    "input_refused",
    "server_outage",
    "server_restarted",
    "server_stalled",
    "stream_buffered",
    "tokenizer_differs",
    "tools_ignored",
];

/// Where the script has put a server or a model.
pub fn installed(name: &str) -> String {
    let home = std::env::var("CONVBENCH_REAL_SERVERS").expect("run scripts/real-server-tests.sh");
    format!("{home}/{name}")
}

/// It is ended together with all the processes that it has started.
pub struct Engine {
    process: Running,
    pub url: String,
}

impl Engine {
    /// Takes the arguments of `scripts/engines/serve.sh`. The script's network namespace has every
    /// port free.
    pub fn start(program: &str, port: u16, arguments: &str) -> Self {
        let mut command =
            Command::new(concat!(env!("CARGO_MANIFEST_DIR"), "/scripts/engines/serve.sh"));
        command.args([program, &port.to_string()]).args(arguments.split_whitespace());
        command.env("LITELLM_MASTER_KEY", GATEWAY_KEY).process_group(0);
        Self { process: Running::start(command), url: format!("http://127.0.0.1:{port}") }
    }

    /// Waits until it lists its model, and calls itself healthy.
    pub fn ready(self) -> Self {
        let page = |path: &str| {
            let mut curl = Command::new("curl");
            curl.args(["--silent", "--fail", "--noproxy", "*", "--oauth2-bearer", GATEWAY_KEY]);
            let output = curl.arg(format!("{}{path}", self.url)).output().unwrap();
            if output.status.success() { String::from_utf8(output.stdout).ok() } else { None }
        };
        wait_until("an engine to start", || {
            let process = &self.process;
            assert!(super::is_running(process.id()), "{}{}", process.stdout(), process.stderr());
            sleep_ms(500);
            page("/v1/models").is_some_and(|models| models.contains("\"id\""))
                && page("/health").is_some()
        });
        self
    }

    /// Replays `in.json` and gives the cache audit. The run's folder stays in `runs/NAME` beside the
    /// engines, to be looked at or added to `tests/runs`.
    pub fn audit(&self, bench: &Bench, name: &str, flags: &str) -> Value {
        let flags = format!("--served-model-name smol --conversation-sampling random {flags}");
        bench.replay(&self.url, &flags);
        let kept = installed(&format!("runs/{name}"));
        let copy = format!("rm -rf '{kept}' && mkdir -p '{kept}' && cp -r run/. '{kept}'");
        Running::start(bench.shell(&copy)).wait().expect_code(0);
        bench.assert_is_untroubled(name);
        bench.summary()["cache"].take()
    }

    pub fn signal(&self, signal: Signal) {
        let _ = killpg(Pid::from_raw(self.process.id() as i32), signal);
    }
}

impl Drop for Engine {
    fn drop(&mut self) {
        self.signal(Signal::SIGKILL);
    }
}

impl Bench {
    /// With the tokenizer and the config of one of the engines' models in `model`.
    pub fn with_model(name: &str) -> Self {
        let bench = Self::new();
        for file in ["config.json", "tokenizer.json", "tokenizer_config.json"] {
            let source = installed(&format!("{name}/{file}"));
            fs::copy(source, bench.path("model").join(file)).unwrap();
        }
        bench
    }

    /// A warning that cries wolf is a fault too.
    #[track_caller]
    pub fn assert_is_untroubled(&self, name: &str) {
        assert_eq!(self.summary()["requests"]["failed"], 0, "{name}");
        for code in TROUBLES {
            assert_eq!(self.warning(code), None, "{name}");
        }
    }
}

/// The number of tokens that the engine's first tier really holds.
pub fn true_size(engine: &str, cache: &Value) -> f64 {
    let stated = number(&cache["stated_capacity_tokens"]);
    if engine == "vllm" { stated - VLLM_RESERVED_TOKENS } else { stated }
}

/// Whether the size is within the bounds of a cache or a tier. A missing bound holds any size.
pub fn bounds_hold(capacity: &Value, size: f64) -> bool {
    capacity["capacity_min_tokens"].as_f64().is_none_or(|min| min <= size)
        && capacity["capacity_max_tokens"].as_f64().is_none_or(|max| size <= max)
}
