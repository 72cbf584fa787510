//! Mistakes are refused before anything is sent, with their place and exit code 2.

use crate::support::*;

#[test]
fn each_mistake_is_named_before_anything_is_sent() {
    let (bench, server) = (Bench::with_turns(&[2, 2]), Mock::healthy());
    bench.write("cut.json", "[\n{\"id\": \"a\", \"messages\": [");
    bench.write("role.json", json!([{"messages": [{"role": "robot", "content": "x"}]}]));
    bench
        .write("config.json", json!({"filetype": "generate_conversations", "num_conversation": 1}));
    bench.write("questions.json", json!([{"messages": [{"role": "user", "content": "x"}]}]));
    bench.write("used/run.json", "{}");
    bench.write("bad/tokenizer.json", "{}");
    let cases = [
        ("-p 0", "--num-clients"),
        ("--ramp-up 2 --duration 1", "--ramp-up is longer"),
        ("--slo 'goodput_share>=0.9'", "goodput_share needs --goodput"),
        ("--slo 'SUCCESS_RATE>=99'", "is a share from 0 to 1"),
        ("-p 2 -k 1", "-k (--max-active-conversations) is 1, below"),
        ("-p 3", "-p (--num-clients) is 3, but the input has only 2"),
        ("-k 3", "-k (--max-active-conversations) is 3, but"),
        ("--request-rate nan", "--request-rate"),
        ("--request-timeout-sec 1e99", "--request-timeout-sec"),
        ("--warmup-percentages 100%", "--warmup-percentages"),
        ("--limit-min-tokens 9 --limit-max-tokens 8", "--limit-min-tokens 9 is above"),
        ("--warmup-step --max-turns 2", "leave none to measure"),
        ("--header nameless", "--header"),
        ("--header 'Content-Length: 5'", "--header"),
        ("--api-key \"$(printf 'a\\nb')\"", "--api-key"),
        ("--extra-args '[1]'", "--extra-args: not a JSON object"),
        ("--query-template @absent.json", "--query-template: cannot read absent.json"),
        ("--api anthropic --n-choices 2", "--n-choices: this --api has no such setting"),
        ("--no-chat-template", "needs --api completions"),
        ("--affinity-header 'a b'", "--affinity-header"),
        ("--ca-file in.json", "--ca-file: in.json holds no certificate"),
        ("--proxy socks5://127.0.0.1:1", "--proxy is not the address of an http:// proxy"),
        ("--max-error-rate 5", "--max-error-rate"),
        ("--tokenizer org/absent", "--tokenizer: there is none for org/absent"),
        ("-m model/typo", "model/typo: no such file or folder"),
        ("--repeat", "--max-num-requests"),
        ("--format sharegpt", "in.json: record 1 (line 1): not the format that --format names"),
        ("--system-prompt @absent.txt", "--system-prompt: cannot read absent.txt"),
        ("--min-prompt-length 50", "skipped 2 conversations outside the prompt lengths"),
        ("-i caht", "the built-in workloads are chat, "),
        ("--header Authorization: KEY", "argument 11 belongs to no flag"),
        ("-u ftp://127.0.0.1", "--url"),
        ("-m ./modle", "./modle: no such file or folder"),
        ("-m bad", "bad/tokenizer.json is not a usable tokenizer"),
        ("-m used", "used/tokenizer.json does not exist"),
        ("-i absent.json", "cannot read absent.json"),
        ("-i cut.json", "cut.json: not valid JSON: EOF while parsing a list at line 2"),
        ("-i role.json", "role.json: record 1 (line 1): message 1: unknown role"),
        ("-i config.json", "did you mean `num_conversations`"),
        ("-i questions.json --verify-output", "needs recorded answers"),
        ("-o absent/out.json", "--output-file: cannot write absent/out.json"),
        ("-o model", "model is a folder"),
        ("-o ./in.json", "would overwrite the file of --input-file"),
        ("-o same --stats-json-output same", "would overwrite the file of --output-file"),
        ("-o run/run.json", "would overwrite the run folder's own files"),
        ("--stats-json-output in.json/stats.json", "--stats-json-output: cannot write"),
        ("--out-dir used", "used already holds a run"),
        ("--out-dir in.json/run", "--out-dir: cannot write"),
    ];
    for (flags, expected) in cases {
        let ended = bench.start(&server.url, flags).wait().expect_code(2);
        assert_has(&ended.stderr, expected);
        assert!(ended.stdout.is_empty() && !bench.path("run").exists(), "{flags}");
        assert_eq!(server.count(), 0, "{flags}");
    }
}
