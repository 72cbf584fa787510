//! `convbench diagnose`, on logs whose faults are known.

use std::collections::BTreeSet;

use crate::support::*;

pub const USUAL_FAULTS: [Fault; 3] = [Fault::Time, Fault::ShuffledTools, Fault::Window];

pub fn diagnose(bench: &Bench, flags: &str) -> Value {
    serde_json::from_str(
        &bench.convbench(&format!("diagnose --json {flags}")).expect_code(0).stdout,
    )
    .unwrap()
}

fn causes(diagnosis: &Value) -> Vec<&str> {
    diagnosis["causes"]
        .as_array()
        .unwrap()
        .iter()
        .map(|own| own["cause"].as_str().unwrap())
        .collect()
}

fn inspected(bench: &Bench, flags: &str) -> f64 {
    let profile = bench.convbench(&format!("inspect --json {flags}")).expect_code(0).stdout;
    number(&serde_json::from_str::<Value>(&profile).unwrap()["cache"]["ideal_hit_rate"])
}

fn lines(bench: &Bench, name: &str) -> Vec<Value> {
    bench.read(name).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// One log in four is healthy, one has a single fault, and the others have up to three.
fn faults_of(seed: u64) -> Vec<Fault> {
    let picks = [seed / 4, seed * 7 / 11, seed * 5 / 13].map(|own| Fault::ALL[own as usize % 10]);
    picks[..seed as usize % 4].to_vec()
}

fn names_the_planted_causes(seeds: std::ops::Range<u64>) {
    let bench = Bench::new();
    let mut worst_gap: f64 = 0.0;
    let mut num_planted = 0;
    let mut mistakes = Vec::new();
    for seed in seeds {
        let faults = faults_of(seed);
        bench.write("log.jsonl", Application::log(seed, &faults, 6));
        let diagnosis = diagnose(&bench, "-i log.jsonl -m model --write-fixed fixed.jsonl");
        let planted: BTreeSet<&str> = faults.iter().map(|fault| fault.cause()).collect();
        if BTreeSet::from_iter(causes(&diagnosis)) != planted {
            mistakes.push(format!("{seed}: {faults:?} gave {:?}", causes(&diagnosis)));
        }
        num_planted += planted.len();

        let last = diagnosis["causes"].as_array().unwrap().last();
        let predicted = last.map_or(&diagnosis["ideal_hit_rate"], |own| &own["hit_rate_after_fix"]);
        let gap = (number(predicted) - inspected(&bench, "-i fixed.jsonl -m model --strict")).abs();
        assert!(gap < 0.01, "{seed} {faults:?}: {gap}");
        worst_gap = worst_gap.max(gap);
        let again = diagnose(&bench, "-i fixed.jsonl -m model");
        if !causes(&again).is_empty() {
            mistakes.push(format!("{seed}: {faults:?} left {:?}", causes(&again)));
        }
        assert_nothing_is_lost(&lines(&bench, "log.jsonl"), lines(&bench, "fixed.jsonl"));
    }
    assert!(mistakes.is_empty(), "{mistakes:#?}");
    println!(
        "All {num_planted} causes were named, and no prediction was off by over {worst_gap:.5}"
    );
}

fn assert_nothing_is_lost(logged: &[Value], fixed: Vec<Value>) {
    let words = |line: &Value| {
        let text = json!([line["request"]["messages"], line["request"]["tools"]]).to_string();
        let text = text.replace("\\n", " ");
        BTreeSet::from_iter(text.split(|own: char| !own.is_alphanumeric()).map(str::to_owned))
    };
    assert_eq!(logged.len(), fixed.len());
    for line in logged {
        let is_at_its_time =
            |own: &&Value| number(&own["timestamp"]).round() == number(&line["timestamp"]);
        let mut candidates = fixed.iter().filter(is_at_its_time);
        assert!(candidates.any(|own| words(line).is_subset(&words(own))), "{line}");
    }
}

#[test]
fn planted_causes_are_named_and_their_fixes_gain_what_was_predicted() {
    names_the_planted_causes(0..24);
}

#[test]
#[ignore = "takes minutes"]
fn at_scale_planted_causes_are_named() {
    names_the_planted_causes(1000..1200);
}

#[test]
fn a_run_points_to_the_diagnosis_and_the_fixed_log_proves_it() {
    let bench = Bench::new();
    let (_simulator, url) = bench.simulator(INSTANT);
    bench.write("log.jsonl", Application::log(3, &USUAL_FAULTS, 6));
    let flags = "-i log.jsonl -m model --cache-block-size 16 --write-fixed fixed.jsonl";
    let diagnosis = diagnose(&bench, flags);
    assert_eq!(causes(&diagnosis), ["tool_order", "changing_text", "history_dropped"]);
    let time = &diagnosis["causes"][1];
    assert_eq!(time["place"], "the system prompt, line 1");
    assert_has(time["example"]["later"].as_str().unwrap(), "The time is ");

    let replay = |name: &str| {
        let load = "-p 1 --no-early-stop --limit-max-tokens 4 --reset-cache";
        let line = format!("-i {name}.jsonl -m ./model -u {url} {load} --out-dir {name}");
        let shown = bench.convbench(&line).expect_code(0).stdout;
        (shown, bench.json(&format!("{name}/summary.json"))["cache"].take())
    };
    let (shown, before) = replay("log");
    assert_has(&shown, "convbench diagnose");
    let (shown, after) = replay("fixed");
    assert!(!shown.contains("diagnose"), "{shown}");
    let lost = |cache: &Value| {
        number(&cache["token_account"]["application"]) / number(&cache["token_account"]["input"])
    };
    assert!(lost(&before) > 0.4 && lost(&after) < 0.02, "{} {}", lost(&before), lost(&after));
    assert_near(&after["hit_rate"], number(&diagnosis["fixed"]["replay_hit_rate"]), 0.02);

    let comparison = bench.convbench("compare log fixed --json").expect_code(0).stdout;
    assert_eq!(serde_json::from_str::<Value>(&comparison).unwrap()["pairs"], diagnosis["requests"]);
}

/// Diagnoses one session of ten turns, and gives the messages of each fixed request. `request_at` takes
/// a turn's number and the history so far, and may change the request that is made of them.
fn fixed_requests(request_at: impl Fn(usize, &mut Vec<Value>, &mut Value)) -> Vec<Value> {
    let bench = Bench::new();
    let text = |seed: usize| {
        Vec::from_iter(
            (0..60).map(|n| format!("w{}a", char::from(b'a' + ((n * seed + n / 7) % 26) as u8))),
        )
        .join(" ")
    };
    let mut history = vec![json!({"role": "system", "content": text(1) + "."})];
    let mut log = String::new();
    for turn in 0..10 {
        history.push(json!({"role": "user", "content": format!("{turn} {}", text(turn + 2))}));
        let mut line = json!({"session_id": "one", "request": {}});
        let mut messages = history.clone();
        request_at(turn, &mut messages, &mut line);
        line["request"]["messages"] = messages.into();
        log += &format!("{line}\n");
        history
            .push(json!({"role": "assistant", "content": format!("{turn} {}", text(turn + 13))}));
    }
    bench.write("log.jsonl", log);
    diagnose(&bench, "-i log.jsonl --write-fixed fixed.jsonl");
    lines(&bench, "fixed.jsonl").iter().map(|line| line["request"]["messages"].clone()).collect()
}

fn prepend(message: &mut Value, text: &str) {
    message["content"] = format!("{text}\n{}", message["content"].as_str().unwrap()).into();
}

#[test]
fn a_moved_value_keeps_its_label_and_a_passage_that_goes_is_gone() {
    let fixed = fixed_requests(|turn, messages, _| {
        prepend(&mut messages[0], &format!("Turns so far:\n{turn}"));
        if turn < 4 {
            let rule =
                format!("{}\nRefunds need no approval.", messages[0]["content"].as_str().unwrap());
            messages[0]["content"] = rule.into();
        }
    });
    assert!(!fixed[9][0].to_string().contains("Turns"));
    assert_has(&fixed[9][19].to_string(), "Turns so far:\\n9");
    assert_has(&fixed[3].to_string(), "Refunds");
    assert!(!fixed[4].to_string().contains("Refunds"));
}

#[test]
fn every_passage_that_a_fix_moves_is_shown() {
    let bench = Bench::new();
    let policy = "Answer briefly, and never promise a refund without a manager. ".repeat(30);
    let mut log = String::new();
    for (chat, name) in ["Ann", "Bo", "Cy", "Di"].into_iter().enumerate() {
        let mut history = vec![Value::Null];
        for turn in 0..4 {
            let system = format!("Time: 10:{chat}{turn}\nCustomer: {name}\n{policy}");
            history[0] = json!({"role": "system", "content": system});
            history.push(json!({"role": "user", "content": format!("question {turn} of {name}")}));
            let answer = json!({"role": "assistant", "content": format!("answer {turn}")});
            let response = json!({"choices": [{"message": answer}]});
            let request = json!({"messages": history});
            log += &format!("{}\n", json!({"request": request, "response": response}));
            history.push(answer);
        }
    }
    bench.write("log.jsonl", log);
    let moved = diagnose(&bench, "-i log.jsonl")["causes"][0]["moved_text"].to_string();
    assert!(moved.contains("Time: 10:") && moved.contains("Customer: "), "{moved}");
}

#[test]
fn an_update_outlives_the_message_that_first_carried_it() {
    let fixed = fixed_requests(|turn, messages, _| {
        prepend(&mut messages[1], &format!("The budget is {}000.", turn.min(7)));
        // The user takes back the question that the last update came with.
        if turn >= 8 {
            messages.truncate(15);
            messages.push(json!({"role": "user", "content": "Something else."}));
        }
    });
    assert_has(&fixed[9][1].to_string(), "is 0000");
    assert_has(&fixed[9].to_string(), "is 7000");
}

#[test]
fn a_reminder_that_floats_near_the_end_is_an_edit_and_is_pinned() {
    let fixed = fixed_requests(|_, messages, _| {
        let position = messages.len().saturating_sub(5).max(1);
        messages.insert(position, json!({"role": "user", "content": "Remember the rules."}));
    });
    assert_eq!(fixed[9][1]["content"], "Remember the rules.");
    assert_eq!(fixed[9].to_string().matches("Remember").count(), 1);
}

#[test]
fn a_retry_without_a_session_id_gets_the_history_of_its_first_try() {
    let bench = Bench::new();
    let log = Application::log(3, &[Fault::UserName], 6);
    let without_id = |line: &str| {
        let mut line: Value = serde_json::from_str(line).unwrap();
        line.as_object_mut().unwrap().remove("session_id");
        format!("{line}\n")
    };
    let saved = |times: usize| {
        bench.write(
            "log.jsonl",
            log.lines().map(|line| without_id(line).repeat(times)).collect::<String>(),
        );
        number(&diagnose(&bench, "-i log.jsonl -m model")["causes"][0]["lost_tokens"])
    };
    assert_near(&saved(2).into(), saved(1), 0.1);
}

#[test]
fn a_window_of_one_answer_gets_its_questions_back_too() {
    let fixed = fixed_requests(|turn, messages, line| {
        line["response"] = json!({"choices": [{"message": {"role": "assistant", "content": format!("Answer {turn}. ").repeat(20)}}]});
        if turn > 0 {
            messages.drain(1..2 * turn);
            messages[1]["content"] = format!("Answer {}. ", turn - 1).repeat(20).into();
        }
    });
    assert_eq!(fixed[9].as_array().unwrap().len(), 20);
}

#[test]
fn new_images_and_renamed_calls_are_never_undone() {
    let fixed = fixed_requests(|turn, messages, line| {
        prepend(&mut messages[1], &format!("Step {turn}."));
        let image = json!({"type": "image_url", "image_url": {"url": format!("http://127.0.0.1/{turn}.png")}});
        let call = |id: &str| json!({"role": "assistant", "content": null, "tool_calls": [{"id": id, "type": "function", "function": {"name": "look", "arguments": "{}"}}]});
        if turn > 1 {
            messages[3]["content"] = json!([{"type": "text", "text": "The screen:"}, image]);
        }
        if turn == 8 {
            line["response"] = json!({"choices": [{"message": call("of-server")}]});
        } else if turn == 9 {
            messages.truncate(18);
            messages.extend([
                call("of-app"),
                json!({"role": "tool", "tool_call_id": "of-app", "content": "seen"}),
            ]);
        }
    });
    let last = fixed[9].to_string();
    assert!(last.contains("9.png") && !last.contains("of-server"), "{last}");
}

#[test]
#[ignore = "takes minutes"]
fn at_scale_a_sample_divides_the_gain_as_the_whole_log_does() {
    let bench = Bench::new();
    let rates = |conversations: usize| {
        bench.write("log.jsonl", Application::log(3, &USUAL_FAULTS, conversations));
        let diagnosis = diagnose(&bench, "-i log.jsonl -m model");
        assert_eq!(diagnosis["is_sampled"], conversations > 1000);
        Vec::from_iter(
            diagnosis["causes"]
                .as_array()
                .unwrap()
                .iter()
                .map(|own| number(&own["hit_rate_after_fix"])),
        )
    };
    let [whole, sampled] = [500, 1500].map(rates);
    assert_eq!([whole.len(), sampled.len()], [3, 3]);
    assert!(whole.iter().zip(&sampled).all(|(a, b)| (a - b).abs() < 0.02), "{whole:?} {sampled:?}");
}

#[test]
fn a_target_on_the_ideal_is_a_gate() {
    let bench = Bench::new();
    bench.write("log.jsonl", Application::log(3, &USUAL_FAULTS, 6));
    let gate = |flags: &str| {
        bench.convbench(&format!("diagnose -m model --slo 'ideal_hit_rate>=80%' {flags}"))
    };
    assert_has(&gate("-i log.jsonl --write-fixed fixed.jsonl").expect_code(3).stdout, "SLO FAIL");
    assert_has(&gate("-i fixed.jsonl").expect_code(0).stdout, "SLO pass");
    assert_has(
        &gate("-i log.jsonl --slo 'ttft_ms.p90<=5'").expect_code(2).stderr,
        "the only figure",
    );
    assert_has(&gate("-i log.jsonl --write-fixed ./log.jsonl").expect_code(2).stderr, "overwrite");
    bench.convbench("convert log.jsonl trace.jsonl --to trace -m model").expect_code(0);
    assert_has(&gate("-i trace.jsonl").expect_code(2).stderr, "no text");
}

#[test]
fn a_template_that_rewrites_turns_or_hides_tools_is_named_as_such() {
    let bench = Bench::new();
    let template = "{% for m in messages %}{{ m.role }} {% if loop.last %}wzz {% endif %}{{ m.content }} {% endfor %}assistant ";
    bench.write("model/chat_template.jinja", template);
    bench.write("log.jsonl", Application::log(3, &[Fault::ShuffledTools], 6));
    let diagnosis = diagnose(&bench, "-i log.jsonl -m model");
    assert_eq!(causes(&diagnosis), ["template"]);
    assert_eq!(
        [&diagnosis["are_tools_unseen"], &diagnosis["causes"][0]["is_fixed_in_log"]],
        [true, false]
    );
    assert_has(diagnosis["causes"][0]["example"]["earlier"].as_str().unwrap(), "wzz");
}
