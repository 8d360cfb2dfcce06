//! The result, in words.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use ratelimit_core::{Origin, RuleInfo};

use crate::log::{Counts, READ_AHEAD};
use crate::play::{CallerId, Outcome};
use crate::rules::Choice;

const MOST_LISTED: usize = 10;

pub fn write(counts: &Counts, choice: &Choice, outcome: &Outcome) -> String {
    let mut paragraphs = vec![about_the_log(counts, outcome)];
    if outcome.was_store_full {
        paragraphs.push(vec![
            "These figures may be too low: the store in memory filled up, and forgot its least recent callers.".into(),
            "Play fewer rules at a time, a shorter log, or one --prefix.".into(),
        ]);
    }
    for (rule, refusals) in choice.played.iter().zip(&outcome.refusals) {
        paragraphs.push([about_the_rule(rule), about_refusals(refusals, counts, outcome)].concat());
    }
    paragraphs.extend((!choice.skipped.is_empty()).then(|| choice.skipped.clone()));
    paragraphs.iter().map(|lines| lines.join("\n") + "\n").collect::<Vec<_>>().join("\n")
}

fn about_the_log(counts: &Counts, outcome: &Outcome) -> Vec<String> {
    let seconds = counts.span.map_or(0, |(first, last)| last - first + 1);
    let mut lines = vec![format!(
        "Played {} of {}, from {}, over {}h {:02}m {:02}s.",
        number(counts.played),
        amount(counts.lines, "line"),
        amount(outcome.callers.len() as u64, "caller"),
        seconds / 3600,
        seconds / 60 % 60,
        seconds % 60,
    )];
    let (line, cause) = counts.first_unreadable.unwrap_or_default();
    let left_out = [
        (counts.outside_prefix, "outside the prefix".into()),
        (counts.without_request, "with no HTTP request".into()),
        (counts.late, format!("more than {} lines out of order; sort the log by time", number(READ_AHEAD as u64))),
        (counts.unreadable, format!("that could not be read; the first is line {line}, and {cause}")),
    ];
    let left_out = left_out.iter().filter(|(count, _)| *count > 0);
    lines.extend(left_out.map(|(count, why)| format!("  Left out {} {why}.", amount(*count, "line"))));
    lines
}

fn about_the_rule(rule: &RuleInfo) -> Vec<String> {
    let values = [
        Some(format!("{} per {}, {}, {}", rule.calls.value, rule.period.value, rule.scope.value, rule.algorithm.value)),
        rule.burst.map(|burst| format!("burst {}", burst.value)),
        rule.per_path.value.then(|| "per_path".into()),
        (rule.cost.value != 1).then(|| format!("cost {}", rule.cost.value)),
        rule.count.map(|count| format!("count {}", count.value.to_list().join(" "))),
        rule.ban.map(|ban| format!("ban {}", ban.value)),
    ];
    let origins = [("calls", rule.calls.from), ("period", rule.period.from), ("scope", rule.scope.from)];
    let omitted: Vec<_> = origins.iter().filter(|(_, from)| *from == Origin::Default).map(|(name, _)| *name).collect();
    let lines = [
        Some(format!("{}: {}", rule.name, values.into_iter().flatten().collect::<Vec<_>>().join(", "))),
        (!omitted.is_empty())
            .then(|| format!("  Played with the default {}; your code may differ.", omitted.join(", "))),
        rule.shadow.value.then(|| "  It is in shadow, and was played as if enforced.".into()),
        rule.wait.map(|_| "  It has a `wait`: requests that would have waited are counted as refused.".into()),
        (!rule.tiers.is_empty()).then(|| "  It has tiers, which a log does not tell: nobody was given one.".into()),
    ];
    lines.into_iter().flatten().collect()
}

fn about_refusals(refusals: &BTreeMap<CallerId, u64>, counts: &Counts, outcome: &Outcome) -> Vec<String> {
    if refusals.is_empty() {
        return vec!["  Would refuse nothing.".into()];
    }
    let (requests, callers) = (refusals.values().sum(), refusals.len() as u64);
    let summary = format!(
        "  Would refuse {} ({}) from {} ({}).",
        amount(requests, "request"),
        share(requests, counts.played),
        amount(callers, "caller"),
        share(callers, outcome.callers.len() as u64),
    );
    let row = |refused: &str, sent: &str, caller: &str| format!("  {refused:>11} {sent:>11}  {caller}");
    let mut most: Vec<_> =
        refusals.iter().map(|(caller, count)| (Reverse(*count), &outcome.callers[*caller])).collect();
    most.sort();
    let rows = most.iter().take(MOST_LISTED).map(|(count, (name, sent))| row(&number(count.0), &number(*sent), name));
    [summary, row("refused", "sent", "caller")].into_iter().chain(rows).collect()
}

/// As in `1,234,567`.
pub fn number(value: u64) -> String {
    if value < 1000 { value.to_string() } else { format!("{},{:03}", number(value / 1000), value % 1000) }
}

fn amount(count: u64, noun: &str) -> String {
    format!("{} {noun}{}", number(count), if count == 1 { "" } else { "s" })
}

fn share(part: u64, whole: u64) -> String {
    let percent = 100.0 * part as f64 / whole as f64;
    if percent < 0.1 { "under 0.1%".into() } else { format!("{percent:.1}%") }
}
