apiVersion: apiregistration.k8s.io/v1
kind: APIService
metadata: {name: v1.rich.example.com}
spec: {group: rich.example.com, version: v1, groupPriorityMinimum: 100, versionPriority: 10}
