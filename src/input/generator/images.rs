//! Images of random noise, which no cache of the server's can have seen.

use base64::Engine;
use png::ColorType;
use rand::Rng as _;
use serde_json::{Value, json};

use super::distribution::Distribution;
use super::section::Section;
use crate::base::error::Result;
use crate::base::seed::Rng;
use crate::base::text::suggestion;

const FORMATS: [(&str, ColorType); 3] =
    [("RGB", ColorType::Rgb), ("RGBA", ColorType::Rgba), ("L", ColorType::Grayscale)];
const DEFAULT_SIDE: u32 = 224;
const LONGEST_SIDE: u64 = 8192;

#[derive(Debug)]
pub struct Images {
    /// In each conversation's first question.
    pub count: Distribution,
    width: u32,
    height: u32,
    color: ColorType,
}

impl Images {
    pub fn parse(section: Section) -> Result<Self> {
        let section = section.allowing(&["count", "width", "height", "format"])?;
        let side = |key| {
            if section.has(key) {
                section.whole_number(key, 1, LONGEST_SIDE).map(|side| side as u32)
            } else {
                Ok(DEFAULT_SIDE)
            }
        };
        let format = if section.has("format") { section.text("format")? } else { "RGB" };
        let (_, color) = FORMATS
            .into_iter()
            .find(|(name, _)| format.trim().eq_ignore_ascii_case(name))
            .ok_or_else(|| {
                section
                    .invalid("format", "is not a known pixel format")
                    .hint(suggestion(format, &FORMATS.map(|(name, _)| name)))
            })?;
        Ok(Self {
            count: Distribution::parse_or(&section, "count", 1)?,
            width: side("width")?,
            height: side("height")?,
            color,
        })
    }

    pub fn bytes_each(&self) -> u64 {
        u64::from(self.width * self.height) * self.color.samples() as u64
    }

    /// A part of a message's content.
    pub fn draw(&self, rng: &mut Rng) -> Value {
        let (mut pixels, mut file) = (vec![0; self.bytes_each() as usize], Vec::new());
        rng.fill_bytes(&mut pixels);
        let mut encoder = png::Encoder::new(&mut file, self.width, self.height);
        encoder.set_color(self.color);
        encoder.set_compression(png::Compression::NoCompression);
        encoder
            .write_header()
            .and_then(|mut writer| writer.write_image_data(&pixels))
            .expect("the pixels fit the size");
        let url = format!(
            "data:image/png;base64,{}",
            base64::engine::general_purpose::STANDARD.encode(file)
        );
        json!({"type": "image_url", "image_url": {"url": url}})
    }
}
