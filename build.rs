//! Packs the charting library, so that it adds 1.3 MB to the binary and to a report, and not 4.7.

use std::io::Write;
use std::path::PathBuf;

use flate2::Compression;
use flate2::write::GzEncoder;

fn main() -> std::io::Result<()> {
    println!("cargo::rerun-if-changed=build.rs");
    // The crate gives plotly.js only as the first of two script elements.
    let scripts = plotly::Plot::offline_js_sources();
    let first = scripts.split_once('>').and_then(|(_, rest)| rest.split_once("</script>"));
    let library =
        first.map(|(library, _)| library).filter(|library| library.contains("plotly.js v"));

    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(library.expect("the first script is plotly.js").as_bytes())?;
    let folder = PathBuf::from(std::env::var_os("OUT_DIR").expect("Cargo sets it"));
    std::fs::write(folder.join("plotly.js.gz"), packed.finish()?)
}
