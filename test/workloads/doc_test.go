// Package workloads tests the controllers of stateless workloads, Services, nodes and deletion,
// each on a paused cluster of its own.
package workloads
