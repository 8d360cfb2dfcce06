//! Stands where the local store would be without the `local` feature. Validation keeps every
//! setting that needs that store from getting this far.

use crate::Error;
use crate::store::job::Job;
use crate::store::script::{Header, Source};

pub(super) struct Memory;

impl Memory {
    pub(super) fn new() -> Result<Self, Error> {
        Ok(Self)
    }

    /// Leaves the jobs unanswered, which refuses them.
    pub(super) fn run(&self, _: Header, _: &mut [Job], _: Source) {}

    pub(super) fn tidy(&self, _: u64) {}
}
