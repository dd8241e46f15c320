version: "2"
run:
  build-tags: [peers]
  allow-serial-runners: true
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
