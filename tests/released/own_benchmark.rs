use convbench::serde_json::{self, Value, json};
use convbench::{Benchmark, Conversation, Delta, Dialect};

/// Text completions, with the history written out as a play.
struct Script;

impl Dialect for Script {
    fn path(&self) -> &'static str {
        "/v1/completions"
    }

    fn request(&self, chat: Value) -> Value {
        let text = |value: &Value| value.as_str().unwrap_or("").to_owned();
        let line = |said: &Value| format!("{}: {}\n", text(&said["role"]), text(&said["content"]));
        let lines: String = chat["messages"].as_array().into_iter().flatten().map(line).collect();
        json!({"model": chat["model"], "prompt": lines + "assistant:", "max_tokens": chat["max_tokens"], "stream": true})
    }

    fn read(&self, data: &str) -> Result<Delta, String> {
        let event: Value = serde_json::from_str(data).map_err(|error| error.to_string())?;
        let choice = &event["choices"][0];
        let mut delta = Delta::default();
        delta.text = choice["text"].as_str().unwrap_or("").into();
        delta.finish_reason = choice["finish_reason"].as_str().map(Into::into);
        Ok(delta)
    }
}

fn main() -> Result<(), convbench::Error> {
    let url = std::env::args().nth(1).unwrap_or("localhost:8000".into());
    let conversations = ["Oslo", "Lima", "Accra", "Hanoi"].map(|city| {
        let opening = Conversation::new(city).user(format!("Where is {city}?"));
        opening.assistant("It is on the map.").user("How do I get there?")
    });

    let results = Benchmark::new(&url)
        .flags(["-p", "2", "--no-early-stop", "--limit-max-tokens", "8"])
        .conversations(conversations)
        .dialect(Script)
        .on_request(|request| {
            println!("{} {}: {}", request.conversation_id, request.turn, request.answer)
        })
        .run()?;

    let ttft = &results.summary["windows"][0]["metrics"]["ttft_ms"]["p50"];
    println!("Median TTFT {ttft} ms; the report is in {}", results.folder.display());
    Ok(())
}
