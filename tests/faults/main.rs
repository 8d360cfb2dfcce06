//! Real servers that fail, under load.

#[path = "../harness/mod.rs"]
mod harness;

mod access;
mod cluster;
mod damage;
mod idle;
mod load;
mod outages;
mod proxies;
mod sentinel;
mod slow;
mod tls;
