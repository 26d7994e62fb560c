version: "2"
run:
  timeout: 20m
linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, forbidigo, intrange, misspell, nolintlint, revive, unconvert, usestdlibvars]
  settings:
    forbidigo:
      forbid:
        - pattern: ^time\.Sleep$
          msg: skip cluster time, or wait for a condition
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
        store:
          files: ["!**/apiserver/**", "!**/internal/plane/**", "!**/internal/store/**", "!$test"]
          deny:
            - {pkg: github.com/miniplane/miniplane/internal/store, desc: only the apiserver talks to etcd}
        scheduler:
          files: ["**/scheduler/**", "**/internal/placement/**", "!$test"]
          deny:
            - {pkg: github.com/miniplane/miniplane/apiserver, desc: a part is an API client}
            - {pkg: github.com/miniplane/miniplane/controllers, desc: parts meet only through the API}
            - {pkg: github.com/miniplane/miniplane/kubelet, desc: parts meet only through the API}
        controllers:
          files: ["**/controllers/**", "!$test"]
          deny:
            - {pkg: github.com/miniplane/miniplane/apiserver, desc: a part is an API client}
            - {pkg: github.com/miniplane/miniplane/scheduler, desc: parts meet only through the API}
            - {pkg: github.com/miniplane/miniplane/kubelet, desc: parts meet only through the API}
        kubelet:
          files: ["**/kubelet/**", "!$test"]
          deny:
            - {pkg: github.com/miniplane/miniplane/apiserver, desc: a part is an API client}
            - {pkg: github.com/miniplane/miniplane/controllers, desc: parts meet only through the API}
            - {pkg: github.com/miniplane/miniplane/scheduler, desc: parts meet only through the API}
  exclusions:
    presets: [std-error-handling]
issues:
  max-issues-per-linter: 0
  max-same-issues: 0
formatters:
  enable: [gofmt]
