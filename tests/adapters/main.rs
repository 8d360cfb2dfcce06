//! ratelimit-actix and ratelimit-tower: what they must do alike, and what only tower has.

#[path = "../harness/mod.rs"]
mod harness;

mod alike;
mod apps;
mod tower_only;
