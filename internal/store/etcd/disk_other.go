//go:build !linux

package etcd

import "math"

func freeBytes(string) int64 { return math.MaxInt64 }

func allocate(string, int64) {}
