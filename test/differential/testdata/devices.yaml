# Each case has a namespace, a DeviceClass and a driver named $, and the nodes $-a and $-b. After each step
# our pods and claims must hold the text in want, and upstream's must come to be the same as ours.
#
#   slice NAME SPEC, class NAME SPEC         the class is named $-NAME
#   claim NAME DEVICES, template NAME DEVICES
#   pod NAME claim=NAME|template=NAME [SPEC]
#   finish POD, remove POD, remove-claim NAME
released:
- do:
  - &one "slice a nodeName: $-a, pool: {name: a, resourceSliceCount: 1}, devices: [{name: d0}]"
  - &template "template one requests: [{name: r, exactly: {deviceClassName: $}}]"
  - pod first template=one
  want: claim first-gpu has [r=d0] for [pods/first]
- {do: [pod second template=one], want: 2 cannot allocate all claims}
- {do: [finish first], want: "claim second-gpu has [r=d0]"}
- {do: [pod third template=one], want: 2 cannot allocate all claims}
- {do: [remove second], want: "claim third-gpu has [r=d0]"}
sharing:
- do: [*one, &claim "claim both requests: [{name: r, exactly: {deviceClassName: $}}]", pod first claim=both]
  want: for [pods/first]
- {do: [pod second claim=both], want: "for [pods/first pods/second]"}
- {do: ["pod far claim=both nodeSelector: {case: $, node: b}"], want: 1 resourceclaim not available on the node}
- {do: [remove far, remove first], want: "has [r=d0] for [pods/second]"}
- {do: [remove second], want: "has [] for [] deleted=false []"}
protected:
- {do: [*one, *claim, pod first claim=both], want: "for [pods/first]"}
- {do: [remove-claim both], want: "deleted=true [resource.kubernetes.io/delete-protection]"}
- {do: [pod late claim=both, finish first], want: 'pod late on "" null'}
latecomers:
- {do: [pod first template=gold], want: 'pod first on "" null'}
- do: ["template gold requests: [{name: r, exactly: {deviceClassName: $-gold}}]"]
  want: "request r: device class $-gold does not exist"
- do: ["class gold selectors: [{cel: {expression: \"device.driver == '$'\"}}], config: [{opaque: {driver: $, parameters: {from: class}}}]"]
  want: 2 cannot allocate all claims
- {do: [*one], want: FromClass}
unscheduled:
- {do: [*one, *claim, "pod early claim=both nodeName: $-a"], want: "claim both has [] for []"}
- {do: [pod first claim=both], want: "for [pods/first pods/early]"}
selected:
- do:
  - &mixed >-
    slice a nodeName: $-a, pool: {name: a, resourceSliceCount: 1}, devices: [
    {name: d0, attributes: {numa: {int: 0}, v: {version: 1.0.0}}, capacity: {memory: {value: 40Gi}}},
    {name: d1, attributes: {numa: {int: 1}, v: {version: 2.0.0}}, capacity: {memory: {value: 80Gi}}},
    {name: d2, attributes: {numa: {int: 2}, v: {version: 2.0.0}}, capacity: {memory: {value: 80Gi}}},
    {name: d3, attributes: {numa: {int: 2}, v: {version: 2.1.0}}, capacity: {memory: {value: 40Gi}}}]
  - >-
    template pair requests: [{name: r, exactly: {deviceClassName: $, count: 2}}], constraints: [{matchAttribute: $/numa}],
    config: [{requests: [r], opaque: {driver: $, parameters: {from: claim}}}]
  - pod first template=pair
  want: has [r=d2 r=d3]
- do:
  - >-
    template big requests: [{name: r, exactly: {deviceClassName: $, selectors: [{cel: {expression:
    "device.capacity['$'].memory.isGreaterThan(quantity('50Gi')) && device.attributes['$'].v.major() == 2"}}]}}]
  - pod second template=big
  want: claim second-gpu has [r=d1]
- {do: [pod third template=big], want: 2 cannot allocate all claims}
options:
- do:
  - *mixed
  - "template some requests: [{name: r, firstAvailable: [{name: three, deviceClassName: $, count: 3}, {name: any, deviceClassName: $}]}]"
  - pod first template=some
  want: has [r/three=d0 r/three=d1 r/three=d2]
- {do: [pod second template=some], want: "has [r/any=d3]"}
- do: ["template watch requests: [{name: r, exactly: {deviceClassName: $, allocationMode: All, adminAccess: true}}]", pod monitor template=watch]
  want: claim monitor-gpu has [r=d0 r=d1 r=d2 r=d3]
- do: [&all "template all requests: [{name: r, exactly: {deviceClassName: $, allocationMode: All}}]", pod greedy template=all]
  want: 2 cannot allocate all claims
- {do: [finish first, finish second], want: "claim greedy-gpu has [r=d0 r=d1 r=d2 r=d3]"}
networked:
- do:
  - >-
    slice net nodeSelector: {nodeSelectorTerms: [{matchExpressions: [{key: case, operator: In, values: [$]}]}]},
    pool: {name: net, resourceSliceCount: 1}, devices: [{name: d0}]
  - *claim
  - "pod first claim=both nodeSelector: {case: $, node: a}"
  want: for [pods/first]
- {do: ["pod second claim=both nodeSelector: {case: $, node: b}"], want: pod second on "$-b"}
unfinished:
- do:
  - "slice old nodeName: $-a, pool: {name: a, generation: 1, resourceSliceCount: 1}, devices: [{name: stale}]"
  - "slice new nodeName: $-a, pool: {name: a, generation: 2, resourceSliceCount: 2}, devices: [{name: d0}]"
  - *template
  - pod first template=one
  want: has [r=d0]
- {do: [*all, pod greedy template=all], want: is currently being updated}
- do: [remove greedy, "slice twin nodeName: $-a, pool: {name: a, generation: 2, resourceSliceCount: 2}, devices: [{name: d0}]", pod second template=one]
  want: "pool a is invalid: duplicate device name d0"
faulty:
- do:
  - *one
  - "template bad requests: [{name: r, exactly: {deviceClassName: $, selectors: [{cel: {expression: \"device.attributes['$'].x == 1\"}}]}}]"
  - pod first template=bad
  want: "CEL runtime error: no such key: x"
- do: ["template many requests: [{name: r, exactly: {deviceClassName: $, count: 40}}]", pod second template=many]
  want: exceeds the claim limit of 32
configured:
- do:
  - *mixed
  - "class tuned config: [{opaque: {driver: $, parameters: {from: class}}}]"
  - >-
    template three requests: [{name: a, exactly: {deviceClassName: $-tuned, tolerations: [{key: k}]}}, {name: b, exactly: {deviceClassName: $-tuned}},
    {name: c, firstAvailable: [{name: lots, deviceClassName: $, count: 9}, {name: one, deviceClassName: $-tuned}]}],
    config: [{requests: [c/lots], opaque: {driver: $, parameters: {for: lots}}}, {requests: [c/one], opaque: {driver: $, parameters: {for: one}}},
    {requests: [a, c], opaque: {driver: $, parameters: {for: two}}}, {opaque: {driver: $, parameters: {for: all}}}]
  - pod first template=three
  want: has [a=d0 b=d1 c/one=d2]
