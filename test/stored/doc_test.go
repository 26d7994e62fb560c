// Package stored tests what becomes of stored objects when their bytes, their disk or their etcd fail, or the rules grow.
package stored
