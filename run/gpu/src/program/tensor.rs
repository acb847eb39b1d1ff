//! Tensor maps, which describe memory to the tensor memory accelerator (TMA).
//!
//! NVIDIA does not document their layout. So it is relied on only where it gives back what was
//! passed to `cuTensorMapEncodeTiled` on the same device. In words of 32 bits:
//!
//! | Word | Holds |
//! |---|---|
//! | 0, 1 | The address |
//! | 2 | The rank less 1 in bits 4 to 6, the element type in 7 to 10, the interleave in 11 and 12 |
//! | 3 to 7 | Four strides, in units of 16 bytes. Word 7 has the upper 4 bits of each |
//! | 8 to 12 | The extents less 1 |
//! | 13, 14 | Five steps less 1 of 3 bits, and from bit 24 on the box's extents less 1 of 8 bits |

use crate::trace::Region;

/// The part of a map that describes memory. cuBLAS passes no more than this.
pub const MAP_BYTES: usize = 64;

/// For each element type.
const ELEMENT_BYTES: [u64; 13] = [1, 2, 4, 4, 8, 8, 2, 4, 4, 8, 2, 4, 4];

/// The tensor that these bytes describe, if they can be a tiled map.
pub fn tensor_of(map: &[u8; MAP_BYTES]) -> Option<Region> {
    let word = |at: usize| u64::from(u32::from_le_bytes(map.as_chunks().0[at]));
    let (start, format) = (word(1) << 32 | word(0), word(2));
    let (rank, element) = (
        (format >> 4 & 7) + 1,
        *ELEMENT_BYTES.get(format as usize >> 7 & 15)?,
    );
    let (width, box_width) = ((word(8) + 1) * element, ((word(13) >> 24) + 1) * element);
    let is_valid = rank <= 5
        && start != 0
        && format >> 11 & 3 == 0
        && word(15) == 0
        && (start | box_width).is_multiple_of(16);
    let step = |at: usize| {
        (
            word(9 + at) + 1,
            ((word(7) >> (4 * at) & 15) << 32 | word(3 + at)) << 4,
        )
    };
    // A stride of 0 repeats the same bytes.
    let steps = (0..rank as usize - 1).map(step).filter(|step| step.1 != 0);
    is_valid.then(|| Region::new(start, width, steps))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read(words: [u32; 16]) -> Option<Region> {
        tensor_of(
            words
                .map(u32::to_le_bytes)
                .as_flattened()
                .try_into()
                .unwrap(),
        )
    }

    /// Both maps are from launches on an H200.
    #[test]
    fn the_maps_of_cublas_and_cudnn_give_their_tensors() {
        #[rustfmt::skip]
        let product = [0x6e800000, 0x7fd4, 0x46522, 0x60, 0, 0x10000000, 0, 0, 0x2ff, 0x3ff, 0, 0, 0, 0x3f000000, 7, 0];
        assert_eq!(
            read(product),
            Some(Region::new(0x7fd46e800000, 1024 * 768 * 2, []))
        );
        #[rustfmt::skip]
        let attention = [0x81f64000, 0x7f28, 0x60b2, 8, 0x800, 0x2000, 0, 0, 0x3f, 0xff, 3, 1, 0, 0x3f000e00, 0xf, 0];
        assert_eq!(
            read(attention),
            Some(Region::new(0x7f2881f64000, 2 * 4 * 256 * 64 * 2, []))
        );

        let mut columns = product;
        columns[8] = 63;
        assert_eq!(
            read(columns),
            Some(Region::new(0x7fd46e800000, 128, [(1024, 1536)]))
        );
        let mut pointer = [0; 16];
        pointer[..2].copy_from_slice(&product[..2]);
        assert_eq!(read(pointer), None);
    }
}
