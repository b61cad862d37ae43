//! What a texture holds, and how it is sampled.

use serde::Deserialize;

/// The type of each channel of a texel.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
#[allow(missing_docs, reason = "each is the Rust type of that name")]
pub enum ChannelType {
    U8,
    U16,
    U32,
    I8,
    I16,
    I32,
    F16,
    F32,
}

/// What lies outside a texture.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum AddressMode {
    /// The texture again. Without normalised coordinates this clamps, as in CUDA.
    Wrap,
    /// The nearest texel.
    #[default]
    Clamp,
    /// The texture's reflection. Without normalised coordinates this clamps, as in CUDA.
    Mirror,
    /// The border colour.
    Border,
}

/// What lies between the centres of texels, or between the levels of a mipmap.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Filter {
    /// The nearest one.
    #[default]
    Point,
    /// A blend of the neighbours, with weights in 256ths as on a GPU.
    Linear,
}

/// The description of a texture object. Start from [`TextureSpec::new`] and set what differs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TextureSpec {
    /// The type of each channel.
    pub channel_type: ChannelType,
    /// The channels in a texel: 1, 2 or 4.
    pub channels: u8,
    /// Width, height and depth in texels. Unused dimensions are 1.
    pub size: [u32; 3],
    /// The images of that size, or 0 if the texture is not layered. Each cubemap is six layers.
    pub layers: u32,
    /// One for each dimension.
    pub address_modes: [AddressMode; 3],
    /// The colour for [`AddressMode::Border`]. For integer results, these are their bits.
    pub border: [f32; 4],
    /// A linear filter needs floats as results.
    pub filter: Filter,
    /// Whether coordinates run from 0 to 1, and not from 0 to the size.
    pub normalized_coordinates: bool,
    /// Whether 8-bit and 16-bit integers are read as floats from 0, or -1 if signed, to 1.
    pub normalized_values: bool,
    /// Whether normalised `u8` colours are decoded from sRGB.
    pub srgb: bool,
}

impl ChannelType {
    pub(crate) fn bytes(self) -> u64 {
        match self {
            ChannelType::U8 | ChannelType::I8 => 1,
            ChannelType::U16 | ChannelType::I16 | ChannelType::F16 => 2,
            ChannelType::U32 | ChannelType::I32 | ChannelType::F32 => 4,
        }
    }
}

impl TextureSpec {
    /// One channel and no layers, clamped and unfiltered, with coordinates in texels.
    pub fn new(channel_type: ChannelType, size: [u32; 3]) -> TextureSpec {
        TextureSpec {
            channel_type,
            channels: 1,
            size,
            layers: 0,
            address_modes: Default::default(),
            border: [0.0; 4],
            filter: Filter::Point,
            normalized_coordinates: false,
            normalized_values: false,
            srgb: false,
        }
    }

    pub(crate) fn texel_bytes(&self) -> u64 {
        self.channel_type.bytes() * u64::from(self.channels)
    }

    pub(super) fn gives_floats(&self) -> bool {
        matches!(self.channel_type, ChannelType::F16 | ChannelType::F32)
            || self.normalized_values && self.channel_type.bytes() < 4
    }

    /// The size of one level of a mipmap.
    pub(super) fn size_at(&self, level: u32) -> [u32; 3] {
        self.size.map(|extent| extent.unbounded_shr(level).max(1))
    }

    pub(super) fn check(&self) -> Result<(), &'static str> {
        let rules = [
            (matches!(self.channels, 1 | 2 | 4), "a texel has 1, 2 or 4 channels"),
            (!self.size.contains(&0), "no dimension can be empty"),
            (self.layers == 0 || self.size[2] == 1, "a layered texture has no depth"),
            (self.filter == Filter::Point || self.gives_floats(), "linear filtering needs floats or normalised values"),
        ];
        rules.into_iter().find(|(holds, _)| !holds).map_or(Ok(()), |(_, rule)| Err(rule))
    }
}
