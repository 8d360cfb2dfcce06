//! The handle that apps hold.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::{Instant, SystemTime};

use arc_swap::ArcSwap;
use parking_lot::Mutex;
use tokio::sync::OnceCell;

use crate::admission::catalog::{Catalog, RuleId, Settings};
use crate::admission::policy::Demand;
use crate::budgets::Refusals;
use crate::clock::{Clock, from_epoch};
use crate::engine::{Engine, Link};
use crate::store::job::{Answer, Check, Job, Recipient, Route};
use crate::store::script::{Op, Outcome, Plan};
use crate::{
    Caller, CheckError, Error, Health, Limit, Permit, RateLimiterOptions, Refusal, RefusedCaller, RuleInfo, Status,
    TestClock, Usage,
};

/// Decides requests. Clones are cheap and share everything; the last one to go ends the engine.
#[derive(Clone)]
pub struct RateLimiter {
    pub(crate) shared: Arc<Shared>,
}

pub(crate) struct Shared {
    pub(crate) settings: ArcSwap<Settings>,
    pub(crate) refusals: Refusals,
    pub(crate) link: Link,
    pub(crate) clock: Clock,
    /// Set once the store has said that a stack's keys are on different shards.
    pub(crate) is_sharded: AtomicBool,
    /// Started when the limiter is first enabled.
    engine: OnceCell<Engine>,
    /// Held from reading `settings` to replacing it.
    change: Mutex<()>,
}

/// Declares rules, and starts a [`RateLimiter`].
#[derive(Debug)]
#[must_use]
pub struct RateLimiterBuilder {
    options: RateLimiterOptions,
    limits: Vec<Limit>,
    clock: Clock,
}

impl RateLimiterBuilder {
    /// Declares a rule.
    pub fn limit(mut self, limit: Limit) -> Self {
        self.limits.push(limit);
        self
    }

    /// Puts time under a test's control.
    pub fn clock(mut self, clock: TestClock) -> Self {
        self.clock = Clock::Test(clock);
        self
    }

    /// Validates every rule, connects, and loads the script.
    ///
    /// # Errors
    /// If an option or a rule is invalid, or Redis rejects a setting such as the password.
    /// A Redis that cannot be reached is no error.
    pub async fn build(self) -> Result<RateLimiter, Error> {
        let mut catalog = Catalog::default();
        for limit in self.limits {
            catalog.declare(limit)?;
        }
        let limiter = RateLimiter::stopped(Settings::new(self.options, catalog)?, self.clock);
        limiter.start_if_enabled(&limiter.settings().options).await?;
        Ok(limiter)
    }
}

impl RateLimiter {
    /// Begins to describe a limiter.
    pub fn builder(options: RateLimiterOptions) -> RateLimiterBuilder {
        RateLimiterBuilder { options, limits: Vec::new(), clock: Clock::System(Instant::now()) }
    }

    /// A limiter that admits everything under any name, with no thread and no store. For tests.
    pub fn disabled() -> Self {
        let options = RateLimiterOptions { enabled: false, ..RateLimiterOptions::memory() };
        let settings = Settings { options, catalog: Catalog::default(), policies: Vec::new() };
        Self::stopped(settings, Clock::System(Instant::now()))
    }

    fn stopped(settings: Settings, clock: Clock) -> Self {
        let shared = Shared {
            settings: ArcSwap::from_pointee(settings),
            refusals: Refusals::new(),
            link: Link::default(),
            clock,
            is_sharded: AtomicBool::new(false),
            engine: OnceCell::new(),
            change: Mutex::new(()),
        };
        Self { shared: Arc::new(shared) }
    }

    async fn start_if_enabled(&self, options: &RateLimiterOptions) -> Result<(), Error> {
        let Shared { engine, clock, link, .. } = &*self.shared;
        if options.enabled {
            engine.get_or_try_init(|| Engine::start(options.clone(), clock.clone(), link.clone())).await?;
        } else {
            tracing::warn!(target: "ratelimit", "`enabled` is false: nothing is rate limited");
        }
        Ok(())
    }

    /// Spends `cost` from the caller's budget under the named rule.
    ///
    /// # Errors
    /// [`CheckError::Refused`] if the caller may not go on, and [`CheckError::Failed`] if no rule has
    /// the name or the cost is above 10^12.
    pub async fn check(&self, name: &str, caller: impl Into<Caller<'_>>, cost: u64) -> Result<Permit, CheckError> {
        if !self.shared.settings.load().options.enabled {
            return Ok(Permit::default());
        }
        let demand = self.demand(name, &caller.into(), cost)?;
        if demand.check.plan.ban > 0 {
            // The caller holds the permit, and may settle it.
            demand.policy.expect_settling();
        }
        self.decide(vec![demand]).await.map_err(CheckError::Refused)
    }

    fn demand(&self, name: &str, caller: &Caller<'_>, cost: u64) -> Result<Demand, Error> {
        let settings = self.shared.settings.load();
        settings.policy(settings.id(name)?).demand(caller, Some(cost))
    }

    /// Reads the caller's budget from the store, and spends nothing.
    ///
    /// # Errors
    /// If no rule has the name, or the store does not answer.
    pub async fn peek(&self, name: &str, caller: impl Into<Caller<'_>>) -> Result<Usage, Error> {
        let demand = self.demand(name, &caller.into(), 1)?;
        let peek = |cost| Plan { op: Op::Peek, cost, ..demand.check.plan };
        let [standing, next] = self.ask_store(&demand, [peek(0), peek(demand.policy.info.cost.value.max(1))]).await?;
        // Hybrid's room is the lesser of its two, so it is measured against the lesser size.
        let spent = demand.check.plan.burst.saturating_add_signed(-standing.room);
        Ok(Usage {
            caller: demand.check.key.caller(),
            status: Status::new(&demand, &standing, 0),
            spent,
            refusal: Refusal::of(&demand, &next),
        })
    }

    /// Gives the caller a full budget, and lifts their ban.
    ///
    /// Other instances admit the caller within `remember_refusals`.
    ///
    /// # Errors
    /// If no rule has the name, or the store does not answer.
    pub async fn reset(&self, name: &str, caller: impl Into<Caller<'_>>) -> Result<(), Error> {
        let demand = self.demand(name, &caller.into(), 0)?;
        // Any `ban` brings the ban's key along, also where the rule is in shadow for now.
        let plan = Plan { op: Op::Reset, ban: 1, ..demand.check.plan };
        let local = Check::new(demand.check.key.clone(), plan);
        self.shared.link.inbox.push(Job::single(local, Route::Fallback, Recipient::Nobody));
        let result = self.ask_store(&demand, [plan]).await;
        self.shared.refusals.forget(&demand.check.key);
        result.map(drop)
    }

    async fn ask_store<const N: usize>(&self, demand: &Demand, plans: [Plan; N]) -> Result<[Outcome; N], Error> {
        if !self.shared.engine.initialized() {
            return Err(Error::Store("the limiter is disabled, and has not connected".into()));
        }
        self.shared.link.leases.renew_due(self.shared.clock.ticks(), &self.shared.link.inbox);
        let checks = plans.iter().map(|plan| Check::new(demand.check.key.clone(), *plan)).collect();
        let answers = self.shared.link.inbox.ask(checks, Route::Primary).await;
        let outcomes = answers.iter().filter_map(|answer| match answer {
            Answer::Given(outcome) => Some(*outcome),
            _ => None,
        });
        outcomes.collect::<Vec<_>>().try_into().map_err(|_| Error::Store("no answer; `health` has the cause".into()))
    }

    /// Puts new options in force, all at once. What callers have spent is kept.
    ///
    /// # Errors
    /// If the options are invalid, or change one that needs a restart. Nothing changes then.
    pub async fn reload(&self, options: RateLimiterOptions) -> Result<(), Error> {
        let current = self.settings();
        if let Some(option) = current.options.needs_restart(&options) {
            return Err(Error::NeedsRestart(option));
        }
        Settings::new(options.clone(), current.catalog.clone())?;
        self.start_if_enabled(&options).await?;
        self.replace_settings(|_, _| Ok((options, ())))
    }

    fn replace_settings<T>(
        &self,
        change: impl FnOnce(&RateLimiterOptions, &mut Catalog) -> Result<(RateLimiterOptions, T), Error>,
    ) -> Result<T, Error> {
        let _only_change = self.shared.change.lock();
        let current = self.settings();
        let mut catalog = current.catalog.clone();
        let (options, result) = change(&current.options, &mut catalog)?;
        self.shared.settings.store(Arc::new(Settings::new(options, catalog)?));
        Ok(result)
    }

    /// Every rule, with its effective values and where each came from.
    pub fn rules(&self) -> Vec<RuleInfo> {
        let mut rules: Vec<_> = self.settings().policies.iter().map(|policy| policy.info.clone()).collect();
        rules.sort_by(|a, b| a.name.cmp(&b.name));
        rules
    }

    /// Up to `count` of the callers that this instance has refused most in the last ten minutes.
    pub fn most_refused(&self, count: usize) -> Vec<RefusedCaller> {
        self.shared.refusals.most_refused(count, self.shared.clock.ticks())
    }

    /// The state of the store, as this instance last saw it. It does not wait for Redis.
    pub fn health(&self) -> Health {
        self.shared.link.board.read(self.settings().options.enabled)
    }

    #[doc(hidden)]
    pub fn settings(&self) -> Arc<Settings> {
        self.shared.settings.load_full()
    }

    /// Declares a rule after start-up.
    #[doc(hidden)]
    pub fn declare(&self, limit: Limit) -> Result<RuleId, Error> {
        self.replace_settings(|options, catalog| Ok((options.clone(), catalog.declare(limit)?)))
    }

    #[doc(hidden)]
    pub fn now(&self) -> SystemTime {
        from_epoch(self.shared.clock.now())
    }
}

impl std::fmt::Debug for RateLimiter {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RateLimiter").field("store", &self.settings().options.store).finish_non_exhaustive()
    }
}
