//! Module variables and their initial values.

/// A global or constant variable of a module.
#[derive(Clone, Debug)]
pub struct Variable {
    /// Its name in the module.
    pub name: String,
    /// Its size in bytes.
    pub size: usize,
    /// Whether it is `__managed__`, so that the host uses it at the same address.
    pub is_managed: bool,
    pub(crate) initial: Vec<u8>,
    pub(crate) pointers: Vec<Pointer>,
}

/// Initial bytes that hold the address of a variable, or one byte of that address.
#[derive(Clone, Debug)]
pub(crate) struct Pointer {
    pub at: usize,
    pub size: usize,
    pub variable: usize,
    pub offset: u64,
    pub shift: u32,
}

impl Variable {
    /// The bytes that it starts with; the rest are zero. `addresses` are those of all the module's
    /// variables, in order, since one may point to another.
    pub fn initial_bytes(&self, addresses: &[u64]) -> Vec<u8> {
        let mut bytes = self.initial.clone();
        for pointer in &self.pointers {
            let base = addresses.get(pointer.variable).copied().unwrap_or(0);
            let value = base.wrapping_add(pointer.offset) >> pointer.shift;
            bytes[pointer.at..][..pointer.size]
                .copy_from_slice(&value.to_le_bytes()[..pointer.size]);
        }
        bytes
    }
}
