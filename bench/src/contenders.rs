//! The apps. Each allows 100 requests a minute to the address in X-Forwarded-For, sends its rate-limit
//! headers if it has any, and answers with two bytes.

use std::net::IpAddr;
use std::time::Duration;

use actix_extensible_rate_limit::backend::SimpleInputFunctionBuilder;
use actix_extensible_rate_limit::backend::redis::RedisBackend;
use actix_governor::{Governor, GovernorConfigBuilder, KeyExtractor, SimpleKeyExtractionError};
use actix_web::dev::ServiceRequest;
use actix_web::{App, HttpRequest, HttpServer, Route, web};
use ratelimit_actix::{Limit, Permit, Quota, RateLimiter, RateLimiterOptions, rate_limit};
use serde_json::json;

use crate::{Result, handwritten};

pub const SECRET: &str = "the benchmark's secret, of no value at all";
const MINUTE: Duration = Duration::from_secs(60);

async fn ok() -> &'static str {
    "ok"
}

macro_rules! handlers {
    ($($label:literal => $name:ident $(#[$limit:meta])+;)+) => {
        $($(#[$limit])+ async fn $name() -> &'static str { "ok" })+

        fn attribute(label: &str) -> Option<Route> {
            match label {
                $($label => Some(web::get().to($name)),)+
                _ => None,
            }
        }
    };
}

handlers! {
    "FixedWindow" => fixed_window #[rate_limit(algorithm = FixedWindow)];
    "SlidingLog" => sliding_log #[rate_limit(algorithm = SlidingLog)];
    "TokenBucket" => token_bucket #[rate_limit(algorithm = TokenBucket)];
    "Hybrid" => hybrid #[rate_limit];
    "SlidingWindow" => sliding_window #[rate_limit(algorithm = SlidingWindow)];
    "stack-of-3" => stack #[rate_limit] #[rate_limit(period = "10m", calls = 500)] #[rate_limit(period = "1h", calls = 1000)];
    "hot-FixedWindow" => hot_window #[rate_limit(algorithm = FixedWindow, scope = Global, calls = 1_000_000_000)];
    "hot-Hybrid" => hot_hybrid #[rate_limit(scope = Global, calls = 1_000_000_000)];
    "user-and-global" => mixed #[rate_limit] #[rate_limit(scope = Global, calls = 1_000_000_000)];
    "jwt" => by_token #[rate_limit(scope = PerUser)];
    "tiers" => tiers #[rate_limit(name = "tiers", scope = PerUser, calls = 1)];
    "hooks" => hooks #[rate_limit(key_with = key, quota_with = quota)];
    "per_path" => per_path #[rate_limit(per_path)];
    "month" => month #[rate_limit(name = "month", period = "month")];
    "refunds" => refunds #[rate_limit(count = [401])];
    "Concurrency" => concurrency #[rate_limit(algorithm = Concurrency)];
    "ban" => ban #[rate_limit(ban = "1h")];
    "shadow" => shadow #[rate_limit(shadow)];
}

async fn key(request: &HttpRequest) -> actix_web::Result<Option<String>> {
    Ok(forwarded_for(request).map(str::to_owned))
}

async fn quota(_: &HttpRequest) -> actix_web::Result<Option<Quota>> {
    Ok(Some(Quota::new(200)))
}

#[rate_limit(cost = 5)]
async fn settle(permit: Permit) -> &'static str {
    permit.settle(1);
    "ok"
}

async fn check(limiter: web::Data<RateLimiter>, request: HttpRequest) -> actix_web::Result<&'static str> {
    limiter.check("declared", forwarded_for(&request).unwrap_or_default(), 1).await?;
    Ok("ok")
}

pub fn forwarded_for(request: &HttpRequest) -> Option<&str> {
    request.headers().get("x-forwarded-for")?.to_str().ok()
}

#[derive(Clone)]
struct Forwarded;

impl KeyExtractor for Forwarded {
    type Key = Option<IpAddr>;
    type KeyExtractionError = SimpleKeyExtractionError<&'static str>;

    fn extract(&self, request: &ServiceRequest) -> std::result::Result<Self::Key, Self::KeyExtractionError> {
        Ok(forwarded_for(request.request()).and_then(|address| address.parse().ok()))
    }
}

pub fn serve(contender: &str, store: &str, port: u16, workers: usize) -> Result {
    macro_rules! run {
        ($app:expr) => {
            Ok(HttpServer::new(move || $app).workers(workers).bind(("127.0.0.1", port))?.run().await?)
        };
    }
    let plain = || App::new().route("/", web::get().to(ok));
    actix_web::rt::System::new().block_on(async {
        match contender {
            "none" => run!(plain()),
            "peer" | "peer-global" => {
                let connection = peer_redis::aio::ConnectionManager::new(peer_redis::Client::open(store)?).await?;
                let (backend, is_global) = (RedisBackend::builder(connection).build(), contender == "peer-global");
                run!({
                    let input = match is_global {
                        true => SimpleInputFunctionBuilder::new(MINUTE, 1_000_000_000).custom_key("all"),
                        false => SimpleInputFunctionBuilder::new(MINUTE, 100).real_ip_key(),
                    };
                    plain().wrap(
                        actix_extensible_rate_limit::RateLimiter::builder(backend.clone(), input.build())
                            .add_headers()
                            .build(),
                    )
                })
            }
            "actix-limitation" => {
                let key = |request: &ServiceRequest| forwarded_for(request.request()).map(str::to_owned);
                let limiter = web::Data::new(
                    actix_limitation::Limiter::builder(store).key_by(key).limit(100).period(MINUTE).build()?,
                );
                run!(plain().wrap(actix_limitation::RateLimiter::default()).app_data(limiter.clone()))
            }
            "actix-governor" => {
                let mut config = GovernorConfigBuilder::default().key_extractor(Forwarded).use_headers();
                let config = config.requests_per_minute(100).burst_size(100).finish().ok_or("a bad quota")?;
                run!(plain().wrap(Governor::new(&config)))
            }
            script if script.starts_with("script-") => {
                let limiter = web::Data::new(handwritten::Limiter::new(store, &script["script-".len()..]).await?);
                run!(App::new().app_data(limiter.clone()).route("/", web::get().to(handwritten::handler)))
            }
            _ => {
                let (limiter, contender) = (ours(contender, store).await?, contender.to_owned());
                route(&contender, &limiter).ok_or(format!("unknown contender {contender}"))?;
                run!({
                    let routes =
                        route(&contender, &limiter).into_iter().fold(App::new(), |app, route| app.route("/", route));
                    routes.app_data(limiter.clone()).app_data(web::Data::new(limiter.clone()))
                })
            }
        }
    })
}

async fn ours(contender: &str, store: &str) -> Result<RateLimiter> {
    if contender == "metrics" {
        metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
    }
    let options: RateLimiterOptions = serde_json::from_value(json!({
        "store": if contender == "memory" { "memory://" } else { store },
        "trusted_proxies": ["127.0.0.1"],
        "jwt": { "secret": SECRET },
        "tier_claim": "plan",
        "rules": { "tiers": { "tiers": { "pro": { "calls": 100 } } } },
    }))?;
    Ok(RateLimiter::builder(options).limit(Limit::named("declared")).build().await?)
}

fn route(contender: &str, limiter: &RateLimiter) -> Option<Route> {
    match contender {
        "middleware" => Some(web::get().to(ok).wrap(limiter.middleware("declared"))),
        "check" => Some(web::get().to(check)),
        "settle" => Some(web::get().to(settle)),
        "memory" | "metrics" => attribute("Hybrid"),
        _ => attribute(contender),
    }
}
