//! What can go wrong. A refusal is not among it: it is a value.

use std::fmt;

/// A mistake in the set-up, or a store that cannot do what was asked.
#[derive(Clone, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Error {
    /// The options cannot be read, or hold a bad value.
    #[error("rate limiter options: {0}")]
    Options(String),
    /// A rule cannot work as declared, or was given a cost or a quota out of range.
    #[error("rate limit rule `{rule}`: {problem}")]
    Rule {
        /// The rule's name.
        rule: String,
        /// The field at fault, and the way out.
        problem: String,
    },
    /// No rule has this name.
    #[error("no rate limit rule is named `{name}`; {advice}")]
    UnknownRule {
        /// The name that was asked for.
        name: String,
        /// A likely name, or how to declare one.
        advice: String,
    },
    /// The caller given to `peek`, `reset` or `check` does not fit the rule.
    #[error("{0}")]
    Caller(String),
    /// `reload` was given a new value for an option that is read once.
    #[error("`{0}` cannot change while the app runs; restart it instead")]
    NeedsRestart(&'static str),
    /// The store rejects our settings, or did not answer a `peek` or a `reset`.
    #[error("rate limit store: {0}")]
    Store(String),
}

impl Error {
    pub(crate) fn rule(rule: &str, problem: impl fmt::Display) -> Self {
        Self::Rule { rule: rule.to_owned(), problem: problem.to_string() }
    }
}

// `main` prints the error it returns with `Debug`, and that is where most of these are read.
impl fmt::Debug for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, f)
    }
}
