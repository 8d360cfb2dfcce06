//! Prints the options that a file and the environment come to, or what is wrong with them.
//!
//!     cargo run --example check-config -- ratelimit.toml

use ratelimit_actix::{Error, RateLimiterOptions};

fn main() -> Result<(), Error> {
    let options = std::env::args_os().nth(1).map_or_else(RateLimiterOptions::from_env, RateLimiterOptions::load)?;
    println!("{options:#?}");
    Ok(())
}
