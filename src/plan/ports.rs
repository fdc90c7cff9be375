//! Compiles a node's expressions and its ports' defaults.

use super::bind::{Finding, Site};
use super::parameters::UNBOUND;
use super::{Formula, Port};
use crate::diagnostic::{Diagnostic, Result};
use crate::expr::{self, Conversion, Expr, Op, Parameter, Scope, UserFunction};
use crate::repository::{Class, Function, Key, ObjectKind, Property, Role, TransformationKind as Kind};
use crate::value::{Owned, PortType, Type};

/// The ports that an expression may read.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Sees {
    Nothing,
    /// Inputs and variables.
    Row,
    /// Those, with aggregate functions.
    Group,
    /// Inputs and lookup ports.
    CachedRow,
}

struct Names<'b>(Site<'b>, Sees);

impl Scope for Names<'_> {
    fn port(&self, name: &str) -> Option<(usize, PortType)> {
        let Self(Site { part, .. }, sees) = *self;
        let role = |index: usize| part.declared().get(index).map_or(Role::Plain, |port| port.role);
        let visible = |index, port: &Port| match sees {
            Sees::Nothing => false,
            Sees::Row | Sees::Group => port.input || role(index) == Role::Variable,
            Sees::CachedRow => port.input || role(index).is_lookup(),
        };
        part.port(name, visible).map(|index| (index, part.ports[index].ty))
    }

    fn parameter(&self, name: &str) -> Option<Parameter> {
        let Site { binder, part, .. } = self.0;
        binder.values.parameter(binder.outline, part.body, name, binder.settings)
    }

    fn argument(&self, name: &str) -> Option<String> {
        self.0.binder.values.argument(self.0.binder.outline, self.0.part.body, name)
    }

    fn lookup(&self, name: &str) -> Option<(usize, Vec<PortType>, PortType)> {
        let outline = self.0.binder.outline;
        let index = outline.part(self.0.part.body, Class::Transformation, name)?;
        let lookup = Some(&outline.parts[index]).filter(|part| part.kind() == Some(Kind::Lookup))?;
        let returns = lookup.ports_where(|port| port.role == Role::LookupReturn).next()?;
        let inputs = lookup.ports.iter().filter(|port| port.input).map(|port| port.ty);
        Some((index, inputs.collect(), lookup.ports[returns].ty))
    }

    fn procedure(&self, name: &str) -> Option<(usize, Vec<PortType>, Option<PortType>)> {
        let outline = self.0.binder.outline;
        let index = outline.part(self.0.part.body, Class::Transformation, name)?;
        let part = &outline.parts[index];
        let is_normal =
            part.kind() == Some(Kind::StoredProcedure) && part.properties.changed(Property::ProcedureType).is_none();
        let types = |wanted: fn(&Port) -> bool| part.ports.iter().filter(move |port| wanted(port)).map(|port| port.ty);
        let outputs: Vec<_> = types(|port| port.output).collect();
        (is_normal && part.replacement.is_empty() && outputs.len() < 2)
            .then(|| (index, types(|port| port.input).collect(), outputs.first().copied()))
    }

    fn user_function(&self, name: &str) -> Option<UserFunction> {
        let Site { binder, part, .. } = self.0;
        let folder = part.transformation().map_or(&binder.call.folder, |definition| &definition.header.folder);
        let function: &Function =
            binder.repository.resolve(&Key::new(ObjectKind::Function, folder, name), part.xml()).ok()?;
        Some(UserFunction { parameters: function.parameters.clone(), body: function.body.clone() })
    }

    fn allows_aggregates(&self) -> bool {
        self.1 == Sees::Group
    }
}

pub(super) fn leaf(ty: Type, op: Op) -> Expr {
    Expr { ty, op, arguments: Vec::new() }
}

pub(super) fn null_formula() -> Formula {
    Formula { expr: leaf(Type::Null, Op::Literal(Owned::NULL)), store: Conversion::default() }
}

/// Stands for code that did not compile.
fn hole(text: &str) -> Formula {
    Formula { expr: leaf(Type::Null, Op::Hole(text.into())), store: Conversion::default() }
}

impl<'b> Site<'b> {
    pub fn compile(self, text: &str, sees: Sees) -> Result<Expr> {
        let expr = expr::compile(text, &Names(self, sees), &self.binder.language)?;
        let mut hole = None;
        expr.walk(&mut |expr| {
            if let Op::Hole(code) = &expr.op {
                hole.get_or_insert(code);
            }
        });
        match hole {
            None => Ok(expr),
            Some(name) if name.contains("$$") => {
                Err(Diagnostic::new(UNBOUND, format!("the expression variable {name} has no value"))
                    .remedy("give it with --param or in a parameter file"))
            }
            Some(call) => Err(Diagnostic::new("unsupported-stored-procedure", format!("the call {call} cannot run"))),
        }
    }

    /// A number that decides a row's fate. `empty` is the expression that an empty one stands for.
    pub fn condition(self, text: &str, empty: &str, sees: Sees) -> Result<Expr> {
        let expr = self.compile(if text.trim().is_empty() { empty } else { text }, sees)?;
        if expr.ty.is_number() || expr.ty == Type::Null {
            return Ok(expr);
        }
        Err(Diagnostic::new("type-mismatch", format!("the condition gives a {:?}, not a number", expr.ty)))
    }

    pub fn condition_in(self, property: Property, empty: &str, sees: Sees) -> Result<Expr> {
        let properties = &self.part.properties;
        self.condition(properties.text(property), empty, sees).map_err(|problem| match properties.get(property) {
            Some(setting) => problem.at(&setting.xml.place()),
            None => problem,
        })
    }

    pub fn formula(self, text: &str, ty: PortType, sees: Sees) -> Result<Formula> {
        if text.trim().is_empty() {
            return Ok(null_formula());
        }
        let expr = self.compile(text, sees)?;
        Ok(Formula { store: expr::convert(expr.ty, ty, &self.binder.language)?, expr })
    }

    pub fn ports(self, findings: &mut Vec<Finding>) -> Vec<Port> {
        let mut ports = self.part.ports.clone();
        let kind = self.part.kind();
        let computes = matches!(kind, Some(Kind::Expression | Kind::Aggregator | Kind::Rank));
        for (index, (port, declared)) in ports.iter_mut().zip(self.part.declared()).enumerate() {
            if let Some(name) = &declared.unknown_type {
                findings.push(self.finding(
                    None,
                    Diagnostic::new("type-mismatch", format!("port {} has the unknown datatype `{name}`", port.name)),
                ));
            }
            let mut or_hole = |text: &str, result: Result<Formula>| {
                let formula = result.map_err(|problem| findings.push(self.finding(Some(index), problem)));
                Box::new(formula.unwrap_or_else(|()| hole(text)))
            };
            if computes && !port.input && declared.role != Role::RankIndex {
                let grouped = kind == Some(Kind::Aggregator) && port.output && !declared.group_by;
                let sees = if grouped { Sees::Group } else { Sees::Row };
                port.formula = Some(match self.expression(index) {
                    Ok(text) => or_hole(text, self.formula(text, port.ty, sees)),
                    Err(problem) => or_hole("", Err(problem)),
                });
            }
            let has_default = port.input || declared.role.is_lookup() || port.output && port.formula.is_some();
            if has_default && self.links().connected && !declared.default.trim().is_empty() {
                port.default =
                    Some(or_hole(&declared.default, self.formula(&declared.default, port.ty, Sees::Nothing)));
            }
        }
        ports
    }

    /// The text of a computed port.
    pub fn expression(self, index: usize) -> Result<&'b str> {
        if self.part.replacement.is_empty() {
            return Ok(&self.part.declared()[index].expression);
        }
        let replaced = self.part.replacement.iter().rfind(|(port, _)| *port == index);
        replaced.map(|&(_, text)| text).ok_or_else(|| {
            Diagnostic::new("bad-setting", "the replacement gives this output port no expression")
                .remedy(format!("add it under [replace.\"{}\"] in offcenter.toml", self.part.name))
        })
    }
}
