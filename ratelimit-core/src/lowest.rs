//! Chooses what a full collection drops, without moving its items.

/// A test that says yes to the `count` lowest of `values`, when it is shown each once, in any order.
///
/// `count` must be from 1 to their number.
pub(crate) fn is_among_lowest(mut values: Vec<u64>, count: usize) -> impl FnMut(u64) -> bool {
    let (lower, &mut cutoff, _) = values.select_nth_unstable(count - 1);
    // Many may equal the cutoff, and only as many of those are chosen as are needed.
    let mut ties = 1 + lower.iter().filter(|value| **value == cutoff).count();
    move |value| {
        let is_tie = value == cutoff && ties > 0;
        ties -= usize::from(is_tie);
        value < cutoff || is_tie
    }
}
