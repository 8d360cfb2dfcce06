//! A wire to a real Redis that can be made long, be cut, or go dead.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

pub struct Proxy {
    pub port: u16,
    state: Arc<Mutex<State>>,
}

#[derive(Default)]
struct State {
    round_trip: Duration,
    cuts_next_reply: bool,
    connections: usize,
    /// The connections before this one pass no more replies.
    first_alive: usize,
}

impl Proxy {
    pub fn to(redis: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), state: Arc::default() };
        let state = Arc::clone(&proxy.state);
        thread::spawn(move || {
            for client in listener.incoming().flatten() {
                if let Ok(server) = TcpStream::connect(("127.0.0.1", redis)) {
                    relay(client, server, Arc::clone(&state));
                }
            }
        });
        proxy
    }

    /// From now on, each reply is held back for this long.
    pub fn set_round_trip(&self, round_trip: Duration) {
        self.state.lock().unwrap().round_trip = round_trip;
    }

    /// The next script run reaches Redis, but its reply is lost with the connection.
    pub fn cut_next_reply(&self) {
        self.state.lock().unwrap().cuts_next_reply = true;
    }

    /// The open connections stay open, but no reply comes through them again. New ones work.
    pub fn silence_open_connections(&self) {
        let mut state = self.state.lock().unwrap();
        state.first_alive = state.connections;
    }

    /// How many connections it has had.
    pub fn connections(&self) -> usize {
        self.state.lock().unwrap().connections
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}

fn relay(mut client: TcpStream, mut server: TcpStream, state: Arc<Mutex<State>>) {
    let _ = (client.set_nodelay(true), server.set_nodelay(true));
    let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
    let number = state.lock().unwrap().connections;
    state.lock().unwrap().connections += 1;
    thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));

    let (hold, held) = mpsc::channel();
    thread::spawn(move || {
        let mut reply = [0; 16_384];
        while let Ok(length @ 1..) = server.read(&mut reply) {
            let mut state = state.lock().unwrap();
            // The script answers with one string, which is longer than any answer to a ping.
            let is_from_script = reply[0] == b'$' && length > 40;
            if is_from_script && std::mem::take(&mut state.cuts_next_reply) {
                break;
            }
            if number >= state.first_alive {
                let _ = hold.send((Instant::now() + state.round_trip, reply[..length].to_vec()));
            }
        }
    });
    thread::spawn(move || {
        for (due, reply) in held {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            if client.write_all(&reply).is_err() {
                break;
            }
        }
        client.shutdown(Shutdown::Both)
    });
}
