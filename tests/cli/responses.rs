//! The Responses API, with and without chaining.

use crate::agents::assert_audit_is_exact;
use crate::support::*;
use crate::vendors::agent_conversation;

/// It answers every request with the count of input tokens that `input_tokens` gives for it.
fn responses_server(input_tokens: impl Fn(&Request) -> u32 + Send + Sync + 'static) -> Mock {
    Mock::handling_all(move |request, wire| {
        if request.method != "POST" {
            return wire.reply("404 Not Found", "{}");
        }
        let usage = json!({"input_tokens": input_tokens(request), "output_tokens": 3});
        let response = json!({"id": "r1", "status": "completed", "usage": usage});
        wire.stream(
            event(json!({"type": "response.output_text.delta", "delta": "live"}))
                + &event(json!({"type": "response.output_text.done", "text": "live"}))
                + &event(json!({"type": "response.completed", "response": response})),
        );
    })
}

fn is_chained(request: &Request) -> bool {
    request.body["previous_response_id"].is_string()
}

#[test]
fn a_chained_request_holds_only_what_is_new_and_has_the_same_prompt() {
    let bench = Bench::with_chats(3, 200);
    let (_simulator, url) = bench.simulator(INSTANT);
    let sizes = |flags: &str| {
        let common = "--api responses --system-prompt 'be brief' --reset-cache";
        bench.replay(&url, &format!("{common} {flags}"));
        assert_audit_is_exact(&bench);
        assert_eq!(bench.warning("chain_broken"), None);
        [bench.column("input_num_tokens"), bench.column("cached_tokens")]
    };
    assert_eq!(sizes(""), sizes("--chain-responses"));
    for record in bench.records() {
        assert_eq!(record["chained"], record["turn"] != 1);
    }

    let bench = Bench::with_turns(&[2]);
    let server = responses_server(|request| if is_chained(request) { 30 } else { 10 });
    bench.replay(&server.url, "--api responses --chain-responses --system-prompt 'be brief'");
    let sent = server.all_requests().into_iter().rfind(is_chained).unwrap().body;
    assert_eq!(
        json!([sent["instructions"], sent["input"], sent["store"], sent["max_output_tokens"]]),
        json!(["be brief", [{"role": "user", "content": question(0, 2)}], true, 3])
    );
}

#[test]
fn a_server_that_forgets_the_chain_is_noticed_before_the_run_or_after_it() {
    let (bench, server) = (Bench::with_turns(&[3]), responses_server(|_| 10));
    let flags = "--api responses --chain-responses";
    let stderr = bench.start(&server.url, flags).wait().expect_code(1).stderr;
    assert_has(&stderr, "forgets the chain without saying so");
    assert_has(&stderr, "VLLM_ENABLE_RESPONSES_API_STORE");

    bench.replay(&server.url, &format!("{flags} --no-test-connection"));
    assert_has(&bench.warning("chain_broken").unwrap(), "forgotten the chain");
}

#[test]
fn tools_and_calls_become_items_and_a_recorded_call_is_not_chained() {
    let bench = Bench::new();
    bench.write("in.json", json!([agent_conversation("a")]));
    let server = responses_server(|request| if is_chained(request) { 300 } else { 10 });
    bench.replay(&server.url, "--api responses --chain-responses");
    let has_result = |request: &Request| request.body.to_string().contains("function_call_output");
    let sent = server.all_requests().into_iter().rfind(has_result).unwrap().body;
    let item = |kind: &str| {
        sent["input"].as_array().unwrap().iter().find(|item| item["type"] == kind).unwrap().clone()
    };
    assert_eq!(item("function_call")["call_id"], item("function_call_output")["call_id"]);
    assert_eq!(item("function_call")["name"], sent["tools"][0]["name"]);
    assert_has(&bench.warning("chain_broken").unwrap(), "the whole history was sent");
}
