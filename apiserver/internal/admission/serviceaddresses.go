package admission

import "github.com/miniplane/miniplane/apiserver/internal/registry/allocate"

// serviceAddresses makes and removes the IPAddress of a Service along with it.
func serviceAddresses(c Cluster) plugin { return plugin{validate: allocate.ShowAddresses(c.Registry)} }
