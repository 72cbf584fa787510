//! A radix tree of token sequences.

use std::collections::HashMap;

use super::span::{Span, Symbol};
use super::{Node, ROOT};

pub struct Tree {
    branches: Vec<Branch>,
    /// By parent and first token.
    children: HashMap<(u32, Symbol), u32>,
}

struct Branch {
    parent: u32,
    /// From the root to its end.
    length: u32,
    span: Span,
}

impl Default for Tree {
    fn default() -> Self {
        let root = Branch { parent: ROOT, length: 0, span: Span::empty() };
        Self { branches: vec![root], children: HashMap::new() }
    }
}

impl Tree {
    pub fn length(&self, node: u32) -> u32 {
        self.branches[node as usize].length
    }

    fn parent(&self, node: u32) -> u32 {
        self.branches[node as usize].parent
    }

    /// The node for this one's prefix with the span after it. A node always keeps its meaning.
    pub fn extend(&mut self, mut node: u32, mut span: Span) -> u32 {
        loop {
            let Some(first) = span.symbols().next() else { return node };
            let Some(&child) = self.children.get(&(node, first)) else {
                return self.add(node, span);
            };
            let known = &self.branches[child as usize].span;
            let shared = known.shared_with(&span);
            node = if shared < known.len() { self.split(child, shared) } else { child };
            span.take_front(shared);
        }
    }

    fn add(&mut self, parent: u32, span: Span) -> u32 {
        let length = self.length(parent).saturating_add(span.len());
        self.branches.push(Branch { parent, length, span });
        self.link(self.branches.len() as u32 - 1)
    }

    fn link(&mut self, node: u32) -> u32 {
        let Branch { parent, span, .. } = &self.branches[node as usize];
        self.children.extend(span.symbols().next().map(|first| ((*parent, first), node)));
        node
    }

    /// Gives the node a new parent that holds its first tokens.
    fn split(&mut self, node: u32, count: u32) -> u32 {
        let front = self.branches[node as usize].span.take_front(count);
        let upper = self.add(self.parent(node), front);
        self.branches[node as usize].parent = upper;
        self.link(node);
        upper
    }

    pub fn shared_length(&self, mut one: u32, mut other: u32) -> u32 {
        while one != other {
            let is_deeper = (self.length(one), one) > (self.length(other), other);
            let deeper = if is_deeper { &mut one } else { &mut other };
            *deeper = self.parent(*deeper);
        }
        self.length(one)
    }

    /// Keeps only the `ends` and the forks, and gives the ends their new numbers.
    pub fn compact(self, ends: Vec<&mut u32>) -> Vec<Node> {
        const FORK: u32 = 2;
        let mut ways_on = vec![0; self.branches.len()];
        self.branches.iter().skip(1).for_each(|branch| ways_on[branch.parent as usize] += 1);
        ends.iter().for_each(|end| ways_on[**end as usize] = FORK);
        let mut order: Vec<u32> = (1..self.branches.len() as u32).collect();
        order.sort_by_key(|&node| self.length(node));

        // For a node that is dropped, the number of the nearest one above it that is kept.
        let (mut nodes, mut numbers) = (vec![Node(ROOT, 0)], vec![ROOT; self.branches.len()]);
        for node in order {
            let parent = numbers[self.parent(node) as usize];
            numbers[node as usize] = parent;
            if ways_on[node as usize] >= FORK && self.length(node) > nodes[parent as usize].1 {
                numbers[node as usize] = nodes.len() as u32;
                nodes.push(Node(parent, self.length(node)));
            }
        }
        ends.into_iter().for_each(|end| *end = numbers[*end as usize]);
        nodes
    }
}
