//! Computes once what several formulas, or several parts of one, have in common.

use hashbrown::HashMap;

use super::Assign;
use crate::connect::record::encode;
use crate::engine::batch::Slot;
use crate::engine::builder::Builder;
use crate::engine::lower::{is_fallible, read};
use crate::expr::{Expr, Op};

/// An expression's tree, in which parts that always have one value have one number.
struct Shape {
    number: usize,
    arguments: Vec<Shape>,
}

#[derive(Default)]
struct Repeats {
    numbers: HashMap<(Vec<u8>, Vec<usize>), usize>,
    /// By number: how often it stands outside a repeat of a larger part, and its slot once it has one.
    parts: Vec<(usize, Option<Slot>)>,
}

impl Repeats {
    fn shape(&mut self, expr: &Expr) -> Shape {
        let arguments: Vec<Shape> = expr.arguments.iter().map(|argument| self.shape(argument)).collect();
        let (mut key, mut parts) = (Vec::new(), arguments.iter().map(|it| it.number).collect::<Vec<_>>());
        match &expr.op {
            Op::Literal(value) => encode(&mut key, &value.get()),
            Op::Call(call) if call.reads_clock => key.extend(format!("~{}", self.parts.len()).bytes()),
            Op::Call(call) => {
                key.extend(format!("~{} {} {}", call.name, call.gives, parts.len()).bytes());
                parts.extend(call.constants.iter().map(|constant| self.shape(constant).number));
            }
            op => key.extend(format!("~~{op:?}").bytes()),
        }
        key.push(u8::from(matches!(expr.op, Op::Literal(_))));
        let number = *self.numbers.entry((key, parts)).or_insert(self.parts.len());
        self.parts.resize(self.parts.len().max(number + 1), (0, None));
        Shape { number, arguments }
    }

    fn count(&mut self, shape: &Shape) {
        self.parts[shape.number].0 += 1;
        if self.parts[shape.number].0 == 1 {
            shape.arguments.iter().for_each(|argument| self.count(argument));
        }
    }
}

impl Builder<'_> {
    /// None of `assigns` may read an earlier row.
    pub fn share_repeats(&mut self, assigns: Vec<Assign>) -> Vec<Assign> {
        let (mut repeats, mut shared) = (Repeats::default(), Vec::new());
        let shapes: Vec<Shape> = assigns.iter().map(|assign| repeats.shape(&assign.value)).collect();
        shapes.iter().for_each(|shape| repeats.count(shape));
        for (mut assign, shape) in assigns.into_iter().zip(&shapes) {
            let mut value = std::mem::replace(&mut assign.value, read(0));
            self.share(&mut value, shape, Some(&assign), &mut repeats, &mut shared);
            shared.push(Assign { value, ..assign });
        }
        shared
    }

    /// `owner` is the assign that holds `expr`, if every row that it gets evaluates `expr`.
    fn share(
        &mut self,
        expr: &mut Expr,
        shape: &Shape,
        owner: Option<&Assign>,
        repeats: &mut Repeats,
        shared: &mut Vec<Assign>,
    ) {
        let (count, slot) = repeats.parts[shape.number];
        if let Some(slot) = slot {
            return *expr = read(slot);
        }
        let certain = if matches!(expr.op, Op::Call(_)) { usize::MAX } else { 1 };
        for (place, (argument, shape)) in expr.arguments.iter_mut().zip(&shape.arguments).enumerate() {
            self.share(argument, shape, owner.filter(|_| place < certain), repeats, shared);
        }
        // An error must still drop its row only where it did, and no default may be waiting for it.
        let is_free = |owner: &&Assign| owner.checked && owner.default.is_none() || !is_fallible(expr);
        if let Some(owner) = owner.filter(|_| count > 1 && !expr.arguments.is_empty()).filter(is_free) {
            let slot =
                self.plan_assign(Assign { fatal: owner.fatal, ..Assign::new(&owner.port, expr.clone()) }, shared);
            (repeats.parts[shape.number].1, *expr) = (Some(slot), read(slot));
        }
    }
}
