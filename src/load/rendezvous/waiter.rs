//! The caller's side of a wait for other shards.

/// Whoever waits for the other shards. It is told of a long wait, and may end one.
pub trait Waiter {
    /// Passes a message on to the user.
    fn note(&mut self, text: &str);

    /// Whether to stop waiting. It is asked at every poll.
    fn gives_up(&self) -> bool {
        false
    }
}
