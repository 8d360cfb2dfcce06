//! Where keys that can change come from: files, or an issuer's URL.

use std::io::Read;
use std::path::PathBuf;

use super::keys::{self, Allowed, Key};
use crate::config::JwtOptions;

const MAX_MEBIBYTES: usize = 1;

pub(super) enum Source {
    PemFile(PathBuf),
    JwksFile(PathBuf),
    #[cfg(feature = "jwks")]
    JwksUrl(Box<super::fetch::Issuer>),
}

impl Source {
    pub(super) fn all(options: &JwtOptions) -> Result<Vec<Self>, String> {
        let pem_files = options.public_key_files().cloned().map(Self::PemFile);
        let files = pem_files.chain(options.jwks_file.clone().map(Self::JwksFile));
        match &options.jwks_url {
            None => Ok(files.collect()),
            #[cfg(feature = "jwks")]
            Some(url) => Ok(vec![Self::JwksUrl(Box::new(super::fetch::Issuer::at(url)?))]),
            #[cfg(not(feature = "jwks"))]
            Some(_) => Err("`jwt.jwks_url` needs the `jwks` cargo feature".into()),
        }
    }

    pub(super) fn is_remote(&self) -> bool {
        !matches!(self, Self::PemFile(_) | Self::JwksFile(_))
    }

    /// Blocks until it has the text.
    pub(super) fn read(&self) -> Result<String, String> {
        let text = match self {
            Self::PemFile(path) | Self::JwksFile(path) => {
                std::fs::File::open(path).map_err(|error| error.to_string()).and_then(read_bounded)
            }
            #[cfg(feature = "jwks")]
            Self::JwksUrl(issuer) => issuer.get().and_then(read_bounded),
        };
        text.map_err(|problem| format!("{self}: {problem}"))
    }

    pub(super) fn parse(&self, text: &str, allowed: &Allowed) -> Result<Vec<Key>, String> {
        let parse = if matches!(self, Self::PemFile(_)) { keys::from_pem } else { keys::from_jwks };
        parse(text, allowed).map_err(|problem| format!("{self}: {problem}"))
    }
}

fn read_bounded(reader: impl Read) -> Result<String, String> {
    let (mut bytes, most) = (Vec::new(), MAX_MEBIBYTES << 20);
    reader.take(most as u64 + 1).read_to_end(&mut bytes).map_err(|error| error.to_string())?;
    if bytes.len() > most {
        return Err(format!("it is over {MAX_MEBIBYTES} MiB"));
    }
    String::from_utf8(bytes).map_err(|_| "this is not UTF-8 text".into())
}

/// The option and its value, which start each error.
impl std::fmt::Display for Source {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self {
            Self::PemFile(path) => write!(f, "`jwt.public_key_file`: {}", path.display()),
            Self::JwksFile(path) => write!(f, "`jwt.jwks_file`: {}", path.display()),
            #[cfg(feature = "jwks")]
            Self::JwksUrl(issuer) => write!(f, "`jwt.jwks_url`: {issuer}"),
        }
    }
}
