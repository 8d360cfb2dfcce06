//! Runs the examples as users do, and talks to them over real sockets.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::process::{Command, Stdio};

use super::process::{Process, free_port};
use super::{secs, wait_until};

/// An example, with none of this machine's limiter settings in its environment.
pub fn command(name: &str) -> Command {
    let path = std::env::current_exe().unwrap().ancestors().nth(2).unwrap().join("examples").join(name);
    assert!(path.exists(), "run `cargo build --examples` first, as scripts/test does");
    let mut command = Command::new(path);
    command.env_clear();
    command
}

pub struct Example {
    pub port: u16,
    pub process: Process,
}

impl Example {
    pub fn start(command: &mut Command) -> Self {
        let port = free_port();
        let mut process =
            Process::start(command.env("PORT", port.to_string()).stdout(Stdio::piped()).stderr(Stdio::null()));
        wait_until("the example listens", || {
            assert!(process.0.try_wait().unwrap().is_none(), "the example ended");
            TcpStream::connect(("127.0.0.1", port)).is_ok()
        });
        Self { port, process }
    }
}

pub struct Reply {
    pub status: u16,
    head: String,
    stream: BufReader<TcpStream>,
}

/// Sends `"GET /path"` with these headers, and reads the head of the reply. Dropping it disconnects.
pub fn send(port: u16, line: &str, headers: &[&str], body: &str) -> Reply {
    let mut stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    stream.set_read_timeout(Some(secs(30))).unwrap();
    let headers: String = headers.iter().flat_map(|header| [header, "\r\n"]).collect();
    let length = body.len();
    let request = format!(
        "{line} HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: {length}\r\n\
         Connection: close\r\n{headers}\r\n{body}"
    );
    stream.write_all(request.as_bytes()).unwrap();
    let (mut stream, mut head) = (BufReader::new(stream), String::new());
    while stream.read_line(&mut head).unwrap() > 2 {}
    Reply { status: head[9..12].parse().unwrap(), head, stream }
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.head
            .lines()
            .filter_map(|line| line.split_once(": "))
            .find(|(known, _)| known.eq_ignore_ascii_case(name))
            .map(|h| h.1)
    }

    pub fn text(mut self) -> String {
        let mut body = String::new();
        self.stream.read_to_string(&mut body).unwrap();
        body
    }

    pub fn json(self) -> serde_json::Value {
        serde_json::from_str(&self.text()).unwrap()
    }
}
