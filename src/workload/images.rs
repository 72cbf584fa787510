//! The tokens that images stand for, where the server does not say.

use base64::Engine;
use base64::engine::general_purpose::STANDARD_PAD_INDIFFERENT;
use serde_json::Value;

use crate::base::conversation::Message;

/// The count is unknown if a part is neither text nor an image whose data is in the message.
pub fn image_tokens(message: &Message, patch_size: usize) -> Option<u32> {
    let mut total: u32 = 0;
    for part in message.media() {
        total = total.checked_add(patches(part, patch_size)?)?;
    }
    Some(total)
}

/// The number of squares that cover the image. Each counts as a token.
pub fn patches(part: &Value, patch_size: usize) -> Option<u32> {
    let url = part["image_url"]["url"].as_str().or(part["image_url"].as_str())?;
    let (_, data) = url.strip_prefix("data:")?.split_once(";base64,")?;
    let size = imagesize::blob_size(&STANDARD_PAD_INDIFFERENT.decode(data).ok()?).ok()?;
    size.width.div_ceil(patch_size).checked_mul(size.height.div_ceil(patch_size))?.try_into().ok()
}
