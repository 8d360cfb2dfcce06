//! One open connection: calls are written in order, and replies are read for as long as it lasts.
//!
//! The `redis` crate parses the replies. Its own connection is not used, because it cannot tell whether a failed call
//! was written, drops the replies that came before a cut, and hides why an idle connection ended.

use std::cell::{Cell, OnceCell, RefCell};
use std::collections::VecDeque;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use redis::Value;
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, oneshot};

use super::commands::Commands;
use super::fault::{Fault, checked};
use super::timer::Timer;
use crate::store::Context;

pub(super) trait Stream: AsyncRead + AsyncWrite + Unpin {}

impl<T: AsyncRead + AsyncWrite + Unpin> Stream for T {}

/// What came back for the commands of one call.
pub(super) enum Replies {
    All(Vec<Value>),
    /// The connection ended after these. The other commands may have run.
    Cut(Vec<Value>, Fault),
    /// The connection ended before anything was written.
    Unsent(Fault),
}

impl Replies {
    pub(super) fn all(self) -> Result<Vec<Value>, Fault> {
        match self {
            Self::All(replies) => Ok(replies),
            // A server that turns a client away says why, and then closes.
            Self::Cut(mut replies, fault) => Err(replies.pop().and_then(|last| checked(last).err()).unwrap_or(fault)),
            Self::Unsent(fault) => Err(fault),
        }
    }
}

/// It closes when it is dropped.
pub(super) struct Connection(Rc<State>);

struct State {
    timer: Rc<Timer>,
    /// The calls that wait for replies, the oldest in front.
    calls: RefCell<VecDeque<OpenCall>>,
    unwritten: RefCell<Vec<u8>>,
    /// How many of the calls, from the back, are in `unwritten`.
    unwritten_calls: Cell<usize>,
    has_output: Notify,
    end: OnceCell<End>,
    has_ended: Notify,
}

struct OpenCall {
    sent_at: Duration,
    expected: usize,
    replies: Vec<Value>,
    caller: oneshot::Sender<Replies>,
}

/// Why a connection ended.
pub(super) struct End {
    pub(super) fault: Fault,
    /// False if no call lost its reply, as when a server closes an idle connection.
    pub(super) cut_a_call: bool,
}

impl Connection {
    pub(super) fn new(stream: Box<dyn Stream>, context: &Context, timer: Rc<Timer>) -> Self {
        let (calls, unwritten, unwritten_calls, has_output, end, has_ended) = Default::default();
        let state = Rc::new(State { timer, calls, unwritten, unwritten_calls, has_output, end, has_ended });
        context.spawn(Rc::clone(&state).run(stream));
        Self(state)
    }

    /// Sends the commands, at least one, behind all earlier calls, whether or not the result is awaited.
    pub(super) fn call(&self, commands: Commands) -> impl Future<Output = Replies> + use<> {
        let (state, (caller, replies)) = (&self.0, oneshot::channel());
        if let Some(end) = state.end.get() {
            let _ = caller.send(Replies::Unsent(end.fault.clone()));
        } else {
            let (sent_at, expected) = (state.timer.now(), commands.count);
            let call = OpenCall { sent_at, expected, replies: Vec::with_capacity(expected), caller };
            state.calls.borrow_mut().push_back(call);
            match &mut *state.unwritten.borrow_mut() {
                unwritten if unwritten.is_empty() => *unwritten = commands.bytes,
                unwritten => unwritten.extend(commands.bytes),
            }
            state.unwritten_calls.set(state.unwritten_calls.get() + 1);
            state.has_output.notify_one();
        }
        async { replies.await.unwrap_or_else(|_| Replies::Cut(Vec::new(), closed())) }
    }

    /// Sends one command, whose reply must not be an error.
    pub(super) async fn ask(&self, words: &[&str]) -> Result<Value, Fault> {
        let reply = self.call(Commands::one(words)).await.all()?.pop();
        checked(reply.ok_or_else(Fault::malformed)?)
    }

    /// When the oldest unanswered call was sent, on the timer.
    pub(super) fn waiting_since(&self) -> Option<Duration> {
        self.0.calls.borrow().front().map(|call| call.sent_at)
    }

    pub(super) fn is_open(&self) -> bool {
        self.0.end.get().is_none()
    }

    pub(super) async fn ended(&self) -> &End {
        self.0.ended().await
    }

    /// Gives up on the unanswered calls.
    pub(super) fn close(&self) {
        self.0.close(Fault::Passing("the connection was given up".into()));
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        self.close();
    }
}

fn closed() -> Fault {
    Fault::Passing("the server closed the connection".into())
}

impl State {
    async fn run(self: Rc<Self>, stream: Box<dyn Stream>) {
        let (reader, writer) = tokio::io::split(stream);
        let write = async {
            // The reader also fails then, and hears a better reason than a broken pipe.
            let _ = self.write(writer).await;
            self.ended().await
        };
        tokio::select! {
            // Reading comes before writing, so that nothing is written to a connection that the server has closed.
            biased;
            _ = self.ended() => {}
            fault = self.read(reader) => self.close(fault),
            _ = write => {}
        }
    }

    async fn write(&self, mut writer: impl AsyncWrite + Unpin) -> io::Result<()> {
        loop {
            self.has_output.notified().await;
            self.unwritten_calls.set(0);
            writer.write_all(&self.unwritten.take()).await?;
            writer.flush().await?;
        }
    }

    async fn read(&self, reader: impl AsyncRead + Unpin) -> Fault {
        let (mut reader, mut decoder) = (BufReader::new(reader), Default::default());
        // Under TLS 1.3 the first read is what tells of a rejected certificate, and the parser would hide its kind.
        if let Err(error) = reader.fill_buf().await {
            return error.into();
        }
        loop {
            let received = match redis::parse_redis_value_async(&mut decoder, &mut reader).await {
                Ok(reply) => self.receive(reply),
                Err(error) if error.is_connection_dropped() => Err(closed()),
                Err(error) => Err(Fault::Passing(error.to_string())),
            };
            if let Err(fault) = received {
                return fault;
            }
        }
    }

    fn receive(&self, reply: Value) -> Result<(), Fault> {
        let mut calls = self.calls.borrow_mut();
        let is_expected = calls.len() > self.unwritten_calls.get();
        let Some(call) = calls.front_mut().filter(|_| is_expected) else {
            // A server speaks unasked only to turn a client away.
            return checked(reply).and(Err(Fault::malformed()));
        };
        call.replies.push(reply);
        if call.replies.len() == call.expected
            && let Some(call) = calls.pop_front()
        {
            let _ = call.caller.send(Replies::All(call.replies));
        }
        Ok(())
    }

    fn close(&self, fault: Fault) {
        let calls = self.calls.take();
        let written = calls.len() - self.unwritten_calls.take();
        let end = self.end.get_or_init(|| End { fault, cut_a_call: written > 0 });
        for (index, OpenCall { replies, caller, .. }) in calls.into_iter().enumerate() {
            let fault = end.fault.clone();
            let _ = caller.send(if index < written { Replies::Cut(replies, fault) } else { Replies::Unsent(fault) });
        }
        self.has_ended.notify_waiters();
    }

    async fn ended(&self) -> &End {
        loop {
            match self.end.get() {
                Some(end) => return end,
                None => self.has_ended.notified().await,
            }
        }
    }
}
