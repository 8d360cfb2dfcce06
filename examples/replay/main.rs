//! Plays an access log through a config's rules, and tells who would have been refused. See docs/choosing.md.
//!
//!     cargo run --example replay -- access.log ratelimit.toml [--prefix /api]

mod adapter;
mod line;
mod log;
mod play;
mod report;
mod rules;

use std::path::PathBuf;
use std::process::ExitCode;

use ratelimit_core::RateLimiterOptions;

use self::log::Log;
use self::play::Player;

const USAGE: &str = "usage: replay ACCESS_LOG CONFIG [--prefix /PATH]
The log is in the common or the combined format, and `-` reads it from standard input.";

type Result<T> = std::result::Result<T, Box<dyn std::error::Error>>;

struct Arguments {
    log: PathBuf,
    config: PathBuf,
    prefix: Option<String>,
}

impl Arguments {
    /// `None` asks for help.
    fn read() -> Result<Option<Self>> {
        let (mut given, mut files, mut prefix) = (std::env::args_os().skip(1), Vec::new(), None);
        while let Some(argument) = given.next() {
            match &*argument.to_string_lossy() {
                "-h" | "--help" => return Ok(None),
                "--prefix" => prefix = Some(given.next().unwrap_or_default().to_string_lossy().into_owned()),
                option if option.starts_with("--prefix=") => prefix = Some(option["--prefix=".len()..].to_owned()),
                option if option.starts_with('-') && option != "-" => {
                    return Err(format!("there is no option `{option}`\n{USAGE}").into());
                }
                _ => files.push(PathBuf::from(&argument)),
            }
        }
        if prefix.as_ref().is_some_and(|prefix| !prefix.starts_with('/')) {
            return Err("`--prefix` takes a path that starts with a slash, such as /api".into());
        }
        let [log, config] = files.try_into().map_err(|_| format!("expected a log and a config\n{USAGE}"))?;
        Ok(Some(Self { log, config, prefix }))
    }
}

async fn replay() -> Result<String> {
    let Some(arguments) = Arguments::read()? else { return Ok(format!("{USAGE}\n")) };
    let config = RateLimiterOptions::load(&arguments.config)?;
    let mut log = Log::open(&arguments.log, arguments.prefix)?;
    let choice = rules::choose(&config).await?;

    let mut player = Player::start(&choice).await?;
    while let Some(requests) = log.next_second()? {
        player.play(&requests).await?;
    }
    Ok(report::write(&log.finish()?, &choice, &player.finish()))
}

#[tokio::main(flavor = "current_thread")]
async fn main() -> ExitCode {
    match replay().await {
        Ok(report) => {
            print!("{report}");
            ExitCode::SUCCESS
        }
        Err(error) => {
            eprintln!("replay: {error}");
            ExitCode::FAILURE
        }
    }
}
