//! What the limiter keeps about one request, from its first decision to the end of its response.

use std::sync::{Arc, Weak};

use smallvec::SmallVec;

use super::identity::Identity;
use super::permit::{Decision, Permit};
use super::response::{Header, HeaderStyle};

/// Lives in a request's extensions. An adapter only has to keep it there.
#[derive(Default)]
pub struct RequestState {
    /// Weak, so that a decision ends with its response, however long the request is kept.
    decisions: SmallVec<[Weak<Decision>; 2]>,
    pub(super) identity: Option<Identity>,
}

impl RequestState {
    /// The permit of all decisions so far. `None` if nothing limits the request.
    pub fn permit(&self) -> Option<Permit> {
        let decisions = self.decisions.iter().filter_map(Weak::upgrade).collect();
        (!self.decisions.is_empty()).then_some(Permit { decisions })
    }
}

/// One decision's part in a request that goes on. Dropping it frees its `Concurrency` places.
pub struct Admitted {
    /// This decision is the last in it.
    permit: Permit,
    style: HeaderStyle,
}

impl Admitted {
    pub(super) fn new(state: &mut RequestState, mut earlier: Permit, decision: Decision, style: HeaderStyle) -> Self {
        let decision = Arc::new(decision);
        state.decisions.push(Arc::downgrade(&decision));
        earlier.decisions.push(decision);
        Self { permit: earlier, style }
    }

    /// The permit of this decision, and of those further out.
    pub fn permit(&self) -> &Permit {
        &self.permit
    }

    /// Applies `count` to the response's status, and offers the budget's headers.
    ///
    /// Add each only if the response lacks it: the app's own stay, and so do those of a decision further in.
    pub fn finish(&self, status: u16, add_header: impl FnMut(Header, &str)) {
        self.permit.decisions.last().into_iter().for_each(|decision| decision.conclude(status));
        self.describe(add_header);
    }

    pub(super) fn describe(&self, add_header: impl FnMut(Header, &str)) {
        if let Some(status) = self.permit.status() {
            self.style.describe(&status, add_header);
        }
    }

    /// Whether this must be kept until the response's body ends.
    pub fn holds_places(&self) -> bool {
        self.permit.decisions.last().is_some_and(|decision| decision.holds_places())
    }
}

impl Drop for Admitted {
    fn drop(&mut self) {
        self.permit.decisions.last().into_iter().for_each(|decision| decision.release_places());
    }
}

impl std::fmt::Debug for RequestState {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.debug_struct("RequestState").finish_non_exhaustive()
    }
}

impl std::fmt::Debug for Admitted {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.permit.fmt(f)
    }
}
