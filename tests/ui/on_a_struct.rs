use ratelimit_actix::rate_limit;

#[rate_limit]
struct Handler;

fn main() {
    let _ = Handler;
}
