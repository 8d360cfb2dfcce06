//! The keys in force, and the thread that keeps them current.
//!
//! It is a thread because the runtime that builds the limiter may have no timers, and may end first.

use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::Duration;

use arc_swap::{ArcSwap, Guard};
use parking_lot::Mutex;
use tokio::sync::watch;

use super::cache::{self, Cache};
use super::keys::{self, Allowed, Key};
use super::source::Source;
use crate::clock::{Clock, millis};
use crate::config::JwtOptions;

const FILE_INTERVAL: Duration = Duration::from_secs(1);
const URL_INTERVAL: Duration = Duration::from_secs(5 * 60);
/// The wait after a fetch has failed. It doubles each time, up to `ASKING_INTERVAL`.
const FIRST_RETRY: Duration = Duration::from_secs(2);
/// The least time between two fetches that tokens cause, since anyone can make up a `kid`.
const ASKING_INTERVAL: Duration = Duration::from_secs(30);

/// Keys, and the tokens verified under them. They are replaced together, so that no token outlives its key.
pub(super) struct KeySet {
    pub(super) keys: Vec<Key>,
    pub(super) verified: Cache,
}

/// What the thread writes and requests read.
struct Published {
    set: ArcSwap<KeySet>,
    problem: Mutex<Option<String>>,
}

/// Asks the thread to read the keys now. The thread drops it when it has, which wakes all who wait.
type Request = watch::Sender<()>;

pub(super) struct Keyring {
    published: Arc<Published>,
    /// Dropping this ends the thread.
    requests: mpsc::Sender<Request>,
    is_remote: bool,
    /// When a token last caused a fetch, on the limiter's clock, and the way to wait for that fetch.
    last_asked: Mutex<Option<(u64, watch::Receiver<()>)>>,
}

impl Keyring {
    /// A file that cannot be used is an error. An issuer that is down is not, and is tried again.
    /// Until it answers, `keys` are in force.
    pub(super) async fn open(options: &JwtOptions, mut keys: Vec<Key>) -> Result<Self, String> {
        let (allowed, sources) = (Allowed::of(options)?, Source::all(options)?);
        for secret in options.secrets() {
            keys.extend(keys::from_secret(secret, &allowed).map_err(|problem| format!("`jwt.secret`: {problem}"))?);
        }
        let set = ArcSwap::from_pointee(KeySet { keys, verified: cache::empty() });
        let published = Arc::new(Published { set, problem: Mutex::new(None) });
        let (requests, inbox) = mpsc::channel();
        let is_remote = sources.iter().any(Source::is_remote);
        let keyring = Self { published: Arc::clone(&published), requests, is_remote, last_asked: Mutex::new(None) };
        if sources.is_empty() {
            return Ok(keyring);
        }

        let mut follower = Follower { sources, allowed, published, texts: Vec::new() };
        if !is_remote {
            follower.refresh()?;
        }
        let interval = if is_remote { URL_INTERVAL } else { FILE_INTERVAL };
        std::thread::Builder::new()
            .name("ratelimit-keys".into())
            .spawn(move || follower.run(&inbox, interval))
            .map_err(|error| format!("`jwt`: no thread could be started to follow the keys: {error}"))?;
        if is_remote {
            let _ = keyring.ask().changed().await;
        }
        Ok(keyring)
    }

    pub(super) fn current(&self) -> Guard<Arc<KeySet>> {
        self.published.set.load()
    }

    pub(super) fn problem(&self) -> Option<String> {
        self.published.problem.lock().clone()
    }

    /// For a token whose key is unknown: fetches the set again, or joins a fetch that is under way.
    pub(super) async fn look_for_new_keys(&self, clock: &Clock) {
        if !self.is_remote {
            return;
        }
        let mut fetch = {
            let (now, mut last_asked) = (clock.ticks(), self.last_asked.lock());
            last_asked.take_if(|(at, _)| now.abs_diff(*at) >= millis(ASKING_INTERVAL));
            last_asked.get_or_insert_with(|| (now, self.ask())).1.clone()
        };
        // An issuer that is failing must not hold up requests.
        let is_healthy = self.published.problem.lock().is_none();
        if is_healthy {
            let _ = fetch.changed().await;
        }
    }

    fn ask(&self) -> watch::Receiver<()> {
        let (request, done) = watch::channel(());
        // If the thread is gone, the request is dropped here, and nobody waits.
        let _ = self.requests.send(request);
        done
    }
}

struct Follower {
    sources: Vec<Source>,
    allowed: Allowed,
    published: Arc<Published>,
    /// What each source held when the keys in force were read.
    texts: Vec<String>,
}

impl Follower {
    fn run(mut self, inbox: &mpsc::Receiver<Request>, interval: Duration) {
        let (mut wait, mut retry) = (interval, FIRST_RETRY);
        loop {
            let request = inbox.recv_timeout(wait);
            if matches!(request, Err(RecvTimeoutError::Disconnected)) {
                return;
            }
            let problem = self.refresh().err();
            (wait, retry) = match problem {
                Some(_) => (retry.min(interval), (retry * 2).min(ASKING_INTERVAL)),
                None => (interval, FIRST_RETRY),
            };
            self.report(problem);
            drop(request);
        }
    }

    /// Puts the sources' keys in force. If one cannot be read or parsed, the last good set stays.
    fn refresh(&mut self) -> Result<(), String> {
        let texts: Vec<_> = self.sources.iter().map(Source::read).collect::<Result<_, _>>()?;
        if texts != self.texts {
            let mut keys = Vec::new();
            for (source, text) in self.sources.iter().zip(&texts) {
                keys.extend(source.parse(text, &self.allowed)?);
            }
            self.published.set.store(Arc::new(KeySet { keys, verified: cache::empty() }));
            self.texts = texts;
        }
        match self.sources.first() {
            Some(source) if self.published.set.load().keys.is_empty() => {
                Err(format!("{source}: it has no RSA, EC or Ed25519 signing key that suits `jwt.algorithms`"))
            }
            _ => Ok(()),
        }
    }

    /// Logs each problem once, and its end.
    fn report(&self, problem: Option<String>) {
        let has_keys = !self.published.set.load().keys.is_empty();
        let effect = if has_keys { "the last good keys stay in use" } else { "every token counts as a guest's" };
        let problem = problem.map(|problem| format!("{problem}; {effect}"));
        let before = std::mem::replace(&mut *self.published.problem.lock(), problem.clone());
        match problem {
            _ if problem == before => {}
            Some(problem) => tracing::warn!(target: "ratelimit", "{problem}"),
            None => tracing::info!(target: "ratelimit", "the keys under `jwt` can be read again"),
        }
    }
}
