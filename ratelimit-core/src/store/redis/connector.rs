//! Opens a connection and logs in, with the credentials and certificates of the options.

use std::rc::Rc;
use std::time::Duration;

use redis::Value;
use socket2::{SockRef, TcpKeepalive};
use tokio::net::TcpStream;

use super::commands::Commands;
use super::connection::{Connection, Stream};
use super::fault::Fault;
use super::timer::Timer;
use crate::config::{Address, Credentials, RateLimiterOptions};
use crate::error::Error;
use crate::store::{Context, CredentialsHook};

/// How long the app's `credentials` hook may take.
const HOOK_DEADLINE: Duration = Duration::from_secs(10);
/// After this long without traffic, the system checks that the host is still there. That costs no command.
const KEEPALIVE: Duration = Duration::from_secs(15);

#[derive(Clone)]
pub(super) struct Connector {
    context: Rc<Context>,
    timer: Rc<Timer>,
    credentials: Credentials,
    hook: Option<CredentialsHook>,
    db: u32,
    #[cfg(feature = "tls")]
    tls: Option<super::tls::Tls>,
}

impl Connector {
    pub(super) fn new(
        options: &RateLimiterOptions,
        hook: Option<CredentialsHook>,
        context: Rc<Context>,
        timer: Rc<Timer>,
    ) -> Result<Self, Error> {
        let url = &options.store;
        Ok(Self {
            context,
            timer,
            credentials: url.credentials.clone(),
            hook,
            db: url.db,
            #[cfg(feature = "tls")]
            tls: url.tls.then(|| super::tls::Tls::new(options)).transpose()?,
        })
    }

    /// Sentinels have a login of their own, and no databases.
    pub(super) fn for_sentinels(&self, credentials: &Credentials) -> Self {
        Self { credentials: credentials.clone(), hook: None, db: 0, ..self.clone() }
    }

    /// Reaching the server may take `deadline`, and so may logging in.
    pub(super) async fn connect(&self, address: &Address, deadline: Duration) -> Result<Connection, Fault> {
        let stream = self.timer.within(deadline, self.open_stream(address)).await??;
        let connection = Connection::new(stream, &self.context, Rc::clone(&self.timer));
        // Asked only now, so that an outage does not become a flood of requests for tokens.
        let credentials = self.current_credentials().await?;
        self.timer.within(deadline, self.log_in(&connection, &credentials)).await??;
        Ok(connection)
    }

    async fn open_stream(&self, address: &Address) -> Result<Box<dyn Stream>, Fault> {
        let (host, port) = match address {
            Address::Tcp { host, port } => (host.as_str(), *port),
            #[cfg(unix)]
            Address::Unix(path) => return Ok(Box::new(tokio::net::UnixStream::connect(path).await?)),
            #[cfg(not(unix))]
            Address::Unix(_) => return Err(Fault::Lasting("this system has no Unix sockets".into())),
        };
        let stream = TcpStream::connect((host, port)).await?;
        stream.set_nodelay(true)?;
        // Some sandboxes lack these two, and a connection works without them.
        let socket = SockRef::from(&stream);
        let _ = socket.set_tcp_keepalive(&TcpKeepalive::new().with_time(KEEPALIVE));
        // Closing then drops what is unsent, which could otherwise overtake the calls of the next connection.
        let _ = socket.set_linger(Some(Duration::ZERO));

        #[cfg(feature = "tls")]
        if let Some(tls) = &self.tls {
            return Ok(Box::new(tls.handshake(host, stream).await?));
        }
        Ok(Box::new(stream))
    }

    async fn current_credentials(&self) -> Result<Credentials, Fault> {
        let Some(hook) = &self.hook else { return Ok(self.credentials.clone()) };
        let cause = match self.timer.within(HOOK_DEADLINE, hook()).await {
            Ok(Ok(credentials)) => return Ok(credentials),
            Ok(Err(error)) => error.to_string(),
            Err(silence) => silence.to_string(),
        };
        Err(Fault::Passing(format!("the `credentials` hook failed: {cause}")))
    }

    async fn log_in(&self, connection: &Connection, credentials: &Credentials) -> Result<(), Fault> {
        let mut commands = Commands::default();
        match (&credentials.username, credentials.password.as_ref().map(|password| password.expose())) {
            (Some(username), password) => commands.push(&["AUTH", username, password.unwrap_or_default()]),
            (None, Some(password)) => commands.push(&["AUTH", password]),
            (None, None) => {}
        }
        if self.db != 0 {
            commands.push(&["SELECT", &self.db.to_string()]);
        }
        if commands.count == 0 {
            return Ok(());
        }
        let replies = connection.call(commands).await.all().map_err(|fault| match fault {
            // twemproxy hangs up on a command that it does not know.
            Fault::Passing(cause) if self.db != 0 => Fault::Passing(format!("{cause}, on SELECT {}", self.db)),
            fault => fault,
        })?;
        replies.iter().try_for_each(|reply| match reply {
            Value::ServerError(error) => Err(Fault::of_login(error)),
            _ => Ok(()),
        })
    }
}
