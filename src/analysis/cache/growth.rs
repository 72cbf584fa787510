//! When the answers of running requests take further blocks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

/// A long answer takes several blocks at a time, which keeps the replay quick.
const MOST_INCREMENTS: u32 = 32;
const SMALLEST_INCREMENT: u32 = 16;

/// One answer, in tokens from the start of its prompt and in steps of the engine.
#[derive(Clone, Copy)]
pub struct GrowingAnswer {
    pub first_token: u32,
    pub last_token: u32,
    pub first_step: f64,
    pub last_step: f64,
    /// The room that the request has, and the room that it will have at its end.
    pub room: u32,
    pub final_room: u32,
    pub block_size: u32,
}

#[derive(Default)]
pub struct Growth {
    answers: Vec<GrowingAnswer>,
    /// The entries of `answers` that are free for reuse.
    vacant: Vec<usize>,
    /// The bits of the step at which each answer next grows, which sort as the steps do.
    due: BinaryHeap<Reverse<(u64, usize)>>,
}

impl Growth {
    pub fn start(&mut self, answer: GrowingAnswer) {
        if answer.room >= answer.final_room {
            return;
        }
        let index = self.vacant.pop().unwrap_or(self.answers.len());
        if index == self.answers.len() {
            self.answers.push(answer);
        }
        self.answers[index] = answer;
        self.due.push(Reverse((answer.due_step().to_bits(), index)));
    }

    /// The room that the answers have taken since the last call.
    pub fn until(&mut self, step: f64) -> u64 {
        let mut grown = 0;
        while let Some(&Reverse((due, index))) = self.due.peek()
            && f64::from_bits(due) <= step
        {
            self.due.pop();
            let answer = &mut self.answers[index];
            let increment = answer.increment().min(answer.final_room - answer.room);
            answer.room += increment;
            grown += u64::from(increment);
            if answer.room < answer.final_room {
                self.due.push(Reverse((answer.due_step().to_bits(), index)));
            } else {
                self.vacant.push(index);
            }
        }
        grown
    }
}

impl GrowingAnswer {
    fn increment(&self) -> u32 {
        let tokens = (self.last_token - self.first_token) / MOST_INCREMENTS;
        tokens.max(SMALLEST_INCREMENT).div_ceil(self.block_size).saturating_mul(self.block_size)
    }

    /// The step at which the room is full, and the next token needs more.
    fn due_step(&self) -> f64 {
        let tokens = f64::from(self.last_token - self.first_token);
        // A step takes its block half a step before its token arrives, on average.
        let progress = (f64::from(self.room.saturating_sub(self.first_token)) + 0.5) / tokens;
        (self.first_step + progress * (self.last_step - self.first_step))
            .min(self.last_step)
            .max(0.0)
    }
}
