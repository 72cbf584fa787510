//! Sending a run's requests to other replicas, at the times that they had in the run.

use std::cmp::Reverse;
use std::collections::{BinaryHeap, HashMap};

use crate::plan::{ReplicaLoads, RoutedRequest, Router};
use crate::records::Record;

/// Groups the places in `records` by the replica that the router chooses.
pub fn reroute(records: &[&Record], router: &Router) -> Vec<Vec<usize>> {
    let mut order: Vec<usize> = (0..records.len()).collect();
    order.sort_by(|&a, &b| records[a].began_ms().total_cmp(&records[b].began_ms()));
    let loads = ReplicaLoads::default();
    // Each request in flight has the bits of its end, which sort as the times do, and its replica.
    let mut in_flight: BinaryHeap<Reverse<(u64, usize)>> = BinaryHeap::new();
    let mut conversation_of_stream: HashMap<&str, usize> = HashMap::new();
    let mut num_conversations = 0;
    let mut replicas = vec![Vec::new(); router.num_replicas];
    for place in order {
        let record = records[place];
        while let Some(&Reverse((end, replica))) = in_flight.peek()
            && f64::from_bits(end) <= record.began_ms()
        {
            in_flight.pop();
            loads.release(replica);
        }

        let stream_id = record.conversation_id.as_str();
        let parent_id = record.parent_conversation_id.as_deref().unwrap_or(stream_id);
        let conversation = *conversation_of_stream.entry(parent_id).or_insert_with(|| {
            num_conversations += 1;
            num_conversations - 1
        });
        conversation_of_stream.insert(stream_id, conversation);

        let request = RoutedRequest { conversation, stream_id, turn: record.turn };
        let replica = router.claim(&loads, &request);
        in_flight.push(Reverse((record.end_time_ms.max(0.0).to_bits(), replica)));
        replicas[replica].push(place);
    }
    replicas
}
