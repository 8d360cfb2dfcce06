//! What a refresh costs a request when Redis is far away.

use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::harness::redis::Redis;
use crate::harness::{ms, secs};
use crate::servers::{Servers, reason};

const ROUND_TRIP: Duration = ms(900);
static IS_FAR: AtomicBool = AtomicBool::new(false);

/// A wire to Redis that holds each reply back, once `IS_FAR` is set. Gives its URL.
fn long_wire(redis: u16) -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("redis://{}", listener.local_addr().unwrap());
    thread::spawn(move || {
        for mut client in listener.incoming().flatten() {
            let Ok(mut server) = TcpStream::connect(("127.0.0.1", redis)) else { continue };
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            let (sender, replies) = mpsc::channel();
            thread::spawn(move || std::io::copy(&mut from, &mut to));
            thread::spawn(move || {
                let mut reply = [0; 16_384];
                while let Ok(length @ 1..) = server.read(&mut reply) {
                    let due = Instant::now() + ROUND_TRIP * u32::from(IS_FAR.load(SeqCst));
                    let _ = sender.send((due, reply[..length].to_vec()));
                }
            });
            thread::spawn(move || {
                replies.iter().try_for_each(|(due, reply)| {
                    thread::sleep(due.saturating_duration_since(Instant::now()));
                    client.write_all(&reply)
                })
            });
        }
    });
    url
}

#[tokio::test]
async fn a_stale_server_refreshes_in_the_round_trip_of_its_decision() {
    let redis = Redis::start();
    let server = Servers::on(&long_wire(redis.port)).start().await;
    // Its last heartbeat is now seconds old, and the next is seconds away.
    tokio::time::sleep(secs(9)).await;
    IS_FAR.store(true, SeqCst);
    let (before, started) = (redis.calls("evalsha"), Instant::now());
    assert_eq!(reason(&server, "users", "alice").await, None);
    assert!(started.elapsed() < 2 * ROUND_TRIP && redis.calls("evalsha") >= before + 2);
}
