//! A radix tree of token sequences.

use std::collections::{BTreeMap, HashMap};

use super::span::{Span, Symbol};
use super::{Node, Path, ROOT};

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

    pub fn nodes(&self) -> Vec<Node> {
        self.branches.iter().map(|branch| Node(branch.parent, branch.length)).collect()
    }

    /// The node's tokens after the first `skipped`, which must end at a node above it.
    pub fn symbols(&self, node: u32, skipped: u32) -> impl Iterator<Item = Symbol> {
        let upwards = std::iter::successors(Some(node), |&node| Some(self.parent(node)));
        let path = Vec::from_iter(upwards.take_while(|&node| self.length(node) > skipped));
        path.into_iter().rev().flat_map(|node| self.branches[node as usize].span.symbols())
    }
}

/// Keeps only the paths' ends and the forks, and gives the paths their new numbers. Also returns each
/// kept node's old number.
pub fn compact(
    all: &[Node],
    conversations: &mut BTreeMap<String, Vec<Path>>,
) -> (Vec<Node>, Vec<u32>) {
    const FORK: u32 = 2;
    let paths = conversations.values_mut().flatten();
    let ends = Vec::from_iter(paths.flat_map(|path| [&mut path.prompt, &mut path.answered]));
    let mut ways_on = vec![0; all.len()];
    all.iter().skip(1).for_each(|&Node(parent, _)| ways_on[parent as usize] += 1);
    ends.iter().for_each(|end| ways_on[**end as usize] = FORK);

    let mut order: Vec<u32> = (1..all.len() as u32).collect();
    order.sort_by_key(|&node| all[node as usize].1);
    // For a node that is dropped, the number of the nearest one above it that is kept.
    let mut numbers = vec![ROOT; all.len()];
    let (mut nodes, mut kept) = (vec![Node(ROOT, 0)], vec![ROOT]);
    for node in order {
        let Node(old_parent, length) = all[node as usize];
        let parent = numbers[old_parent as usize];
        numbers[node as usize] = parent;
        if ways_on[node as usize] >= FORK && length > nodes[parent as usize].1 {
            numbers[node as usize] = nodes.len() as u32;
            nodes.push(Node(parent, length));
            kept.push(node);
        }
    }
    ends.into_iter().for_each(|end| *end = numbers[*end as usize]);
    (nodes, kept)
}
