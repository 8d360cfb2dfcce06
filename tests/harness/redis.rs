//! Redis servers. `REDIS_SERVER` picks the program.

use std::net::TcpStream;
use std::path::PathBuf;
use std::process::{Command, Stdio};

use redis::{FromRedisValue, RedisResult};
use tempfile::TempDir;

use super::process::{Process, free_port};
use super::{secs, wait_until};

pub struct Redis {
    pub port: u16,
    process: Option<Process>,
    directory: TempDir,
    is_sentinel: bool,
}

impl Redis {
    pub fn start() -> Self {
        Self::with("")
    }

    /// With these lines in its config file.
    pub fn with(config: &str) -> Self {
        let mut server = Self::stopped(config);
        server.restart();
        server
    }

    pub fn stopped(config: &str) -> Self {
        let (port, directory) = (free_port(), tempfile::tempdir().unwrap());
        let is_sentinel = config.starts_with("sentinel");
        let server = Self { port, process: None, directory, is_sentinel };
        // The socket lets a test in whatever the TCP port demands.
        let basics = format!("port {port}\nbind 127.0.0.1\nunixsocket {}\n", server.socket().display());
        let data = if is_sentinel { "" } else { "save \"\"\nrepl-diskless-sync-delay 0\n" };
        std::fs::write(server.file("redis.conf"), basics + data + &config.replace("$PORT", &port.to_string())).unwrap();
        server
    }

    pub fn restart(&mut self) {
        let mut command = Command::new(std::env::var_os("REDIS_SERVER").unwrap_or("redis-server".into()));
        command.arg(self.file("redis.conf")).args(self.is_sentinel.then_some("--sentinel"));
        let log = std::fs::File::create(self.file("log")).unwrap();
        self.process = None;
        let mut process = Process::start(command.current_dir(&self.directory).stdin(Stdio::null()).stdout(log));
        wait_until("Redis answers", || {
            assert!(process.0.try_wait().unwrap().is_none(), "{}", std::fs::read_to_string(self.file("log")).unwrap());
            self.try_run::<()>("PING").err().is_none_or(|error| error.code() == Some("NOAUTH"))
        });
        self.process = Some(process);
    }

    pub fn kill(&mut self) {
        self.process = None;
    }

    pub fn freeze(&self) {
        self.process.as_ref().unwrap().signal("STOP");
    }

    pub fn thaw(&self) {
        self.process.as_ref().unwrap().signal("CONT");
    }

    pub fn address(&self) -> String {
        format!("127.0.0.1:{}", self.port)
    }

    pub fn url(&self) -> String {
        format!("redis://{}", self.address())
    }

    pub fn file(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    pub fn socket(&self) -> PathBuf {
        self.file("socket")
    }

    pub fn query<T: FromRedisValue>(&self, command: &redis::Cmd) -> RedisResult<T> {
        let mut connection = redis::Client::open(format!("unix://{}", self.socket().display()))?.get_connection()?;
        connection.set_read_timeout(Some(secs(20)))?;
        command.query(&mut connection)
    }

    pub fn try_run<T: FromRedisValue>(&self, words: &str) -> RedisResult<T> {
        self.query(redis::Cmd::new().arg(words.split(' ').collect::<Vec<_>>()))
    }

    #[track_caller]
    pub fn get<T: FromRedisValue>(&self, words: &str) -> T {
        self.try_run(words).unwrap()
    }

    #[track_caller]
    pub fn run(&self, words: &str) {
        self.get::<redis::Value>(words);
    }

    /// All keys but those of the fleet's heartbeat, which every limiter writes in the background.
    pub fn keys(&self) -> Vec<String> {
        let is_heartbeat = |key: &String| key.ends_with("{meta}:servers") || key.ends_with("{meta}:changes");
        self.all_keys().into_iter().filter(|key| !is_heartbeat(key)).collect()
    }

    pub fn all_keys(&self) -> Vec<String> {
        let mut keys: Vec<String> = self.get("KEYS *");
        keys.sort();
        keys
    }

    /// How many times the server has run `command`.
    pub fn calls(&self, command: &str) -> u64 {
        let info: String = self.get("INFO commandstats");
        let line = info.split_once(&format!("cmdstat_{command}:calls="));
        line.map_or(0, |(_, rest)| rest.split(',').next().unwrap().parse().unwrap())
    }

    pub fn is_in_sync(&self) -> bool {
        self.get::<String>("INFO replication").contains("master_link_status:up")
    }
}

pub struct Cluster {
    pub nodes: Vec<Redis>,
}

impl Cluster {
    /// Primaries that share the slots evenly.
    pub fn start(primaries: usize) -> Self {
        let mut cluster = Self { nodes: Vec::new() };
        for index in 0..primaries {
            let slots = (index * 16384 / primaries..(index + 1) * 16384 / primaries).collect::<Vec<_>>();
            cluster.add_node().query::<()>(redis::cmd("CLUSTER").arg("ADDSLOTS").arg(slots)).unwrap();
        }
        cluster.wait_until_agreed();
        cluster
    }

    fn add_node(&mut self) -> &Redis {
        let node = Redis::with("cluster-enabled yes\ncluster-node-timeout 2000\ncluster-require-full-coverage no\n");
        node.run(&format!("CLUSTER SET-CONFIG-EPOCH {}", self.nodes.len() + 1));
        self.nodes.iter().for_each(|other| node.run(&format!("CLUSTER MEET 127.0.0.1 {}", other.port)));
        self.nodes.push(node);
        self.nodes.last().unwrap()
    }

    fn wait_until_agreed(&self) {
        let signs =
            ["cluster_state:ok", "cluster_slots_ok:16384", &format!("cluster_known_nodes:{}", self.nodes.len())];
        let agrees = |node: &Redis| {
            let info: String = node.get("CLUSTER INFO");
            signs.iter().all(|sign| info.contains(sign))
        };
        wait_until("the cluster agrees", || self.nodes.iter().all(agrees));
    }

    pub fn add_replica(&mut self, primary: usize) {
        let id = self.id(primary);
        let replica = self.add_node();
        wait_until("the replica follows", || replica.try_run::<()>(&format!("CLUSTER REPLICATE {id}")).is_ok());
        wait_until("the replica is in sync", || replica.is_in_sync());
        let is_known = |node: &Redis| node.get::<String>("CLUSTER NODES").contains(&format!("slave {id}"));
        wait_until("all know the replica", || self.nodes.iter().all(is_known));
    }

    pub fn url(&self) -> String {
        format!("redis+cluster://{}", self.nodes.iter().map(Redis::address).collect::<Vec<_>>().join(","))
    }

    fn id(&self, node: usize) -> String {
        self.nodes[node].get("CLUSTER MYID")
    }

    pub fn slot(&self, caller: &str) -> usize {
        self.nodes[0].get(&format!("CLUSTER KEYSLOT {{{caller}}}"))
    }

    pub fn begin_move(&self, slot: usize, from: usize, to: usize) {
        self.nodes[to].run(&format!("CLUSTER SETSLOT {slot} IMPORTING {}", self.id(from)));
        self.nodes[from].run(&format!("CLUSTER SETSLOT {slot} MIGRATING {}", self.id(to)));
    }

    /// Moves the keys one at a time, so that a caller's keys are apart for a while.
    pub fn finish_move(&self, slot: usize, from: usize, to: usize) {
        while let Some(key) = self.nodes[from].get::<Vec<String>>(&format!("CLUSTER GETKEYSINSLOT {slot} 1")).pop() {
            self.nodes[from].run(&format!("MIGRATE 127.0.0.1 {} {key} 0 10000", self.nodes[to].port));
            std::thread::sleep(super::ms(5));
        }
        for node in [to, from] {
            self.nodes[node].run(&format!("CLUSTER SETSLOT {slot} NODE {}", self.id(to)));
        }
    }
}

/// twemproxy, which spreads keys over several servers behind one address.
pub struct Twemproxy {
    pub port: u16,
    pub shards: Vec<Redis>,
    process: Option<Process>,
}

impl Twemproxy {
    pub fn stopped(shards: usize) -> Self {
        Self { port: free_port(), shards: (0..shards).map(|_| Redis::start()).collect(), process: None }
    }

    pub fn start(&mut self, honours_tags: bool) {
        let servers: String = (self.shards.iter().enumerate())
            .map(|(index, shard)| format!("    - {}:1 shard{index}\n", shard.address()))
            .collect();
        let tags = if honours_tags { "  hash_tag: \"{}\"\n" } else { "" };
        let file = self.shards[0].file("twemproxy.yml");
        let config = format!("pool:\n  listen: 127.0.0.1:{}\n  redis: true\n{tags}  servers:\n{servers}", self.port);
        std::fs::write(&file, config).unwrap();

        let mut command = Command::new("nutcracker");
        command.arg("-c").arg(file).args(["-a", "127.0.0.1", "-s", &free_port().to_string()]).stderr(Stdio::null());
        self.process = None;
        self.process = Some(Process::start(&mut command));
        wait_until("twemproxy listens", || TcpStream::connect(("127.0.0.1", self.port)).is_ok());
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}
