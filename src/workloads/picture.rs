//! A workload's result as an image.

/// Rows of red, green, blue and opacity bytes, from the top.
pub struct Picture {
    pub(super) width: usize,
    pub(super) pixels: Vec<[u8; 4]>,
}

impl Picture {
    /// The picture as the bytes of a PNG file.
    pub fn png(&self) -> Vec<u8> {
        let mut file = Vec::new();
        let mut encoder = png::Encoder::new(&mut file, self.width as u32, (self.pixels.len() / self.width) as u32);
        encoder.set_color(png::ColorType::Rgba);
        encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(self.pixels.as_flattened()))
            .expect("a picture has whole rows, and writing to memory cannot fail");
        file
    }
}
