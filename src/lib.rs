//! Holds the tests that compile the snippets in the README and docs/.
