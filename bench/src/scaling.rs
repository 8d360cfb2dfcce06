//! What is not requests a second: each job at one size and at ten or more times that.

use std::process::Command;
use std::time::{Duration, Instant};

use futures_util::future::join_all;
use ratelimit_actix::{Algorithm, Limit, RateLimiter, RateLimiterOptions, TestClock};

use crate::Result;
use crate::load::median;
use crate::servers::Server;

pub const NAMES: [&str; 3] = ["logs", "operating", "compile"];

pub fn run(name: &str, rounds: usize) -> Result {
    match name {
        "logs" => actix_web::rt::System::new().block_on(logs(rounds)),
        "operating" => actix_web::rt::System::new().block_on(operating(rounds)),
        _ => compile(),
    }
}

/// Full logs, in which each check expires one entry and adds one.
async fn logs(rounds: usize) -> Result {
    const CHECKS: u32 = 6000;
    let (redis, mut logs) = (Server::redis(&[])?, Vec::new());
    for entries in [100, 1000, 10_000, 100_000] {
        let (clock, name) = (TestClock::new(), format!("log-{entries}"));
        let limit = Limit::named(&name)
            .algorithm(Algorithm::SlidingLog)
            .calls(entries)
            .period(Duration::from_millis(entries * 10));
        let limiter = RateLimiter::builder(options(&redis.url())?).limit(limit).clock(clock.clone()).build().await?;
        let mut add = redis::cmd("ZADD");
        add.arg("set");
        for entry in 0..entries {
            limiter.check(&name, "192.0.2.1", 1).await?;
            clock.advance(Duration::from_millis(10));
            add.arg(1_800_000_000_000 + entry * 10).arg(format!("{}:{entry}", 1_800_000_000_000 + entry * 10));
        }
        redis.query::<()>(&add)?;
        let bytes = |key: &str| redis.query::<f64>(redis::cmd("MEMORY").arg(&["USAGE", key, "SAMPLES", "0"]));
        let sizes = (bytes(&format!("rl:{{ip:192.0.2.1}}:{name}:sl:{}", entries * 10))?, bytes("set")?);
        redis.query::<()>(redis::cmd("DEL").arg("set"))?;
        logs.push((entries, name, limiter, clock, sizes, Vec::new()));
    }
    for _ in 0..rounds {
        for (_, name, limiter, clock, _, times) in &mut logs {
            let before = redis.cpu()?;
            for _ in 0..CHECKS {
                limiter.check(name, "192.0.2.1", 1).await?;
                clock.advance(Duration::from_millis(10));
            }
            times.push((redis.cpu()? - before) / f64::from(CHECKS));
        }
    }
    println!("\n### A full log, one check at a time\n");
    println!("| Entries | Redis µs | Bytes | Bytes as a sorted set | Ratio |\n|--:|--:|--:|--:|--:|");
    for (entries, _, _, _, (log, set), times) in logs {
        println!("| {entries} | {:.1} | {log} | {set} | {:.2} |", median(times.into_iter()), log / set);
    }
    Ok(())
}

fn options(store: &str) -> Result<RateLimiterOptions> {
    let mut options = RateLimiterOptions::new(store.parse()?);
    options.timeout = Duration::from_secs(10);
    options.reserve = false;
    Ok(options)
}

async fn time<T>(rounds: usize, mut job: impl AsyncFnMut() -> Result<T>) -> Result<f64> {
    let mut times = Vec::new();
    for _ in 0..rounds {
        let started = Instant::now();
        let result = job().await?;
        times.push(started.elapsed().as_secs_f64() * 1000.0);
        drop(result);
    }
    Ok(median(times.into_iter()))
}

async fn operating(rounds: usize) -> Result {
    let redis = Server::redis(&[])?;
    println!("\n### Start-up and admin calls, in ms\n");
    println!(
        "| Rules, and refused callers | Start-up | `reload` | `rules` | `most_refused` | `peek` | `reset` |\n|--:|--:|--:|--:|--:|--:|--:|"
    );
    for size in [100, 1000, 10_000] {
        let names: Vec<_> = (0..size).map(|rule| format!("rule-{rule}")).collect();
        let sections: serde_json::Map<_, _> =
            names.iter().map(|name| (name.clone(), serde_json::json!({ "calls": 1 }))).collect();
        let config = serde_json::json!({ "store": redis.url(), "timeout": 10, "rules": sections });
        let load = || serde_json::from_value::<RateLimiterOptions>(config.clone());
        let start = async || {
            let builder =
                names.iter().fold(RateLimiter::builder(load()?), |builder, name| builder.limit(Limit::named(name)));
            Ok(builder.build().await?)
        };
        let limiter = start().await?;
        join_all(names.iter().chain(&names).map(|name| limiter.check(name, "alice", 1))).await;
        let times = [
            time(rounds, start).await?,
            time(rounds, async || Ok(limiter.reload(load()?).await?)).await?,
            time(rounds, async || Ok(serde_json::to_vec(&limiter.rules())?)).await?,
            time(rounds, async || Ok(serde_json::to_vec(&limiter.most_refused(50))?)).await?,
            time(rounds, async || Ok(limiter.peek("rule-0", "alice").await?)).await?,
            time(rounds, async || Ok(limiter.reset("rule-0", "alice").await?)).await?,
        ];
        println!("| {size} | {} |", times.map(|time| format!("{time:.2}")).join(" | "));
    }
    Ok(())
}

/// A debug build of an app alone, once its dependencies are built.
fn compile() -> Result {
    let root = env!("CARGO_MANIFEST_DIR");
    let project = std::path::Path::new(root).join("target/compile");
    std::fs::create_dir_all(project.join("src"))?;
    let manifest = format!(
        "[package]\nname = 'app'\nedition = '2024'\n[workspace]\n[dependencies]\n\
         actix-web = {{ version = '4', default-features = false, features = ['macros'] }}\n\
         ratelimit-actix.path = '{root}/../ratelimit-actix'\n"
    );
    std::fs::write(project.join("Cargo.toml"), manifest)?;
    let build = |count: usize, attribute: &str| -> Result<f64> {
        let handler = |n| {
            format!(
                "#[actix_web::get(\"/{n}\")] {attribute} async fn h{n}(_: actix_web::HttpRequest) -> String {{ {n}.to_string() }}\n"
            )
        };
        let (handlers, services): (String, String) =
            (0..count).map(|n| (handler(n), format!("c.service(h{n});"))).unzip();
        std::fs::write(
            project.join("src/main.rs"),
            format!("{handlers} fn main() {{ actix_web::App::new().configure(|c| {{ {services} }}); }}"),
        )?;
        let started = Instant::now();
        let status = Command::new("cargo")
            .args(["build", "--quiet"])
            .env("CARGO_INCREMENTAL", "0")
            .current_dir(&project)
            .status()?;
        status.success().then(|| started.elapsed().as_secs_f64()).ok_or("the build failed".into())
    };
    let attribute = "#[ratelimit_actix::rate_limit(calls = 5, period = \"10s\", scope = PerUser)]";
    build(1, attribute)?;
    println!("\n### A debug build, in seconds\n\n| Handlers | Plain | Limited |\n|--:|--:|--:|");
    for count in [20, 200] {
        println!("| {count} | {:.1} | {:.1} |", build(count, "")?, build(count, attribute)?);
    }
    Ok(())
}
