//! Stands where the local store would be without the `local` feature. Validation keeps every
//! setting that needs that store from getting this far.

use std::rc::Rc;

use super::check::Check;
use super::fleet::FleetCall;
use super::job::{Answer, Job};
use super::{Context, Pending, Store};
use crate::caller::key::Key;
use crate::error::Error;

pub(crate) struct Memory(Rc<Context>);

impl Memory {
    pub(crate) fn new(context: Rc<Context>, _max_bytes: usize) -> Result<Self, Error> {
        Ok(Self(context))
    }

    pub(crate) fn stand_in(&self, jobs: &[&[Check]]) -> Vec<Answer> {
        vec![Answer::NotRun; jobs.len()]
    }
}

impl Store for Memory {
    fn send(&self, jobs: Vec<Rc<Job>>) {
        jobs.iter().for_each(|job| self.0.answers.give(job, Answer::NotRun));
    }

    fn is_up(&self, _: &Key) -> bool {
        false
    }

    fn call_fleet(&self, _: FleetCall) -> Pending<Result<Vec<u8>, Error>> {
        Box::pin(async { Err(Error::Store("memory:// needs the `local` cargo feature".into())) })
    }
}
