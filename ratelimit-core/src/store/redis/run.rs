//! Runs the script on a connection, and loads it where it is missing.

use std::sync::LazyLock;

use redis::aio::MultiplexedConnection;
use redis::{Cmd, Pipeline, Value};

use super::fault::Fault;
use crate::store::script::Call;

static SCRIPT: LazyLock<redis::Script> = LazyLock::new(|| redis::Script::new(ratelimit_lua::SCRIPT));

/// One run of the script.
pub(super) struct Run {
    command: Cmd,
    is_asking: bool,
}

impl Run {
    pub(super) fn new(call: &Call<'_>, is_asking: bool) -> Self {
        let size = call.keys.iter().map(|key| key.len()).chain(call.args.iter().map(Vec::len)).sum::<usize>();
        let mut command = Cmd::with_capacity(call.keys.len() + 5, size + 64);
        command.arg("EVALSHA").arg(SCRIPT.get_hash()).arg(call.keys.len());
        for word in call.keys.iter().map(|key| key.as_bytes()).chain(call.args.iter().map(Vec::as_slice)) {
            command.arg(word);
        }
        Self { command, is_asking }
    }

    /// The same with the script's text. A keyed `EVAL` also loads it, where `SCRIPT` is forbidden.
    pub(super) fn with_source(&self) -> Self {
        let mut command = redis::cmd("EVAL");
        command.arg(ratelimit_lua::SCRIPT);
        for word in self.command.args_iter().skip(2) {
            if let redis::Arg::Simple(bytes) = word {
                command.arg(bytes);
            }
        }
        Self { command, ..*self }
    }
}

/// Runs them all in one pipeline. Only those that the server says it did not run are sent again.
pub(super) async fn execute(connection: &mut MultiplexedConnection, runs: &[Run]) -> Result<Vec<Value>, Fault> {
    let lacks_script = |value: &Value| matches!(value, Value::ServerError(error) if error.code() == "NOSCRIPT");
    let mut replies = match runs {
        [run] if !run.is_asking => vec![connection.send_packed_command(&run.command).await?],
        _ => pipeline(connection, runs.iter().map(|run| (run, run.command.clone()))).await?,
    };
    while let Some(first) = replies.iter().position(lacks_script) {
        let again = runs.iter().zip(&replies).enumerate().filter(|(_, (_, reply))| lacks_script(reply));
        let commands = again
            .map(|(at, (run, _))| (run, if at == first { run.with_source().command } else { run.command.clone() }));
        let new = pipeline(connection, commands).await?;
        replies.iter_mut().filter(|reply| lacks_script(reply)).zip(new).for_each(|(reply, new)| *reply = new);
    }
    Ok(replies)
}

async fn pipeline(
    connection: &mut MultiplexedConnection,
    commands: impl Iterator<Item = (&Run, Cmd)>,
) -> Result<Vec<Value>, Fault> {
    let (mut pipeline, mut is_wanted) = (Pipeline::new(), Vec::new());
    for (run, command) in commands {
        if run.is_asking {
            pipeline.cmd("ASKING");
            is_wanted.push(false);
        }
        pipeline.add_command(command);
        is_wanted.push(true);
    }
    let replies = connection.send_packed_commands(&pipeline, 0, pipeline.len()).await?;
    Ok(replies.into_iter().zip(is_wanted).filter_map(|(reply, is_wanted)| is_wanted.then_some(reply)).collect())
}
