use ratelimit_actix::rate_limit;

#[rate_limit]
mod api {
    pub async fn list() -> &'static str {
        "ok"
    }

    pub async fn index() -> &'static str {
        list().await
    }
}

fn main() {
    let _ = (api::list, api::index);
}
