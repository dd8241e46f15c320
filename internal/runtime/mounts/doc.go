// Package mounts makes overlay mounts, and takes directories apart without ever deleting through a mount.
package mounts
