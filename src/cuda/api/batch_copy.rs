//! Batches of copies. Their attributes are hints, or allow a source to be read earlier than it is here.

use super::array::Array;
use super::copy::Extent;
use super::transfer::Place;
use super::{StreamArg, Transfer};
use crate::cuda::abi::{Address, Calls, Code, Handle, In, Status, require};
use crate::cuda::operation::Operation;

// `CUmemcpy3DOperandType`
const POINTER: u32 = 1;
const ARRAY: u32 = 2;

/// `CUDA_MEMCPY3D_BATCH_OP`. Lengths count an array's elements if one takes part, and otherwise bytes.
#[derive(Clone, Copy)]
#[repr(C)]
struct BoxCopy {
    from: Operand,
    to: Operand,
    extent: Extent,
    _order_and_flags: [u32; 2],
}

/// `CUmemcpy3DOperand`
#[derive(Clone, Copy)]
#[repr(C)]
struct Operand {
    kind: u32,
    /// Or an array's handle.
    address: Address,
    /// The length of a row and the height of a slice, with zero for no gaps; or the position in an array.
    layout: [u64; 3],
}

impl BoxCopy {
    fn transfer(&self) -> Status<Transfer> {
        let array = |operand: Operand| Handle::<Array>::from_number(operand.address).get();
        let first_array = [self.from, self.to].into_iter().find(|operand| operand.kind == ARRAY);
        let element = first_array.map_or(Ok(1), |operand| array(operand).map(|array| array.format.bytes()))?;
        let extent = Extent { width: self.extent.width.saturating_mul(element), ..self.extent };
        let given_or = |given, tight| if given == 0 { tight } else { given };
        let place = |operand: Operand| match (operand.kind, operand.layout) {
            (POINTER, [row, height, _]) => {
                let pitch = given_or(row.saturating_mul(element), extent.width);
                Ok(Place::pitched(operand.address, pitch, given_or(height, extent.height)))
            }
            (ARRAY, [x, y, z]) => array(operand)?.place([x.saturating_mul(element), y, z], extent),
            _ => Err(Code::InvalidValue),
        };
        require(!extent.is_empty())?;
        Ok(Transfer { to: place(self.to)?, from: place(self.from)?, extent })
    }
}

/// CUDA 12's editions also take a place for the index of a copy that fails, which they may leave alone.
pub(super) fn register(calls: &mut Calls) {
    calls.in_context(
        "cuMemcpyBatchAsync_v2 cudaMemcpyBatchAsync",
        |to, from, sizes, count, _attributes: usize, _firsts: usize, _: usize, stream| {
            copy_runs([to, from, sizes], count, stream)
        },
    );
    calls.in_context(
        "cuMemcpyBatchAsync cudaMemcpyBatchAsync@12",
        |to, from, sizes, count, _attributes: usize, _firsts: usize, _: usize, _failed: usize, stream| {
            copy_runs([to, from, sizes], count, stream)
        },
    );
    calls.in_context("cuMemcpy3DBatchAsync_v2 cudaMemcpy3DBatchAsync", copy_boxes);
    calls.in_context(
        "cuMemcpy3DBatchAsync cudaMemcpy3DBatchAsync@12",
        |count, copies, _failed: usize, flags, stream| copy_boxes(count, copies, flags, stream),
    );
}

fn copy_runs([to, from, sizes]: [In<u64>; 3], count: usize, stream: StreamArg) -> Status {
    require(count > 0)?;
    (0..count)
        .try_for_each(|at| stream.submit(Operation::Copy(Transfer::linear(to.at(at)?, from.at(at)?, sizes.at(at)?))))
}

fn copy_boxes(count: usize, copies: In<BoxCopy>, flags: u64, stream: StreamArg) -> Status {
    require(count > 0 && flags == 0)?;
    copies.slice(count)?.iter().try_for_each(|copy| stream.submit(Operation::Copy(copy.transfer()?)))
}
