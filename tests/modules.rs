//! Which functions a module's `#[rate_limit]` limits. The unclear ones are in `tests/ui/module_*`.

use actix_web::test::{TestRequest, call_service, init_service};
use actix_web::{App, web};
use ratelimit_actix::{RateLimiter, RateLimiterOptions, rate_limit};

#[rate_limit(calls = 1)]
mod api {
    use actix_web::web;
    use ratelimit_actix::rate_limit;

    async fn helper() -> &'static str {
        std::future::ready("ok").await
    }

    async fn generic_helper<T: Default>() -> T {
        std::future::ready(T::default()).await
    }

    #[rate_limit(skip)]
    pub async fn shared() -> &'static str {
        helper().await
    }

    pub async fn public() -> &'static str {
        generic_helper::<Vec<u8>>().await;
        shared().await
    }

    async fn routed() -> &'static str {
        self::helper().await
    }

    async fn bound() -> &'static str {
        "ok"
    }

    async fn generic<T: Default + ToString>() -> String {
        T::default().to_string()
    }

    pub fn routes(config: &mut web::ServiceConfig) {
        let handler = bound;
        config.route("/routed", web::get().to(routed)).route("/bound", web::get().to(handler));
        config.route("/generic", web::to(generic::<u8>));
    }

    mod tests {
        #[actix_web::test]
        async fn a_test_inside_the_module_can_call_a_helper() {
            assert_eq!(super::helper().await, "ok");
        }
    }
}

#[actix_web::test]
async fn every_handler_is_limited_and_no_helper_is() {
    let limiter = RateLimiter::builder(RateLimiterOptions::memory()).build().await.expect("the limiter starts");
    let app = App::new().app_data(limiter).configure(api::routes);
    let app = init_service(app.route("/public", web::to(api::public)).route("/shared", web::to(api::shared))).await;
    for (path, second) in [("/public", 429), ("/routed", 429), ("/bound", 429), ("/generic", 429), ("/shared", 200)] {
        for expected in [200, second] {
            let request = TestRequest::get().uri(path).peer_addr(([192, 0, 2, 1], 1).into()).to_request();
            assert_eq!(call_service(&app, request).await.status(), expected, "{path}");
        }
    }
}
