// Package skips tests that a skip costs what happens in it, and that nobody can tell what it has left out.
package skips
