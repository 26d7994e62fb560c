// Package subresource serves what can be done to a pod beside writing it: binding it to a node,
// once, and evicting it, which is the one way of deleting it that a disruption budget can refuse.
// The subresources that any kind may declare, status and scale, are package registry's.
package subresource
