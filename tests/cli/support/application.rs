//! A made-up application, which writes the log of its requests with or without faults.

use rand::rngs::Xoshiro256PlusPlus;
use rand::seq::SliceRandom;
use rand::{RngExt, SeedableRng};

use super::{Value, json};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Fault {
    Time,
    Nonce,
    UserName,
    TimeInTool,
    ShuffledTools,
    PickedTools,
    ShuffledKeys,
    Window,
    ClearedResults,
    DroppedReasoning,
}

impl Fault {
    pub const ALL: [Self; 10] = [
        Self::Time,
        Self::Nonce,
        Self::UserName,
        Self::TimeInTool,
        Self::ShuffledTools,
        Self::PickedTools,
        Self::ShuffledKeys,
        Self::Window,
        Self::ClearedResults,
        Self::DroppedReasoning,
    ];

    pub fn cause(self) -> &'static str {
        match self {
            Self::Time | Self::Nonce | Self::UserName | Self::TimeInTool => "changing_text",
            Self::ShuffledTools => "tool_order",
            Self::PickedTools => "tools_changed",
            Self::ShuffledKeys => "key_order",
            Self::Window => "history_dropped",
            Self::ClearedResults => "history_edited",
            Self::DroppedReasoning => "dropped_reasoning",
        }
    }
}

/// Every log also has some of what a sound application does: a second product with its own prompt,
/// compaction, retries, and a note that passes with the newest question.
pub struct Application {
    rng: Xoshiro256PlusPlus,
    faults: Vec<Fault>,
    /// Each product's system prompt, as its lines.
    prompts: Vec<Vec<String>>,
    descriptions: Vec<String>,
    has_sessions: bool,
    has_replies: bool,
    has_passing_notes: bool,
    lines: Vec<Value>,
}

impl Application {
    pub fn log(seed: u64, faults: &[Fault], conversations: usize) -> String {
        let mut rng = Xoshiro256PlusPlus::seed_from_u64(seed);
        let mut application = Self {
            has_sessions: rng.random(),
            has_replies: rng.random_bool(0.7) || faults.contains(&Fault::DroppedReasoning),
            // Such a note parts the requests before the answer, so its reasoning would not matter.
            has_passing_notes: rng.random_bool(0.3) && !faults.contains(&Fault::DroppedReasoning),
            rng,
            faults: faults.to_vec(),
            prompts: Vec::new(),
            descriptions: Vec::new(),
            lines: Vec::new(),
        };
        for _ in 0..application.rng.random_range(1..=2) {
            let lines =
                (0..application.rng.random_range(6..16)).map(|_| application.text(30)).collect();
            application.prompts.push(lines);
        }
        application.descriptions = (0..5).map(|_| application.text(20)).collect();
        for number in 0..conversations {
            application.converse(number);
        }
        application.lines.sort_by_key(|line| line["timestamp"].as_u64());
        application.lines.iter().map(|line| format!("{line}\n")).collect()
    }

    fn has(&self, fault: Fault) -> bool {
        self.faults.contains(&fault)
    }

    /// About this many words, in sentences.
    fn text(&mut self, words: usize) -> String {
        let mut text = String::new();
        for number in 1..=self.rng.random_range(words / 2..words * 3 / 2) {
            let [a, b] = [(); 2].map(|_| self.rng.random_range('a'..='z'));
            text += &format!(" w{a}{b}{}", if number % 9 == 0 { "." } else { "" });
        }
        text.trim().to_owned()
    }

    fn converse(&mut self, number: usize) {
        let user = self.text(4);
        let compacts_at = if self.rng.random_bool(0.25) { 4 } else { usize::MAX };
        // Each round has the messages from one question to its answer.
        let mut rounds: Vec<Vec<Value>> = Vec::new();
        let mut time = 1_800_000_000 + 7 * number as u64;
        for turn in 0..self.rng.random_range(5..9) {
            if turn == compacts_at {
                let summary = json!({"role": "user", "content": self.text(40)});
                rounds = vec![[vec![summary], rounds.pop().unwrap()].concat()];
            }
            if self.has(Fault::Window) && rounds.len() > 2 {
                rounds.remove(0);
            }
            if self.has(Fault::ClearedResults) && rounds.len() > 1 {
                let old = rounds.len() - 2;
                for message in rounds[old].iter_mut().filter(|own| own["role"] == "tool") {
                    message["content"] = "[cleared]".into();
                }
            }
            rounds.push(vec![json!({"role": "user", "content": self.text(30)})]);
            if self.has(Fault::ClearedResults) || self.rng.random() {
                let id = format!("call{number}x{turn}");
                let function =
                    json!({"name": "waa", "arguments": json!({"wab": self.text(4)}).to_string()});
                let calls = json!([{"id": id, "type": "function", "function": function}]);
                let call = json!({"role": "assistant", "content": null, "tool_calls": calls});
                self.send(number, &user, &rounds, &call, &mut time);
                let result = json!({"role": "tool", "tool_call_id": id, "content": self.text(80)});
                rounds.last_mut().unwrap().extend([call, result]);
            }
            let answer = json!({"role": "assistant", "content": self.text(50)});
            let mut reply = answer.clone();
            if self.has(Fault::DroppedReasoning) {
                reply["reasoning_content"] = self.text(40).into();
            }
            self.send(number, &user, &rounds, &reply, &mut time);
            rounds.last_mut().unwrap().push(answer);
        }
    }

    fn send(
        &mut self,
        number: usize,
        user: &str,
        rounds: &[Vec<Value>],
        reply: &Value,
        time: &mut u64,
    ) {
        *time += self.rng.random_range(5..60);
        let mut messages = rounds.concat();
        let newest = messages.last_mut().unwrap();
        if self.has_passing_notes && newest["role"] == "user" {
            newest["content"] =
                format!("{}\n\nSent at {time}", newest["content"].as_str().unwrap()).into();
        }
        messages.insert(
            0,
            json!({"role": "system", "content": self.system_prompt(number, user, *time)}),
        );
        let request = json!({"model": "model", "messages": messages, "tools": self.tools(*time), "max_tokens": 4});
        let mut line = json!({"timestamp": time, "latency_ms": 900, "request": request});
        if self.has_sessions {
            line["session_id"] = format!("session-{number}").into();
            if self.rng.random_bool(0.05) {
                self.lines.push(line.clone());
                *time += 1;
                line["timestamp"] = (*time).into();
            }
        }
        if self.has_replies {
            line["response"] = json!({"choices": [{"message": reply}]});
        }
        self.lines.push(line);
    }

    fn system_prompt(&mut self, number: usize, user: &str, time: u64) -> String {
        let mut lines = self.prompts[number % self.prompts.len()].clone();
        if self.has(Fault::Nonce) {
            lines[3] += &format!(" (request {})", self.text(6).replace(' ', " - "));
        }
        if self.has(Fault::UserName) {
            lines.insert(1, format!("You are talking to {user} today."));
        }
        if self.has(Fault::Time) {
            lines.insert(0, format!("The time is {}.", clock(time)));
        }
        lines.join("\n")
    }

    fn tools(&mut self, time: u64) -> Vec<Value> {
        let mut tools = Vec::new();
        for (mut description, letter) in self.descriptions.clone().into_iter().zip('a'..) {
            if self.has(Fault::TimeInTool) && letter == 'b' {
                description += &format!("\nIt is now {}.", clock(time));
            }
            let mut keys = ["wab", "wac", "wad"];
            if self.has(Fault::ShuffledKeys) {
                keys.shuffle(&mut self.rng);
            }
            let property =
                |key: &str| json!({"type": "string", "description": format!("the {key} of it")});
            let properties: Value = keys.into_iter().map(|key| (key, property(key))).collect();
            let parameters = json!({"type": "object", "properties": properties});
            let function = json!({"name": format!("wa{letter}"), "description": description, "parameters": parameters});
            tools.push(json!({"type": "function", "function": function}));
        }
        if self.has(Fault::PickedTools) {
            tools.remove(self.rng.random_range(1..tools.len()));
        }
        if self.has(Fault::ShuffledTools) {
            tools.shuffle(&mut self.rng);
        }
        tools
    }
}

/// The tests' tokenizer tells apart only its own words, so the time has some of them.
fn clock(time: u64) -> String {
    let word = |number: u64| format!("wa{}", char::from(b'a' + (number % 26) as u8));
    format!("{} {} {:02}:{:02}", word(time), word(time / 26), time / 60 % 60, time % 60)
}
