//! Logs the app's own mistakes, such as a name that no rule has.

use std::collections::BTreeMap;
use std::fmt::Display;

use parking_lot::Mutex;

use super::Throttle;

const MAX_KINDS: usize = 64;

/// Logs at most once a second for each kind of problem, so that a flood of one does not hide another.
pub fn log_mistake(problem: &dyn Display) {
    static LOGS: Mutex<BTreeMap<String, Throttle>> = Mutex::new(BTreeMap::new());

    let problem = problem.to_string().replace(char::is_control, " ");
    let kind: String = problem.chars().filter(|c| !c.is_ascii_digit()).take(256).collect();
    let mut logs = LOGS.lock();
    let kind = if logs.len() < MAX_KINDS || logs.contains_key(&kind) { kind } else { String::new() };
    let passed = logs.entry(kind).or_default().pass();
    drop(logs);
    if let Some(unlogged) = passed {
        tracing::error!(target: "ratelimit", unlogged, "{problem}");
    }
}
