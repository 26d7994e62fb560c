apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata: {name: websites.example.com}
spec:
  group: example.com
  scope: Namespaced
  names: {plural: websites, kind: Website}
  versions:
  - name: v1
    served: true
    storage: true
    subresources: {status: {}}
    additionalPrinterColumns:
    - {name: Available, type: integer, jsonPath: .status.available}
    schema:
      openAPIV3Schema:
        type: object
        description: Website is some copies of a web server.
        required: [spec]
        properties:
          spec:
            type: object
            required: [image]
            properties:
              image: {type: string, description: "The server's image, which must have a tag."}
              replicas: {type: integer, minimum: 1, default: 1}
              hours: {type: integer, minimum: 1, maximum: 8760, description: "Makes it a preview, which is deleted when it is this old."}
          status:
            type: object
            properties:
              available: {type: integer}
