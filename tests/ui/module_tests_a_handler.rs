use ratelimit_actix::rate_limit;

#[rate_limit]
mod api {
    pub async fn list() -> &'static str {
        "ok"
    }

    #[cfg(test)]
    mod tests {
        #[actix_web::test]
        async fn lists() {
            assert_eq!(super::list().await, "ok");
        }
    }
}

fn main() {
    let _ = api::list;
}
