use ratelimit_actix::rate_limit;

#[rate_limit(calls = 0)]
mod api {
    use actix_web::get;

    #[get("/a")]
    pub async fn a() -> &'static str {
        "ok"
    }

    #[get("/b")]
    pub async fn b() -> &'static str {
        "ok"
    }
}

fn main() {
    let _ = (api::a, api::b);
}
