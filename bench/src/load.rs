//! One scenario's rounds. Each round runs every contender once, on an empty Redis and a new app.

use std::net::Ipv4Addr;
use std::path::Path;
use std::process::Command;

use jsonwebtoken::{EncodingKey, Header};

use crate::scenarios::{Scenario, Store, Verdict};
use crate::servers::{Server, free_port};
use crate::{Result, contenders, delay};

/// Times are microseconds, and CPU is for each request.
#[derive(Clone, Copy)]
pub struct Figures {
    pub rate: f64,
    pub app_cpu: f64,
    pub redis_cpu: f64,
    pub median: f64,
    pub p99: f64,
}

pub type Row<'a> = (&'a str, Figures);

pub fn median(values: impl Iterator<Item = f64>) -> f64 {
    let mut values: Vec<_> = values.collect();
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

pub fn measure<'a>(scenario: &Scenario, contenders: &[&'a str], rounds: usize, seconds: u32) -> Result<Vec<Row<'a>>> {
    let nodes = match scenario.store {
        Store::Redis | Store::Distant => vec![Server::redis(&[])?],
        Store::Cluster => Server::cluster()?,
        Store::Down => Vec::new(),
    };
    let store = match scenario.store {
        Store::Redis => nodes[0].url(),
        Store::Distant => format!("redis://127.0.0.1:{}", delay::before(nodes[0].port)?),
        Store::Cluster => format!("redis+cluster://127.0.0.1:{}", nodes[0].port),
        Store::Down => format!("redis://127.0.0.1:{}", free_port()? + 10_000),
    };
    let directory = tempfile::tempdir()?;
    let mut runs = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for (contender, runs) in contenders.iter().zip(&mut runs) {
            nodes.iter().try_for_each(|node| node.query::<()>(&redis::cmd("FLUSHALL")))?;
            let app = Server::app(contender, &store, scenario.workers)?;
            write_requests(directory.path(), scenario, contender)?;
            runs.push(run(scenario, contender, &app, &nodes, directory.path(), seconds)?);
        }
    }
    let medians = runs.iter().map(|runs| {
        let of = |figure: fn(&Figures) -> f64| median(runs.iter().map(figure));
        Figures {
            rate: of(|f| f.rate),
            app_cpu: of(|f| f.app_cpu),
            redis_cpu: of(|f| f.redis_cpu),
            median: of(|f| f.median),
            p99: of(|f| f.p99),
        }
    });
    Ok(contenders.iter().copied().zip(medians).collect())
}

/// One line of headers for each caller. The addresses are only text in a header.
fn write_requests(directory: &Path, scenario: &Scenario, contender: &str) -> Result {
    let key = EncodingKey::from_secret(contenders::SECRET.as_bytes())?;
    let mut lines = String::new();
    for caller in 0..scenario.callers {
        // An odd factor scatters the callers, and keeps them distinct.
        lines += &format!(
            "X-Forwarded-For: {}",
            Ipv4Addr::from_bits(10 << 24 | caller.wrapping_mul(2_654_435_761) & 0xff_ffff)
        );
        if matches!(contender, "jwt" | "tiers") {
            let claims = serde_json::json!({ "sub": caller, "plan": "pro" });
            lines += &format!("\tAuthorization: Bearer {}", jsonwebtoken::encode(&Header::default(), &claims, &key)?);
        }
        lines.push('\n');
    }
    std::fs::write(directory.join("requests"), lines)?;
    Ok(std::fs::write(directory.join("requests.lua"), include_str!("requests.lua"))?)
}

fn run(
    scenario: &Scenario,
    contender: &str,
    app: &Server,
    nodes: &[Server],
    directory: &Path,
    seconds: u32,
) -> Result<Figures> {
    let redis_cpu = || nodes.iter().map(Server::cpu).sum::<Result<f64>>();
    let before = (app.cpu()?, redis_cpu()?);
    let output = Command::new("wrk")
        .args(["-t1", &format!("-c{}", scenario.connections), &format!("-d{seconds}s"), "-s", "requests.lua"])
        .args([&format!("http://127.0.0.1:{}/", app.port), "--", "requests"])
        .current_dir(directory)
        .output()?;
    let (app_cpu, redis_cpu) = (app.cpu()? - before.0, redis_cpu()? - before.1);

    let output = String::from_utf8(output.stdout)?;
    let numbers: Vec<f64> = output.lines().last().unwrap_or_default().split(' ').flat_map(str::parse).collect();
    let [requests, duration, median, p99, refused, broken] = numbers[..] else {
        return Err(format!("wrk said: {output}").into());
    };
    let expected = if scenario.verdict == Verdict::Refused && contender != "none" { requests } else { 0.0 };
    if (refused - expected).abs() + broken > requests / 100.0 {
        return Err(format!("{contender}: of {requests} requests, {refused} were refused and {broken} broke").into());
    }
    Ok(Figures {
        rate: requests / duration * 1e6,
        app_cpu: app_cpu / requests,
        redis_cpu: redis_cpu / requests,
        median,
        p99,
    })
}
