//! Packs the charting library, so that it adds 1.3 MB to the binary and to a report, and not 4.7.

use std::io::Write;
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    let scripts = plotly::Plot::offline_js_sources();
    // The crate gives plotly.js only as the first of two script elements.
    let library = first_script(&scripts).expect("the crate gives a script element");
    assert!(library.contains("plotly.js v"), "the first script is plotly.js");

    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(library.as_bytes())?;
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it"));
    std::fs::write(folder.join("plotly.js.gz"), encoder.finish()?)
}

/// The content of the script element that the HTML starts with.
fn first_script(html: &str) -> Option<&str> {
    let (_opening_tag, rest) = html.split_once('>')?;
    let (content, _) = rest.split_once("</script>")?;
    Some(content)
}
