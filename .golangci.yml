version: "2"

linters:
  default: standard
  enable:
    - bodyclose
    - depguard
    - durationcheck
    - errname
    - errorlint
    - exhaustive
    - fatcontext
    - forbidigo
    - gomoddirectives
    - misspell
    - modernize
    - nilerr
    - noctx
    - nolintlint
    - revive
    - rowserrcheck
    - sqlclosecheck
    - testableexamples
    - unconvert
    - usetesting
  settings:
    govet:
      enable: [nilness]
    exhaustive:
      default-signifies-exhaustive: true
    nolintlint:
      require-explanation: true
      require-specific: true
    gomoddirectives:
      replace-local: true # for bench/
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: policies and the simulator take time as an argument
        - pattern: ^rand\.(Int|Uint|Float|N$|Perm|Shuffle|Exp|Norm)
          msg: policies and the simulator take a seeded source
    depguard:
      rules:
        policy:
          list-mode: strict
          files: ["**/internal/policy/*.go", "**/internal/work/*.go", "!$test"]
          allow: [$gostd]
        core:
          list-mode: strict
          files: ["${config-path}/*.go", "${config-path}/stage/*.go"]
          allow:
            - $gostd
            - golang.org/x/sys
            - go.uber.org/goleak
            - github.com/waggle/waggle$
            - github.com/waggle/waggle/stage$
            - github.com/waggle/waggle/internal/policy
            - github.com/waggle/waggle/internal/work
            - github.com/waggle/waggle/internal/watch
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: (^|/)(internal/policy|sim)/
      - linters: [forbidigo]
        path: _test\.go$

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
