# For --prometheus-rules, in prometheus-adapter's form.
rules:
- seriesQuery: requests_per_second{namespace!="",pod!=""}
  resources:
    overrides:
      namespace: {resource: namespace}
      pod: {resource: pod}
  metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>}) by (<<.GroupBy>>)
externalRules:
- seriesQuery: requests_per_second
  resources: {template: <<.Resource>>}
  name: {matches: ^(.*)_per_second$, as: "all_${1}"}
  metricsQuery: sum(<<.Series>>{<<.LabelMatchers>>})
