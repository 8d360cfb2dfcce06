//! Commands, written straight into the bytes that go to the server, so that a key is copied once.

use std::sync::LazyLock;

use crate::store::script::Call;

static DECIDE: LazyLock<Script> = LazyLock::new(|| Script::new(ratelimit_lua::SCRIPT));
pub(super) static FLEET: LazyLock<Script> = LazyLock::new(|| Script::new(ratelimit_lua::FLEET_SCRIPT));

pub(super) struct Script {
    source: &'static str,
    hash: String,
}

impl Script {
    fn new(source: &'static str) -> Self {
        Self { source, hash: redis::Script::new(source).get_hash().to_owned() }
    }

    /// A keyed `EVAL` also loads the script, and works where `SCRIPT` is forbidden.
    pub(super) fn eval(&self, with_source: bool) -> Eval<'_> {
        if with_source { Eval::Source(self.source) } else { Eval::Hash(&self.hash) }
    }
}

/// How a command names its script.
#[derive(Clone, Copy)]
pub(super) enum Eval<'a> {
    Source(&'a str),
    Hash(&'a str),
}

/// Commands that are sent together. Each gets one reply.
#[derive(Default)]
pub(super) struct Commands {
    pub(super) bytes: Vec<u8>,
    pub(super) count: usize,
}

impl Commands {
    pub(super) fn with_capacity(bytes: usize) -> Self {
        Self { bytes: Vec::with_capacity(bytes), count: 0 }
    }

    pub(super) fn one(words: &[&str]) -> Self {
        let mut commands = Self::default();
        commands.push(words);
        commands
    }

    pub(super) fn push(&mut self, words: &[&str]) {
        self.begin(words.len());
        words.iter().for_each(|word| self.word(word.as_bytes()));
    }

    pub(super) fn push_call(&mut self, with_source: bool, call: &Call<'_>) {
        self.push_script(DECIDE.eval(with_source), call.keys.iter().map(|key| &**key), &call.args);
    }

    pub(super) fn push_script<'a>(
        &mut self,
        eval: Eval<'_>,
        keys: impl ExactSizeIterator<Item = &'a str>,
        arguments: &[Vec<u8>],
    ) {
        let (command, script) = match eval {
            Eval::Source(source) => ("EVAL", source),
            Eval::Hash(hash) => ("EVALSHA", hash),
        };
        self.begin(3 + keys.len() + arguments.len());
        for word in [command, script, itoa::Buffer::new().format(keys.len())] {
            self.word(word.as_bytes());
        }
        keys.for_each(|key| self.word(key.as_bytes()));
        arguments.iter().for_each(|argument| self.word(argument));
    }

    fn begin(&mut self, words: usize) {
        self.count += 1;
        self.length(b'*', words);
    }

    fn word(&mut self, word: &[u8]) {
        self.length(b'$', word.len());
        self.bytes.extend_from_slice(word);
        self.bytes.extend_from_slice(b"\r\n");
    }

    fn length(&mut self, marker: u8, length: usize) {
        self.bytes.push(marker);
        self.bytes.extend_from_slice(itoa::Buffer::new().format(length).as_bytes());
        self.bytes.extend_from_slice(b"\r\n");
    }
}
