//! A diagnosis as text.

use console::style;

use super::format::percent;
use super::headline::pass_or_fail;
use super::layout::{fitted, sentence_list, titled_table};
use super::table::Table;
use crate::analysis::SloVerdict;
use crate::base::text::{counted, grouped, printable};
use crate::diagnosis::{Cause, Diagnosis, Example, Finding, NOTABLE_SHARE};

/// A fix that makes the prompts this much longer may run into the context's limit.
const NOTABLE_GROWTH: f64 = 1.1;

/// `remarks` are sentences on how the input was read.
pub fn diagnosis_text(diagnosis: &Diagnosis, remarks: &[String], slos: &[SloVerdict]) -> String {
    let mut sections = vec![sentence_list(&[headline(diagnosis)])];
    if !diagnosis.causes.is_empty() {
        sections.push(titled_table(fixes_table(diagnosis)));
    }
    sections.extend(growth(diagnosis).map(|sentence| fitted(&sentence, 0)));
    for (finding, number) in diagnosis.causes.iter().zip(1..) {
        sections.push(finding_text(finding, number, diagnosis.input_tokens));
    }
    let mut notes = caveats(diagnosis);
    notes.extend_from_slice(remarks);
    for verdict in slos {
        let outcome = pass_or_fail(verdict.passed);
        notes.push(format!("SLO {outcome} {}: {}", verdict.slo, percent(diagnosis.ideal_hit_rate)));
    }
    if !notes.is_empty() {
        sections.push(sentence_list(&notes));
    }
    sections.join("\n\n")
}

fn headline(diagnosis: &Diagnosis) -> String {
    let Diagnosis { requests, conversations, causes, .. } = diagnosis;
    let opening = format!(
        "In {} of {}, {} of the input tokens could hit a cache (modelled).",
        counted(*requests, "request"),
        counted(*conversations, "conversation"),
        percent(diagnosis.ideal_hit_rate)
    );
    let Some(last) = causes.last() else {
        let verdict = if *requests == 1 {
            "One request has none to be compared with."
        } else if diagnosis.are_tools_unseen {
            "That leaves out the tools."
        } else {
            "No fault was found: the rest is new text, or where conversations differ."
        };
        return format!("{opening} {verdict}");
    };
    let fixes =
        if causes.len() == 1 { "One fix".into() } else { format!("{} fixes", causes.len()) };
    format!("{opening} {fixes} would raise that to {}.", percent(last.hit_rate_after_fix))
}

fn fixes_table(diagnosis: &Diagnosis) -> Table {
    let mut table = Table::new("Each fix, with those above it", ["fix", "could hit"]);
    table.rows.push(vec!["None".into(), percent(diagnosis.ideal_hit_rate)]);
    for (finding, number) in diagnosis.causes.iter().zip(1..) {
        table
            .rows
            .push(vec![format!("{number}. {}", finding.fix), percent(finding.hit_rate_after_fix)]);
    }
    table
}

fn finding_text(finding: &Finding, number: usize, input_tokens: u64) -> String {
    let what = match finding.cause {
        Cause::ChangingText => "Text changes in",
        Cause::ToolOrder => "The order changes in",
        Cause::ToolsChanged => "Tools come, go or change in",
        Cause::KeyOrder => "JSON keys change their order in",
        Cause::HistoryDropped => "Messages are dropped from",
        Cause::HistoryEdited => "What was sent is changed in",
        Cause::Template => "Earlier turns are rewritten by",
        Cause::DroppedReasoning => "Reasoning is dropped from",
    };
    let title = fitted(&format!("{number}. {what} {}", finding.place), 0);
    let gain = if (finding.lost_tokens as f64) < NOTABLE_SHARE * input_tokens as f64 {
        "gains little by itself, but a later one may need it".to_owned()
    } else {
        format!("saves {}", counted(finding.lost_tokens, "token"))
    };
    let cost = format!(
        "That breaks the prefix of {}. The fix {gain}.",
        counted(finding.requests, "request")
    );
    let mut lines = vec![style(title).bold().to_string(), format!("  {}", fitted(&cost, 2))];
    for example in std::iter::once(&finding.example).chain(&finding.further_examples) {
        lines.extend(example_lines(example));
    }
    if !finding.moved_text.is_empty() {
        lines.push("  The gain counts on moving all of this, as one request has it:".into());
        lines.extend(finding.moved_text.iter().map(|text| format!("    {}", on_one_line(text))));
    }
    lines.join("\n")
}

fn on_one_line(text: &str) -> String {
    match text {
        "" => "(nothing)".to_owned(),
        _ => printable(&text.replace('\n', "\\n").replace('\t', "\\t")),
    }
}

fn example_lines(example: &Example) -> [String; 3] {
    let Example { earlier, later, conversation_id, turn } = example;
    [
        format!("  In turn {turn} of {}:", on_one_line(conversation_id)),
        format!("    before  {}", on_one_line(earlier)),
        format!("    now     {}", on_one_line(later)),
    ]
}

fn growth(diagnosis: &Diagnosis) -> Option<String> {
    let [before, after] = [diagnosis.input_tokens, diagnosis.fixed.input_tokens];
    if after as f64 <= NOTABLE_GROWTH * before as f64 {
        return None;
    }
    let mean =
        |tokens: u64| grouped(tokens / (diagnosis.requests - diagnosis.requests_skipped) as u64);
    Some(format!(
        "The fixes lengthen the mean prompt from {} to {} tokens, which takes more of the context and \
         of the cache.",
        mean(before),
        mean(after)
    ))
}

fn caveats(diagnosis: &Diagnosis) -> Vec<String> {
    let mut sentences = Vec::new();
    if diagnosis.is_sampled && diagnosis.causes.len() > 1 {
        sentences
            .push("The whole gain is counted, and each fix's part of it is from a sample.".into());
    }
    if diagnosis.causes.iter().any(|finding| finding.is_fixed_in_log) {
        sentences.push(format!(
            "A replay gets other answers than the recorded ones, so it can hit {} before the fixes and \
             {} after them. With several clients it can hit less.",
            percent(diagnosis.replay_hit_rate),
            percent(diagnosis.fixed.replay_hit_rate)
        ));
    }
    if diagnosis.causes.iter().any(|finding| !finding.is_fixed_in_log) {
        sentences.push(
            "The last gain is an estimate, and --write-fixed cannot change a template.".into(),
        );
    }
    if diagnosis.are_tools_unseen {
        sentences.push(String::from(
            "The tools change between requests, but this chat template leaves them out. Pass -m for the model that \
             the application uses.",
        ));
    }
    if diagnosis.requests_skipped > 0 {
        sentences.push(format!(
            "The figures leave out {}, since the chat template refused it or one before it.",
            counted(diagnosis.requests_skipped, "request")
        ));
    }
    sentences
}
