//! What an operator does to a fleet, and sees of it.

#[path = "../harness/mod.rs"]
mod harness;

mod blocks;
mod distance;
mod figures;
mod overrides;
mod scale;
mod servers;
