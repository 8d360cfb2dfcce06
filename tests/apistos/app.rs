//! The attribute beside apistos' `#[api_operation]`, in either order. scripts/check-packages builds and runs this.
//!
//! It is an app of its own, because apistos turns on actix-web features that no other test needs.

use actix_web::test::{TestRequest, call_and_read_body_json, call_service, init_service};
use actix_web::web::{Json, Path};
use actix_web::{App, Responder};
use apistos::api_operation;
use apistos::app::OpenApiWrapper;
use apistos::spec::Spec;
use apistos::web::{get, resource};
use ratelimit_actix::{RateLimiter, RateLimiterOptions, rate_limit};

#[rate_limit(calls = 1)]
#[api_operation(summary = "above")]
async fn above(id: Path<u32>) -> actix_web::Result<Json<u32>> {
    Ok(Json(*id))
}

#[api_operation(summary = "below")]
#[rate_limit(calls = 1)]
async fn below(id: Path<u32>) -> Json<u32> {
    Json(*id)
}

#[rate_limit(calls = 9)]
#[api_operation(summary = "around", skip_args = "_permit")]
#[rate_limit(calls = 1)]
async fn around(id: Path<u32>, _permit: ratelimit_actix::Permit) -> impl Responder {
    id.to_string()
}

#[rate_limit(calls = 1)]
mod module {
    #[apistos::api_operation(summary = "module")]
    pub async fn handler(id: super::Path<u32>) -> super::Json<u32> {
        super::Json(*id)
    }
}

#[actix_web::main]
async fn main() {
    let limiter = RateLimiter::new(RateLimiterOptions::memory()).await.expect("the limiter starts");
    let app = App::new()
        .document(Spec::default())
        .app_data(limiter)
        .service(resource("/above/{id}").route(get().to(above)))
        .service(resource("/below/{id}").route(get().to(below)))
        .service(resource("/around/{id}").route(get().to(around)))
        .service(resource("/module/{id}").route(get().to(module::handler)))
        .build("/openapi.json");
    let app = init_service(app).await;

    let request = |path: &str| TestRequest::get().uri(path).to_request();
    let document: serde_json::Value = call_and_read_body_json(&app, request("/openapi.json")).await;
    for name in ["above", "below", "around", "module"] {
        let operation = &document["paths"][format!("/{name}/{{id}}")]["get"];
        assert_eq!(operation["summary"], name);
        assert_eq!(operation["parameters"][0]["schema"]["type"], "integer", "{name}");
        for status in [200, 429] {
            assert_eq!(call_service(&app, request(&format!("/{name}/7"))).await.status(), status, "{name}");
        }
    }
    println!("The attribute works with apistos.");
}
