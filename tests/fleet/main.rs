//! Several servers on one Redis, through its outages.

#[path = "../harness/mod.rs"]
mod harness;

mod bound;
mod knowledge;
mod late;
mod servers;
mod shares;
mod write_back;
