version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, forbidigo, gocritic, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    forbidigo:
      forbid:
        - pattern: ^time\.Sleep$
          msg: skip cluster time, or wait for a condition
    gocritic:
      disable-all: true
      enabled-checks: [initClause] # a statement in a condition hides its effect
    staticcheck:
      # API errors and events repeat upstream's words, capitals and full stops included (ST1005),
      # and Kubernetes 1.34 serves fields and kinds that later libraries mark deprecated (SA1019).
      checks: [all, -ST1005, -SA1019, -QF1008, -ST1003]
    revive:
      rules:
        - name: context-as-argument
          arguments: [{allowTypesBefore: "*testing.T,testing.TB"}]
        - name: dot-imports
        - name: error-return
        - name: exported
          arguments: [disableStutteringCheck]
        - name: indent-error-flow
        - name: package-comments
        - name: receiver-naming
        - name: superfluous-else
        - name: unused-parameter
    depguard:
      rules:
        our-own:
          deny:
            - {pkg: k8s.io/kubernetes, desc: the parts are our own}
            - {pkg: k8s.io/apiserver/pkg/server, desc: the apiserver is our own}
        # The floors of docs/architecture.md, from the top. Each may import of ours only what it lists.
        cmd:
          files: ["${config-path}/cmd/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "a main function only calls its command"}]
          allow:
            - github.com/miniplane/miniplane/cli/
        cli:
          files: ["${config-path}/cli/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "the commands start parts through plane; of the store they know only the snapshot file"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/
            - github.com/miniplane/miniplane/cli/
            - github.com/miniplane/miniplane/cluster
            - github.com/miniplane/miniplane/sim
            - github.com/miniplane/miniplane/plane
            - github.com/miniplane/miniplane/store/snapshot
        cluster:
          files: ["${config-path}/cluster/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "cluster stands on plane and the parts"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/
            - github.com/miniplane/miniplane/cluster
            - github.com/miniplane/miniplane/plane
            - github.com/miniplane/miniplane/apiserver
            - github.com/miniplane/miniplane/scheduler
            - github.com/miniplane/miniplane/controllers
            - github.com/miniplane/miniplane/kubelet
        sim:
          files: ["${config-path}/sim/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "sim stands on plane and the parts"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/
            - github.com/miniplane/miniplane/sim
            - github.com/miniplane/miniplane/plane
            - github.com/miniplane/miniplane/apiserver
            - github.com/miniplane/miniplane/scheduler
            - github.com/miniplane/miniplane/controllers
            - github.com/miniplane/miniplane/kubelet
        plane:
          files: ["${config-path}/plane/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "plane stands on the parts and the store"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/
            - github.com/miniplane/miniplane/plane
            - github.com/miniplane/miniplane/apiserver
            - github.com/miniplane/miniplane/scheduler
            - github.com/miniplane/miniplane/controllers
            - github.com/miniplane/miniplane/kubelet
            - github.com/miniplane/miniplane/store
        apiserver:
          files: ["${config-path}/apiserver/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "parts meet only through the API"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/
            - github.com/miniplane/miniplane/apiserver
            - github.com/miniplane/miniplane/store
        scheduler:
          files: ["${config-path}/scheduler/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "parts meet only through the API, and only the apiserver talks to etcd"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/
            - github.com/miniplane/miniplane/scheduler
        controllers:
          files: ["${config-path}/controllers/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "parts meet only through the API, and only the apiserver talks to etcd"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/
            - github.com/miniplane/miniplane/controllers
        kubelet:
          files: ["${config-path}/kubelet/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "parts meet only through the API, and only the apiserver talks to etcd"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/
            - github.com/miniplane/miniplane/kubelet
        store:
          files: ["${config-path}/store/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "the store knows objects only as bytes"}]
          allow:
            - github.com/miniplane/miniplane/internal/runtime/
            - github.com/miniplane/miniplane/store
        model:
          files: ["${config-path}/internal/model/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "model stands on protocol and runtime"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/model/
            - github.com/miniplane/miniplane/internal/protocol/
            - github.com/miniplane/miniplane/internal/runtime/
        protocol:
          files: ["${config-path}/internal/protocol/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "protocol stands on runtime"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/protocol/
            - github.com/miniplane/miniplane/internal/runtime/
        runtime:
          files: ["${config-path}/internal/runtime/**", "${config-path}/internal/manifest/**", "${config-path}/internal/chart/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "these stand only on runtime and our own kinds"}]
          allow:
            - github.com/miniplane/miniplane/api/
            - github.com/miniplane/miniplane/internal/runtime/
        no-floor:
          files: [$all, "!${config-path}/cmd/**", "!${config-path}/cli/**", "!${config-path}/cluster/**", "!${config-path}/sim/**", "!${config-path}/plane/**", "!${config-path}/apiserver/**", "!${config-path}/scheduler/**", "!${config-path}/controllers/**", "!${config-path}/kubelet/**", "!${config-path}/store/**", "!${config-path}/internal/model/**", "!${config-path}/internal/protocol/**", "!${config-path}/internal/runtime/**", "!${config-path}/internal/manifest/**", "!${config-path}/internal/chart/**", "!${config-path}/api/**", "!${config-path}/test/**", "!${config-path}/examples/**"]
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "this folder is on no floor: move it to one, or give it a rule here"}]
        api:
          files: ["${config-path}/api/**"]
          list-mode: lax
          deny: [{pkg: github.com/miniplane/miniplane/, desc: "our kinds import nothing else of ours"}]
          allow:
            - github.com/miniplane/miniplane/api/
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
