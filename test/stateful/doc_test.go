// Package stateful tests StatefulSets, volumes and DNS.
package stateful
