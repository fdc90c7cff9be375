//! The Expression transformation, and the ports with formulas or defaults that other transformations have too.

use petgraph::graph::NodeIndex;

use super::Assign;
use crate::diagnostic::Result;
use crate::engine::batch::Slot;
use crate::engine::builder::{Builder, Built, Stream};
use crate::engine::lower::{Substitute, converted, literal, node, read};
use crate::expr::{Expr, Op, shortened};
use crate::plan::{Formula, Node};
use crate::value::Value;

fn is_running(expr: &Expr) -> bool {
    expr.any(&|expr| matches!(expr.op, Op::Running(_)))
}

impl Builder<'_> {
    pub fn expression(&mut self, index: NodeIndex, input: Stream, built: &mut Built) -> Result<Stream> {
        let (stream, leads) = self.leads(index, input, built)?;
        let stream = self.variables(index, stream, built, &|expr| leads.get(&std::ptr::from_ref(expr)).cloned())?;
        self.outputs(index, stream, built, &|expr| leads.get(&std::ptr::from_ref(expr)).cloned())
    }

    /// An assign for an expression of the plan.
    pub fn assign(
        &mut self,
        name: &str,
        expr: &Expr,
        ports: &[Slot],
        stream: &Stream,
        with: Substitute<'_>,
    ) -> Result<Assign> {
        Ok(Assign { ordered: is_running(expr), ..Assign::new(name, self.lower(expr, ports, stream, with)?) })
    }

    /// An assign for a formula, with its result stored.
    pub fn stored(
        &mut self,
        name: &str,
        formula: &Formula,
        ports: &[Slot],
        stream: &Stream,
        with: Substitute<'_>,
    ) -> Result<Assign> {
        let assign = self.assign(name, &formula.expr, ports, stream, with)?;
        Ok(Assign { value: converted(assign.value, &formula.store), cut: formula.store.cut, ..assign })
    }

    /// Evaluates a transformation's condition.
    pub fn condition(&mut self, name: &str, expr: &Expr, stream: Stream, built: &Built) -> Result<(Stream, Slot)> {
        let mut assigns = Vec::new();
        let assign = self.assign(name, expr, &built.ports, &stream, &|_| None)?;
        let slot = self.plan_assign(assign, &mut assigns);
        Ok((self.compute(stream, assigns), slot))
    }

    /// The value of a port's default, which is a constant unless it raises an error.
    pub fn default_value(&mut self, default: &Formula, stream: &Stream) -> Result<Expr> {
        let value = self.stored("", default, &[], stream, &|_| None)?.value;
        let Op::Literal(constant) = &value.op else { return Ok(value) };
        Ok(default.store.cut.and_then(|limit| shortened(&constant.get(), limit)).map(literal).unwrap_or(value))
    }

    /// Puts each port's default in the place of NULL.
    pub fn replace_nulls(
        &mut self,
        owner: &Node,
        ports: impl Iterator<Item = usize>,
        stream: &Stream,
        built: &mut Built,
        assigns: &mut Vec<Assign>,
    ) -> Result<()> {
        for index in ports {
            let (port, slot) = (&owner.ports[index], built.ports[index]);
            let Some(default) = &port.default else { continue };
            let arms = vec![read(slot), literal(Value::Null), self.default_value(default, stream)?, read(slot)];
            built.ports[index] = self.plan_assign(Assign::new(&port.name, node(Op::Decode, arms)), assigns);
        }
        Ok(())
    }

    /// Evaluates the variable ports, top to bottom.
    pub fn variables(
        &mut self,
        index: NodeIndex,
        stream: Stream,
        built: &mut Built,
        with: Substitute<'_>,
    ) -> Result<Stream> {
        let ports = self.plan.graph[index].ports.iter().enumerate();
        let variables = ports.filter(|(_, port)| !port.input && !port.output && port.formula.is_some());
        for (number, port) in variables.clone() {
            built.ports[number] = self.slot(&port.name);
        }
        let mut assigns = Vec::new();
        for (number, port) in variables {
            let Some(formula) = &port.formula else { continue };
            let mut assign = self.stored(&port.name, formula, &built.ports, &stream, with)?;
            // The type gives its value before the first row.
            assign.value.ty = port.ty.holds(self.plan.language.high_precision);
            assigns.push(Assign { slot: built.ports[number], ..assign });
        }
        Ok(self.compute(stream, assigns))
    }

    pub fn outputs(
        &mut self,
        index: NodeIndex,
        stream: Stream,
        built: &mut Built,
        with: Substitute<'_>,
    ) -> Result<Stream> {
        let mut outputs = self.plan.evaluated(index);
        // Side by side, they keep the ordered stage short.
        outputs.sort_by_key(|(_, formula)| !is_running(&formula.expr));
        let mut assigns = Vec::new();
        for (number, formula) in outputs {
            let port = &self.plan.graph[index].ports[number];
            let default = port.default.as_ref().map(|default| self.default_value(default, &stream)).transpose()?;
            let mut assign = Assign { default, ..self.assign(&port.name, &formula.expr, &built.ports, &stream, with)? };
            if self.plan.links_from(index, number).any(|link| link.unstored) {
                let slot = self.plan_assign(assign.clone(), &mut assigns);
                built.unstored.insert(number, slot);
                let checked = self.plan.links_from(index, number).any(|link| !link.unstored);
                assign = Assign { value: read(slot), checked, ordered: false, ..assign };
            }
            let assign = Assign { value: converted(assign.value, &formula.store), cut: formula.store.cut, ..assign };
            built.ports[number] = self.plan_assign(assign, &mut assigns);
        }
        Ok(self.compute(stream, assigns))
    }
}
