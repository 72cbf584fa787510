//! A radix tree of token sequences. A node is known by its number, and stands for the prefix that
//! the spans from the root down to it spell.

use std::collections::HashMap;

use indexmap::IndexMap;

use super::prefixes::{Node, Path, ROOT};
use super::span::{Span, Symbol};

const UNNUMBERED: u32 = u32::MAX;

pub struct Tree {
    /// The branch that leads to each node, by the node's number.
    branches: Vec<Branch>,
    /// Each child but a node's first, by its parent's number and its own first token. Most nodes have
    /// one child, so this stays small.
    later_children: HashMap<(u32, Symbol), u32>,
}

struct Branch {
    parent: u32,
    /// It is the root while the node has no child.
    first_child: u32,
    /// The number of tokens from the root to the branch's end.
    length: u32,
    /// The tokens between the parent and the branch's end.
    span: Span,
}

pub struct Extension {
    pub node: u32,
    /// The tokens that the tree did not have yet.
    pub new_tokens: u32,
}

impl Default for Tree {
    fn default() -> Self {
        let root = Branch { parent: ROOT, first_child: ROOT, length: 0, span: Span::empty() };
        Self { branches: vec![root], later_children: HashMap::new() }
    }
}

impl Tree {
    pub fn length(&self, node: u32) -> u32 {
        self.branches[node as usize].length
    }

    fn parent(&self, node: u32) -> u32 {
        self.branches[node as usize].parent
    }

    /// Finds or adds the node for `node`'s prefix with the span after it. A node's number always
    /// stands for the same prefix, whatever is added later.
    pub fn extend(&mut self, mut node: u32, mut span: Span) -> Extension {
        loop {
            let Some(first) = span.symbols().next() else {
                return Extension { node, new_tokens: 0 };
            };
            let Some(child) = self.child(node, first) else {
                return Extension { new_tokens: span.len(), node: self.add(node, span) };
            };
            let child_span = &self.branches[child as usize].span;
            let shared = child_span.shared_with(&span);
            node = if shared < child_span.len() { self.split(child, shared) } else { child };
            span.take_front(shared);
        }
    }

    fn child(&self, node: u32, first: Symbol) -> Option<u32> {
        let first_child = self.branches[node as usize].first_child;
        if first_child == ROOT {
            return None;
        }
        if self.first_symbol(first_child) == first {
            return Some(first_child);
        }
        self.later_children.get(&(node, first)).copied()
    }

    fn first_symbol(&self, node: u32) -> Symbol {
        self.branches[node as usize].span.symbols().next().expect("only the root is empty")
    }

    /// Adds a child, which takes the place of any that starts with the same token.
    fn add(&mut self, parent: u32, span: Span) -> u32 {
        let node = self.branches.len() as u32;
        let length = self.length(parent).saturating_add(span.len());
        self.branches.push(Branch { parent, first_child: ROOT, length, span });

        let first = self.first_symbol(node);
        let first_child = self.branches[parent as usize].first_child;
        if first_child == ROOT || self.first_symbol(first_child) == first {
            self.branches[parent as usize].first_child = node;
        } else {
            self.later_children.insert((parent, first), node);
        }
        node
    }

    /// Gives the node a new parent that holds its first `count` tokens, and returns that parent.
    fn split(&mut self, node: u32, count: u32) -> u32 {
        let mut rest = self.branches[node as usize].span.clone();
        let new_parent = self.add(self.parent(node), rest.take_front(count));
        self.branches[new_parent as usize].first_child = node;
        self.branches[node as usize].parent = new_parent;
        self.branches[node as usize].span = rest;
        new_parent
    }

    /// The length of the two nodes' common prefix, which is their lowest common ancestor's.
    pub fn shared_length(&self, mut one: u32, mut other: u32) -> u32 {
        while one != other {
            // Where the lengths are equal, the later node climbs first.
            if (self.length(one), one) > (self.length(other), other) {
                one = self.parent(one);
            } else {
                other = self.parent(other);
            }
        }
        self.length(one)
    }

    pub fn nodes(&self) -> Vec<Node> {
        self.branches
            .iter()
            .map(|branch| Node { parent: branch.parent, length: branch.length })
            .collect()
    }

    /// The tokens of the node's prefix after the first `skipped`, which must be the length of one
    /// of its ancestors.
    pub fn symbols(&self, mut node: u32, skipped: u32) -> impl Iterator<Item = Symbol> {
        let mut spans_upwards = Vec::new();
        while self.length(node) > skipped {
            spans_upwards.push(&self.branches[node as usize].span);
            node = self.parent(node);
        }
        spans_upwards.into_iter().rev().flat_map(Span::symbols)
    }
}

/// Keeps only the nodes at which a path ends or the tree forks, and gives the paths the new
/// numbers. Returns the kept nodes, and the old number of each.
pub fn compact(
    old_nodes: &[Node],
    conversations: &mut IndexMap<String, Box<[Path]>>,
) -> (Vec<Node>, Vec<u32>) {
    let is_needed = forks_and_ends(old_nodes, conversations);

    let mut nodes = vec![Node { parent: ROOT, length: 0 }];
    let mut old_numbers = vec![ROOT];
    // A node that is dropped gets the new number of its nearest ancestor that is kept.
    let mut new_numbers = vec![UNNUMBERED; old_nodes.len()];
    new_numbers[ROOT as usize] = ROOT;
    // A split gives a node a parent that is younger than itself, and parents are to come first.
    let mut waiting = Vec::new();
    for mut next in 1..old_nodes.len() as u32 {
        while new_numbers[next as usize] == UNNUMBERED {
            waiting.push(next);
            next = old_nodes[next as usize].parent;
        }
        while let Some(old_number) = waiting.pop() {
            let Node { parent: old_parent, length } = old_nodes[old_number as usize];
            let parent = new_numbers[old_parent as usize];
            if is_needed[old_number as usize] && length > nodes[parent as usize].length {
                new_numbers[old_number as usize] = nodes.len() as u32;
                nodes.push(Node { parent, length });
                old_numbers.push(old_number);
            } else {
                new_numbers[old_number as usize] = parent;
            }
        }
    }

    for path in conversations.values_mut().flatten() {
        path.prompt = new_numbers[path.prompt as usize];
        path.answered = new_numbers[path.answered as usize];
    }
    (nodes, old_numbers)
}

/// Says of each node whether it has several children or a path ends at it.
fn forks_and_ends(nodes: &[Node], conversations: &IndexMap<String, Box<[Path]>>) -> Vec<bool> {
    let mut num_children = vec![0u32; nodes.len()];
    for &Node { parent, .. } in nodes.iter().skip(1) {
        num_children[parent as usize] += 1;
    }
    let mut is_needed: Vec<bool> = num_children.iter().map(|&count| count > 1).collect();
    for path in conversations.values().flatten() {
        is_needed[path.prompt as usize] = true;
        is_needed[path.answered as usize] = true;
    }
    is_needed
}
