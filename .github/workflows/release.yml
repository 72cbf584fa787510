name: Release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  build:
    strategy:
      matrix:
        include:
          - { runner: ubuntu-24.04, target: x86_64-unknown-linux-gnu }
          - { runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-gnu }
          - { runner: macos-14, target: aarch64-apple-darwin }
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 60
    env:
      NAME: convbench-${{ github.ref_name }}-${{ matrix.target }}
    steps:
      - uses: actions/checkout@v4
      - run: rustup toolchain install 1.95 --profile minimal && rustup default 1.95
      - run: scripts/build-wheel.sh
      - name: Install the wheel, and try it outside the checkout
        working-directory: ${{ runner.temp }}
        run: |
          python3 -m venv trial
          trial/bin/pip install --no-index "$GITHUB_WORKSPACE"/target/wheels/*.whl
          test "v$(trial/bin/convbench --version | cut -d ' ' -f 2)" = "$GITHUB_REF_NAME"
          trial/bin/convbench demo
      - name: Pack the same binary for those without Python
        run: |
          mkdir "$NAME"
          cp "$RUNNER_TEMP/trial/bin/convbench" README.md LICENSE "$NAME"
          tar -czf "$NAME.tar.gz" "$NAME"
          cp target/wheels/*.whl .
      - uses: actions/upload-artifact@v4
        with:
          name: ${{ matrix.target }}
          path: |
            *.tar.gz
            *.whl

  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v4
        with:
          merge-multiple: true
      - run: sha256sum -- *.tar.gz *.whl > SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --generate-notes -- *.tar.gz *.whl SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
