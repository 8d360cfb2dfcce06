//! The processes under measurement.

use std::net::{TcpListener, TcpStream};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use crate::Result;
use crate::scenarios::Limit;

pub struct Server {
    pub port: u16,
    child: Child,
    _directory: tempfile::TempDir,
}

/// Free together with the port 10,000 above, which a cluster node takes too.
pub fn free_port() -> Result<u16> {
    let is_free = |port| TcpListener::bind(("127.0.0.1", port)).is_ok();
    Ok((21_000..22_000).find(|port| is_free(*port) && is_free(port + 10_000)).ok_or("no free port")?)
}

fn wait_until(what: &str, mut condition: impl FnMut() -> bool) -> Result {
    let started = Instant::now();
    while !condition() {
        if started.elapsed() > Duration::from_secs(20) {
            return Err(format!("gave up waiting until {what}").into());
        }
        std::thread::sleep(Duration::from_millis(10));
    }
    Ok(())
}

impl Server {
    fn start(command: impl FnOnce(u16) -> Command) -> Result<Self> {
        let (port, directory) = (free_port()?, tempfile::tempdir()?);
        let child = command(port).current_dir(&directory).stdout(Stdio::null()).spawn()?;
        let server = Self { port, child, _directory: directory };
        wait_until("a server listens", || TcpStream::connect(("127.0.0.1", port)).is_ok())?;
        Ok(server)
    }

    /// A contender written `NAME@PROGRAM` is served by that build of the benchmark, such as an earlier commit's.
    pub fn app(contender: &str, store: &str, workers: u32, limit: Limit) -> Result<Self> {
        let (contender, mut command) = match contender.split_once('@') {
            Some((contender, program)) => (contender, Command::new(program)),
            None => (contender, Command::new(std::env::current_exe()?)),
        };
        Self::start(|port| {
            command
                .args(["--serve", contender, store, &port.to_string(), &workers.to_string()])
                .envs(limit.variables());
            command
        })
    }

    /// Leaves trypema out where this Redis is too old for it.
    pub fn able_to_serve<'a>(&self, contenders: &[&'a str]) -> Result<Vec<&'a str>> {
        let info: String = self.query(redis::cmd("INFO").arg("server"))?;
        let is_old = ["redis_version:6.", "redis_version:7.0."].iter().any(|version| info.contains(version));
        if is_old && contenders.contains(&"trypema") {
            eprintln!("trypema is left out: it needs Redis 7.2, which REDIS_SERVER can name");
        }
        Ok(contenders.iter().copied().filter(|contender| !is_old || *contender != "trypema").collect())
    }

    pub fn redis(arguments: &[&str]) -> Result<Self> {
        let mut command = Command::new(std::env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()));
        Self::start(|port| {
            command.args(["--port", &port.to_string(), "--bind", "127.0.0.1", "--save", ""]).args(arguments);
            command
        })
    }

    pub fn cluster() -> Result<Vec<Self>> {
        let nodes = (0..3).map(|_| Self::redis(&["--cluster-enabled", "yes"])).collect::<Result<Vec<_>>>()?;
        for (index, node) in nodes.iter().enumerate() {
            let slots: Vec<_> = (index * 16384 / 3..(index + 1) * 16384 / 3).collect();
            node.query::<()>(redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots))?;
            node.query::<()>(redis::cmd("CLUSTER").arg("MEET").arg("127.0.0.1").arg(nodes[0].port))?;
        }
        let is_up = |node: &Self| {
            node.query::<String>(redis::cmd("CLUSTER").arg("INFO")).is_ok_and(|info| info.contains("state:ok"))
        };
        wait_until("the cluster is up", || nodes.iter().all(is_up))?;
        Ok(nodes)
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }

    pub fn query<T: redis::FromRedisValue>(&self, command: &redis::Cmd) -> Result<T> {
        Ok(command.query(&mut redis::Client::open(self.url())?.get_connection()?)?)
    }

    /// The CPU time of all its threads so far, in microseconds.
    pub fn cpu(&self) -> Result<f64> {
        let mut nanoseconds = 0.0;
        for thread in std::fs::read_dir(format!("/proc/{}/task", self.child.id()))? {
            let figures = std::fs::read_to_string(thread?.path().join("schedstat"))?;
            nanoseconds += figures.split(' ').next().unwrap_or_default().parse::<f64>()?;
        }
        Ok(nanoseconds / 1000.0)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}
