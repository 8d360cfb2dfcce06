//! Several servers on one Redis, through its outages.

#[path = "../harness/mod.rs"]
mod harness;

mod bound;
mod knowledge;
mod late;
mod reservations;
mod reservations_at_random;
mod servers;
mod shares;
mod shutdown;
mod write_back;
