//! The apps. Each holds the scenario's limit against the address in X-Forwarded-For, sends its rate-limit
//! headers if it has any, and answers with two bytes.

use std::net::IpAddr;
use std::time::Duration;

use actix_extensible_rate_limit::backend::SimpleInputFunctionBuilder;
use actix_extensible_rate_limit::backend::redis::RedisBackend;
use actix_governor::{Governor, GovernorConfigBuilder, KeyExtractor, SimpleKeyExtractionError};
use actix_web::dev::ServiceRequest;
use actix_web::{App, HttpRequest, HttpResponse, HttpServer, Route, web};
use ratelimit_actix::{Limit, Permit, Quota, RateLimiter, RateLimiterOptions, rate_limit};
use serde_json::json;
use trypema::hybrid::HybridRateLimiterProvider;
use trypema::redis::RedisKey;
use trypema::{RateLimit, RateLimitDecision, RateLimiterBuilder, WindowSize};

use crate::{Result, scenarios};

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
    "user-and-global" => mixed #[rate_limit] #[rate_limit(scope = Global, calls = 1_000_000_000)];
    "jwt" => by_token #[rate_limit(scope = PerUser)];
    "tiers" => tiers #[rate_limit(name = "tiers", scope = PerUser, calls = 1)];
    "hooks" => hooks #[rate_limit(key_with = key, quota_with = quota)];
    "per_path" => per_path #[rate_limit(per_path)];
    "month" => month #[rate_limit(name = "month", period = "month")];
    "anchored" => anchored #[rate_limit(name = "anchored", period = "month", key_with = key, quota_with = billing_day)];
    "unlimited" => unlimited #[rate_limit(key_with = key, quota_with = no_limit)];
    "wait" => wait #[rate_limit(wait = "1s")];
    "refunds" => refunds #[rate_limit(count = [401])];
    "Concurrency" => concurrency #[rate_limit(algorithm = Concurrency)];
    "ban" => ban #[rate_limit(ban = "1h", scope = PerIp)];
    "shadow" => shadow #[rate_limit(shadow)];
}

async fn key(request: &HttpRequest) -> actix_web::Result<Option<String>> {
    Ok(forwarded_for(request).map(str::to_owned))
}

async fn quota(_: &HttpRequest) -> actix_web::Result<Option<Quota>> {
    Ok(Some(Quota::new(200)))
}

/// Each customer has a day and an hour of their own.
async fn billing_day(request: &HttpRequest) -> actix_web::Result<Option<Quota>> {
    let hours = forwarded_for(request).unwrap_or_default().bytes().map(u64::from).sum::<u64>();
    Ok(Some(Quota::default().anchor(std::time::UNIX_EPOCH + Duration::from_secs(hours * 3600))))
}

async fn no_limit(_: &HttpRequest) -> actix_web::Result<Option<Quota>> {
    Ok(Some(Quota::UNLIMITED))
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

async fn check_all(limiter: web::Data<RateLimiter>, request: HttpRequest) -> actix_web::Result<&'static str> {
    let caller = forwarded_for(&request).unwrap_or_default();
    limiter.check_all([("declared", caller, 1), ("second", caller, 1)]).await?;
    Ok("ok")
}

async fn acquire(limiter: web::Data<RateLimiter>, request: HttpRequest) -> actix_web::Result<&'static str> {
    limiter.acquire("declared", forwarded_for(&request).unwrap_or_default(), 1, Duration::from_secs(1)).await?;
    Ok("ok")
}

/// trypema has no HTTP layer, so this is the least that an app would write. It sends no headers.
async fn trypema(
    provider: web::Data<HybridRateLimiterProvider>,
    limit: web::Data<scenarios::Limit>,
    request: HttpRequest,
) -> HttpResponse {
    let caller = forwarded_for(&request).filter(|_| !limit.is_global).unwrap_or("all");
    let (Ok(key), rate) = (RedisKey::try_from(caller), RateLimit::per_minute_or_panic(limit.calls as f64)) else {
        return HttpResponse::BadRequest().finish();
    };
    match provider.absolute().inc(&key, &rate, 1).await {
        Ok(RateLimitDecision::Allowed) => HttpResponse::Ok().body("ok"),
        _ => HttpResponse::TooManyRequests().finish(),
    }
}

fn forwarded_for(request: &HttpRequest) -> Option<&str> {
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
    let limit = scenarios::Limit::from_env()?;
    let plain = || App::new().route("/", web::get().to(ok));
    actix_web::rt::System::new().block_on(async {
        match contender {
            "none" => run!(plain()),
            "peer" => {
                let connection = peer_redis::aio::ConnectionManager::new(peer_redis::Client::open(store)?).await?;
                let backend = RedisBackend::builder(connection).build();
                run!({
                    let input = match limit.is_global {
                        true => SimpleInputFunctionBuilder::new(MINUTE, limit.calls).custom_key("all"),
                        false => SimpleInputFunctionBuilder::new(MINUTE, limit.calls).real_ip_key(),
                    };
                    plain().wrap(
                        actix_extensible_rate_limit::RateLimiter::builder(backend.clone(), input.build())
                            .add_headers()
                            .build(),
                    )
                })
            }
            "trypema" => {
                let connection = redis::Client::open(store)?.get_connection_manager().await?;
                let provider = HybridRateLimiterProvider::builder(connection)
                    .window_size(WindowSize::minutes_or_panic(1))
                    .build()?;
                let (provider, limit) = (web::Data::from(provider), web::Data::new(limit));
                run!(App::new().app_data(provider.clone()).app_data(limit.clone()).route("/", web::get().to(trypema)))
            }
            "actix-governor" => {
                let mut config = GovernorConfigBuilder::default().key_extractor(Forwarded).use_headers();
                let config = config
                    .period(MINUTE / u32::try_from(limit.calls)?)
                    .burst_size(limit.calls.try_into()?)
                    .finish()
                    .ok_or("a bad quota")?;
                run!(plain().wrap(Governor::new(&config)))
            }
            _ => {
                let (limiter, contender) = (ours(contender, store, limit).await?, contender.to_owned());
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

async fn ours(contender: &str, store: &str, limit: scenarios::Limit) -> Result<RateLimiter> {
    if contender == "metrics" {
        metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
    }
    let options: RateLimiterOptions = serde_json::from_value(json!({
        "store": if contender == "memory" { "memory://" } else { store },
        "default_calls": limit.calls,
        "default_scope": if limit.is_global { "Global" } else { "PerIp" },
        "trusted_proxies": ["127.0.0.1"],
        "jwt": { "secret": SECRET },
        "tier_claim": "plan",
        "rules": { "tiers": { "tiers": { "pro": { "calls": limit.calls } } } },
    }))?;
    Ok(RateLimiter::builder(options).limit(Limit::named("declared")).limit(Limit::named("second")).build().await?)
}

fn route(contender: &str, limiter: &RateLimiter) -> Option<Route> {
    match contender {
        "middleware" => Some(web::get().to(ok).wrap(limiter.middleware("declared"))),
        "check" => Some(web::get().to(check)),
        "check_all" => Some(web::get().to(check_all)),
        "acquire" => Some(web::get().to(acquire)),
        "settle" => Some(web::get().to(settle)),
        "memory" | "metrics" => attribute("Hybrid"),
        _ => attribute(contender),
    }
}
