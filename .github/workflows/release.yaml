# A tag such as v1.2.3 becomes a draft release, with what `make dist` builds.
name: release
on:
  push:
    tags: ["v*"]
permissions:
  contents: write
jobs:
  release:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-go@v5
        with:
          go-version-file: go.mod
      - run: sudo apt-get update && sudo apt-get install -y gcc-aarch64-linux-gnu libc6-dev-arm64-cross
      - run: make dist VERSION="$GITHUB_REF_NAME"
      - name: Run the demo from the package
        run: sudo apt-get install -y ./dist/proa_amd64.deb && sudo env "PATH=$PATH" go run -buildvcs=false ./test/demo -proa /usr/bin/proa
      - run: gh release create "$GITHUB_REF_NAME" --draft --generate-notes dist/*
        env:
          GH_TOKEN: ${{ github.token }}
