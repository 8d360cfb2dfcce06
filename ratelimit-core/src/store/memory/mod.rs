//! The local store: the same scripts as in Redis, run in this process over an expiring map.

mod commands;
mod keyspace;
mod packing;
#[cfg(test)]
mod tests;
mod worth;

use std::cell::RefCell;
use std::rc::Rc;
use std::time::Duration;

use mlua::{Function, Lua, LuaOptions, LuaString, StdLib};

use self::keyspace::Keyspace;
use self::worth::{Worth, weigh};
use super::check::Check;
use super::fleet::FleetCall;
use super::job::{Answer, Job};
use super::script::{Call, Header, Reply, batch_length};
use super::{Context, Pending, Store};
use crate::caller::key::Key;
use crate::error::Error;

pub(crate) struct Memory {
    context: Rc<Context>,
    lua: Lua,
    script: Function,
    fleet_script: Function,
    keyspace: Rc<RefCell<Keyspace>>,
}

impl Memory {
    pub(crate) fn new(context: Rc<Context>, max_bytes: usize) -> Result<Self, Error> {
        let memory = Self::load(context, max_bytes)
            .map_err(|error| Error::Store(format!("cannot load the script locally: {error}")))?;
        let (keyspace, clock) = (Rc::downgrade(&memory.keyspace), memory.context.clock.clone());
        tokio::task::spawn_local(async move {
            while let Some(()) = keyspace.upgrade().map(|keyspace| keyspace.borrow_mut().tidy(clock.now())) {
                tokio::time::sleep(Duration::from_secs(1)).await;
            }
        });
        Ok(memory)
    }

    fn load(context: Rc<Context>, max_bytes: usize) -> mlua::Result<Self> {
        let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH, LuaOptions::new())?;
        let keyspace = Rc::new(RefCell::new(Keyspace::new(max_bytes)));
        lua.globals().set("redis", commands::library(&lua, Rc::clone(&keyspace))?)?;
        lua.globals().set("struct", packing::library(&lua)?)?;
        let script = lua.load(ratelimit_lua::SCRIPT).set_name("=script").into_function()?;
        let fleet_script = lua.load(ratelimit_lua::FLEET_SCRIPT).set_name("=fleet").into_function()?;
        Ok(Self { context, lua, script, fleet_script, keyspace })
    }

    /// Answers in the place of a Redis that is away, and that has long been warm.
    pub(crate) fn stand_in(&self, jobs: &[&[Check]]) -> Vec<Answer> {
        self.run(jobs, Some(1))
    }

    fn run(&self, mut jobs: &[&[Check]], cold_since: Option<u64>) -> Vec<Answer> {
        let now = self.context.clock.now();
        let header = Header {
            now: Some(now),
            grace: 0,
            cold_since,
            server: self.context.server,
            in_cluster: false,
            is_light: false,
        };
        let mut answers = Vec::with_capacity(jobs.len());
        while !jobs.is_empty() {
            let (batch, rest) = jobs.split_at(batch_length(jobs.iter().copied()).max(1));
            self.keyspace.borrow_mut().begin(now);
            if let Err(error) = self.run_batch(header, batch, &mut answers) {
                tracing::error!(target: "ratelimit", %error, "the script failed in the local store");
                answers.extend(batch.iter().map(|_| Answer::MayHaveRun));
            }
            self.keyspace.borrow_mut().make_room();
            jobs = rest;
        }
        answers
    }

    fn run_batch(&self, header: Header, jobs: &[&[Check]], answers: &mut Vec<Answer>) -> mlua::Result<()> {
        let Call { keys, args, layout } = Call::new(header, jobs.iter().copied());
        let bytes = self.call(&self.script, keys.iter().map(AsRef::as_ref), &args)?.as_bytes();
        let reply = Reply::new(&bytes, &layout).ok_or_else(|| mlua::Error::runtime("a malformed reply"))?;
        let keyspace = &mut self.keyspace.borrow_mut();
        for (index, checks) in jobs.iter().enumerate() {
            let outcomes = reply.outcomes(index, checks);
            checks.iter().zip(&outcomes).for_each(|(check, outcome)| weigh(keyspace, check, outcome));
            answers.push(Answer::Ran(outcomes));
        }
        Ok(())
    }

    fn call<'a>(
        &self,
        script: &Function,
        keys: impl Iterator<Item = &'a str>,
        arguments: &[Vec<u8>],
    ) -> mlua::Result<LuaString> {
        let arguments = arguments.iter().map(|argument| self.lua.create_string(argument));
        let globals = self.lua.globals();
        globals.raw_set("KEYS", self.lua.create_sequence_from(keys)?)?;
        globals.raw_set("ARGV", arguments.collect::<mlua::Result<Vec<_>>>()?)?;
        script.call(())
    }
}

impl Store for Memory {
    fn send(&self, jobs: Vec<Rc<Job>>) {
        let checks: Vec<_> = jobs.iter().map(|job| &job.checks[..]).collect();
        for (job, answer) in jobs.iter().zip(self.run(&checks, self.context.cold_since.get())) {
            self.context.answers.give(job, answer);
        }
    }

    fn is_up(&self, _: &Key) -> bool {
        true
    }

    fn call_fleet(&self, FleetCall { keys, arguments }: FleetCall) -> Pending<Result<Vec<u8>, Error>> {
        self.keyspace.borrow_mut().begin(self.context.clock.now());
        let reply = self.call(&self.fleet_script, keys.iter().map(Key::as_str), &arguments);
        keys.iter().for_each(|key| self.keyspace.borrow_mut().set_worth(key.as_str().as_bytes(), Worth::Fleet));
        let reply = reply.map(|bytes| bytes.as_bytes().to_vec()).map_err(|error| Error::Store(error.to_string()));
        Box::pin(std::future::ready(reply))
    }
}
