//! Real servers that fail, under load.

#[path = "../harness/mod.rs"]
mod harness;

mod access;
mod cluster;
mod damage;
mod load;
mod outages;
mod sentinel;
