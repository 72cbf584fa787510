//! Images of random noise, which no cache of the server's can have seen.

use base64::Engine;
use png::ColorType;
use rand::Rng as _;
use serde_json::Value;

use super::config::ConfigSection;
use super::distribution::Distribution;
use crate::base::error::Result;
use crate::base::seed::Rng;
use crate::base::text::suggestion;
use crate::input::images::image_url_part;

/// Each pixel format's name in a config, and its PNG colour type.
const PIXEL_FORMATS: [(&str, ColorType); 3] =
    [("RGB", ColorType::Rgb), ("RGBA", ColorType::Rgba), ("L", ColorType::Grayscale)];
const DEFAULT_SIDE_PIXELS: u32 = 224;
const MAX_SIDE_PIXELS: u64 = 8192;

#[derive(Debug)]
pub struct Images {
    /// The number of images in each conversation's first question.
    pub count: Distribution,
    width: u32,
    height: u32,
    color: ColorType,
}

impl Images {
    pub fn parse(section: &ConfigSection) -> Result<Self> {
        section.allow_only(&["count", "width", "height", "format"])?;
        Ok(Self {
            color: parse_pixel_format(section)?,
            count: Distribution::parse_or(section, "count", 1)?,
            width: parse_side(section, "width")?,
            height: parse_side(section, "height")?,
        })
    }

    /// The size of one image's pixels.
    pub fn pixel_bytes(&self) -> u64 {
        u64::from(self.width * self.height) * self.color.samples() as u64
    }

    /// Makes one image, as a part of a message's content.
    pub fn random_part(&self, rng: &mut Rng) -> Value {
        let mut pixels = vec![0; self.pixel_bytes() as usize];
        rng.fill_bytes(&mut pixels);
        let png = self.encode_png(&pixels).expect("the pixels fit the size");
        let base64 = base64::engine::general_purpose::STANDARD.encode(png);
        image_url_part(&format!("data:image/png;base64,{base64}"))
    }

    fn encode_png(&self, pixels: &[u8]) -> std::result::Result<Vec<u8>, png::EncodingError> {
        let mut png = Vec::new();
        let mut encoder = png::Encoder::new(&mut png, self.width, self.height);
        encoder.set_color(self.color);
        // Noise does not compress.
        encoder.set_compression(png::Compression::NoCompression);
        let mut writer = encoder.write_header()?;
        writer.write_image_data(pixels)?;
        writer.finish()?;
        Ok(png)
    }
}

fn parse_pixel_format(section: &ConfigSection) -> Result<ColorType> {
    if !section.has("format") {
        return Ok(ColorType::Rgb);
    }
    let given = section.text("format")?;
    for (name, color) in PIXEL_FORMATS {
        if given.trim().eq_ignore_ascii_case(name) {
            return Ok(color);
        }
    }
    let names = PIXEL_FORMATS.map(|(name, _)| name);
    Err(section.invalid("format", "is not a known pixel format").hint(suggestion(given, &names)))
}

fn parse_side(section: &ConfigSection, key: &str) -> Result<u32> {
    if !section.has(key) {
        return Ok(DEFAULT_SIDE_PIXELS);
    }
    Ok(section.whole_number(key, 1, MAX_SIDE_PIXELS)? as u32)
}
