//! Headless Chromium, driven through chromedriver's HTTP API. Elements are named by XPath.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::MetadataExt;
use std::process::{Command, Stdio};
use std::time::Instant;

use serde_json::{Value, json};

use crate::harness::process::{Process, free_port};
use crate::harness::{ms, secs, wait_until};

pub const ENTER: &str = "\u{e007}";
pub const ESCAPE: &str = "\u{e00c}";
pub const TAB: &str = "\u{e004}";

pub struct Browser {
    port: u16,
    session: String,
    _driver: Process,
    _profile: tempfile::TempDir,
}

fn call(port: u16, method: &str, path: &str, body: &Value) -> Result<Value, Box<dyn std::error::Error>> {
    let (mut stream, body) = (TcpStream::connect(("127.0.0.1", port))?, body.to_string());
    stream.set_read_timeout(Some(secs(120)))?;
    let head = format!("{method} {path} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\nContent-Length: {}\r\n\r\n", body.len());
    stream.write_all((head + &body).as_bytes())?;

    let (mut reply, mut line, mut length) = (BufReader::new(stream), String::new(), 0);
    while reply.read_line(&mut line)? > 2 {
        if let Some(value) = std::mem::take(&mut line).to_lowercase().strip_prefix("content-length:") {
            length = value.trim().parse()?;
        }
    }
    let value = serde_json::from_reader::<_, Value>(reply.take(length))?["value"].take();
    if value["error"].is_string() { Err(value["message"].to_string().into()) } else { Ok(value) }
}

impl Browser {
    pub fn start() -> Self {
        let program = std::env::var("CHROMIUM").expect("scripts/test-browser sets CHROMIUM");
        let (port, profile) = (free_port(), tempfile::tempdir().unwrap());
        let driver = Process::start(Command::new("chromedriver").arg(format!("--port={port}")).stdout(Stdio::null()));
        wait_until("chromedriver listens", || TcpStream::connect(("127.0.0.1", port)).is_ok());

        let flags = "--headless --disable-gpu --disable-quic --no-first-run --disable-background-networking \
                     --disable-component-update --disable-sync --disable-dev-shm-usage --no-proxy-server \
                     --window-size=1280,1000";
        let mut flags: Vec<_> = flags.split(' ').map(String::from).collect();
        flags.push(format!("--user-data-dir={}", profile.path().display()));
        // Chromium's sandbox does not start as root.
        let is_root = profile.path().metadata().unwrap().uid() == 0;
        flags.extend(is_root.then(|| "--no-sandbox".into()));
        let wanted = json!({
            "goog:chromeOptions": { "binary": program, "args": flags },
            "goog:loggingPrefs": { "browser": "ALL" },
        });
        let session = call(port, "POST", "/session", &json!({ "capabilities": { "alwaysMatch": wanted } })).unwrap();
        let session = format!("/session/{}", session["sessionId"].as_str().unwrap());
        Self { port, session, _driver: driver, _profile: profile }
    }

    #[track_caller]
    pub fn post(&self, command: &str, body: Value) -> Value {
        call(self.port, "POST", &format!("{}/{command}", self.session), &body).unwrap()
    }

    pub fn open(&self, url: &str) {
        self.post("url", json!({ "url": url }));
    }

    /// The value of a JavaScript expression. A promise is awaited.
    #[track_caller]
    pub fn evaluate(&self, expression: &str) -> Value {
        self.post("execute/sync", json!({ "script": format!("return {expression}"), "args": [] }))
    }

    pub fn devtools(&self, command: &str, parameters: Value) {
        self.post("goog/cdp/execute", json!({ "cmd": command, "params": parameters }));
    }

    /// What the console has shown since the last call, apart from the statuses of failed requests.
    pub fn complaints(&self) -> Vec<Value> {
        let Value::Array(mut entries) = self.post("se/log", json!({ "type": "browser" })) else { panic!("no log") };
        entries.retain(|entry| entry["source"] != "network" && entry["level"] == "SEVERE");
        entries
    }

    /// Tries `command` on the element until it is there and `is_done` with the answer.
    #[track_caller]
    fn on_element(&self, path: &str, (method, command): (&str, &str), body: Value, is_done: impl Fn(&Value) -> bool) {
        let (started, query) = (Instant::now(), json!({ "using": "xpath", "value": path }));
        loop {
            let answer = call(self.port, "POST", &format!("{}/element", self.session), &query).and_then(|found| {
                let id = found.as_object().and_then(|found| found.values().next()?.as_str()).ok_or("no id")?;
                call(self.port, method, &format!("{}/element/{id}/{command}", self.session), &body)
            });
            if answer.as_ref().is_ok_and(&is_done) {
                return;
            }
            if started.elapsed() > secs(40) {
                let page = self.evaluate("document.body.innerText");
                panic!("{command} of {path} gave {answer:?}\n{page}\n{:?}", self.complaints());
            }
            std::thread::sleep(ms(100));
        }
    }

    #[track_caller]
    pub fn click(&self, path: &str) {
        self.on_element(path, ("POST", "click"), json!({}), |_| true);
    }

    /// Focuses the element, and types.
    #[track_caller]
    pub fn type_in(&self, path: &str, text: &str) {
        self.on_element(path, ("POST", "value"), json!({ "text": text }), |_| true);
    }

    /// Types wherever the focus is.
    pub fn press(&self, keys: &str) {
        let strokes = keys.chars().flat_map(|key| ["keyDown", "keyUp"].map(|way| json!({ "type": way, "value": key })));
        self.post(
            "actions",
            json!({ "actions": [{ "type": "key", "id": "keys", "actions": Vec::from_iter(strokes) }] }),
        );
    }

    /// Waits until the element shows these words, however they are spaced.
    #[track_caller]
    pub fn sees(&self, path: &str, words: &str) {
        let shown = |text: &Value| text.as_str().unwrap().split_whitespace().collect::<Vec<_>>().join(" ");
        self.on_element(path, ("GET", "text"), json!({}), |text| shown(text).contains(words));
    }
}

impl Drop for Browser {
    fn drop(&mut self) {
        let _ = call(self.port, "DELETE", &self.session, &json!({}));
    }
}
