//! A vector clock as a persistent trie. Each unordered command of an out-of-order queue needs a
//! component of its own, so clocks must share what they have in common or they would cost quadratic
//! time.

use std::{iter::zip, sync::Arc};

// Both sorts of node are then of one size.
const LEAF_BITS: u32 = 5;
const BRANCH_BITS: u32 = 4;

#[derive(Clone, Debug)]
enum Node {
    Leaf([u32; 1 << LEAF_BITS]),
    Branch([Link; 1 << BRANCH_BITS]),
}

type Link = Option<Arc<Node>>;

/// For each component, how many of its clocks are known.
#[derive(Clone, Debug, Default)]
pub(super) struct Trie {
    root: Link,
    height: u32,
}

fn child(component: u32, height: u32) -> usize {
    (component >> (LEAF_BITS + BRANCH_BITS * (height - 1))) as usize % (1 << BRANCH_BITS)
}

impl Trie {
    #[inline]
    fn spans(&self, component: u32) -> bool {
        u64::from(component) >> (LEAF_BITS + BRANCH_BITS * self.height) == 0
    }

    #[inline]
    pub fn get(&self, component: u32) -> u32 {
        let (mut link, mut height) = (&self.root, self.height);
        while let Some(node) = link.as_ref().filter(|_| self.spans(component)) {
            match &**node {
                Node::Leaf(counts) => return counts[component as usize % counts.len()],
                Node::Branch(children) => {
                    (link, height) = (&children[child(component, height)], height - 1)
                }
            }
        }
        0
    }

    pub fn raise(&mut self, component: u32, count: u32) {
        if self.get(component) >= count {
            return;
        }
        while !self.spans(component) {
            self.grow();
        }
        let (mut link, mut height) = (&mut self.root, self.height);
        loop {
            let empty = || {
                if height == 0 {
                    Node::Leaf([0; _])
                } else {
                    Node::Branch(Default::default())
                }
            };
            match Arc::make_mut(link.get_or_insert_with(|| Arc::new(empty()))) {
                Node::Leaf(counts) => return counts[component as usize % (1 << LEAF_BITS)] = count,
                Node::Branch(children) => {
                    (link, height) = (&mut children[child(component, height)], height - 1)
                }
            }
        }
    }

    pub fn join(&mut self, other: &Self) {
        while self.height < other.height {
            self.grow();
        }
        if let Some(joined) = join(&self.root, &other.root_beside(self)) {
            self.root = Some(joined);
        }
    }

    /// What both know.
    pub fn meet(&self, other: &Self) -> Self {
        Self {
            root: meet(&self.root_beside(other), &other.root_beside(self)),
            height: self.height.max(other.height),
        }
    }

    /// Whether `other` knows all that this does.
    pub fn is_within(&self, other: &Self) -> bool {
        is_within(&self.root_beside(other), &other.root_beside(self))
    }

    /// Visits each component of which it knows more than `earlier` does.
    pub fn components_since(&self, earlier: &Self, visit: &mut impl FnMut(u32)) {
        let (ours, theirs) = (self.root_beside(earlier), earlier.root_beside(self));
        components_since(&ours, theirs.as_ref(), 0, visit);
    }

    /// The root, in a trie at least as high as that of `other`.
    fn root_beside(&self, other: &Self) -> Link {
        let mut grown = self.clone();
        while grown.height < other.height {
            grown.grow();
        }
        grown.root
    }

    fn grow(&mut self) {
        self.root = self.root.take().map(|old| {
            let mut children: [Link; _] = Default::default();
            children[0] = Some(old);
            Arc::new(Node::Branch(children))
        });
        self.height += 1;
    }
}

/// The join of two nodes of one height, or `None` if that is `ours`.
fn join(ours: &Link, theirs: &Link) -> Link {
    let (Some(ours), Some(theirs)) = (ours, theirs) else {
        return theirs.clone();
    };
    if Arc::ptr_eq(ours, theirs) {
        return None;
    }
    // Equal nodes settle on one copy, or every later join would compare them again.
    let existing = |is_ours: bool, is_theirs: bool| {
        let takes_theirs = is_theirs && (!is_ours || Arc::as_ptr(theirs) < Arc::as_ptr(ours));
        (is_ours || is_theirs).then(|| takes_theirs.then(|| theirs.clone()))
    };
    match (&**ours, &**theirs) {
        (Node::Leaf(left), Node::Leaf(right)) => {
            let joined = std::array::from_fn(|component| left[component].max(right[component]));
            existing(joined == *left, joined == *right)
                .unwrap_or_else(|| Some(Arc::new(Node::Leaf(joined))))
        }
        (Node::Branch(left), Node::Branch(right)) => {
            let changes: [Link; 1 << BRANCH_BITS] =
                std::array::from_fn(|at| join(&left[at], &right[at]));
            let joined = |at: usize| changes[at].as_ref().or(left[at].as_ref());
            let is_theirs =
                |at: usize| joined(at).map(Arc::as_ptr) == right[at].as_ref().map(Arc::as_ptr);
            let is_ours = changes.iter().all(Option::is_none);
            existing(is_ours, (0..1 << BRANCH_BITS).all(is_theirs)).unwrap_or_else(|| {
                let children = std::array::from_fn(|at| joined(at).cloned());
                Some(Arc::new(Node::Branch(children)))
            })
        }
        _ => unreachable!("nodes of one height are of one sort"),
    }
}

fn is_within(ours: &Link, theirs: &Link) -> bool {
    let (Some(ours), Some(theirs)) = (ours, theirs) else {
        return ours.is_none();
    };
    Arc::ptr_eq(ours, theirs)
        || match (&**ours, &**theirs) {
            (Node::Leaf(left), Node::Leaf(right)) => zip(left, right).all(|(a, b)| a <= b),
            (Node::Branch(left), Node::Branch(right)) => {
                zip(left, right).all(|(a, b)| is_within(a, b))
            }
            _ => unreachable!("nodes of one height are of one sort"),
        }
}

fn meet(ours: &Link, theirs: &Link) -> Link {
    // Taking their node where it will do lets later comparisons stop at equal pointers.
    if is_within(theirs, ours) {
        return theirs.clone();
    }
    Some(Arc::new(match (&**ours.as_ref()?, &**theirs.as_ref()?) {
        (Node::Leaf(left), Node::Leaf(right)) => Node::Leaf(std::array::from_fn(|component| {
            left[component].min(right[component])
        })),
        (Node::Branch(left), Node::Branch(right)) => {
            Node::Branch(std::array::from_fn(|at| meet(&left[at], &right[at])))
        }
        _ => unreachable!("nodes of one height are of one sort"),
    }))
}

/// `prefix` is the path from the root to these nodes.
fn components_since(
    ours: &Link,
    theirs: Option<&Arc<Node>>,
    prefix: u32,
    visit: &mut impl FnMut(u32),
) {
    let Some(ours) = ours
        .as_ref()
        .filter(|ours| theirs.is_none_or(|it| !Arc::ptr_eq(ours, it)))
    else {
        return;
    };
    match (&**ours, theirs.map(Arc::as_ref)) {
        (Node::Leaf(counts), theirs) => {
            for (at, count) in counts.iter().enumerate() {
                if *count
                    > if let Some(Node::Leaf(known)) = theirs {
                        known[at]
                    } else {
                        0
                    }
                {
                    visit(prefix << LEAF_BITS | at as u32);
                }
            }
        }
        (Node::Branch(children), theirs) => {
            for (at, child) in children.iter().enumerate() {
                let known = if let Some(Node::Branch(known)) = theirs {
                    known[at].as_ref()
                } else {
                    None
                };
                components_since(child, known, prefix << BRANCH_BITS | at as u32, visit);
            }
        }
    }
}
