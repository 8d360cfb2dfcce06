//! The settings in a store URL's query, and in a .NET connection string.

use crate::rule::spelling::fold;

/// These tune a client and never change which data is reached, or how safely. Folded.
const IGNORED: &str = "abortconnect allowadmin asynctimeout channelprefix clientname configchannel configcheckseconds \
                       connectretry connecttimeout decoderesponses dialtimeout family healthcheckinterval keepalive \
                       maxconnections maxretries name poolsize protocol readtimeout resolvedns responsetimeout \
                       retryontimeout socketconnecttimeout socketkeepalive sockettimeout sslprotocols synctimeout \
                       tiebreaker timeout version writebuffer writetimeout";

/// What the settings say. Each is absent unless one of them gives it.
#[derive(Default)]
pub(super) struct Settings {
    pub(super) username: Option<String>,
    pub(super) password: Option<String>,
    pub(super) db: Option<String>,
    pub(super) tls: Option<bool>,
    /// The name that the certificate must have.
    pub(super) tls_host: Option<String>,
    /// The master's name under Sentinel.
    pub(super) master: Option<String>,
}

impl Settings {
    /// Takes one `name=value`.
    pub(super) fn add(&mut self, name: &str, value: String) -> Result<(), String> {
        let (name, folded_value) = (name.trim(), fold(&value));
        let is_repeat = match (&*fold(name), &*folded_value) {
            ("user" | "username", _) => self.username.replace(value).is_some(),
            ("pass" | "password", _) => self.password.replace(value).is_some(),
            ("db" | "database" | "defaultdatabase", _) => self.db.replace(value).is_some(),
            ("ssl" | "tls", "true" | "1") => self.tls.replace(true).is_some(),
            ("ssl" | "tls", "false" | "0") => self.tls.replace(false).is_some(),
            ("ssl" | "tls", _) => return Err(format!("`{name}` must be true or false")),
            ("sslhost", _) => self.tls_host.replace(value).is_some(),
            ("servicename", _) => self.master.replace(value).is_some(),
            // These ask for what happens anyway.
            ("sslcertreqs", "required" | "certrequired")
            | ("sslcheckhostname", "true")
            | ("skipverify" | "insecure" | "checkcertificaterevocation", "false")
            | ("proxy", "none") => false,
            ("sslcertreqs" | "sslcheckhostname" | "skipverify" | "insecure", _) => {
                return Err(format!("`{name}` is not supported here; set the option `tls.verify` instead"));
            }
            ("sslcacerts" | "sslcertfile" | "sslkeyfile", _) => {
                return Err(format!("`{name}` is not supported here; name the file under `tls` instead"));
            }
            ("proxy" | "tunnel" | "checkcertificaterevocation" | "keyprefix", _) => return Err(unsupported(name)),
            (known, _) if IGNORED.split(' ').any(|ignored| ignored == known) => false,
            // It may be the rest of a password that has a separator in it.
            _ if self.password.is_some() => {
                return Err("a setting after the password is not supported; if it is a part of the password, \
                            write a URL, as in rediss://:password@host:6380"
                    .into());
            }
            // It may be a key in base64, which ends in `=`.
            (_, "") => return Err("a setting has no value; if it is the password, write password= before it".into()),
            _ => return Err(unsupported(name)),
        };
        if is_repeat { Err(format!("`{name}` is given twice")) } else { Ok(()) }
    }
}

fn unsupported(name: &str) -> String {
    // A slip such as `password:hunter2` makes the value a part of the name.
    let name = name.split(|c: char| !c.is_ascii_alphabetic() && !"_-".contains(c)).next().unwrap_or_default();
    format!("the setting `{name}` is not supported; remove it")
}
