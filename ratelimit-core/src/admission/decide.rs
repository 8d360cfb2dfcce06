//! The all-or-nothing answer to a list of charges: from what this process knows, else the store, else `on_error`.

use std::hash::{BuildHasher, Hash, Hasher};
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;

use smallvec::SmallVec;

use super::charge::Charge;
use super::conclude::report;
use super::permit::Decision;
use super::status::Refusal;
use super::{Shared, overrides};
use crate::budgets::{Known, Request, Source};
use crate::engine::pulse::Refresh;
use crate::engine::task::{Question, Reply, Ruling};
use crate::rule::OnError;
use crate::store::check::{Check, Op, Terms};

/// A decision under way.
pub(super) struct Deciding {
    pub(super) decision: Decision,
    /// The strictest `on_error` among the rules.
    pub(super) on_error: OnError,
    /// Tells this list of charges from others. A wait is the longest of its list's, so it is true of that list alone.
    pub(super) stack: u64,
    /// When the store was asked, in ticks.
    pub(super) asked: u64,
    /// The blocks and overrides were stale, and are being refreshed alongside.
    refresh: Option<Refresh>,
    /// The store has already let this request wait out its `timeout`.
    pub(super) is_late: bool,
}

/// Whether a question is to spend, or only to find out about a request that is refused anyway.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Asking {
    Charge,
    ChargeOneStep,
    Judge,
}

/// Charges all of `charges`, or none. Those that may wait for their budget do.
pub(crate) async fn decide(shared: &Arc<Shared>, charges: Vec<Charge>) -> Result<Decision, Refusal> {
    if charges.iter().any(|charge| charge.wait_until.is_some()) {
        return Box::pin(decide_with_waiting(shared, charges)).await;
    }
    decide_once(shared, charges).await
}

/// A blocked caller takes no place in a line, and a charge that cannot be refused has nothing to wait for.
async fn decide_with_waiting(shared: &Arc<Shared>, mut charges: Vec<Charge>) -> Result<Decision, Refusal> {
    if charges.iter().any(|charge| shared.engine.overrides().blocks(charge)) {
        shared.engine.be_fresh().await;
    }
    overrides::enforce(shared, &mut charges)?;
    charges.iter_mut().filter(|charge| charge.terms.shadow).for_each(|charge| charge.wait_until = None);
    super::wait::decide(shared, charges).await
}

pub(super) async fn decide_once(shared: &Arc<Shared>, mut charges: Vec<Charge>) -> Result<Decision, Refusal> {
    let mut refresh = if charges.is_empty() { None } else { shared.engine.refresh_if_stale() };
    let is_late = match refresh.take_if(|_| charges.iter_mut().any(|charge| needs_fresh_copy(shared, charge))) {
        Some(refresh) => Box::pin(wait_for_fresh_copy(shared, refresh, &charges)).await,
        None => false,
    };
    let mut deciding = Deciding { refresh, is_late, ..Deciding::begin(shared, charges)? };
    deciding.take_from_holds();
    if !deciding.decision.charges.iter().any(|charge| charge.rule.counts_places() || charge.terms.ban > 0) {
        return deciding.run(Asking::Charge).await;
    }
    // Places must be released and charges confirmed even if the request is dropped now, so a task waits for the answer.
    let task = tokio::spawn(deciding.run(Asking::Charge));
    task.await.unwrap_or_else(|_| Err(Refusal::unavailable(true)))
}

/// Whether a stale copy of the blocks and overrides could do what cannot be undone: refuse at once, or start a ban.
fn needs_fresh_copy(shared: &Shared, charge: &mut Charge) -> bool {
    shared.engine.overrides().apply(charge).is_some()
        || charge.is_not_included()
        || charge.terms.ban > 0
        || shared.budgets.is_refused(charge.budget(), charge.cost, shared.clock.ticks())
}

/// Tells whether that used up the request's `timeout`. The copy may be on another shard than the budgets, so they are
/// asked alongside, at no cost: only their own silence counts.
async fn wait_for_fresh_copy(shared: &Shared, refresh: Refresh, charges: &[Charge]) -> bool {
    let free =
        |charge: &Charge| Check { terms: Terms { ban: 0, ..charge.terms }, ..charge.check(Op::Judge { cost: 0 }) };
    let checks = charges.iter().map(free).collect();
    let reply = shared.engine.ask(Question { checks, on_error: OnError::Open, is_late: false });
    refresh.ended().await;
    matches!(reply.await, Reply::Ruled(rulings) if rulings.iter().all(Ruling::is_degraded))
}

/// The refusal of this one charge, if its caller was refused lately and still is. It spends nothing.
pub(super) async fn is_still_refused(shared: &Arc<Shared>, charge: Charge) -> Option<Refusal> {
    let charges = vec![charge];
    let is_late = match shared.engine.refresh_if_stale() {
        Some(refresh) => wait_for_fresh_copy(shared, refresh, &charges).await,
        None => false,
    };
    let judged = async { Deciding { is_late, ..Deciding::begin(shared, charges)? }.run(Asking::Judge).await };
    judged.await.err().filter(|refusal| refusal.waits_for.is_none())
}

impl Deciding {
    /// Ends at once with a refusal that needs no store: by a block, by the caller's plan, or one just given.
    fn begin(shared: &Arc<Shared>, mut charges: Vec<Charge>) -> Result<Self, Refusal> {
        let asked = shared.clock.ticks();
        for charge in charges.iter().filter(|charge| charge.rule.has_plans) {
            shared.budgets.note_own_numbers(charge.budget(), charge.own_numbers, asked);
        }
        overrides::enforce(shared, &mut charges)?;
        for charge in charges.extract_if(.., |charge| charge.is_not_included()) {
            let refusal = Refusal::not_included(&charge, shared.clock.now());
            shared.budgets.count_refusal(charge.budget(), asked);
            report(&charge, Some(&refusal), false);
            if !charge.terms.shadow {
                return Err(refusal);
            }
        }
        let stack = fingerprint(&charges);
        for charge in &mut charges {
            let (outcome, is_repeat) =
                match shared.budgets.recall(charge.budget(), Request { cost: charge.cost, stack }, asked) {
                    Known::JustRefused(outcome) => (outcome, true),
                    Known::Refused(outcome) => (outcome, false),
                    Known::Nothing => continue,
                };
            charge.known_refusal = Some(outcome);
            if is_repeat
                && let Some(refusal) =
                    Refusal::of(charge, &outcome).filter(|refusal| !charge.can_outwait(refusal, asked))
            {
                report(charge, Some(&refusal), false);
                return Err(refusal);
            }
        }
        let enforced = charges.iter().filter(|charge| !charge.terms.shadow);
        let on_error = enforced.map(|charge| charge.rule.info.on_error.value).max().unwrap_or(OnError::Open);
        Ok(Self { decision: Decision::new(shared, charges), on_error, stack, asked, refresh: None, is_late: false })
    }

    /// Makes the charges for which this server has units in hand. A refusal of the others puts them back.
    fn take_from_holds(&mut self) {
        let Decision { shared, charges, .. } = &mut self.decision;
        for charge in charges.iter_mut().filter(|charge| charge.rule.may_reserve && charge.terms.can_reserve()) {
            match shared.budgets.source(charge.budget(), charge.cost, self.asked) {
                Source::InHand(outcome, tab) => {
                    charge.ruling = Ruling::InHand(outcome, tab);
                    charge.mark_spent(false);
                }
                Source::StoreWithHold(wanted) => charge.wanted = Some(wanted),
                Source::Store => {}
            }
        }
    }

    /// The charges that the store has to make.
    pub(super) fn open_charges(&self) -> SmallVec<[usize; 4]> {
        (0..self.decision.charges.len()).filter(|index| !self.decision.charges[*index].is_spent).collect()
    }

    async fn ask_for_open_charges(&mut self, asking: Asking) {
        let open = self.open_charges();
        let is_scattered = open.len() > 1 && self.decision.shared.is_sharded.load(Relaxed) && self.steps().len() > 1;
        if is_scattered || !open.is_empty() && !self.ask(open.iter().copied(), asking).await {
            self.decision.shared.is_sharded.store(true, Relaxed);
            Box::pin(self.ask_in_steps()).await;
        }
    }

    /// Starts over, if the blocks and overrides that arrived meanwhile say something else of these charges.
    async fn reconsider(&mut self, refresh: Refresh, asking: Asking) -> Result<(), Refusal> {
        refresh.ended().await;
        let Decision { shared, charges, .. } = &self.decision;
        if charges.iter().any(|charge| shared.engine.overrides().would_change(charge)) {
            self.decision.give_back();
            *self = Self::begin(shared, charges.iter().map(Charge::again).collect())?;
            self.ask_for_open_charges(asking).await;
        }
        Ok(())
    }

    async fn run(mut self, asking: Asking) -> Result<Decision, Refusal> {
        self.ask_for_open_charges(asking).await;
        if let Some(refresh) = self.refresh.take() {
            Box::pin(self.reconsider(refresh, asking)).await?;
        }
        if let Some(refusal) = self.conclude(asking) {
            return Err(refusal);
        }
        self.decision.is_admitted = true;
        Ok(self.decision)
    }

    /// Has these charges ruled on together. False if that cannot be, because their keys are on different shards.
    pub(super) async fn ask(&mut self, indexes: impl Iterator<Item = usize> + Clone, asking: Asking) -> bool {
        let Decision { shared, charges, .. } = &mut self.decision;
        let is_step = asking == Asking::ChargeOneStep;
        let op = |charge: &Charge| match (asking, charge.wanted) {
            (Asking::Judge, _) => Op::Judge { cost: charge.cost },
            (_, Some(wanted)) => wanted.op(charge.cost, shared.settings.load().options.timeout),
            _ => Op::Charge { cost: charge.cost, is_refundable: charge.needs_confirming(is_step) },
        };
        // A caller whom the store has refused gains nothing from an outage.
        let is_known_refused = indexes.clone().any(|index| charges[index].known_refusal.is_some());
        let question = Question {
            checks: indexes.clone().map(|index| charges[index].check(op(&charges[index]))).collect(),
            on_error: if is_known_refused { OnError::Closed } else { self.on_error },
            is_late: self.is_late,
        };
        let Reply::Ruled(rulings) = shared.engine.ask(question).await else { return false };

        indexes.clone().zip(rulings).for_each(|(index, ruling)| charges[index].ruling = ruling);
        if asking != Asking::Judge && !indexes.clone().any(|index| self.refuses(index)) {
            indexes.for_each(|index| self.decision.charges[index].mark_spent(is_step));
        }
        true
    }
}

/// The fingerprint of any one charge by itself.
pub(super) const ALONE: u64 = 0;

fn fingerprint(charges: &[Charge]) -> u64 {
    if charges.len() == 1 {
        return ALONE;
    }
    static HASHER: std::sync::LazyLock<hashbrown::DefaultHashBuilder> = std::sync::LazyLock::new(Default::default);
    let mut hasher = HASHER.build_hasher();
    charges.iter().for_each(|charge| (&charge.key, charge.terms, charge.cost).hash(&mut hasher));
    hasher.finish()
}
