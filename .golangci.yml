version: "2"

run:
  relative-path-mode: cfg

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
      replace-local: false # go install refuses a module with any; go.work has those that the pins need
    forbidigo:
      analyze-types: true
      forbid:
        - pattern: ^time\.(Now|Since|Until|Sleep|After|AfterFunc|NewTimer|NewTicker|Tick)$
          msg: policies and the simulator take time as an argument
        - pattern: ^rand\.(Int|Uint|Float|N$|Perm|Shuffle|Exp|Norm)
          msg: policies and the simulator take a seeded source
    depguard:
      rules:
        # From the lowest layer up. Each imports only those below it.
        policy:
          list-mode: strict
          files:
            - "${config-path}/internal/policy/**"
            - "!$test"
          allow:
            - $gostd
        policies:
          list-mode: strict
          files:
            - "${config-path}/internal/{order,length,capacity,recruit}/**"
            - "!$test"
          allow:
            - $gostd
            - github.com/waggle/waggle/internal/policy
        admit:
          list-mode: strict
          files:
            - "${config-path}/internal/admit/**"
            - "!$test"
          allow:
            - $gostd
            - github.com/waggle/waggle/internal/capacity
            - github.com/waggle/waggle/internal/length
            - github.com/waggle/waggle/internal/order
            - github.com/waggle/waggle/internal/policy
            - github.com/waggle/waggle/internal/recruit
        waggle:
          list-mode: strict
          files:
            - "${config-path}/*.go"
            - "${config-path}/internal/{sched,watch,work}/**"
            - "!$test"
          allow:
            - $gostd
            - github.com/waggle/waggle/internal/admit
            - github.com/waggle/waggle/internal/capacity
            - github.com/waggle/waggle/internal/length
            - github.com/waggle/waggle/internal/order
            - github.com/waggle/waggle/internal/policy
            - github.com/waggle/waggle/internal/forecast
            - github.com/waggle/waggle/internal/recruit
            - github.com/waggle/waggle/internal/sched
            - github.com/waggle/waggle/internal/simulator
            - github.com/waggle/waggle/internal/watch
            - github.com/waggle/waggle/internal/work
        stage:
          list-mode: strict
          files:
            - "${config-path}/{stage,internal/engine}/**"
            - "!$test"
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/waggle/waggle$
            - github.com/waggle/waggle/internal/engine
            - github.com/waggle/waggle/internal/admit
            - github.com/waggle/waggle/internal/capacity
            - github.com/waggle/waggle/internal/length
            - github.com/waggle/waggle/internal/order
            - github.com/waggle/waggle/internal/policy
            - github.com/waggle/waggle/internal/recruit
            - github.com/waggle/waggle/internal/watch
            - github.com/waggle/waggle/internal/work
        adapters:
          list-mode: lax
          files:
            - "${config-path}/waggle*/**"
            - "${config-path}/dashboard/**"
            - "${config-path}/internal/{exchange,httpwork,pathclass,router,series,slot,spool,sqlclass,sqlslot,wire}/**"
            - "!$test"
          deny:
            - { pkg: github.com/waggle/waggle/bench, desc: adapters are below commands and the simulator }
            - { pkg: github.com/waggle/waggle/cmd, desc: adapters are below commands and the simulator }
            - { pkg: github.com/waggle/waggle/examples, desc: adapters are below commands and the simulator }
            - { pkg: github.com/waggle/waggle/integration, desc: adapters are below commands and the simulator }
            - { pkg: github.com/waggle/waggle/internal/load, desc: adapters are below commands and the simulator }
            - { pkg: github.com/waggle/waggle/internal/serving, desc: adapters are below commands and the simulator }
            - { pkg: github.com/waggle/waggle/sim, desc: adapters are below commands and the simulator }
        # The simulator runs the policies, and nothing that runs them in real time.
        sim:
          list-mode: strict
          files:
            - "${config-path}/sim/**"
            - "${config-path}/internal/{event,simulator,forecast}/**"
            - "!$test"
          allow:
            - $gostd
            - gonum.org/v1/gonum
            - github.com/waggle/waggle/sim
            - github.com/waggle/waggle/internal/event
            - github.com/waggle/waggle/internal/forecast
            - github.com/waggle/waggle/internal/simulator
            - github.com/waggle/waggle/internal/admit
            - github.com/waggle/waggle/internal/capacity
            - github.com/waggle/waggle/internal/length
            - github.com/waggle/waggle/internal/order
            - github.com/waggle/waggle/internal/policy
            - github.com/waggle/waggle/internal/recruit
        pure:
          list-mode: lax
          files:
            - "${config-path}/internal/{policy,order,length,capacity,recruit,admit}/**"
            - "!$test"
          deny:
            - { pkg: sync, desc: a policy has no lock }
            - { pkg: crypto/rand, desc: a policy has no random source of its own }
        # In the workspace, an import that the root's go.mod does not allow would still build.
        root-module:
          list-mode: strict
          files:
            - "$all"
            - "!${config-path}/{bench,cmd,examples,integration,sim,wagglecaddy,wagglechi,waggleconnect,waggleecho,waggleecho5,wagglegin,wagglegrpc,wagglenats,waggleotel,wagglepgx,waggleprom}/**"
          allow:
            - $gostd
            - golang.org/x/sys
            - github.com/waggle/waggle$
            - github.com/waggle/waggle/dashboard
            - github.com/waggle/waggle/internal
            - github.com/waggle/waggle/stage
            - github.com/waggle/waggle/wagglehttp
            - github.com/waggle/waggle/wagglesql
  exclusions:
    presets: [std-error-handling]
    rules:
      - linters: [forbidigo]
        path-except: ^(internal/(policy|order|length|capacity|recruit|admit|event|simulator|forecast)|sim)/
      - linters: [forbidigo]
        path: _test\.go$

formatters:
  enable: [gofmt, goimports]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
