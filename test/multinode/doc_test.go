// Package multinode tests clusters of several processes: nodes that join, fail and leave, parts
// that are killed, snapshots, and limits.
package multinode
