//! The streams that the fixes are tried on. A large log has a sample, so that the time of a diagnosis
//! does not grow with its number of causes.

use super::log::Stream;

/// A log of up to twice this many requests is tried whole, and a larger one by about this many.
const SAMPLED_REQUESTS: usize = 5000;
/// No sample is smaller, so a stream with over this part of the text is always in it.
const FEWEST_STREAMS: usize = 200;

/// A stream's position, and the number of streams like it that it stands for.
#[derive(Clone, Copy)]
pub struct Weighted {
    pub position: usize,
    pub weight: f64,
}

pub fn everything(streams: &[Stream]) -> Vec<Weighted> {
    (0..streams.len()).map(|position| Weighted { position, weight: 1.0 }).collect()
}

/// This is systematic sampling in proportion to size, with the weights of Horvitz and Thompson. It is
/// None for a log that is to be tried whole.
pub fn sample(streams: &[Stream]) -> Option<Vec<Weighted>> {
    let num_requests: usize = streams.iter().map(|stream| stream.requests.len()).sum();
    let num_wanted = (streams.len() * SAMPLED_REQUESTS / num_requests.max(1)).max(FEWEST_STREAMS);
    if 2 * num_wanted >= streams.len() {
        return None;
    }
    let sizes: Vec<f64> = streams.iter().map(|stream| stream.bytes().max(1) as f64).collect();
    let interval = sizes.iter().sum::<f64>() / num_wanted as f64;
    let mut sample = Vec::new();
    let mut start = 0.0;
    for (position, size) in sizes.into_iter().enumerate() {
        let end = start + size / interval;
        if end.floor() > f64::floor(start) {
            sample.push(Weighted { position, weight: (interval / size).max(1.0) });
        }
        start = end;
    }
    Some(sample)
}
