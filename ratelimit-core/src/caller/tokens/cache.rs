//! The tokens that have been verified. A signature costs many times what the rest of a request does.

use quick_cache::Weighter;

use super::payload::Payload;
use crate::caller::claims::{Claim, Object};

const MAX_BYTES: u64 = 64 << 20;
/// About how many ordinary tokens fit.
const USUAL_COUNT: usize = 16_384;
/// The most that an allocator adds to one allocation.
const ALLOCATION: usize = 32;
/// The cache's own records of one token.
const RECORD: usize = 256;

/// A token's SHA-256, so that no usable token is kept.
pub(super) type Hash = [u8; 32];

pub(super) type Cache = quick_cache::sync::Cache<Hash, Payload, ByBytes>;

pub(super) fn empty() -> Cache {
    Cache::with_weighter(USUAL_COUNT, MAX_BYTES, ByBytes)
}

/// Weighs the parsed claims, which can take many times the bytes of their token.
#[derive(Clone)]
pub(super) struct ByBytes;

impl Weighter<Hash, Payload> for ByBytes {
    fn weight(&self, _: &Hash, payload: &Payload) -> u64 {
        (RECORD + object_bytes(&payload.claims.0)) as u64
    }
}

fn object_bytes(object: &Object) -> usize {
    // A B-tree's node has room for 11 members, and may hold as few as 5.
    let nodes = object.len().div_ceil(5) * (11 * size_of::<(String, Claim)>() + ALLOCATION);
    nodes + object.iter().map(|(name, claim)| name.capacity() + ALLOCATION + claim_bytes(claim)).sum::<usize>()
}

fn claim_bytes(claim: &Claim) -> usize {
    match claim {
        Claim::Text(text) => text.capacity() + ALLOCATION,
        Claim::List(items) => {
            items.capacity() * size_of::<Claim>() + ALLOCATION + items.iter().map(claim_bytes).sum::<usize>()
        }
        Claim::Object(object) => object_bytes(object),
    }
}
