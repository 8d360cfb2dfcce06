//! A loopback proxy that makes each round trip a millisecond longer, without limiting throughput.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use crate::Result;

const DELAY: Duration = Duration::from_millis(1);

/// Returns the port to connect to.
pub fn before(redis: u16) -> Result<u16> {
    let listener = TcpListener::bind("127.0.0.1:0")?;
    let port = listener.local_addr()?.port();
    thread::spawn(move || {
        listener.incoming().try_for_each(|client| relay(client?, TcpStream::connect(("127.0.0.1", redis))?))
    });
    Ok(port)
}

fn relay(client: TcpStream, server: TcpStream) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let (mut requests, mut to_server, mut replies, mut to_client) =
        (client.try_clone()?, server.try_clone()?, server, client);
    let (sender, delayed) = mpsc::channel();
    thread::spawn(move || (std::io::copy(&mut requests, &mut to_server), to_server.shutdown(Shutdown::Both)));
    thread::spawn(move || {
        let mut buffer = vec![0; 1 << 16];
        while let Ok(length @ 1..) = replies.read(&mut buffer) {
            let _ = sender.send((Instant::now() + DELAY, buffer[..length].to_vec()));
        }
    });
    thread::spawn(move || {
        delayed.into_iter().try_for_each(|(due, bytes)| {
            thread::sleep(due.saturating_duration_since(Instant::now()));
            to_client.write_all(&bytes)
        })
    });
    Ok(())
}
