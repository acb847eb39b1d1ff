//! Types, laid out as OpenCL C lays them out.

use super::binary::{Id, Instruction};
use crate::error::Parsed;
use crate::limits;
use crate::number::{self, Format, Integer};
use rustc_hash::FxHashMap;
use spirv::{Op, StorageClass};
use std::sync::Arc;

pub type Scalar = number::Type;

#[derive(Debug)]
pub struct Type {
    pub shape: Shape,
    pub size: usize,
    pub align: usize,
    /// How many scalars it holds, and so how many registers a value takes.
    pub scalars: usize,
    depth: usize,
}

#[derive(Debug)]
pub enum Shape {
    Scalar(Scalar),
    /// Every pointer holds a generic address, so casts between storage classes change nothing.
    Pointer {
        class: Option<StorageClass>,
        pointee: Id,
    },
    Vector(Scalar, usize),
    Array(Arc<Type>, usize),
    /// The members, with their offsets. Void has none.
    Struct(Vec<(usize, Arc<Type>)>),
}

/// A member or an element.
pub struct Part<'a> {
    /// `None` for a component of a vector.
    pub ty: Option<&'a Type>,
    pub offset: usize,
    /// Its registers among those of the whole.
    pub scalars: std::ops::Range<usize>,
}

impl Type {
    fn leaf(shape: Shape, size: usize, scalars: usize) -> Self {
        Self {
            shape,
            size,
            align: size.max(1),
            scalars,
            depth: 0,
        }
    }

    /// The type of a scalar, or of a vector's components.
    pub fn component(&self) -> Option<Scalar> {
        match self.shape {
            Shape::Scalar(scalar) | Shape::Vector(scalar, _) => Some(scalar),
            Shape::Pointer { .. } => Some(Scalar::U64),
            Shape::Array(..) | Shape::Struct(_) => None,
        }
    }

    pub fn part(&self, index: usize) -> Option<Part<'_>> {
        let (ty, offset, first) = match &self.shape {
            &Shape::Vector(scalar, count) if index < count => (None, index * scalar.bytes(), index),
            Shape::Array(element, count) if index < *count => (
                Some(&**element),
                index * element.size,
                index * element.scalars,
            ),
            Shape::Struct(members) => {
                let (offset, member) = members.get(index)?;
                let before = members[..index].iter().map(|member| member.1.scalars);
                (Some(&**member), *offset, before.sum())
            }
            _ => return None,
        };
        let scalars = first..first + ty.map_or(1, |ty| ty.scalars);
        Some(Part {
            ty,
            offset,
            scalars,
        })
    }

    /// Appends each of its scalars, with its offset from `start`.
    pub fn flatten(&self, start: usize, scalars: &mut Vec<(usize, Scalar)>) {
        match &self.shape {
            _ if self.scalars == 0 => {}
            Shape::Array(element, count) => {
                (0..*count).for_each(|index| element.flatten(start + index * element.size, scalars))
            }
            Shape::Struct(members) => members
                .iter()
                .for_each(|(offset, member)| member.flatten(start + offset, scalars)),
            _ => scalars.extend(
                (0..self.scalars)
                    .zip(self.component().into_iter().cycle())
                    .map(|(index, scalar)| (start + index * scalar.bytes(), scalar)),
            ),
        }
    }
}

/// The types of a module. One that is unsupported refuses what uses it.
#[derive(Debug, Default)]
pub struct Types(FxHashMap<Id, Parsed<Arc<Type>>>);

impl Types {
    /// The type that operand `index` of `user` names.
    pub fn get(&self, user: &Instruction, index: usize) -> Parsed<&Arc<Type>> {
        self.named(user, user.id(index)?)
    }

    pub fn named(&self, user: &Instruction, id: Id) -> Parsed<&Arc<Type>> {
        match self.0.get(&id) {
            Some(ty) => ty.as_ref().map_err(Clone::clone),
            None => Err(user.malformed(&format!("{id} for a type"))),
        }
    }

    /// Adds what `declaration` declares. `length` is that of an array.
    pub fn declare(
        &mut self,
        declaration: &Instruction,
        length: Option<u64>,
        is_packed: bool,
    ) -> Parsed<()> {
        let ty = self.read(declaration, length, is_packed).and_then(|ty| {
            declaration
                .at
                .within(ty.depth, limits::NESTING, "nested types")?;
            declaration
                .at
                .within(ty.size, limits::VARIABLE_BYTES, "bytes in a type")?;
            Ok(Arc::new(ty))
        });
        self.0.insert(declaration.id(0)?, ty);
        Ok(())
    }

    fn read(&self, it: &Instruction, length: Option<u64>, is_packed: bool) -> Parsed<Type> {
        let scalar = |scalar: Scalar| Type::leaf(Shape::Scalar(scalar), scalar.bytes(), 1);
        Ok(match it.op() {
            Some(Op::TypeVoid) => Type::leaf(Shape::Struct(Vec::new()), 0, 0),
            Some(Op::TypeBool) => scalar(Scalar::Predicate),
            Some(Op::TypeEvent) => scalar(Scalar::U64),
            Some(Op::TypeInt) => match it.word(1)? {
                bits @ 1..=64 => scalar(Scalar::Integer(Integer::new(bits, false))),
                bits => return Err(it.at.unsupported(format!("integers of {bits} bits"))),
            },
            Some(Op::TypeFloat) => scalar(Scalar::Float(match it.rest(1) {
                [16] => Format::F16,
                [16, 0] => Format::BF16,
                [32] => Format::F32,
                [64] => Format::F64,
                _ => return Err(it.at.unsupported("this floating-point format")),
            })),
            // A forward declaration stands in for the pointer until that is declared.
            Some(op @ (Op::TypePointer | Op::TypeForwardPointer)) => {
                let class = StorageClass::from_u32(it.word(1)?);
                let pointee = it.id(if op == Op::TypePointer { 2 } else { 0 })?;
                Type::leaf(Shape::Pointer { class, pointee }, 8, 1)
            }
            Some(Op::TypeVector) => match (self.get(it, 1)?.component(), it.word(2)? as usize) {
                (Some(scalar), count @ 1..=limits::VALUE_SCALARS) => Type::leaf(
                    Shape::Vector(scalar, count),
                    scalar.bytes() * count.next_power_of_two(),
                    count,
                ),
                _ => return Err(it.malformed("wrong components")),
            },
            Some(Op::TypeArray) => {
                let element = self.get(it, 1)?;
                let count =
                    length.ok_or_else(|| it.at.unsupported("a computed array length"))? as usize;
                Type {
                    size: element.size.saturating_mul(count),
                    align: element.align,
                    scalars: element.scalars.saturating_mul(count),
                    depth: element.depth + 1,
                    shape: Shape::Array(element.clone(), count),
                }
            }
            Some(Op::TypeStruct) => {
                let (mut ty, mut members) =
                    (Type::leaf(Shape::Struct(Vec::new()), 0, 0), Vec::new());
                for id in it.ids(1) {
                    let member = self.named(it, id)?;
                    let align = if is_packed { 1 } else { member.align };
                    let offset = ty.size.next_multiple_of(align);
                    members.push((offset, member.clone()));
                    (ty.size, ty.scalars) = (offset + member.size, ty.scalars + member.scalars);
                    (ty.align, ty.depth) = (ty.align.max(align), ty.depth.max(member.depth + 1));
                }
                Type {
                    shape: Shape::Struct(members),
                    size: ty.size.next_multiple_of(ty.align),
                    ..ty
                }
            }
            _ => return Err(it.unsupported()),
        })
    }
}
