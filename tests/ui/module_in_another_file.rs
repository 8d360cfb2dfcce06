use ratelimit_actix::rate_limit;

#[rate_limit]
#[path = "elsewhere/api.rs"]
mod api;

fn main() {}
