// Package robustness runs clients against three control nodes while it kills, pauses, cuts off and
// replaces them. It records what the clients saw, and judges the record afterwards.
package robustness
