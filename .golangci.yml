version: "2"
run:
  build-tags: [peers]
  allow-serial-runners: true
linters:
  default: standard
  enable: [bodyclose, errorlint, misspell, unconvert, usestdlibvars]
  exclusions:
    presets: [std-error-handling]
    rules:
      # proa serves what upstream has deprecated, for as long as upstream does.
      - linters: [staticcheck]
        text: 'SA1019: (corev1\.Endpoint|n\.Spec\.ConfigSource)'
  settings:
    errcheck:
      exclude-functions: ['(*github.com/google/nftables.Conn).CloseLasting']
formatters:
  enable: [gofmt]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
