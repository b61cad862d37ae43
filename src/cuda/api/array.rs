//! CUDA arrays: device memory that holds rows of texels without gaps.

use super::allocation::allocate_on_device;
use super::copy::Extent;
use super::transfer::Place;
use crate::ChannelType;
use crate::cuda::abi::{Address, Calls, Code, Handle, In, Object, Out, Status, require};
use crate::cuda::process::memory;

const LAYERED: u32 = 0x1;
const CUBEMAP: u32 = 0x4;
const CUBE_FACES: u64 = 6;

/// Each type with its `CUarray_format` and its `cudaChannelFormatKind`.
const TYPES: [(ChannelType, u32, u32); 8] = [
    (ChannelType::U8, 0x01, 1),
    (ChannelType::U16, 0x02, 1),
    (ChannelType::U32, 0x03, 1),
    (ChannelType::I8, 0x08, 0),
    (ChannelType::I16, 0x09, 0),
    (ChannelType::I32, 0x0a, 0),
    (ChannelType::F16, 0x10, 2),
    (ChannelType::F32, 0x20, 2),
];

/// What a texel is made of.
#[derive(Clone, Copy)]
pub(super) struct Format {
    pub channel_type: ChannelType,
    pub channels: u8,
}

/// `cudaChannelFormatDesc`
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct RuntimeFormat {
    bits: [u32; 4],
    kind: u32,
}

/// A `CUarray_format` and a number of channels.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct DriverFormat {
    number: u32,
    channels: u32,
}

/// `CUDA_ARRAY_DESCRIPTOR`
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor2d {
    width: u64,
    height: u64,
    format: DriverFormat,
}

/// `CUDA_ARRAY3D_DESCRIPTOR`
#[derive(Clone, Copy)]
#[repr(C)]
struct Descriptor3d {
    extent: Extent,
    format: DriverFormat,
    flags: u32,
}

pub(super) struct Array {
    address: Address,
    pub format: Format,
    /// In texels, with zero for a dimension that the array lacks.
    extent: Extent,
    flags: u32,
}

pub(super) struct MipmappedArray(pub Vec<Handle<Array>>);

impl Object for Array {}
impl Object for MipmappedArray {}

impl TryFrom<RuntimeFormat> for Format {
    type Error = Code;

    fn try_from(given: RuntimeFormat) -> Status<Format> {
        let mut formats =
            TYPES.iter().flat_map(|row| [1, 2, 4].map(|channels| Format { channel_type: row.0, channels }));
        let same = |RuntimeFormat { bits, kind }| (bits, kind) == (given.bits, given.kind);
        formats.find(|format| same(format.for_runtime())).ok_or(Code::InvalidChannelDescriptor)
    }
}

impl TryFrom<DriverFormat> for Format {
    type Error = Code;

    fn try_from(DriverFormat { number, channels }: DriverFormat) -> Status<Format> {
        require(matches!(channels, 1 | 2 | 4))?;
        let row = TYPES.iter().find(|row| row.1 == number).ok_or(Code::InvalidValue)?;
        Ok(Format { channel_type: row.0, channels: channels as u8 })
    }
}

impl Format {
    pub(super) fn bytes(self) -> u64 {
        self.channel_type.bytes() * u64::from(self.channels)
    }

    fn row(self) -> (ChannelType, u32, u32) {
        TYPES.into_iter().find(|row| row.0 == self.channel_type).unwrap_or(TYPES[0])
    }

    fn for_runtime(self) -> RuntimeFormat {
        let bits = |channel| if channel < self.channels { 8 * self.channel_type.bytes() as u32 } else { 0 };
        RuntimeFormat { bits: [0, 1, 2, 3].map(bits), kind: self.row().2 }
    }

    fn for_driver(self) -> DriverFormat {
        DriverFormat { number: self.row().1, channels: self.channels.into() }
    }
}

impl Array {
    fn create(format: Format, extent: Extent, flags: u32) -> Status<Handle<Array>> {
        let Extent { width, height, depth } = extent;
        require(width > 0 && [width, height, depth].iter().all(|&size| size <= u32::MAX.into()))?;
        require(if flags & LAYERED != 0 { depth > 0 } else { height > 0 || depth == 0 })?;
        require(flags & CUBEMAP == 0 || width == height && depth > 0 && depth % CUBE_FACES == 0)?;
        let bytes = [width, height.max(1), depth.max(1)].into_iter().fold(format.bytes(), u64::saturating_mul);
        Ok(Handle::in_context(Array { address: allocate_on_device(bytes)?.address, format, extent, flags }))
    }

    /// Width, height and depth as a texture has them, and the number of layers or zero.
    pub(super) fn size_and_layers(&self) -> ([u32; 3], u32) {
        let [width, height, depth] =
            [self.extent.width, self.extent.height, self.extent.depth].map(|n| n.max(1) as u32);
        if has_layers(self.flags) { ([width, height, 1], depth) } else { ([width, height, depth], 0) }
    }

    pub(super) fn start(&self) -> Place {
        let row_bytes = self.extent.width * self.format.bytes();
        Place::pitched(self.address, row_bytes, self.extent.height.max(1)).on_device(true)
    }

    /// Where a box starts that must lie within the array. Both count the width in bytes.
    pub(super) fn place(&self, position: [u64; 3], extent: Extent) -> Status<Place> {
        let limits = [self.start().row_pitch, self.extent.height.max(1), self.extent.depth.max(1)];
        let sizes = [extent.width, extent.height, extent.depth];
        require((0..3).all(|axis| position[axis].saturating_add(sizes[axis]) <= limits[axis]))?;
        self.start().moved(position)
    }
}

impl Drop for Array {
    fn drop(&mut self) {
        let _ = memory().map(|memory| memory.free(self.address));
    }
}

impl MipmappedArray {
    fn create(format: Format, extent: Extent, flags: u32, levels: u32) -> Status<Handle<MipmappedArray>> {
        let depth = if has_layers(flags) { 0 } else { extent.depth };
        let most_levels = extent.width.max(extent.height).max(depth).max(1).ilog2() + 1;
        let mut array = MipmappedArray(Vec::new());
        for level in 0..levels.clamp(1, most_levels) {
            let shrunk = |size: u64| (size >> level).max(size.min(1));
            let depth = if has_layers(flags) { extent.depth } else { shrunk(extent.depth) };
            let extent = Extent { width: shrunk(extent.width), height: shrunk(extent.height), depth };
            array.0.push(Array::create(format, extent, flags)?);
        }
        Ok(Handle::in_context(array))
    }
}

impl Drop for MipmappedArray {
    fn drop(&mut self) {
        self.0.iter().for_each(|level| _ = level.destroy());
    }
}

fn has_layers(flags: u32) -> bool {
    flags & (LAYERED | CUBEMAP) != 0
}

extern "C" fn channel_description(x: u32, y: u32, z: u32, w: u32, kind: u32) -> RuntimeFormat {
    RuntimeFormat { bits: [x, y, z, w], kind }
}

pub(super) fn register(calls: &mut Calls) {
    calls.raw("cudaCreateChannelDesc", channel_description as *const ());
    calls.in_context("cudaMallocArray", |out: Out<_>, format: In<RuntimeFormat>, width, height, flags| {
        out.set_with(|| Array::create(format.get()?.try_into()?, Extent { width, height, depth: 0 }, flags))
    });
    calls.in_context("cudaMalloc3DArray", |out: Out<_>, format: In<RuntimeFormat>, extent, flags| {
        out.set_with(|| Array::create(format.get()?.try_into()?, extent, flags))
    });
    calls.in_context("cuArrayCreate_v2", |out: Out<_>, descriptor: In<Descriptor2d>| {
        let Descriptor2d { width, height, format } = descriptor.get()?;
        out.set_with(|| Array::create(format.try_into()?, Extent { width, height, depth: 0 }, 0))
    });
    calls.in_context("cuArray3DCreate_v2", |out: Out<_>, descriptor: In<Descriptor3d>| {
        let Descriptor3d { extent, format, flags } = descriptor.get()?;
        out.set_with(|| Array::create(format.try_into()?, extent, flags))
    });
    calls.in_context("cuArrayDestroy cudaFreeArray", destroy_unless_null::<Array>);

    calls.in_context("cudaGetChannelDesc", |out: Out<_>, array: Handle<Array>| {
        out.set(array.get()?.format.for_runtime())
    });
    calls.in_context("cudaArrayGetInfo", |format: Out<_>, extent: Out<_>, flags: Out<_>, array: Handle<Array>| {
        let array = array.get()?;
        format.offer(array.format.for_runtime());
        extent.offer(array.extent);
        flags.offer(array.flags);
        Ok(())
    });
    calls.in_context("cuArrayGetDescriptor_v2", |out: Out<_>, array: Handle<Array>| {
        let Array { extent: Extent { width, height, .. }, format, .. } = *array.get()?;
        out.set(Descriptor2d { width, height, format: format.for_driver() })
    });
    calls.in_context("cuArray3DGetDescriptor_v2", |out: Out<_>, array: Handle<Array>| {
        let Array { extent, format, flags, .. } = *array.get()?;
        out.set(Descriptor3d { extent, format: format.for_driver(), flags })
    });

    calls.in_context("cudaMallocMipmappedArray", |out: Out<_>, format: In<RuntimeFormat>, extent, levels, flags| {
        out.set_with(|| MipmappedArray::create(format.get()?.try_into()?, extent, flags, levels))
    });
    calls.in_context("cuMipmappedArrayCreate", |out: Out<_>, descriptor: In<Descriptor3d>, levels| {
        let Descriptor3d { extent, format, flags } = descriptor.get()?;
        out.set_with(|| MipmappedArray::create(format.try_into()?, extent, flags, levels))
    });
    calls.in_context(
        "cuMipmappedArrayGetLevel cudaGetMipmappedArrayLevel",
        |out: Out<_>, array: Handle<MipmappedArray>, level: u32| {
            out.set(*array.get()?.0.get(level as usize).ok_or(Code::InvalidValue)?)
        },
    );
    calls.in_context("cuMipmappedArrayDestroy cudaFreeMipmappedArray", destroy_unless_null::<MipmappedArray>);
}

pub(super) fn destroy_unless_null<T: Object>(handle: Handle<T>) -> Status {
    if handle.is_null() { Ok(()) } else { handle.destroy() }
}
