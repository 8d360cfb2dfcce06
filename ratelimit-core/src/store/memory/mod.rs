//! The local store: the same script as in Redis, run in this process over an expiring map.

mod commands;
mod keyspace;
mod packing;

use std::cell::RefCell;
use std::rc::Rc;

use mlua::{Function, Lua, LuaOptions, LuaString, StdLib};

use self::keyspace::Keyspace;
use crate::Error;
use crate::store::job::Job;
use crate::store::script::{Call, Header, Reply, Source};

pub(super) struct Memory {
    lua: Lua,
    script: Function,
    keyspace: Rc<RefCell<Keyspace>>,
}

impl Memory {
    pub(super) fn new() -> Result<Self, Error> {
        let load = || -> mlua::Result<Self> {
            let lua = Lua::new_with(StdLib::STRING | StdLib::TABLE | StdLib::MATH, LuaOptions::new())?;
            let keyspace = Rc::default();
            lua.globals().set("redis", commands::library(&lua, Rc::clone(&keyspace))?)?;
            lua.globals().set("struct", packing::library(&lua)?)?;
            let script = lua.load(ratelimit_lua::SCRIPT).set_name("=script").into_function()?;
            Ok(Self { lua, script, keyspace })
        };
        load().map_err(|error| Error::Store(format!("cannot load the script locally: {error}")))
    }

    /// Answers `jobs`. Any that the script fails on stay unanswered.
    pub(super) fn run(&self, header: Header, mut jobs: &mut [Job], source: Source) {
        while !jobs.is_empty() {
            let (batch, rest) = jobs.split_at_mut(Job::batch_length(jobs.iter()).max(1));
            self.keyspace.borrow_mut().begin(header.now.unwrap_or_default());
            if let Err(error) = self.run_batch(header, batch, source) {
                tracing::error!(target: "ratelimit", %error, "the script failed in the local store");
            }
            self.keyspace.borrow_mut().make_room();
            jobs = rest;
        }
    }

    fn run_batch(&self, header: Header, jobs: &mut [Job], source: Source) -> mlua::Result<()> {
        let Call { keys, args: [head, checks], layout } = Call::new(header, jobs.iter());
        let globals = self.lua.globals();
        globals.raw_set("KEYS", self.lua.create_sequence_from(keys.iter().map(AsRef::<str>::as_ref))?)?;
        globals.raw_set("ARGV", [self.lua.create_string(head)?, self.lua.create_string(checks)?])?;

        let bytes = self.script.call::<LuaString>(())?.as_bytes();
        let reply = Reply::new(&bytes, &layout, source).ok_or_else(|| mlua::Error::runtime("a malformed reply"))?;
        jobs.iter_mut().enumerate().for_each(|(index, job)| reply.answer(index, job));
        Ok(())
    }

    pub(super) fn tidy(&self, now: u64) {
        self.keyspace.borrow_mut().tidy(now);
    }
}
