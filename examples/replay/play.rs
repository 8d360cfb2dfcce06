//! Puts requests through the rules on the test clock, and keeps the tallies.

use std::collections::{BTreeMap, HashMap};
use std::net::IpAddr;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, UNIX_EPOCH};

use futures_util::future::try_join_all;
use ratelimit_core::adapter::{Builder, Limit, Rules};
use ratelimit_core::{Caller, RateLimiter, Reason, RuleInfo, Scope, TestClock};
use tracing_subscriber::filter::LevelFilter;
use tracing_subscriber::layer::{Context, Layer, SubscriberExt};
use tracing_subscriber::util::SubscriberInitExt;

use crate::Result;
use crate::adapter::{Logged, Stopped};
use crate::line::Request;
use crate::rules::Choice;

/// The most requests that are decided together, which keeps the limiter's queue from filling.
const BATCH: usize = 256;
/// A `PerIp` rule that is never charged. Peeking at it tells which caller an address belongs to.
const NAMING_RULE: &str = "the replay's names for callers";

/// An index into [`Outcome::callers`].
pub type CallerId = usize;

#[derive(Default)]
pub struct Outcome {
    /// Each caller, as the admin scope spells it, and how many requests they sent.
    pub callers: Vec<(String, u64)>,
    /// For each rule that was played, how often it refused each caller.
    pub refusals: Vec<BTreeMap<CallerId, u64>>,
    pub was_store_full: bool,
}

pub struct Player<'a> {
    limiter: RateLimiter<Logged>,
    clock: TestClock,
    rules: Vec<(&'a RuleInfo, Rules<Logged>)>,
    by_address: HashMap<IpAddr, CallerId>,
    by_name: HashMap<String, CallerId>,
    outcome: Outcome,
}

/// Requests that are decided one after the other, under the rule with this index.
struct Queue<'a> {
    rule: usize,
    requests: Vec<(CallerId, &'a Request)>,
}

impl<'a> Player<'a> {
    pub async fn start(choice: &'a Choice) -> Result<Self> {
        tracing_subscriber::registry().with(LevelFilter::WARN).with(FullStoreWatch).try_init()?;
        let clock = TestClock::at(UNIX_EPOCH);
        let builder = Builder::new(choice.options.clone(), std::convert::identity)
            .clock(clock.clone())
            .limit(Limit::named(NAMING_RULE).scope(Scope::PerIp))
            .on_refusal(|refusal, _| match refusal.reason() {
                Reason::Unavailable => Stopped::Undecided,
                _ => Stopped::Refused,
            });
        let builder = choice.played.iter().fold(builder, |builder, rule| builder.limit(Limit::named(&rule.name)));
        let limiter = builder.build().await?;

        let rules: Vec<_> = choice.played.iter().map(|rule| (rule, limiter.rules_named(&rule.name))).collect();
        let outcome = Outcome { refusals: vec![BTreeMap::new(); rules.len()], ..Outcome::default() };
        Ok(Self { limiter, clock, rules, by_address: HashMap::new(), by_name: HashMap::new(), outcome })
    }

    /// Plays one second's requests.
    pub async fn play(&mut self, requests: &[Request]) -> Result<()> {
        for batch in requests.chunks(BATCH) {
            self.clock.set(UNIX_EPOCH + Duration::from_secs(batch[0].time));
            let mut named = Vec::with_capacity(batch.len());
            for request in batch {
                let caller = self.caller(request.address).await?;
                self.outcome.callers[caller].1 += 1;
                named.push((caller, request));
            }

            let queues = self.queues(&named);
            let refused = try_join_all(queues.iter().map(|queue| self.refused_of(queue))).await?;
            for (queue, callers) in queues.iter().zip(refused) {
                for caller in callers {
                    *self.outcome.refusals[queue.rule].entry(caller).or_default() += 1;
                }
            }
        }
        Ok(())
    }

    pub fn finish(self) -> Outcome {
        Outcome { was_store_full: WAS_STORE_FULL.load(Relaxed), ..self.outcome }
    }

    /// Many IPv6 addresses make one caller, and the limiter knows which.
    async fn caller(&mut self, address: IpAddr) -> Result<CallerId> {
        if let Some(caller) = self.by_address.get(&address) {
            return Ok(*caller);
        }
        let name = match address {
            IpAddr::V4(_) => format!("ip:{address}"),
            IpAddr::V6(_) => self.limiter.peek(NAMING_RULE, Caller::ip(address)).await?.caller,
        };
        let caller = *self.by_name.entry(name).or_insert_with_key(|name| {
            self.outcome.callers.push((name.clone(), 0));
            self.outcome.callers.len() - 1
        });
        self.by_address.insert(address, caller);
        Ok(caller)
    }

    /// Requests are decided together where that changes no answer. Under `count` and `ban`, an answer depends on how
    /// the budget's earlier requests ended, so those of one budget take turns.
    fn queues<'r>(&self, requests: &[(CallerId, &'r Request)]) -> Vec<Queue<'r>> {
        let mut queues = Vec::new();
        for (rule, (info, _)) in self.rules.iter().enumerate() {
            if info.count.is_none() && info.ban.is_none() {
                queues.extend(requests.iter().map(|request| Queue { rule, requests: vec![*request] }));
            } else if info.scope.value == Scope::Global {
                queues.push(Queue { rule, requests: requests.to_vec() });
            } else {
                let mut sorted = requests.to_vec();
                sorted.sort_by_key(|(caller, _)| *caller);
                queues.extend(sorted.chunk_by(|a, b| a.0 == b.0).map(|own| Queue { rule, requests: own.to_vec() }));
            }
        }
        queues
    }

    /// The caller of each request that is refused.
    async fn refused_of(&self, queue: &Queue<'_>) -> Result<Vec<CallerId>> {
        let ((info, rules), mut refused) = (&self.rules[queue.rule], Vec::new());
        for (caller, request) in &queue.requests {
            match self.limiter.admit(rules, request).await {
                Ok(admitted) if info.count.is_some() => admitted.permit().conclude(request.status),
                Ok(_) => {}
                Err(Stopped::Refused) => refused.push(*caller),
                Err(Stopped::Undecided) => return Err(format!("the limiter failed to decide `{}`", info.name).into()),
            }
        }
        Ok(refused)
    }
}

static WAS_STORE_FULL: AtomicBool = AtomicBool::new(false);

/// Listens for the limiter's warning that `memory://` has forgotten callers to make room.
struct FullStoreWatch;

impl<S: tracing::Subscriber> Layer<S> for FullStoreWatch {
    fn on_event(&self, event: &tracing::Event<'_>, _: Context<'_, S>) {
        event.record(&mut |_: &tracing::field::Field, value: &dyn std::fmt::Debug| {
            WAS_STORE_FULL.fetch_or(format!("{value:?}").contains("the local store is full"), Relaxed);
        });
    }
}
