use ratelimit_actix::rate_limit;

#[rate_limit]
mod api {
    pub fn helper() {}
}

fn main() {
    let _ = api::helper;
}
