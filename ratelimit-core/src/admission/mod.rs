//! One request: its rules and its caller become charges, and those a permit or a refusal.

pub(crate) mod catalog;
mod decide;
pub(crate) mod decision;
pub(crate) mod limit;
pub(crate) mod permit;
pub(crate) mod policy;
