//! Sending a run's requests to other replicas, at the times that they had in the run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use rand::RngExt;

use crate::base::seed;
use crate::plan::{ReplicaLoads, Route, RoutedRequest, Router};
use crate::records::{Facts, Fields, Row};

/// The order in which round robin deals the requests out.
#[derive(Clone, Copy, PartialEq)]
pub enum RoundRobinOrder {
    /// One server's batches can keep clients in a fixed order, so that each would meet the same replica
    /// every time. Several servers do not, so requests that ran together are dealt in any order.
    Shuffled,
    AsInRun,
}

/// Groups the records' indexes by the replica that the router chooses.
pub fn reroute(records: &[Row], router: &Router, order: RoundRobinOrder) -> Vec<Vec<usize>> {
    let mut times_ms: Vec<f64> = records.iter().map(|record| record.began_ms()).collect();
    if router.route == Route::RoundRobin && order == RoundRobinOrder::Shuffled {
        let mut rng = seed::rng(router.seed, "turns", &[]);
        for (time_ms, record) in times_ms.iter_mut().zip(records) {
            *time_ms += rng.random::<f64>() * (record.end_time_ms() - record.began_ms());
        }
    }
    let mut places: Vec<usize> = (0..records.len()).collect();
    places.sort_by(|&a, &b| times_ms[a].total_cmp(&times_ms[b]));
    let loads = ReplicaLoads::default();
    // Each request in flight has the bits of its end, which sort as the times do, and its replica.
    let mut in_flight: BinaryHeap<Reverse<(u64, usize)>> = BinaryHeap::new();
    let mut conversation_of_stream: HashMap<&str, usize> = HashMap::new();
    let mut num_conversations = 0;
    let mut replicas = vec![Vec::new(); router.num_replicas];
    for place in places {
        let record = records[place];
        while let Some(&Reverse((end, replica))) = in_flight.peek()
            && f64::from_bits(end) <= record.began_ms()
        {
            in_flight.pop();
            loads.release(replica);
        }

        let stream_id = record.conversation_id();
        let parent_id = record.parent_conversation_id().unwrap_or(stream_id);
        let conversation = *conversation_of_stream.entry(parent_id).or_insert_with(|| {
            num_conversations += 1;
            num_conversations - 1
        });
        conversation_of_stream.insert(stream_id, conversation);

        let request = RoutedRequest { conversation, stream_id, turn: record.turn() };
        let replica = router.claim(&loads, &request);
        in_flight.push(Reverse((record.end_time_ms().max(0.0).to_bits(), replica)));
        replicas[replica].push(record.index());
    }
    replicas
}
