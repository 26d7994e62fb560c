// Package liveness tests that nothing a user stores, and no crash, wedges a cluster.
package liveness
