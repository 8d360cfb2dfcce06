//! Which keys may share a run of the script, and finding that out about whatever is behind one address.

use redis::{ServerErrorKind, Value};

use super::Router;
use super::commands::{Commands, Eval};
use super::connection::Connection;
use super::fault::Fault;
use super::node::{Delivery, Node, Queued};
use crate::caller::key::Key;
use crate::store::job::Job;

/// How many keys a trial writes. They all fall on one shard only if that holds nearly everything.
const TRIAL_KEYS: u32 = 64;
const WRITE_KEYS: &str = "for _, key in ipairs(KEYS) do redis.call('SET', key, '', 'PX', '60000') end return 1";

/// Each is stricter than the one before.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sharding {
    /// Any keys may.
    None,
    /// A cluster, or a service that answers `CROSSSLOT` as one does.
    BySlot,
    /// A proxy that silently sends a script to its first key's shard. Its hash is its own, so two tags of one slot may
    /// be on different shards.
    ByTag,
}

impl Sharding {
    /// The slot that the job is routed and batched by, or `None` if its keys cannot share a run.
    pub(super) fn slot(self, job: &Job) -> Option<usize> {
        match self {
            Self::None => Some(0),
            Self::ByTag if job.checks.iter().any(|check| check.key.tag() != job.checks[0].key.tag()) => None,
            Self::BySlot | Self::ByTag => job.slot(),
        }
    }

    pub(super) fn can_share_a_run(self, first: &Queued, second: &Queued) -> bool {
        let have_one_tag = || first.job.checks[0].key.tag() == second.job.checks[0].key.tag();
        (first.delivery, second.delivery) == (Delivery::Together, Delivery::Together)
            && first.slot == second.slot
            && (self != Self::ByTag || have_one_tag())
    }
}

/// What became of keys that one run was to write.
#[derive(PartialEq, Eq)]
enum Trial {
    Found,
    Refused,
    Misplaced,
}

impl Router {
    /// Fails if even the keys of one caller cannot share a run.
    pub(super) async fn find_sharding(&self, node: &Node, connection: &Connection) -> Result<Sharding, Fault> {
        // Some proxies' hashes keep similar keys together, so the numbers are far apart.
        let numbers = || (1..=TRIAL_KEYS).map(|index| index.wrapping_mul(0x9E37_79B9));
        let key = |tag: u32, name: u32| {
            Key::own(&self.key_prefix, &format!("probe:{tag}"), &format!("{name}-{}", self.context.server.0))
        };
        let many_tags: Vec<_> = numbers().map(|number| key(number, 0)).collect();
        let sharding = match self.try_keys(node, connection, &many_tags).await? {
            Trial::Found => return Ok(Sharding::None),
            Trial::Refused => Sharding::BySlot,
            Trial::Misplaced => Sharding::ByTag,
        };
        let one_tag: Vec<_> = numbers().map(|number| key(0, number)).collect();
        if self.try_keys(node, connection, &one_tag).await? == Trial::Found {
            return Ok(sharding);
        }
        Err(Fault::Lasting(
            "this proxy ignores hash tags, so one caller's keys would be on different shards; set `hash_tag: \"{}\"` \
             in twemproxy, or `enable_hashtagging` in Envoy"
                .into(),
        ))
    }

    /// Writes the keys through one run, and then looks for each by itself, with a `DEL` that also clears up.
    async fn try_keys(&self, node: &Node, connection: &Connection, keys: &[Key]) -> Result<Trial, Fault> {
        let (mut write, mut delete) = (Commands::default(), Commands::default());
        write.push_script(Eval::Source(WRITE_KEYS), keys.iter().map(Key::as_str), &[]);
        keys.iter().for_each(|key| delete.push(&["DEL", key.as_str()]));

        let written = connection.call(write).await.all()?;
        let is_refused =
            matches!(&written[..], [Value::ServerError(error)] if error.kind() == Some(ServerErrorKind::CrossSlot));
        if !is_refused {
            self.check_replies(node, &written)?;
        }
        // Also after a refusal: one node of a cluster gives itself away here, since it cannot own all these keys.
        let deleted = connection.call(delete).await.all()?;
        self.check_replies(node, &deleted)?;
        Ok(match deleted.iter().all(|count| *count == Value::Int(1)) {
            _ if is_refused => Trial::Refused,
            true => Trial::Found,
            false => Trial::Misplaced,
        })
    }
}
