// Package crd tests custom resources, their conversion, and the `proa crd` commands. With the tag
// peers, each test that is not about proa's own additions also runs on upstream.
package crd
