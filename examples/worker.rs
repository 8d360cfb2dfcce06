//! A worker that paces its calls to a vendor who allows 20 a second. It needs no web framework.
//!
//! Run several with `RATE_LIMITER__STORE=redis://…`, and together they keep to that limit.

use std::time::{Duration, Instant};

use ratelimit_core::{CheckError, Limit, RateLimiter, RateLimiterOptions, Scope};
use tokio::task::JoinSet;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let vendor = Limit::named("vendor").calls(20).period(Duration::from_secs(1)).scope(Scope::Global);
    let limiter = RateLimiter::builder(RateLimiterOptions::memory().with_env()?).limit(vendor).build().await?;

    let (started, mut emails) = (Instant::now(), JoinSet::new());
    for email in 1..=30 {
        let limiter = limiter.clone();
        emails.spawn(async move {
            limiter.acquire("vendor", "all workers", 1, Duration::from_secs(30)).await?;
            // The call to the vendor goes here.
            println!("{:>6.2?} sent email {email}", started.elapsed());
            Ok::<_, CheckError>(())
        });
    }
    Ok(emails.join_all().await.into_iter().collect::<Result<_, _>>()?)
}
