//! Draws what each algorithm does with the same bursty traffic.
//!
//!     cargo run --example compare > docs/algorithms.svg

use std::collections::VecDeque;
use std::time::Duration;

use ratelimit_actix::{Algorithm, Limit, RateLimiter, RateLimiterOptions, TestClock};

const STEP: u64 = 100;
const LENGTH: u64 = 40_000;
/// How long each request runs, which matters only to Concurrency.
const DURATION: u64 = 3000;

/// A burst on both sides of a window's edge, a steady stream, and one more burst.
fn arrives(time: u64) -> bool {
    matches!(time, 8500..11_500 | 34_000..36_000) || (15_000..30_000).contains(&time) && time.is_multiple_of(500)
}

fn x(time: u64) -> u64 {
    170 + time / 50
}

#[actix_web::main]
async fn main() -> Result<(), ratelimit_actix::Error> {
    use Algorithm::*;

    println!(
        "<svg xmlns='http://www.w3.org/2000/svg' width='1080' height='330' font-family='sans-serif' font-size='13'>"
    );
    println!("<rect width='100%' height='100%' fill='white'/>");
    println!(
        "<text x='16' y='26' font-size='15' font-weight='bold'>10 calls in 10 seconds. Tall and blue is admitted; short and red is refused.</text>"
    );
    for time in (0..=LENGTH).step_by(10_000) {
        println!(
            "<path d='M{0} 44V298' stroke='#ccc'/><text x='{0}' y='316' text-anchor='middle'>{1} s</text>",
            x(time),
            time / 1000
        );
    }
    for (row, algorithm) in
        [FixedWindow, SlidingLog, TokenBucket, Hybrid, SlidingWindow, Concurrency].into_iter().enumerate()
    {
        let limit = Limit::named("rule").algorithm(algorithm).calls(10).period(Duration::from_secs(10));
        let (limit, note) = match algorithm {
            Hybrid => (limit.burst(3), ", burst 3"),
            Concurrency => (limit, ", 3 s each"),
            _ => (limit, ""),
        };
        let clock = TestClock::new();
        let limiter =
            RateLimiter::builder(RateLimiterOptions::memory()).limit(limit).clock(clock.clone()).build().await?;
        let (y, mut running, mut admitted) = (80 + 42 * row, VecDeque::new(), 0);
        for time in (0..LENGTH).step_by(STEP as usize) {
            running.retain(|(started, _)| started + DURATION > time);
            if arrives(time) {
                let permit = limiter.check("rule", "caller", 1).await.ok();
                let (height, colour) = if permit.is_some() { (28, "#1f6feb") } else { (9, "#d1242f") };
                println!("<path d='M{} {y}v-{height}' stroke='{colour}' stroke-width='1.4'/>", x(time));
                admitted += u32::from(permit.is_some());
                running.push_back((time, permit));
            }
            clock.advance(Duration::from_millis(STEP));
        }
        println!(
            "<text x='16' y='{0}'>{algorithm}{note}</text><text x='984' y='{0}'>{admitted} admitted</text>",
            y - 8
        );
    }
    println!("</svg>");
    Ok(())
}
