//! One scenario's rounds. Each round runs every contender once, on an empty Redis and a new app.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::net::Ipv4Addr;
use std::path::Path;
use std::process::{Child, Command, Stdio};

use jsonwebtoken::{EncodingKey, Header};

use crate::scenarios::{Scenario, Store, Traffic, Verdict};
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
    let single = [Server::redis(&[])?];
    let cluster = if scenario.store == Store::Cluster { Server::cluster()? } else { Vec::new() };
    let store = match scenario.store {
        Store::Redis => single[0].url(),
        Store::Distant => format!("redis://127.0.0.1:{}", delay::before(single[0].port)?),
        Store::Cluster => format!("redis+cluster://127.0.0.1:{}", cluster[0].port),
        Store::Down => format!("redis://127.0.0.1:{}", free_port()? + 10_000),
    };
    let (directory, contenders) = (tempfile::tempdir()?, single[0].able_to_serve(contenders)?);
    let mut runs = vec![Vec::new(); contenders.len()];
    for _ in 0..rounds {
        for (contender, runs) in contenders.iter().zip(&mut runs) {
            let (nodes, store) = match scenario.store {
                Store::Cluster if *contender == "peer" => (&single[..], single[0].url()),
                Store::Cluster => (&cluster[..], store.clone()),
                _ => (&single[..], store.clone()),
            };
            nodes.iter().try_for_each(|node| node.query::<()>(&redis::cmd("FLUSHALL")))?;
            let app = Server::app(contender, &store, scenario.workers, scenario.limit)?;
            write_requests(directory.path(), headers(scenario, contender)?)?;
            runs.push(run(scenario, contender, &app, nodes, directory.path(), seconds)?);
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

/// The headers of each request. The addresses are only text in a header.
fn headers(scenario: &Scenario, contender: &str) -> Result<Vec<String>> {
    let key = EncodingKey::from_secret(contenders::SECRET.as_bytes())?;
    let of_caller = |caller: u32| {
        // An odd factor scatters the callers, and keeps them distinct.
        let address = Ipv4Addr::from_bits(10 << 24 | caller.wrapping_mul(2_654_435_761) & 0xff_ffff);
        let mut line = format!("X-Forwarded-For: {address}");
        if contender.starts_with("jwt") || contender.starts_with("tiers") {
            let claims = serde_json::json!({ "sub": caller, "plan": "pro" });
            line += &format!("\tAuthorization: Bearer {}", jsonwebtoken::encode(&Header::default(), &claims, &key)?);
        }
        Ok(line)
    };
    let lines = (0..scenario.callers).map(of_caller).collect::<Result<Vec<_>>>()?;
    Ok(match scenario.traffic {
        Traffic::Even => lines,
        Traffic::Zipf => zipf(scenario.callers).map(|caller| lines[caller].clone()).collect(),
    })
}

/// A fixed random sample of callers, long enough that one run seldom goes through it twice.
fn zipf(callers: u32) -> impl Iterator<Item = usize> {
    let weights = (1..=callers).scan(0.0, |sum, rank| Some(std::mem::replace(sum, *sum + 1.0 / f64::from(rank))));
    let starts: Vec<f64> = weights.collect();
    let total = starts[starts.len() - 1] + 1.0 / f64::from(callers);
    (0..300_000_u32).map(move |index| {
        let point = BuildHasherDefault::<DefaultHasher>::default().hash_one(index) as f64 / u64::MAX as f64 * total;
        starts.partition_point(|start| *start <= point) - 1
    })
}

pub fn write_requests(directory: &Path, headers: impl IntoIterator<Item = String>) -> Result {
    std::fs::write(directory.join("requests"), Vec::from_iter(headers).join("\n"))?;
    Ok(std::fs::write(directory.join("requests.lua"), include_str!("requests.lua"))?)
}

pub fn start_wrk(app: &Server, connections: u32, seconds: u32, directory: &Path) -> Result<Child> {
    let mut command = Command::new("wrk");
    command.args(["-t1", &format!("-c{connections}"), &format!("-d{seconds}s"), "-s", "requests.lua"]);
    command.args([&format!("http://127.0.0.1:{}/", app.port), "--", "requests"]);
    Ok(command.current_dir(directory).stdout(Stdio::piped()).spawn()?)
}

/// What wrk saw. Times are microseconds.
pub struct Counts {
    pub requests: f64,
    pub refused: f64,
    broken: f64,
    duration: f64,
    median: f64,
    p99: f64,
}

impl Counts {
    pub fn of(wrk: Child) -> Result<Self> {
        let output = String::from_utf8(wrk.wait_with_output()?.stdout)?;
        let numbers: Vec<f64> = output.lines().last().unwrap_or_default().split(' ').flat_map(str::parse).collect();
        match numbers[..] {
            [requests, duration, median, p99, refused, broken] => {
                Ok(Self { requests, refused, broken, duration, median, p99 })
            }
            _ => Err(format!("wrk said: {output}").into()),
        }
    }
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
    let Counts { requests, refused, broken, duration, median, p99 } =
        Counts::of(start_wrk(app, scenario.connections, seconds, directory)?)?;
    let (app_cpu, redis_cpu) = (app.cpu()? - before.0, redis_cpu()? - before.1);

    let expected = if scenario.verdict == Verdict::Refused && contender != "none" { requests } else { 0.0 };
    if (refused - expected).abs() + broken > requests / 50.0 {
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
