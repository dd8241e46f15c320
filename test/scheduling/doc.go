// Package scheduling tests the scheduler: its engine against a naive twin, and the whole of it, with
// `why` and `whatif`, against a real server.
package scheduling
