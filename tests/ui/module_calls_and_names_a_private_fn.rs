use ratelimit_actix::rate_limit;

#[rate_limit]
mod api {
    async fn list() -> &'static str {
        "ok"
    }

    pub async fn index() -> &'static str {
        list().await
    }

    pub fn route() -> actix_web::Route {
        actix_web::web::to(list)
    }
}

fn main() {
    let _ = (api::route, api::index);
}
