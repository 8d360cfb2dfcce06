//! What only shows with several processes: how much they admit together, and how well they pace a shared budget.

use std::process::{Command, Stdio};
use std::time::{Duration, Instant, SystemTime};

use futures_util::future::join_all;
use ratelimit_actix::{Algorithm, Limit, RateLimiter, RateLimiterOptions};

use crate::scenarios;
use crate::servers::Server;
use crate::{Result, load};

pub const NAMES: [&str; 2] = ["exactness", "pacing"];

const PROCESSES: usize = 4;
/// For pacing: the tasks of all processes together, the limit for each second, and the length of a run.
const TASKS: usize = 60;
const RATE: u64 = 50;
const SECONDS: u64 = 8;

pub fn run(name: &str, rounds: usize) -> Result {
    if name == "exactness" { exactness(rounds) } else { pacing() }
}

/// One caller floods four servers at once.
fn exactness(rounds: usize) -> Result {
    let (redis, directory) = (Server::redis(&[])?, tempfile::tempdir()?);
    load::write_requests(directory.path(), ["X-Forwarded-For: 192.0.2.1".to_owned()])?;
    println!("\n### Admitted for one caller by four servers under a flood, in each round\n");
    println!("| Limiter | Of 1,000 a minute | Of 20,000 a minute |\n|---|---|---|");
    for contender in redis.able_to_serve(&["peer", "trypema", "SlidingLog", "Hybrid"])? {
        let flood = |calls| -> Result<String> {
            redis.query::<()>(&redis::cmd("FLUSHALL"))?;
            let start = |_| Server::app(contender, &redis.url(), 1, scenarios::Limit { calls, is_global: false });
            let apps = (0..PROCESSES).map(start).collect::<Result<Vec<_>>>()?;
            let floods =
                apps.iter().map(|app| load::start_wrk(app, 16, 3, directory.path())).collect::<Result<Vec<_>>>()?;
            let counts = floods.into_iter().map(load::Counts::of).collect::<Result<Vec<_>>>()?;
            Ok(counts.iter().map(|counts| counts.requests - counts.refused).sum::<f64>().to_string())
        };
        let cell =
            |calls| (0..rounds).map(|_| flood(calls)).collect::<Result<Vec<_>>>().map(|counts| counts.join("; "));
        println!("| {contender} | {} | {} |", cell(1000)?, cell(20_000)?);
    }
    Ok(())
}

fn pacing() -> Result {
    let redis = Server::redis(&[])?;
    println!("\n### {PROCESSES} processes and {TASKS} tasks that `acquire`, against {RATE} a second\n");
    println!("| Algorithm | Of the limit | Most in one second | Redis checks for each permit | Tasks never served |");
    println!("|---|--:|--:|--:|--:|");
    for algorithm in ["FixedWindow", "SlidingLog", "TokenBucket", "Hybrid"] {
        let program = std::env::current_exe()?;
        let start = |_| Command::new(&program).args(["--pace", algorithm, &redis.url()]).stdout(Stdio::piped()).spawn();
        let (mut times, mut checks, mut starved) = (Vec::new(), 0, 0);
        for worker in (0..PROCESSES).map(start).collect::<std::io::Result<Vec<_>>>()? {
            let (own_times, own_checks, own_starved): (Vec<u64>, u64, u64) =
                serde_json::from_slice(&worker.wait_with_output()?.stdout)?;
            times.extend(own_times);
            (checks, starved) = (checks + own_checks, starved + own_starved);
        }
        times.sort_unstable();
        // Whole seconds, without the first two, which have the burst of a full budget, and the last, which is cut short.
        let first = times[0] / 1000 + 2;
        let in_second = |second: u64| times.iter().filter(|time| **time / 1000 == second).count() as u64;
        let steady: Vec<_> = (first..first + SECONDS - 3).map(in_second).collect();
        let share = steady.iter().sum::<u64>() as f64 / (RATE * steady.len() as u64) as f64;
        let (most, each) = (steady.iter().max().unwrap_or(&0), checks as f64 / times.len() as f64);
        println!("| {algorithm} | {:.1}% | {most} | {each:.2} | {starved} |", share * 100.0);
    }
    Ok(())
}

/// One of the pacing processes. It prints the store's time of each permit, its checks, and its tasks that got nothing.
pub fn pace(algorithm: &str, store: &str) -> Result {
    let metrics = metrics_exporter_prometheus::PrometheusBuilder::new().install_recorder()?;
    let limit =
        Limit::named("vendor").algorithm(algorithm.parse::<Algorithm>()?).calls(RATE).period(Duration::from_secs(1));
    let served = actix_web::rt::System::new().block_on(async {
        let limiter = RateLimiter::builder(RateLimiterOptions::new(store.parse()?)).limit(limit).build().await?;
        let end = Instant::now() + Duration::from_secs(SECONDS);
        let task = async |_| {
            let mut times = Vec::new();
            while let Ok(permit) =
                limiter.acquire("vendor", "all", 1, end.saturating_duration_since(Instant::now())).await
            {
                let admitted_at = permit.status().map(|status| status.reset() - status.reset_after());
                let since_epoch = admitted_at.and_then(|time| time.duration_since(SystemTime::UNIX_EPOCH).ok());
                times.extend(since_epoch.map(|time| time.as_millis() as u64));
            }
            times
        };
        Result::Ok(join_all((0..TASKS / PROCESSES).map(task)).await)
    })?;
    let rendered = metrics.render();
    let checks = rendered.lines().find_map(|line| line.strip_prefix("ratelimit_batch_size_sum ")).ok_or("no checks")?;
    let starved = served.iter().filter(|times| times.is_empty()).count();
    println!("{}", serde_json::json!([served.concat(), checks.parse::<u64>()?, starved]));
    Ok(())
}
