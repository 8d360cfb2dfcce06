use ratelimit_actix::rate_limit;

#[rate_limit]
mod api {
    pub async fn handler() {}
}

fn main() {
    let _ = api::handler;
}
