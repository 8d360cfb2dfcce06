//! Turns an address into a pool, with the credentials and certificates of the options.

use std::time::Duration;

use deadpool_redis::{Manager, Pool};
use redis::io::tcp::TcpSettings;
use redis::{AsyncConnectionConfig, ConnectionAddr, ConnectionInfo, IntoConnectionInfo, RedisConnectionInfo};

use super::fault::Fault;
use crate::config::{Address, Credentials};
use crate::{Error, RateLimiterOptions};

#[derive(Clone)]
pub(super) struct Dialer {
    session: RedisConnectionInfo,
    #[cfg(feature = "tls")]
    tls: Option<redis::TlsCertificates>,
}

impl Dialer {
    #[cfg_attr(not(feature = "tls"), expect(unused_variables))]
    pub(super) fn new(options: &RateLimiterOptions, credentials: &Credentials, db: u32) -> Result<Self, Error> {
        let mut session = RedisConnectionInfo::default().set_db(db.into()).set_skip_set_lib_name();
        if let Some(username) = &credentials.username {
            session = session.set_username(username);
        }
        if let Some(password) = &credentials.password {
            session = session.set_password(password.expose());
        }
        Ok(Self {
            session,
            #[cfg(feature = "tls")]
            tls: options.store.tls.then(|| certificates(&options.tls)).transpose()?,
        })
    }

    /// One connection, held by its user and multiplexed. A second would let a charge overtake the
    /// refund that was sent before it.
    pub(super) fn pool(&self, address: &Address) -> Result<Pool, Fault> {
        // Deadlines belong to the jobs.
        let config = AsyncConnectionConfig::new().set_connection_timeout(None).set_response_timeout(None);
        let manager = Manager::new_with_config(self.info(address)?, config)?;
        Pool::builder(manager).max_size(1).build().map_err(|error| Fault::Lasting(error.to_string()))
    }

    /// Under TLS 1.3 a server rejects our certificate, or the lack of one, after the handshake seems
    /// done, and the async client reports only a broken pipe. A connection that just listens hears why.
    pub(super) async fn rejection(&self, address: &Address, patience: Duration) -> Option<Fault> {
        let info = self.info(address).ok().filter(|info| matches!(info.addr(), ConnectionAddr::TcpTls { .. }))?;
        let listen = tokio::task::spawn_blocking(move || {
            let mut connection = redis::Client::open(info)?.get_connection_with_timeout(patience)?;
            connection.set_read_timeout(Some(patience))?;
            connection.recv_response()
        });
        let fault = tokio::time::timeout(patience, listen).await.ok()?.ok()?.err()?.into();
        matches!(fault, Fault::Lasting(_)).then_some(fault)
    }

    fn info(&self, address: &Address) -> Result<ConnectionInfo, Fault> {
        let info = match address {
            Address::Tcp { host, port } => ConnectionAddr::Tcp(host.clone(), *port),
            Address::Unix(path) => ConnectionAddr::Unix(path.clone()),
        };
        let info = (info.into_connection_info()?)
            .set_redis_settings(self.session.clone())
            .set_tcp_settings(TcpSettings::default().set_nodelay(true));
        #[cfg(feature = "tls")]
        if let (Some(certificates), Address::Tcp { host, port }) = (&self.tls, address) {
            let secure = ConnectionAddr::TcpTls { host: host.clone(), port: *port, insecure: false, tls_params: None };
            let client = redis::Client::build_with_tls(info.set_addr(secure), certificates.clone())?;
            return Ok(client.get_connection_info().clone());
        }
        Ok(info)
    }
}

#[cfg(feature = "tls")]
fn certificates(tls: &crate::config::TlsOptions) -> Result<redis::TlsCertificates, Error> {
    // rustls panics if the app's features enable two providers and nobody has chosen. A choice that
    // the app has made stands.
    let _ = rustls::crypto::aws_lc_rs::default_provider().install_default();

    let read = |option: &str, path: &Option<std::path::PathBuf>| {
        let Some(path) = path else { return Ok(None) };
        let problem = match std::fs::read_to_string(path) {
            Ok(pem) if pem.contains("-----BEGIN ") => return Ok(Some(pem.into_bytes())),
            Ok(_) => "it is not in PEM format".to_owned(),
            Err(error) => error.to_string(),
        };
        Err(Error::Options(format!("`tls.{option}`: cannot read {}: {problem}", path.display())))
    };
    let client = read("cert_file", &tls.cert_file)?.zip(read("key_file", &tls.key_file)?);
    Ok(redis::TlsCertificates {
        client_tls: client.map(|(client_cert, client_key)| redis::ClientTlsConfig { client_cert, client_key }),
        root_cert: read("ca_file", &tls.ca_file)?,
    })
}
