//! The limiter's methods that name a rule and a caller.

use std::time::Duration;

use super::RateLimiter;
use super::rules::MAX_RULES;
use crate::admission::charge::Charge;
use crate::admission::decide::decide;
use crate::admission::framework::Framework;
use crate::admission::permit::Permit;
use crate::admission::status::{CheckError, Numbers, Usage};
use crate::caller::Caller;
use crate::engine::notes::Notes;
use crate::engine::task::{Question, Reply, Ruling, Task};
use crate::error::Error;
use crate::rule::{OnError, Quota};
use crate::store::check::{Check, Op, Outcome};
use crate::store::fleet::figures::Refused;

impl<F: Framework> RateLimiter<F> {
    /// Spends `cost` from the caller's budget under the named rule.
    ///
    /// There is no request here, so the rule's hooks do not run. To apply its `count`, call [`Permit::conclude`].
    ///
    /// # Errors
    /// [`CheckError::Refused`] if the caller may not go on, and [`CheckError::Failed`] if no rule has the name.
    pub async fn check(&self, name: &str, caller: impl Into<Caller<'_>>, cost: u64) -> Result<Permit, CheckError> {
        self.check_all([(name, caller, cost)]).await
    }

    /// Makes up to 16 charges as one decision: all of them, or none. Each is a rule's name, a caller and a cost.
    ///
    /// # Errors
    /// As for [`check`](Self::check). A refusal is that of the rule with the longest wait.
    pub fn check_all<'a, 'b, C: Into<Caller<'b>>, I: IntoIterator<Item = (&'a str, C, u64)>>(
        &self,
        charges: I,
    ) -> impl Future<Output = Result<Permit, CheckError>> + use<'_, F, C, I> {
        let charges = self.charges(charges);
        async move {
            let Some(charges) = charges? else { return Ok(Permit::default()) };
            decide(self.shared(), charges).await.map(Permit::of).map_err(CheckError::Refused)
        }
    }

    /// Like [`check`](Self::check), but waits up to `max_wait` for the budget. It needs a runtime with a timer.
    ///
    /// Within this process, those who wait for one budget are served in order. Waiting starts no ban, and a call that
    /// is dropped spends nothing.
    ///
    /// # Errors
    /// As for `check`. A refusal comes as soon as it is known that the wait is too short.
    pub async fn acquire(
        &self,
        name: &str,
        caller: impl Into<Caller<'_>>,
        cost: u64,
        max_wait: Duration,
    ) -> Result<Permit, CheckError> {
        let Some(mut charges) = self.charges([(name, caller, cost)])? else { return Ok(Permit::default()) };
        charges.iter_mut().for_each(|charge| charge.may_wait(max_wait, &self.shared().clock));
        decide(self.shared(), charges).await.map(Permit::of).map_err(CheckError::Refused)
    }

    /// `None` while the limiter is disabled.
    fn charges<'a, 'b>(
        &self,
        wanted: impl IntoIterator<Item = (&'a str, impl Into<Caller<'b>>, u64)>,
    ) -> Result<Option<Vec<Charge>>, Error> {
        let settings = self.shared().settings.load();
        if !settings.options.enabled {
            return Ok(None);
        }
        let wanted = wanted.into_iter().take(MAX_RULES + 1);
        let mut charges = Vec::with_capacity(wanted.size_hint().0);
        for (name, caller, cost) in wanted {
            charges.push(Charge::new(settings.named(name)?, &caller.into(), Some(cost))?);
        }
        if charges.len() > MAX_RULES {
            return Err(Error::Caller(format!("one decision takes at most {MAX_RULES} charges")));
        }
        Ok(Some(charges))
    }

    /// Reads the caller's budget from the store, and spends nothing. [`Usage::numbers`] tells whose limit it shows.
    ///
    /// # Errors
    /// If no rule has the name, or the store does not answer.
    pub async fn peek(&self, name: &str, caller: impl Into<Caller<'_>>) -> Result<Usage, Error> {
        let (settings, caller) = (self.settings(), caller.into());
        let rule = settings.named(name)?;
        let charge = Charge::new(rule, &caller, None)?;
        if caller.tier.is_some() || caller.quota.is_some() {
            return self.usage_of(charge, Numbers::Given).await;
        }
        if !rule.has_plans {
            return self.usage_of(charge, Numbers::Rule).await;
        }
        let last = self.last_own_numbers(&charge).await;
        // Numbers from before a reload may not fit the rule any more.
        match last.and_then(|numbers| Charge::new(rule, &caller.quota(numbers), None).ok()) {
            Some(charge) => self.usage_of(charge, Numbers::LastHeldTo).await,
            None => self.usage_of(charge, Numbers::Unknown).await,
        }
    }

    /// What the caller's tier and `quota_with` last gave on this server, or else on one that has refused them lately.
    async fn last_own_numbers(&self, charge: &Charge) -> Option<Quota> {
        if let Some(numbers) = self.shared().budgets.own_numbers(&charge.key) {
            return Some(numbers);
        }
        let (caller, mut found) = (charge.key.caller(), Vec::new());
        let is_theirs = |row: &Refused| row.caller == caller && row.rule == charge.rule.info.name && row.own.is_some();
        self.shared().engine.visit_others_refused(|rows| found.extend(rows.into_iter().find(is_theirs))).await.ok()?;
        found.into_iter().max_by_key(|row| row.last)?.own
    }

    /// `numbers` is where the charge's came from. An override outranks them.
    pub(super) async fn usage_of(&self, mut charge: Charge, numbers: Numbers) -> Result<Usage, Error> {
        let engine = &self.shared().engine;
        engine.be_fresh().await;
        let block = engine.overrides().apply(&mut charge);
        let numbers = if charge.overridden.is_some() { Numbers::Override } else { numbers };
        let next_cost = charge.rule.info.cost.value.max(1);
        let [standing, next] = self.ask_store([0, next_cost].map(|cost| charge.check(Op::Peek { cost }))).await?;
        let usage = Usage::new(&charge, numbers, &standing, &next);
        Ok(Usage { refusal: block.or(usage.refusal), ..usage })
    }

    /// Gives the caller a full budget, and lifts their ban. Other instances follow with their next heartbeat.
    ///
    /// # Errors
    /// If no rule has the name, or the store does not answer.
    pub async fn reset(&self, name: &str, caller: impl Into<Caller<'_>>) -> Result<(), Error> {
        let charge = Charge::new(self.settings().named(name)?, &caller.into(), None)?;
        self.ask_store([Check::reset(charge.key.clone(), charge.terms)]).await?;
        self.shared().budgets.forget(&charge.key);
        self.shared().engine.tell(Task::WasReset(charge.key));
        Ok(())
    }

    async fn ask_store<const N: usize>(&self, checks: [Check; N]) -> Result<[Outcome; N], Error> {
        let engine = &self.shared().engine;
        if !engine.is_started() {
            return Err(Error::Store("the limiter is disabled, and has not connected".into()));
        }
        let question = Question { checks: checks.into_iter().collect(), on_error: OnError::Closed, is_late: false };
        let outcomes: Vec<_> = match engine.ask(question).await {
            Reply::Ruled(rulings) => rulings.iter().filter_map(Ruling::outcome).copied().collect(),
            Reply::Scattered => Vec::new(),
        };
        outcomes.try_into().map_err(|_| Error::Store("no answer; `health` has the cause".into()))
    }
}
