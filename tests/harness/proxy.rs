//! A wire to a real Redis that can be cut.

use std::io::{Read, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::SeqCst};
use std::thread;

pub struct Proxy {
    pub port: u16,
    is_armed: Arc<AtomicBool>,
}

impl Proxy {
    pub fn to(redis: u16) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let proxy = Self { port: listener.local_addr().unwrap().port(), is_armed: Arc::default() };
        let is_armed = Arc::clone(&proxy.is_armed);
        thread::spawn(move || {
            for mut client in listener.incoming().flatten() {
                let Ok(mut server) = TcpStream::connect(("127.0.0.1", redis)) else { continue };
                let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
                thread::spawn(move || (std::io::copy(&mut from, &mut to), to.shutdown(Shutdown::Both)));
                let is_armed = Arc::clone(&is_armed);
                thread::spawn(move || {
                    let mut reply = [0; 16_384];
                    while let Ok(length @ 1..) = server.read(&mut reply) {
                        // The script answers with one string, which is longer than any answer to a ping.
                        let is_from_script = reply[0] == b'$' && length > 40;
                        if is_from_script && is_armed.swap(false, SeqCst) || client.write_all(&reply[..length]).is_err()
                        {
                            break;
                        }
                    }
                    client.shutdown(Shutdown::Both)
                });
            }
        });
        proxy
    }

    /// The next script run reaches Redis, but its reply is lost with the connection.
    pub fn cut_next_reply(&self) {
        self.is_armed.store(true, SeqCst);
    }

    pub fn url(&self) -> String {
        format!("redis://127.0.0.1:{}", self.port)
    }
}
