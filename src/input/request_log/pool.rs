//! Keeping each distinct message and each distinct set of fields once.

use std::collections::HashMap;
use std::io;
use std::sync::{Arc, Mutex};

use serde::Serialize;
use xxhash_rust::xxh3::Xxh3;

use crate::base::conversation::{Message, Role};
use crate::base::logged_prompt::MessageGroup;
use crate::input::record::JsonObject;

/// A group's position in the pool. Requests are read side by side, so only equality means anything.
pub type GroupId = u32;

pub struct PooledGroup {
    pub messages: MessageGroup,
    /// Groups that say the same have the same key, even if one has lost its reasoning or its form.
    pub key: u64,
}

#[derive(Default)]
pub struct Pool {
    groups: Mutex<(HashMap<u128, GroupId>, Vec<PooledGroup>)>,
    fields: Mutex<HashMap<u128, Arc<JsonObject>>>,
}

impl PooledGroup {
    pub fn is_answer(&self) -> bool {
        self.messages[0].role == Role::Assistant
    }
}

impl Pool {
    pub fn add_group(&self, messages: Vec<Message>) -> GroupId {
        let digest = digest(&messages);
        let (ids, groups) = &mut *self.groups.lock().expect("no reader panics");
        *ids.entry(digest).or_insert_with(|| {
            groups.push(PooledGroup { key: key_of(&messages), messages: messages.into() });
            (groups.len() - 1) as GroupId
        })
    }

    pub fn add_fields(&self, fields: JsonObject) -> Arc<JsonObject> {
        let digest = digest(&fields);
        let mut known = self.fields.lock().expect("no reader panics");
        known.entry(digest).or_insert_with(|| Arc::new(fields)).clone()
    }

    pub fn into_groups(self) -> Vec<PooledGroup> {
        self.groups.into_inner().expect("no reader panics").1
    }
}

fn key_of(messages: &[Message]) -> u64 {
    let mut hasher = Xxh3::new();
    for message in messages {
        hasher.update(&[message.role as u8]);
        hasher.update(message.text().trim().as_bytes());
        let call_ids = message.tool_calls.iter().filter_map(|call| call["id"].as_str());
        for id in call_ids.chain(message.tool_call_id.as_deref()) {
            hasher.update(id.as_bytes());
        }
    }
    hasher.digest()
}

/// The order of an object's keys counts, since a chat template may show it.
fn digest(value: &impl Serialize) -> u128 {
    struct Hashing(Xxh3);

    impl io::Write for Hashing {
        fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
            self.0.update(bytes);
            Ok(bytes.len())
        }

        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let mut hashing = Hashing(Xxh3::new());
    serde_json::to_writer(&mut hashing, value).expect("its keys are strings");
    hashing.0.digest128()
}
